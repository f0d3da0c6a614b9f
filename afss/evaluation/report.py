"""All the scores of one camera's tracks."""

from typing import NamedTuple

from afss.engine.geometry import Array, Size
from afss.evaluation.counting import count_error, grid_counts
from afss.evaluation.labels import Labels


class Footage(NamedTuple):
    size: Size
    fps: float
    first_frame: int = 1


def evaluate(tracks: Array, labels: Labels, footage: Footage | None) -> dict[str, float | None]:
    """Shares are in percent. Count errors need the footage, and a truth that counts something."""
    accuracy = labels.score(tracks)
    crossing_error = entry_error = None
    if footage:
        counted = grid_counts(labels.outside_ignored(tracks), *footage)
        crossing_error, entry_error = map(count_error, counted, grid_counts(labels.truth, *footage))
    shares = {
        "hota": accuracy.hota,
        "mota": accuracy.mota,
        "idf1": accuracy.idf1,
        "count_error": crossing_error,
        "entry_error": entry_error,
    }
    return {name: None if share is None else 100 * share for name, share in shares.items()} | {
        "labels": len(labels.truth),
        "missed": accuracy.misses,
        "false": accuracy.false_positives,
        "broken": accuracy.broken,
        "swapped": accuracy.swapped,
    }
