"""One camera's per-frame files."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from afss.config.settings import OutputConfig
from afss.engine.errors import AfssError
from afss.engine.system.files import write_atomically
from afss.results.disk import append_whole, ends_with_newline, is_due_to_rotate, rotate
from afss.results.formats import FORMATS
from afss.results.frames import FrameResult

RESUME_FILE = "resume.json"
_FRAMES_RESERVED, _IDS_RESERVED = 10_000, 1_000


class TrackFiles:
    """Each batch is appended whole and unbuffered, so that the files are readable at any frame."""

    def __init__(self, folder: Path, config: OutputConfig) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        formats = [FORMATS[name] for name in dict.fromkeys(config.formats) if name in FORMATS]
        self._formats = {folder / form.file_name: form for form in formats}
        self._largest = 0

    def write(self, results: Sequence[FrameResult]) -> None:
        data = {path: form.encode(results) for path, form in self._formats.items()}
        self._largest = append_whole(data)

    def close(self) -> None:
        pass


class LiveTrackFiles(TrackFiles):
    """Goes on from an earlier run's files, frame numbers and IDs, and rotates."""

    def __init__(self, folder: Path, config: OutputConfig) -> None:
        super().__init__(folder, config)
        self._config, self._resume_path = config, folder / RESUME_FILE
        self.last_frame = self.last_id = 0
        self._begun_at = time.time()
        if self._resume_path.exists():
            self._resume()
        else:
            # Marks the folder as a live camera's, which may have events before it has a frame.
            with suppress(OSError):
                self._save(0, 0)
        self._reserved = self.last_frame, self.last_id

    def _resume(self) -> None:
        try:
            saved = json.loads(self._resume_path.read_bytes())
            self.last_frame, self.last_id, self._begun_at = (
                saved["frame"],
                saved["id"],
                saved["begun"],
            )
        except (ValueError, KeyError, TypeError):
            raise AfssError(f"{self._resume_path} is damaged; move its folder aside") from None
        if not saved.get("closed") and not all(map(self._ends_whole, self._formats)):
            self._rotate()

    def _ends_whole(self, path: Path) -> bool:
        """After a power cut, the last record may be torn."""
        if not path.exists() or not path.stat().st_size:
            return True
        return self._formats[path].is_text and ends_with_newline(path)

    def write(self, results: Sequence[FrameResult]) -> None:
        self.last_frame = results[-1].frame
        self.last_id = max([self.last_id, *(track.id for r in results for track in r.tracks)])
        if is_due_to_rotate(self._begun_at, self._largest, self._config):
            self._rotate()
        if self.last_frame > self._reserved[0] or self.last_id > self._reserved[1]:
            # Numbers are set aside before they are written, so that a crash cannot repeat one.
            self._save(self.last_frame + _FRAMES_RESERVED, self.last_id + _IDS_RESERVED)
        super().write(results)

    def close(self) -> None:
        self._save(self.last_frame, self.last_id, closed=True)

    def _rotate(self) -> None:
        rotate(list(self._formats))
        self._begun_at, self._largest, self._reserved = time.time(), 0, (0, 0)

    def _save(self, frame: int, track_id: int, closed: bool = False) -> None:
        saved = {"frame": frame, "id": track_id, "begun": self._begun_at, "closed": closed}
        write_atomically(self._resume_path, json.dumps({"version": 1, **saved}).encode())
        self._reserved = frame, track_id
