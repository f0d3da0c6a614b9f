"""Where a site's store is, and the other files that `events` names.

A site is a config file or, without one, its live cameras. It has one store, which stays where it
was first made. The site's other folders get a link to it, so that `--out` splits no totals.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from afss.config.loading import load_folders
from afss.config.settings import Config
from afss.counts.identity import fingerprint
from afss.counts.store import STORE_FILE
from afss.engine.camera import Camera
from afss.engine.system.files import replacing, unused_path, write_atomically
from afss.engine.video.sources import safe_name

LINK_FILE = "answers-link.json"


def site_of(config: Config) -> str | None:
    return ascii(str(config.path.resolve())) if config.path else None


class _Link(NamedTuple):
    folder: Path
    sources: list[str]
    """Of the live cameras that were last counted there. Empty if that is unknown."""
    config: str | None = None


@dataclass(frozen=True)
class StorePlace:
    folder: Path
    linked_from: tuple[Path, ...] = ()
    sources: tuple[str, ...] = ()
    config: str | None = None
    earlier: Path | None = None
    """The folder of the store that a new `events.dir` takes over."""

    @property
    def has_store(self) -> bool:
        return _has_store(self.folder) or self.earlier is not None

    def prepare(self) -> None:
        """Called with the folder locked, before its store is opened."""
        if self.earlier and not _has_store(self.folder):
            _copy_store(self.earlier / STORE_FILE, self.folder / STORE_FILE)
        link = {
            "folder": str(self.folder.absolute()),
            "sources": self.sources,
            "config": self.config,
        }
        (self.folder / LINK_FILE).unlink(missing_ok=True)
        for folder in self.linked_from:
            # Without a link the next run still finds a store that its own settings name.
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                write_atomically(folder / LINK_FILE, json.dumps({"version": 1, **link}).encode())


def store_place(config: Config, cameras: Sequence[Camera]) -> StorePlace | None:
    """None for recordings with no results folder, which leave nothing behind."""
    out = config.output.dir and config.output.dir.expanduser()
    named = config.events.dir and config.beside(config.events.dir)
    live = [camera for camera in cameras if camera.source.is_live]
    if cameras and not live:
        return StorePlace(folder) if (folder := named or out) else None
    sources = tuple(sorted({fingerprint(camera.source) for camera in live}))
    home = _home(config, live)
    # With no config, only the caller's choice of folder tells one site from another.
    remembered = (home,) if config.path else ()
    usual = load_folders(config.path).output.dir if config.path else None

    def is_this_site(link: _Link) -> bool:
        """One config may serve several sites, each with its variables and its own folder."""
        can_tell = (out or named) and sources and link.sources
        return not can_tell or bool({*link.sources} & {*sources})

    links = [link for folder in (usual, home) if folder and (link := _link_in(folder))]
    if config.path and not _link_in(home):
        links += _links_of_moved_configs(home.parent, sources)
    others = [link.folder for link in links if is_this_site(link)]
    earlier = (out and folder_of_store(out)) or next(filter(_has_store, others), None)
    path = str(config.path.resolve()) if config.path else None
    if named:
        return StorePlace(named, remembered, sources, path, earlier if config.path else None)
    folder = earlier or out or home
    elsewhere = (out,) if out and out.resolve() != folder.resolve() else ()
    return StorePlace(folder, (*remembered, *elsewhere), sources, path)


def _links_of_moved_configs(state: Path, sources: tuple[str, ...]) -> list[_Link]:
    """Those of configs that had these very cameras, and are no longer where they were."""
    links = filter(None, (_link_in(path.parent) for path in sorted(state.glob(f"*/{LINK_FILE}"))))
    return [
        link
        for link in links
        if sources
        and tuple(link.sources) == sources
        and link.config
        and not os.path.exists(link.config)
    ]


def folder_of_store(folder: Path) -> Path | None:
    """This folder, or the one that it links to, if there is a store."""
    link = _link_in(folder)
    return link.folder if link and _has_store(link.folder) else None


def _link_in(folder: Path) -> _Link | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        link = json.loads((folder / LINK_FILE).read_bytes())
        return _Link(Path(link["folder"]), link["sources"], link["config"])
    return _Link(folder, []) if _has_store(folder) else None


def _has_store(folder: Path) -> bool:
    return os.path.exists(folder / STORE_FILE)


def _home(config: Config, live: Sequence[Camera]) -> Path:
    """The site's own folder, which needs no setting."""
    if config.path:
        return _state_folder(safe_name(config.path.stem), config.path.resolve())
    is_blank = not any(camera.layout.lines or camera.layout.zones for camera in live)
    if config.web.enabled and is_blank and not (config.events.mqtt or config.events.webhook):
        # A new site, which the page will write a config for.
        return _state_folder("cameras", (unused_path("afss", ".yaml").absolute(), config.web.port))

    def named_after(cameras: Iterable[tuple[str, str]]) -> Path:
        return _state_folder("cameras", sorted(cameras))

    # The names that a release gave, before it kept a token in a URL's path out of them.
    former = named_after(
        (camera.former_name or camera.name, camera.source.former_label or camera.source.label)
        for camera in live
    )
    return former if _has_store(former) else named_after((c.name, c.source.label) for c in live)


def _state_folder(name: str, identity: object) -> Path:
    digest = hashlib.sha256(ascii(str(identity)).encode()).hexdigest()[:12]
    return Path(os.environ.get("AFSS_STATE") or user_state_path("afss")) / f"{name}-{digest}"


def _copy_store(source: Path, target: Path) -> None:
    with (
        replacing(target) as draft,
        closing(sqlite3.connect(source)) as old,
        closing(sqlite3.connect(draft)) as new,
    ):
        old.backup(new)
