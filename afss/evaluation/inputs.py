"""Finds and reads the saved tracks and the video that `afss eval` is given."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from afss.engine.detectors.model import plain_name
from afss.engine.errors import UsageError
from afss.engine.geometry import Array
from afss.engine.video.decoding import DEFAULT_FPS
from afss.engine.video.files import open_recording
from afss.engine.video.sources import VIDEO_SUFFIXES, files_in
from afss.evaluation.accuracy import track_rows
from afss.evaluation.labels import stem_of
from afss.evaluation.mot import read_mot, require_scorable_size
from afss.evaluation.report import Footage
from afss.results.formats import FORMATS, read_results

_FRAMES_FOR_RATE = 25


def read_tracks(path: Path, classes: Sequence[str] = ()) -> Array:
    """Rows of `[frame, id, x1, y1, x2, y2]`, from a file or from a camera's results folder."""
    if path.is_dir():
        path = _tracks_file(path)
    if path.suffix.lower() not in (".jsonl", ".msgpack"):
        if classes:
            raise UsageError(f"{path} holds no classes; for --classes, give tracks.jsonl")
        return read_mot(path)[:, :6]
    try:
        require_scorable_size(path)
        results = list(read_results(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if not classes:
        return track_rows(results)
    held = sorted({track.class_name for result in results for track in result.tracks})
    wanted = set(filter(lambda name: plain_name(name) in map(plain_name, classes), held))
    if held and not wanted:
        raise UsageError(f"{path} has no tracks of those classes, only of {', '.join(held)}")
    return track_rows(
        replace(result, tracks=tuple(t for t in result.tracks if t.class_name in wanted))
        for result in results
    )


def _tracks_file(folder: Path) -> Path:
    for pattern in ("", "*/"):
        for form in FORMATS.values():
            found = sorted(folder.glob(pattern + form.file_name))
            if len(found) > 1:
                raise UsageError(f"{folder} holds several cameras; name one, as {found[0].parent}")
            if found:
                return found[0]
    raise UsageError(f"{folder} holds no tracks file")


def video_beside(labels: Path) -> Path | None:
    """`NAME.mp4` for `NAME.gt.txt`, or the sequence of a MOTChallenge `gt/gt.txt`."""
    sequence = labels.absolute().parent.parent
    if labels.name.lower() == "gt.txt" and (sequence / "img1").is_dir():
        return sequence
    videos = files_in(labels.parent, VIDEO_SUFFIXES)
    return min((path for path in videos if path.stem == stem_of(labels)), default=None)


def footage_of(video: Path) -> Footage:
    frames = [info for info, _ in islice(open_recording(video).frames(), _FRAMES_FOR_RATE)]
    seconds = frames[-1].time - frames[0].time
    return Footage(frames[0].size, (len(frames) - 1) / seconds if seconds else DEFAULT_FPS)
