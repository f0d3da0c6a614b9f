"""Where each change from the page goes in the config file."""

from collections.abc import Callable
from typing import Any

from pydantic_core import PydanticSerializationError

from afss.config.cameras import PlannedCamera
from afss.config.editing import ConfigText, literal
from afss.config.layout import ShapeConfig
from afss.config.loading import load_config
from afss.config.settings import CameraConfig
from afss.config.validation import Section
from afss.engine.errors import UsageError
from afss.engine.system.files import unused_path
from afss.engine.video.sources import parse_source
from afss.run.site import Site

# Destinations and the token hold secrets, which the caller chose to keep out of files.
_NOT_COPIED: dict[str, Any] = {
    **dict.fromkeys(("sources", "cameras", "duration"), True),
    "events": {"mqtt", "webhook"},
    "web": {"token"},
    "output": {"overwrite"},
}


class SavedConfig:
    """The file is read afresh for each change, which keeps edits made by hand meanwhile.

    Each method is called once the run has taken the change, and returns notices for the operator.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self.path = site.config.path
        self._notices: list[str] = []

    def add_camera(self, name: str) -> list[str]:
        def add(text: ConfigText) -> None:
            if name in _cameras(text):
                raise UsageError(f"{self.path} already has another camera called {name!r}")
            text.set(("cameras", name), self._written(self._site.plans[name], text))

        return self._edit(add)

    def remove_camera(self, name: str, section: CameraConfig) -> list[str]:
        def remove(text: ConfigText) -> None:
            self._name_sources(text, name, section)
            if name in _cameras(text):
                text.remove(("cameras", name))
            else:
                self._notices.append(f"{name} is not in {self.path}: drop it from the command too.")

        return self._edit(remove)

    def set_shape(
        self, camera: str, kind: str, name: str, shape: ShapeConfig | None, was: str | None = None
    ) -> list[str]:
        """None removes it. `was` is its name before a renaming."""

        def draw(text: ConfigText) -> None:
            plan, where = self._site.plans[camera], ("cameras", camera)
            self._name_sources(text, camera, plan.section)
            if camera not in _cameras(text):
                text.set(where, self._written(plan, text))
                self._notices.append(
                    f"{camera} is now in {self.path}: leave its source out of the command."
                )
            if not isinstance(source := _cameras(text)[camera], dict):
                text.set(where, {"source": source})
            if shape is None:
                text.remove((*where, kind, name))
            else:
                keys = _keys(shape)
                text.set((*where, kind, name), keys if len(keys) > 1 else keys["points"])
            if was and was != name:
                text.remove((*where, kind, was))

        return self._edit(draw)

    def _edit(self, change: Callable[[ConfigText], None]) -> list[str]:
        self._notices = []
        if not self._site.config.web.save_changes:
            raise UsageError("this run saves no changes")
        if self.path is None:
            self._create()
        else:
            text = ConfigText.read(self.path)
            change(text)
            text.write(self.path)
        return self._notices

    def _create(self) -> None:
        """A config that repeats this run as it now stands."""
        path = unused_path("afss", ".yaml").absolute()
        text = ConfigText("# Written by the live page of AFSS.\n")
        for key, value in _keys(self._site.config, _NOT_COPIED).items():
            if value != {}:
                text.set((key,), value)
        totals = self._site.answers.folder
        if totals and totals != self._site.config.output.dir:
            # By default a run with a config would look for its totals elsewhere.
            text.set(("events", "dir"), literal(str(totals.absolute())))
        plans = self._site.plans
        text.set(("cameras",), {name: self._written(plan, text) for name, plan in plans.items()})
        text.write(path)
        self.path = path
        self._notices.append(
            f"This run had no config, so its cameras and settings are now in {path}. "
            f"Start it next time with: afss run --config {path.name}"
        )

    def _written(self, plan: PlannedCamera, text: ConfigText) -> dict[str, Any]:
        source, keys = plan.camera.source, _keys(plan.section)
        del keys["source"]
        if not source.is_local and source.address != source.label:
            text.is_private = True
            self._notices.append(
                f"The URL of {plan.camera.name} may hold a secret, so only the config's owner "
                "can now read the file."
            )
        # A relative path would come to mean one beside the config.
        return {"source": literal(source.address), **keys}

    def _name_sources(self, text: ConfigText, name: str, section: CameraConfig) -> None:
        """Move a camera from `sources`, where it can have no settings, to `cameras`.

        Sources of the same default name move with it, as their names depend on each other.
        """
        written = text.data.get("sources")
        if not written or name in _cameras(text):
            return
        stem = parse_source(section.source).default_name.casefold()
        names = {plan.section.source: other for other, plan in self._site.plans.items()}
        names[section.source] = name
        kept = []
        for entry, source in zip(written, load_config(self.path).sources, strict=False):
            if source in names and parse_source(source).default_name.casefold() == stem:
                text.set(("cameras", names[source]), entry)
            else:
                kept.append(entry)
        if len(kept) < len(written):
            text.set(("sources",), kept)


def _cameras(text: ConfigText) -> dict[str, Any]:
    cameras = text.data.get("cameras") or {}
    if not isinstance(cameras, dict):
        raise UsageError("`cameras` in the config is no longer a mapping")
    return cameras


def _keys(section: Section, exclude: dict[str, Any] | None = None) -> dict[str, Any]:
    try:
        keys = section.model_dump(
            mode="json", exclude=exclude, exclude_unset=True, exclude_none=True
        )
    except PydanticSerializationError:
        raise UsageError("a config file cannot hold this run's Python objects") from None
    escaped: dict[str, Any] = literal(keys)
    return escaped
