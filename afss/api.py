"""The Python entry point."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from afss.config.loading import load_config
from afss.config.settings import Config
from afss.engine.detectors.store import Progress, no_progress
from afss.run.session import Session
from afss.run.site import Site

SourceLike = str | Path | int


def track(
    sources: SourceLike | Iterable[SourceLike] | Mapping[str, Any] = (),
    *,
    config: str | Path | Mapping[str, Any] | Config | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> Session:
    """Track objects in one source, several, or a mapping of camera names to sources.

    `settings` are the top-level keys of a config, such as `model`, `classes`, `preset` or `policy`,
    and take precedence over it. Nothing is written unless `out` or the config names a folder.

        for result in afss.track("gate.mp4", classes=["person"]):
            print(result.frame, [track.id for track in result.tracks])
    """
    if isinstance(sources, Mapping):
        settings["cameras"] = {**settings.get("cameras", {}), **sources}
        sources = ()
    if out is not None:
        settings["output"] = {**settings.get("output", {}), "dir": out}
    listed = [sources] if isinstance(sources, str | Path | int) else list(sources)
    return open_session(load_config(config, listed, **settings))


def open_session(
    config: Config, progress: Progress = no_progress, folder_for_files: Path | None = None
) -> Session:
    """`folder_for_files` takes the results if the config names none and no camera is live."""
    site = Site(config, progress, folder_for_files)
    if not config.web.enabled:
        return Session(site)
    from afss.web.server import serving

    return Session(site, serving)
