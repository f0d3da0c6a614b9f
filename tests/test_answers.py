"""Totals, event files and the CSV export."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import datetime

import numpy as np
import psutil
import pytest

import afss
from afss.config.loading import load_config
from afss.counts.store import Store
from afss.demo.drawing import draw_background, draw_object
from afss.demo.scenes import write_video
from afss.engine.errors import AfssError, UsageError
from afss.engine.system.clock import WallClock
from afss.engine.video.state import State
from afss.results.disk import Retention
from tests.answering import SHAPES, Site, counts, receiver, running
from tests.support import free_port, read_lines, require, wait_for

NOON = datetime.fromisoformat("2026-03-01T12:00Z").timestamp()


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("AFSS_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


def test_live_totals_survive_a_restart_by_default_and_ids_do_not_repeat():
    with running() as site:
        events = site.cross(1, 2)
        site.see(3, kind="zone_exit", shape="hall", dwell=1.0)
    with running() as site:
        events += site.cross(4)
        site.see(5, kind="zone_exit", shape="hall", dwell=2.0)
        assert site.answers.totals("gate") == {
            "lines": {"door": {"in": {"person": 3}, "out": {}}},
            "zones": {
                "hall": {"entries": {}, "exits": {"person": 2}, "occupancy": 0, "mean_dwell": 1.5}
            },
        }
    assert len({event.id for event in events}) == 3


def test_nothing_is_stored_without_need(state):
    with running(shapes={}) as site:
        site.see(1, kind="track_start")
    with running("clip.mp4") as site:
        site.cross(1)
        assert site.crossings == 1
    assert not state.exists()


def test_two_runs_cannot_share_totals():
    with running(), pytest.raises(UsageError, match="another run"), running():
        pass


def test_a_recording_is_replaced_only_when_asked_and_starts_from_zero(tmp_path):
    output = {"dir": tmp_path / "out"}
    with running("clip.mp4", output=output) as site:
        site.cross(1, 2, snapshot=b"jpeg")
    with pytest.raises(UsageError, match="earlier results"):
        Site("clip.mp4", output=output)
    with running("clip.mp4", output={**output, "overwrite": True}) as site:
        site.cross(1, snapshot=b"new")
        site.see(2)
        assert site.crossings == 1
    (event,) = read_lines(tmp_path / "out/gate/events.jsonl")
    assert list(tmp_path.glob("out/gate/snapshots/*")) == [
        tmp_path / "out/gate" / event["snapshot"]
    ]
    assert [row["in"] for row in counts(tmp_path / "out")] == ["1", "0"]


def test_a_service_appends_and_moves_a_torn_or_large_file_aside(tmp_path):
    path, now = tmp_path / "gate/events.jsonl", datetime.now().timestamp()
    for _ in range(2):
        with running(output={"dir": tmp_path}) as site:
            site.cross(now)
    assert len(read_lines(path)) == 2
    path.write_bytes(path.read_bytes()[:-5])
    with running(output={"dir": tmp_path, "rotate_mb": 1e-4}) as site:
        site.cross(now)
        site.cross(now)
    assert [len(read_lines(file)) for file in sorted(path.parent.glob("events*"))] == [1, 1, 1]


def test_below_the_floor_files_stop_and_counting_goes_on(tmp_path, caplog):
    with running(output={"dir": tmp_path, "min_free_mb": 1e12}) as site:
        assert site.cross(1, snapshot=b"jpeg") and site.cross(2)
        assert site.crossings == 2
    assert [path.name for path in (tmp_path / "gate").iterdir()] == ["resume.json"]
    assert caplog.text.count("MB is free") == 1


def test_only_the_users_retention_deletes_old_events_and_snapshots(tmp_path):
    with running(output={"dir": tmp_path}) as site:
        site.cross(1, snapshot=b"jpeg")
    current = set((tmp_path / "gate").iterdir())
    snapshots = tmp_path / "gate/snapshots-20200101T000000.000000Z"
    rotated = tmp_path / "gate/events-20200101T000000.000000Z.jsonl"
    snapshots.mkdir()
    for path in (snapshots / "a.jpg", rotated):
        path.write_bytes(b"old")
    for path in (snapshots, rotated):
        os.utime(path, (0, 0))
    Retention(tmp_path, load_config().output).apply()
    assert snapshots.exists() and rotated.exists()
    Retention(tmp_path, load_config(output={"keep_days": 1, "keep_gb": 1e-12}).output).apply()
    assert set((tmp_path / "gate").iterdir()) == current


def test_counts_made_while_the_store_fails_are_saved_once_it_works(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with running(events={"dir": tmp_path}) as site, monkeypatch.context() as patch:
        patch.setattr(Store, "extend", full)
        site.cross(1, 2)
        wait_for(lambda: "disk is full" in caplog.text, "the notice")
        site.cross(3)
    with running(events={"dir": tmp_path}) as site:
        assert site.crossings == 3


def test_a_damaged_or_newer_store_is_named_and_left_alone(tmp_path):
    path = tmp_path / "answers.sqlite"
    with closing(sqlite3.connect(path)) as store:
        store.execute("PRAGMA user_version = 99")
    for content, cause in ((path.read_bytes(), "newer AFSS"), (b"x" * 999, "not a database")):
        path.write_bytes(content)
        with pytest.raises(AfssError, match=cause), running(events={"dir": tmp_path}):
            pass
        assert path.read_bytes() == content


def test_each_outage_is_one_offline_and_one_online_event():
    with running() as site:
        events = site.see(1)
        for state in ("offline", "connecting", "offline", "running"):
            events += site.turn(State(state), "gone" if state == "offline" else None)
        events += site.see(60) + site.see(60.1) + site.turn(State.STOPPED)
    found = [(event.type, event.reason) for event in events]
    assert found == [("camera_offline", "gone"), ("camera_online", None)]


def test_an_outage_exports_as_blank_and_a_quiet_interval_as_zero(tmp_path):
    with running(events={"dir": tmp_path}) as site:
        site.see(*(NOON + np.arange(0.0, 10)).tolist())
        site.cross(NOON + 10, NOON + 11, class_index=1)
        site.see(*(NOON + np.arange(12.0, 91)).tolist())
        site.turn(State.OFFLINE)
        site.see(*(NOON + np.arange(195.0, 211)).tolist())
    options = [tmp_path, "--interval", "1m", "--timezone", "Asia/Kolkata"]
    rows = [row for row in counts(*options) if row["type"] == "line"]
    expected = [("1.0", "2"), ("0.5", "0"), ("0.0", ""), ("0.25", "0")]
    assert [(row["watched"], row["in"]) for row in rows] == expected
    first = [rows[0][key] for key in ("start", "time_zone", "class")]
    assert first == ["2026-03-01T17:30:00+05:30", "Asia/Kolkata", "'=1+1"]
    rows = counts(*options, "--since", "2026-03-01T17:29", "--until", "2026-03-01T17:31")
    assert [row["in"] for row in rows if row["type"] == "line"] == ["", "2"]


def test_a_line_was_not_watched_before_it_was_drawn(tmp_path):
    with running(
        shapes={"zones": {"hall": [[0, 0], [1, 0], [1, 1]]}}, events={"dir": tmp_path}
    ) as site:
        site.see(NOON, NOON + 3)
        site.redraw(**SHAPES)
        site.see(NOON + 60, NOON + 63)
    rows = counts(tmp_path, "--interval", "1m")
    assert [row["in"] for row in rows if row["name"] == "door"] == ["", "0"]


def test_keep_days_forgets_old_intervals_and_keeps_the_totals(tmp_path):
    now = datetime.now().timestamp()
    with running(events={"dir": tmp_path}) as site:
        site.cross(now - 9 * 86400, now)
    with running(events={"dir": tmp_path, "keep_days": 2}) as site:
        site.see(now)
        assert site.crossings == 2
    assert [row["in"] for row in counts(tmp_path) if row["type"] == "line"] == ["1"]


def test_forgotten_time_of_an_unbroken_watch_does_not_export_as_zero(tmp_path, monkeypatch):
    now = datetime.now().timestamp()
    clock = [now - 5 * 3600]
    monkeypatch.setattr(WallClock, "cautious_now", lambda _: clock[0])
    with running(events={"dir": tmp_path, "keep_days": 1 / 24}) as site:
        site.cross(*np.arange(now - 5 * 3600, now - 3, 3).tolist())
        wait_for(lambda: counts(tmp_path), "the first saving")
        clock[0] = now
        site.cross(now - 1)
        wait_for(lambda: len(counts(tmp_path)) <= 4, "old hours to be forgotten")
        site.cross(now)
    rows = [row for row in counts(tmp_path, "--timezone", "UTC") if row["type"] == "line"]
    assert "0" not in [row["in"] for row in rows[:-1]] and len(rows) <= 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--interval", "7m"], "divide a day"),
        (["--interval", "10s"], "whole minutes"),
        (["--timezone", "Mars/Olympus"], "not a time zone"),
        (["--since", "yesterday"], "not a time"),
        (["--since", "1900-01-01"], "intervals"),
        (["--camera", "nobody"], "nobody"),
    ],
)
def test_bad_export_options_name_their_cause(tmp_path, options, cause):
    with running(events={"dir": tmp_path}) as site:
        site.cross(NOON)
    with pytest.raises(UsageError, match=cause):
        counts(tmp_path, *options)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"shapes": {"lines": {"a": [[0.5, 0.5], [0.5, 0.5]]}}}, "two different points"),
        ({"shapes": {"lines": {"a": [[0, 0], [640, 360]]}}}, "not pixels"),
        ({"shapes": {"zones": {"a": [[0, 0], [0.5, 0.5], [1, 1]]}}}, "no area"),
        ({"events": {"snapshots": ["crosing"]}}, "events.snapshots.0: .*'crossing'"),
        ({"events": {"mqtt": {"host": "mqtt://me:secret@host"}}}, "no scheme"),
        ({"events": {"mqtt": {"host": "localhost", "prefix": "a/#"}}}, "cannot hold"),
        ({"events": {"mqtt": {"host": "localhost", "password": "secret"}}}, "needs a username"),
        ({"events": {"mqtt": {"host": "localhost", "ca_file": "absent.pem"}}}, "absent.pem"),
        ({"events": {"webhook": "http://me:secret/hook"}}, "http:// or https://"),
        (
            {"events": {"webhook": {"url": "http://localhost", "headers": {"A": "secret\n"}}}},
            "line",
        ),
    ],
)
def test_bad_settings_name_their_cause_and_no_secret(settings, cause):
    with pytest.raises(UsageError, match=cause) as error:
        Site(**settings)
    assert "secret" not in str(error.value)


def test_a_real_run_counts_the_truth_once_though_its_actors_are_killed(tmp_path, demo_model):
    def images():
        """A car drives to the right, then a ball rolls to the left."""
        background = draw_background((640, 360), 1)
        for number in range(600):
            image, step = background.copy(), number % 100 * 5
            if number // 100 % 2:
                draw_object(image, "ball", (560 - step, 160, 600 - step, 200), 1)
            else:
                draw_object(image, "car", (20 + step, 150, 100 + step, 190), 1)
            yield image

    write_video(tmp_path / "road.mp4", images(), fps=10)
    road = {
        "source": tmp_path / "road.mp4",
        "lines": {"middle": [[0.5, 1], [0.5, 0]]},
        "zones": {"centre": [[0.4, 0], [0.6, 0], [0.6, 1], [0.4, 1]]},
    }
    out, heard, killed = tmp_path / "out", [], []
    with receiver() as hook:
        events = {"snapshots": ["crossing", "track_end"], "webhook": hook.url}
        session = afss.track({"road": road}, model=demo_model, out=out, events=events)
        for event in session.events():
            heard.append(event)
            if event.type == "crossing" and not killed:
                for child in psutil.Process().children(recursive=True):
                    if child.name().startswith(("ray::Tracker", "ray::Capture")):
                        child.kill()
                        killed.append(child)
    assert len(killed) >= 2
    totals = json.loads((out / "summary.json").read_text())["cameras"]["road"]
    assert totals["lines"] == {"middle": {"in": {"car": 3}, "out": {"ball": 3}}}
    zone = totals["zones"]["centre"]
    assert zone["entries"] == zone["exits"] == {"car": 3, "ball": 3}
    assert zone["mean_dwell"] == pytest.approx(128 / 50, abs=0.3)
    written = read_lines(out / "road/events.jsonl")
    assert [e["id"] for e in written] == [e["id"] for e in hook.taken] == [e.id for e in heard]
    # The killed actors took some pictures with them, so the test is of the later events.
    illustrated = [pair for pair in zip(heard, written, strict=True) if pair[0].time > 45]
    assert {event.type for event, _ in illustrated if event.snapshot} == {"crossing", "track_end"}
    for event, record in illustrated:
        if event.type in ("crossing", "track_end"):
            assert event.snapshot.startswith(b"\xff\xd8")
            assert (out / "road" / record["snapshot"]).read_bytes() == event.snapshot
    rows = [row for row in counts(out, "--interval", "20s") if row["name"] == "middle"]
    assert [(row["in"], row["out"]) for row in rows] == [("0", "1"), ("1", "0")] * 3


def test_a_recordings_events_that_are_neither_delivered_nor_stored_fail_the_run(
    demo_model, scene_videos, monkeypatch
):
    monkeypatch.setattr("afss.run.answers._FINISH_SECONDS", 0)
    events = {"webhook": f"http://127.0.0.1:{free_port()}/"}
    with pytest.raises(AfssError, match="events were not delivered"):
        list(afss.track(scene_videos["static"], model=demo_model, events=events))


def test_results_convert_to_supervision():
    try:
        import supervision
    except ImportError:
        require(False, "supervision")
    tracks = (afss.Track(7, "car", 0.5, (10, 20, 30, 40)),)
    result = afss.FrameResult("gate", 1, 0.0, afss.Action.FULL, tracks, ("person", "car"))
    detections = result.to_supervision()
    assert detections.xyxy.tolist() == [[10, 20, 30, 40]]
    assert [detections.tracker_id[0], detections.class_id[0], detections["class_name"][0]] == [
        7,
        1,
        "car",
    ]
    from_file = afss.FrameResult.from_record(result.to_record()).to_supervision()
    assert supervision.BoxAnnotator().annotate(np.zeros((50, 50, 3), np.uint8), from_file).any()
    assert len(afss.FrameResult("gate", 2, 0.1, afss.Action.SKIP, ()).to_supervision()) == 0
