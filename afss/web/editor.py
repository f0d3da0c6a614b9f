"""Makes a change to the running cameras, and then saves it."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

from fastapi import HTTPException

from afss.config.layout import LayoutConfig, ShapeConfig
from afss.config.settings import CameraConfig
from afss.config.validation import validated
from afss.engine.errors import UsageError
from afss.engine.video.sources import printable
from afss.run.controls import Controls
from afss.run.site import Site
from afss.web.saving import SavedConfig
from afss.web.schemas import Change, NewCamera, ShapeKind

_PATIENCE_SECONDS = 60.0
_MAX_WAITING = 16

log = logging.getLogger("afss")


class Editor:
    """One change at a time. What the run refuses is never saved."""

    def __init__(self, site: Site, controls: Controls) -> None:
        self._site, self._controls = site, controls
        self.saved = SavedConfig(site)
        self._places, self._turn = threading.Semaphore(_MAX_WAITING), threading.Lock()

    def section_of(self, name: str) -> CameraConfig:
        if plan := self._site.plans.get(name):
            return plan.section
        raise HTTPException(404, f"there is no camera called {name!r}")

    def add_camera(self, camera: NewCamera) -> Change:
        keys = camera.model_dump(exclude={"name"}, exclude_none=True)
        section = validated(CameraConfig, keys)
        with self._alone():
            if camera.name.casefold() in map(str.casefold, self._site.cameras):
                raise HTTPException(409, f"there is already a camera called {camera.name!r}")
            _await(self._controls.add_camera(camera.name, section))
            return self._save(lambda: self.saved.add_camera(camera.name))

    def remove_camera(self, name: str) -> Change:
        with self._alone():
            section = self.section_of(name)
            _await(self._controls.remove_camera(name))
            return self._save(lambda: self.saved.remove_camera(name, section))

    def set_shape(self, camera: str, kind: ShapeKind, name: str, new: ShapeConfig | None) -> Change:
        """None removes it."""
        with self._alone():
            section = self.section_of(camera)
            shapes = dict(getattr(section, kind))
            if new is not None:
                shapes[name] = new
            elif shapes.pop(name, None) is None:
                raise HTTPException(404, f"{camera!r} has no {kind[:-1]} called {name!r}")
            shapes = getattr(validated(LayoutConfig, {kind: shapes}), kind)
            changed = section.model_copy(update={kind: shapes})
            _await(self._controls.set_layout(camera, changed))
            return self._save(lambda: self.saved.set_shape(camera, kind, name, new))

    def rename_shape(self, camera: str, kind: ShapeKind, name: str, new_name: str) -> Change:
        with self._alone():
            section = self.section_of(camera)
            shapes = getattr(section, kind)
            if name not in shapes:
                raise HTTPException(404, f"{camera!r} has no {kind[:-1]} called {name!r}")
            if new_name != name and new_name in shapes:
                raise HTTPException(
                    409, f"{camera!r} already has a {kind[:-1]} called {new_name!r}"
                )
            renamed = {new_name if key == name else key: shape for key, shape in shapes.items()}
            changed = section.model_copy(update={kind: renamed})
            _await(self._controls.set_layout(camera, changed, {(kind[:-1], new_name): name}))
            return self._save(
                lambda: self.saved.set_shape(camera, kind, new_name, shapes[name], name)
            )

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._places.acquire(blocking=False):
            raise HTTPException(429, f"{_MAX_WAITING} changes are already waiting")
        try:
            with self._turn:
                yield
        finally:
            self._places.release()

    def _save(self, save: Callable[[], list[str]]) -> Change:
        try:
            notice, path = " ".join(save()), printable(str(self.saved.path))
        except UsageError as error:
            notice, path = f"The change is live, but will be lost at a restart: {error}.", None
        if notice:
            log.warning("%s", notice)
        return Change(saved_to=path, notice=printable(notice) or None)


def _await(outcome: "Future[None]") -> None:
    if not wait([outcome], _PATIENCE_SECONDS).done and outcome.cancel():
        raise HTTPException(503, "the run is not taking changes; nothing was changed")
    outcome.result()
