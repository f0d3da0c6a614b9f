"""HOTA and detector work on the labelled clips, against the committed table."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.clips import find_sets
from benchmarks.scoring import against_truth
from tests.videos import outcomes_of, results_in

TABLE = json.loads(Path(__file__).with_name("accuracy_gate.json").read_text())
# INT8 rounds differently from one CPU to the next, and one swapped ID moves HOTA by a point.
HOTA_SLACK, PIXEL_SLACK = 2.5, 1.12


@pytest.mark.parametrize("row", TABLE, ids=lambda row: str(row["settings"]))
def test_accuracy_and_cost_hold(shared, row):
    model, scores, pixels = shared / "models" / "yolov8n.pt", [], []
    for clip in find_sets(shared / "clips")["labelled"].clips:
        outcomes = outcomes_of(clip.path, model, classes=["person"], **row["settings"])
        rows = [(r.frame, t.id, *t.box) for r in results_in(outcomes, model) for t in r.tracks]
        scores.append(against_truth(np.array(rows), clip)["HOTA"])
        pixels.append(sum(outcome.detector_pixels for outcome in outcomes) / clip.seconds)
    measured = f"HOTA {np.mean(scores):.1f} at {np.mean(pixels):.0f} detector pixels a second"
    assert np.mean(scores) >= row["hota"] - HOTA_SLACK, measured
    assert np.mean(pixels) <= row["detector_pixels_per_second"] * PIXEL_SLACK, measured
