"""The folder and the fork server of a private Ray. Making them does not import Ray."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import ClassVar

from filelock import FileLock, Timeout

from afss.actors.cluster import fork_server
from afss.actors.cluster.sharing import Shared
from afss.engine.system import privacy

_FOLDER_PREFIX = "afss-ray-"
# Ray puts its sockets in the folder, and a socket's path is short.
_MAX_TEMP_ROOT_LENGTH = 24

LOG_ROTATION = {"RAY_ROTATION_MAX_BYTES": str(1 << 20), "RAY_ROTATION_BACKUP_COUNT": "1"}
_SETTINGS = {
    # Despite its name, this is what keeps Ray off the LAN on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # An actor is one thread of work. Libraries that start their own only spin.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # Buffers of frame size are reused, not mapped and zeroed anew for every message.
    "MALLOC_MMAP_THRESHOLD_": str(4 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(16 << 20),
    "MALLOC_ARENA_MAX": "2",
}


class Workspace:
    """A program that claims it early has the fork server's imports done beside its own."""

    _shared: ClassVar[Shared["Workspace"]] = Shared()

    def __init__(self) -> None:
        privacy.silence_libraries()
        with ExitStack() as cleanup:
            self.folder = cleanup.enter_context(_private_folder())
            self.launcher = cleanup.enter_context(
                fork_server.running(self.folder / "fork", environment() | LOG_ROTATION)
            )
            self._cleanup = cleanup.pop_all()

    @classmethod
    def claimed(cls) -> AbstractContextManager["Workspace"]:
        return cls._shared.used(cls)

    def close(self) -> None:
        self._cleanup.close()


def environment() -> dict[str, str]:
    """What a private Ray's processes get on top of this one's."""
    # Ray gives actors only the script's folder and the working one to import parts from.
    return {**_SETTINGS, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


@contextmanager
def _private_folder() -> Iterator[Path]:
    """A temporary folder. Those that a killed run left behind are removed too."""
    root = Path(tempfile.gettempdir())
    root = root if len(os.fsencode(root)) <= _MAX_TEMP_ROOT_LENGTH else Path("/tmp")
    for lock in root.glob(f"{_FOLDER_PREFIX}*/in-use"):
        with suppress(Timeout, OSError):
            if (lock.parent / "session_latest").exists():
                with FileLock(lock, timeout=0):
                    shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(
            prefix=_FOLDER_PREFIX, dir=root, ignore_cleanup_errors=True
        ) as name,
        FileLock(Path(name) / "in-use"),
    ):
        yield Path(name)
