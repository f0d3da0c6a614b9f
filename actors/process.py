"""What every actor's process does first."""

import fcntl
import os
from pathlib import Path
from typing import NamedTuple

import ray

from afss.actors.logs.forwarder import LogForwarder
from afss.engine.system import privacy


class ActorSettings(NamedTuple):
    id: str
    log_levels: dict[str, int]

    @property
    def folder(self) -> Path:
        """Where a node's actors find their pipes and locks. It goes with Ray's own files."""
        context = ray.get_runtime_context()
        return Path(context.get_temp_dir(), context.get_session_name(), f"afss-{self.id}")


def set_up_process(settings: ActorSettings) -> LogForwarder:
    privacy.silence_libraries()
    settings.folder.mkdir(0o700, parents=True, exist_ok=True)
    # systemd clears old files out of /tmp, except from a folder that is locked.
    fcntl.flock(os.open(settings.folder, os.O_RDONLY), fcntl.LOCK_SH)
    forwarder = LogForwarder(settings.folder)
    forwarder.redirect(settings.log_levels)
    return forwarder
