"""The results folder of a run."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Protocol

import av
import orjson
from filelock import FileLock, Timeout

from afss.config.settings import OutputConfig
from afss.engine.camera import Camera
from afss.engine.errors import UsageError, WriteError
from afss.engine.system.files import write_atomically
from afss.results.disk import Retention, remove, require_room, rotate
from afss.results.event_files import EVENTS_FILE, SNAPSHOTS_FOLDER
from afss.results.formats import FORMATS
from afss.results.frames import FrameResult
from afss.results.track_files import RESUME_FILE, LiveTrackFiles, TrackFiles
from afss.results.video import VIDEO_FILE, AnnotatedVideo

SUMMARY_FILE = "summary.json"
_CAMERA_FILES = (
    *(form.file_name for form in FORMATS.values()),
    VIDEO_FILE,
    RESUME_FILE,
    EVENTS_FILE,
    SNAPSHOTS_FOLDER,
)

log = logging.getLogger("afss")


class Writer(Protocol):
    def write(self, results: Sequence[FrameResult]) -> None: ...

    def close(self) -> None: ...


class ResultsFolder:
    """A recording's results are all written or the run fails. A live camera's yield to the disk."""

    def __init__(self, path: Path, config: OutputConfig, cameras: Sequence[Camera]) -> None:
        """Only checks, and changes nothing until `open`."""
        self.path, self._config = path.expanduser(), config
        self._cameras = {camera.name: camera for camera in cameras}
        self._writers: dict[str, list[Writer]] = {}
        self._lock = FileLock(self.path / ".in-use", timeout=0, thread_local=False)
        self.error: str | None = None
        """Why live results are not being written."""
        self.summary_error: str | None = None
        self._retention = Retention(self.path, config)
        self._is_service = all(camera.source.is_live for camera in cameras)
        if "video" in config.formats and any(camera.source.is_live for camera in cameras):
            raise UsageError("the `video` format is for recordings, not for live cameras")
        if self.path.is_file():
            raise UsageError(f"{self.path} is a file, not a folder for results")
        if not config.overwrite and (earlier := self._in_the_way()):
            raise UsageError(
                f"{earlier[0]} holds earlier results; choose another --out, or add --overwrite"
            )

    def _in_the_way(self) -> list[Path]:
        paths = [] if self._is_service else [self.path / SUMMARY_FILE]
        earlier = [path for camera in self._cameras.values() for path in self._earlier(camera)]
        return [*filter(Path.exists, paths), *earlier]

    def _earlier(self, camera: Camera) -> list[Path]:
        """The files of an earlier run that this camera cannot go on from."""
        folder = self.path / camera.name
        if camera.source.is_live and (folder / RESUME_FILE).exists():
            return []
        return [folder / name for name in _CAMERA_FILES if (folder / name).exists()]

    def open(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
            for camera in self._cameras.values():
                self._take_over_former_folder(camera)
            if self._config.overwrite:
                for path in self._in_the_way():
                    remove(path)
            rotate([self.path / SUMMARY_FILE])
        except Timeout:
            raise UsageError(f"another run is writing to {self.path}") from None
        except OSError as error:
            raise self._failure(error) from None

    def _take_over_former_folder(self, camera: Camera) -> None:
        folder = self.path / camera.name
        if camera.former_name and (self.path / camera.former_name).is_dir() and not folder.exists():
            (self.path / camera.former_name).rename(folder)

    def begin(self, camera: Camera) -> tuple[int, int]:
        """The frame number and the ID from which this camera must go on."""
        if earlier := self._earlier(camera):
            raise UsageError(f"{earlier[0]} holds earlier results; give the camera another name")
        self._cameras[camera.name] = camera
        if not camera.source.is_live:
            return 0, 0
        try:
            files = LiveTrackFiles(self.path / camera.name, self._config)
        except OSError as error:
            raise self._failure(error) from None
        self._writers[camera.name] = [files]
        return files.last_frame, files.last_id

    def write(self, name: str, results: Sequence[FrameResult]) -> bool:
        """Returns whether they were recorded."""
        camera = self._cameras[name]
        try:
            if camera.source.is_live:
                self._retention.apply()
                require_room(self.path, self._config, bool(self.error))
            for writer in self._writers.get(name) or self._open_writers(camera):
                writer.write(results)
        except (OSError, av.FFmpegError) as error:
            if not camera.source.is_live:
                raise self._failure(error) from None
            if not self.error:
                log.error("Recording stopped, and tracking goes on: %s", self._failure(error))
            self.error = str(self._failure(error))
            return False
        if self.error and camera.source.is_live:
            log.warning("Recording to %s has resumed", self.path)
            self.error = None
        return True

    def finish(self, name: str) -> None:
        for writer in self._writers.pop(name, []):
            try:
                writer.close()
            except (OSError, av.FFmpegError) as error:
                if not self._cameras[name].source.is_live:
                    raise self._failure(error) from None
                log.error("%s: %s", name, self._failure(error))

    def write_summary(self, summary: dict[str, Any]) -> None:
        text = orjson.dumps(summary, option=orjson.OPT_INDENT_2)
        try:
            if self._is_service:
                # One that keeps restarting leaves a summary each time, and may have no results.
                self._retention.apply()
            write_atomically(self.path / SUMMARY_FILE, text + b"\n")
            self.summary_error = None
        except OSError as error:
            self.summary_error = str(self._failure(error))
            self._overwrite_summary(summary)
            if not self._is_service:
                raise self._failure(error) from None

    def _overwrite_summary(self, summary: dict[str, Any]) -> None:
        """The earlier summary would go on saying that all is well, and its room can be reused."""
        with suppress(OSError), (self.path / SUMMARY_FILE).open("r+b", buffering=0) as file:
            text = orjson.dumps(summary, option=orjson.OPT_APPEND_NEWLINE)
            if len(text) <= os.fstat(file.fileno()).st_blocks * 512:
                file.truncate(file.write(text))

    def close(self) -> None:
        with ExitStack() as cleanup:
            cleanup.callback(self._unlock)
            for name in self._writers:
                cleanup.callback(self.finish, name)

    def _unlock(self) -> None:
        if self._lock.is_locked:
            with suppress(OSError):
                Path(self._lock.lock_file).unlink()
            self._lock.release()

    def _open_writers(self, camera: Camera) -> list[Writer]:
        folder = self.path / camera.name
        writers = self._writers[camera.name] = [TrackFiles(folder, self._config)]
        if "video" in self._config.formats:
            writers.append(AnnotatedVideo(folder, camera.source))
        return writers

    def _failure(self, error: OSError | av.FFmpegError) -> WriteError:
        return WriteError(f"cannot write to {self.path}: {error.strerror}")
