"""Where the files that `events` names are."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_state_path

from afss.config import Config
from afss.engine.camera import Camera
from afss.engine.video.sources import safe_name


def beside(config: Config, path: Path) -> Path:
    """Paths in a config file are relative to that file."""
    return (config.path.parent if config.path else Path()) / path.expanduser()


def store_folder(config: Config, cameras: Sequence[Camera]) -> Path | None:
    """None for recordings with no results folder, which leave nothing behind."""
    if config.events.dir:
        return beside(config, config.events.dir)
    if config.output.dir:
        return config.output.dir.expanduser()
    live = sorted((camera.name, camera.source.label) for camera in cameras if camera.source.is_live)
    if cameras and not live:
        return None
    identity = config.path.resolve() if config.path else live
    digest = hashlib.sha256(ascii(str(identity)).encode()).hexdigest()[:12]
    name = safe_name(config.path.stem) if config.path else "cameras"
    return Path(os.environ.get("AFSS_STATE") or user_state_path("afss")) / f"{name}-{digest}"
