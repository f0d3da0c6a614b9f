"""What every actor's process does first."""

import fcntl
import os
from pathlib import Path
from typing import NamedTuple

import ray

from afss.actors.forwarding import Forwarder
from afss.engine import privacy

REAL_HOME = "AFSS_REAL_HOME"


class CrewSettings(NamedTuple):
    id: str
    log_levels: dict[str, int]

    @property
    def folder(self) -> Path:
        """Where a node's actors find their pipes and locks. It goes with Ray's own files."""
        context = ray.get_runtime_context()
        return Path(context.get_temp_dir(), context.get_session_name(), f"afss-{self.id}")


def settle_in(settings: CrewSettings) -> Forwarder:
    # Ray's daemons need a private home, but users' code and the model cache need the real one.
    if REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME]
    privacy.silence_libraries()
    settings.folder.mkdir(0o700, parents=True, exist_ok=True)
    # systemd clears old files out of /tmp, except from a folder that is locked.
    fcntl.flock(os.open(settings.folder, os.O_RDONLY), fcntl.LOCK_SH)
    forwarder = Forwarder(settings.folder)
    forwarder.redirect(settings.log_levels)
    return forwarder
