"""HOTA, count error and detector work on the labelled clips, against the committed table."""

import json
from pathlib import Path

import pytest

from benchmarks.accuracy import score_from
from benchmarks.clips import labelled_clips
from benchmarks.scoring import mean_scores
from tests.support import require

TABLE = json.loads(Path(__file__).with_name("accuracy_gate.json").read_text())
# INT8 rounds differently from one CPU to the next, and one swapped ID moves a score by a point.
HOTA_SLACK, COUNT_SLACK, PIXEL_SLACK = 2.5, 3.5, 1.2


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row["name"])
def test_accuracy_and_cost_hold(shared, row):
    clips = labelled_clips(shared / "clips", shared / "more-clips")
    require(clips.keys() >= set(row["clips"]), f"the labels of {', '.join(row['clips'])}")
    model = shared / "models" / "yolov8n.pt"
    scores = mean_scores(
        [score_from(clips[name], 0, model, row["settings"]) for name in row["clips"]]
    )
    assert scores["hota"] >= row["hota"] - HOTA_SLACK, scores
    assert scores["count_error"] <= row["count_error"] + COUNT_SLACK, scores
    assert scores["pixels"] <= row["pixels"] * PIXEL_SLACK, scores
