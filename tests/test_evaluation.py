"""Scoring: equal to TrackEval's, and `afss eval` on files as people save them."""

import json
from importlib.util import find_spec

import numpy as np
import pytest

from afss.evaluation.accuracy import score
from afss.evaluation.counting import count_error, grid_counts
from afss.evaluation.labels import read_labels
from afss.evaluation.mot import read_mot
from tests.support import require, run_afss
from tests.videos import encode, staged

SIZE = (640, 360)


def walk(track_id, frames, start=20, step=6, top=100):
    return np.array(
        [[n, track_id, start + step * n, top, start + step * n + 30, top + 80] for n in frames],
        float,
    )


def write_mot(path, rows, *columns):
    table = np.column_stack([rows, *(np.broadcast_to(c, len(rows)) for c in columns)])
    table[:, 4:6] -= table[:, 2:4]
    table[:, 2:4] += 1
    np.savetxt(path, table, "%.10g", ",")
    return path


def by_trackeval(folder, frames):
    import trackeval

    quiet = {"PRINT_CONFIG": False}
    layout = {"TRACKERS_TO_EVAL": ["run"], "TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True}
    places = {"GT_LOC_FORMAT": f"{folder}/gt.txt", "TRACKERS_FOLDER": str(folder)}
    dataset = trackeval.datasets.MotChallenge2DBox(
        {"SEQ_INFO": {"clip": frames}, **places, **layout, **quiet}
    )
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("run", "clip"), "pedestrian")
    clear = trackeval.metrics.CLEAR(quiet).eval_sequence(data)
    return (
        trackeval.metrics.HOTA().eval_sequence(data)["HOTA"].mean(),
        clear["MOTA"],
        trackeval.metrics.Identity(quiet).eval_sequence(data)["IDF1"],
        *(clear[name] for name in ("MOTP", "CLR_FP", "CLR_FN", "IDSW")),
    )


@pytest.mark.parametrize("seed", range(8))
def test_scores_equal_trackevals_in_a_crowd_with_distractors(tmp_path, seed):
    require(find_spec("trackeval"), "trackeval")
    random = np.random.default_rng(seed)
    truth = np.concatenate(
        [
            walk(
                each,
                range(*np.sort(random.choice(60, 2, replace=False)) + 1),
                *random.uniform((50, -2, 80), (150, 2, 130)),
            )
            for each in range(1, 13)
        ]
    )
    tracks = truth[(random.random(len(truth)) < 0.8) & (truth[:, 0] % 17 > 0)]
    tracks[:, 2:] += random.normal(0, 4, (len(tracks), 4))
    tracks[:, 1] = (tracks[:, 1] + tracks[:, 0] // 25 * 5) % 16 + 1
    kinds = np.select([truth[:, 1] == 1, truth[:, 1] == 2], [7, 9], 1)
    labels = read_labels(write_mot(tmp_path / "gt.txt", truth, kinds == 1, kinds, 1))
    (tmp_path / "run").mkdir()
    saved = write_mot(tmp_path / "run" / "clip.txt", tracks, 1, -1, -1, -1)
    assert labels.score(read_mot(saved))[:7] == pytest.approx(by_trackeval(tmp_path, 60))


def test_errors_are_told_apart_by_kind():
    truth = np.vstack([walk(1, range(1, 11)), walk(2, range(1, 11), top=250)])
    broken = np.vstack(
        [walk(1, range(1, 6)), walk(3, range(6, 10)), walk(2, range(1, 12), top=250)]
    )
    found = score(broken, truth)
    assert (found.misses, found.false_positives, found.broken, found.swapped) == (1, 1, 1, 0)
    swapped = truth.copy()
    swapped[:, 1] = np.where(truth[:, 0] > 5, 3 - truth[:, 1], truth[:, 1])
    assert score(swapped, truth)[-3:] == (2, 0, 2)
    inherited = score(
        walk(1, range(1, 11)), np.vstack([walk(1, range(1, 6)), walk(2, range(6, 11))])
    )
    assert inherited[-3:] == (0, 0, 1)


def test_no_tracks_are_perfect_only_where_there_is_no_truth():
    truth = walk(1, range(1, 11))
    assert score(truth[:0], truth)[:6] == (0, 0, 0, 0, 0, 10)
    assert score(walk(1, range(1, 11), top=250), truth)[:6] == (0, -1, 0, 0, 10, 10)
    assert score(truth, truth[:0])[:6] == (0, 0, 0, 0, 10, 0)
    assert score(truth[:0], truth[:0])[:3] == (1, 1, 1)


def test_a_crossing_in_the_wrong_direction_is_two_errors():
    rightward = grid_counts(walk(1, range(1, 96)), SIZE, 25).crossings
    leftward = grid_counts(walk(1, range(1, 96), 596, -6), SIZE, 25).crossings
    assert rightward.total() == 9
    assert count_error(leftward, rightward) == 2
    assert count_error(rightward, leftward - leftward) is None


@pytest.fixture
def saved(tmp_path):
    """A car and a person with labels, and tracks of them and of an object in an ignored region."""
    car, person = walk(1, range(1, 96)), walk(2, range(1, 51), top=200)
    write_mot(tmp_path / "gate.gt.txt", np.vstack([car, person]), 1, [3] * 95 + [1] * 50, 1)
    (tmp_path / "gate.ignore.txt").write_text("1,1,640,90\n")
    encode(tmp_path / "gate.mp4", [staged()] * 3)
    folder = tmp_path / "results" / "gate"
    folder.mkdir(parents=True)
    rows = np.vstack([car, person, walk(3, range(1, 96), top=5)])
    write_mot(folder / "tracks.txt", rows)
    records = (
        {
            "camera": "gate",
            "frame": frame,
            "time": 0,
            "action": "FULL",
            "tracks": [
                {"id": i, "class": "person" if i == 2 else "car", "score": 1, "box": box}
                for n, i, *box in rows.tolist()
                if n == frame
            ],
        }
        for frame in range(1, 96)
    )
    (folder / "tracks.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return tmp_path


def scores_of(*arguments, cwd):
    done = run_afss("eval", *arguments, "--json", cwd=cwd)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_command_scores_any_class_and_leaves_ignored_regions_out(saved):
    scores = scores_of("results", "gate.gt.txt", cwd=saved)
    assert [scores[key] for key in ("hota", "count_error", "labels", "false")] == [100, 0, 145, 0]
    cars = scores_of(
        "results", "gate.gt.txt", "--classes", "Car", "--label-classes", "3", cwd=saved
    )
    assert (cars["mota"], cars["labels"]) == (100, 95)
    (saved / "gate.ignore.txt").unlink()
    scores = scores_of("results/gate/tracks.txt", "gate.gt.txt", cwd=saved)
    assert scores["false"] == 95 and scores["count_error"] > 50


def test_with_no_video_the_count_error_is_unknown(saved):
    (saved / "gate.mp4").unlink()
    shown = run_afss("eval", "results/gate", "gate.gt.txt", cwd=saved).stdout
    assert "100.0%" in shown and "unknown: give --video" in shown


@pytest.mark.parametrize(
    "line", ["1;2;3,5;4;5;6", "1\t2\t3.5\t4\t5\t6", "1 2 3.5 4 5 6", "1, 2, 3.5, 4, 5, 6,"]
)
def test_labels_read_the_same_with_any_separator(tmp_path, line):
    (tmp_path / "gt.txt").write_text(f"{line}\n\n", "utf-8-sig", newline="\r\n")
    assert read_labels(tmp_path / "gt.txt").truth.tolist() == [[1, 2, 2.5, 3, 7.5, 9]]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("frame,id,x,y,w,h\n", [], "as numbers only"),
        ("1,-1,1,1,5,5\n1,-1,9,9,5,5\n", [], "ID -1 twice in frame 1"),
        ("1,1,1,1,-5,5\n", [], "negative width"),
        ("1,1,1,1,5,5,0,1,1\n", [], "seventh column"),
        ("1,1,1,1,5,5,1,3,1\n", ["--label-classes", "4"], "its classes are 3"),
        ("1,1,1,1,5,5\n", ["--classes", "bus"], "only of car, person"),
    ],
)
def test_bad_input_is_refused_with_its_cause(saved, text, options, cause):
    (saved / "gate.gt.txt").write_text(text)
    done = run_afss("eval", "results", "gate.gt.txt", *options, cwd=saved)
    assert done.returncode == 2 and cause in done.stderr
