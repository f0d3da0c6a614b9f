"""Accuracy against ground truth, by TrackEval."""

import tempfile
from pathlib import Path

import numpy as np

from afss.engine.geometry import Array
from afss.evaluation.mot import read_mot
from benchmarks.clips import Clip

Scores = dict[str, float]


def read_tracks(path: Path) -> Array:
    """A MOTChallenge file as rows of `[frame, id, x1, y1, x2, y2]`."""
    return read_mot(path)[:, :6]


def passes(tracks: Array, clip: Clip, frames: int) -> list[Array]:
    """Each whole pass of a looped clip, with frames counted from 1. A clip that was cut has one."""
    whole, period = [], clip.pre_roll + clip.frames
    for start in range(clip.pre_roll, max(frames - clip.frames, clip.pre_roll) + 1, period):
        rows = tracks[(tracks[:, 0] > start) & (tracks[:, 0] <= start + clip.frames)]
        whole.append(rows - (start, 0, 0, 0, 0, 0))
    return whole


def against_truth(tracks: Array, clip: Clip, frames: float = np.inf) -> Scores:
    """HOTA, MOTA and IDF1 in percent, over the first `frames`. Distractors count as in MOT17."""
    import trackeval

    assert clip.truth
    frames, labels = int(min(frames, clip.frames)), clip.truth.read_text().splitlines(True)
    tracks = tracks[tracks[:, 0] <= frames]
    with tempfile.TemporaryDirectory() as folder:
        early = (line for line in labels if line.strip() and float(line.split(",")[0]) <= frames)
        (Path(folder) / "truth.txt").write_text("".join(early))
        (Path(folder) / "run").mkdir()
        rows = np.ones((len(tracks), 10)) * (0, 0, 0, 0, 0, 0, 1, -1, -1, -1)
        rows[:, :2], rows[:, 2:4] = tracks[:, :2], tracks[:, 2:4] + 1
        rows[:, 4:6] = tracks[:, 4:6] - tracks[:, 2:4]
        np.savetxt(Path(folder) / "run" / "clip.txt", rows, "%.8g", ",")
        dataset = trackeval.datasets.MotChallenge2DBox(
            {
                "GT_LOC_FORMAT": f"{folder}/truth.txt",
                "TRACKERS_FOLDER": folder,
                "TRACKERS_TO_EVAL": ["run"],
                "TRACKER_SUB_FOLDER": "",
                "SKIP_SPLIT_FOL": True,
                "SEQ_INFO": {"clip": frames},
                "PRINT_CONFIG": False,
            }
        )
        data = dataset.get_preprocessed_seq_data(
            dataset.get_raw_seq_data("run", "clip"), "pedestrian"
        )
    quiet = {"PRINT_CONFIG": False}
    return {
        "HOTA": 100 * float(trackeval.metrics.HOTA().eval_sequence(data)["HOTA"].mean()),
        "MOTA": 100 * float(trackeval.metrics.CLEAR(quiet).eval_sequence(data)["MOTA"]),
        "IDF1": 100 * float(trackeval.metrics.Identity(quiet).eval_sequence(data)["IDF1"]),
    }


def mean_scores(scores: list[Scores]) -> Scores:
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}
