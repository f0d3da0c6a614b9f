"""The file formats of per-frame tracks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import orjson

from afss.engine.errors import UsageError
from afss.results.frames import FrameResult


class TrackFormat(NamedTuple):
    file_name: str
    encode: Callable[[Sequence[FrameResult]], bytes]
    is_text: bool = True


def _jsonl(results: Sequence[FrameResult]) -> bytes:
    option = orjson.OPT_APPEND_NEWLINE
    return b"".join([orjson.dumps(result.to_record(), option=option) for result in results])


def _mot(results: Sequence[FrameResult]) -> bytes:
    # MOTChallenge counts pixels from 1.
    return "".join(
        [
            f"{result.frame},{track_id},{x1 + 1:.1f},{y1 + 1:.1f},{x2 - x1:.1f},{y2 - y1:.1f},"
            f"{score:.3f},-1,-1,-1\n"
            for result in results
            for track_id, _, score, (x1, y1, x2, y2) in result.tracks
        ]
    ).encode()


def _msgpack(results: Sequence[FrameResult]) -> bytes:
    return b"".join([msgpack.packb(result.to_record()) for result in results])


FORMATS = {
    "jsonl": TrackFormat("tracks.jsonl", _jsonl),
    "mot": TrackFormat("tracks.txt", _mot),
    "msgpack": TrackFormat("tracks.msgpack", _msgpack, is_text=False),
}


def read_results(path: str | Path) -> Iterator[FrameResult]:
    """The results in a `.jsonl` or `.msgpack` file. A last record that was cut off is left out."""
    path = Path(path)
    if path.suffix.lower() not in (".jsonl", ".msgpack"):
        raise UsageError(f"{path} is neither a .jsonl nor a .msgpack file")
    with path.open("rb") as file:
        try:
            records = msgpack.Unpacker(file) if path.suffix.lower() == ".msgpack" else _parsed(file)
            yield from map(FrameResult.from_record, records)
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{path} does not hold AFSS results: {error}") from None


def _parsed(lines: Iterable[bytes]) -> Iterator[Any]:
    for line in filter(bytes.strip, lines):
        try:
            yield orjson.loads(line)
        except orjson.JSONDecodeError:
            if line.endswith(b"\n"):
                raise
