"""What version 0.1.0 stored opens whole and goes on.

`released_site` was written by 8f08691 from the demo's scenes: `afss train` with each method,
`afss run` on each config while the webhook was down, and `afss counts` for the two CSV files.
"""

import csv
import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

import afss
from afss.engine.video.sources import parse_source
from tests.answering import SHAPES, counts, receiver, running
from tests.support import ROOT, read_lines, wait_for


@pytest.fixture
def site(tmp_path, monkeypatch, demo_model, scene_videos):
    folder = shutil.copytree(ROOT / "tests" / "released_site", tmp_path / "site")
    for name in ("medium", "fast"):
        shutil.copy(scene_videos[name], folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MODEL", demo_model)
    return folder


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_its_counts_export_as_they_did_and_its_files_stay_as_they_are(site):
    before = (site / "live/answers.sqlite").read_bytes()
    live = counts("--config", "site.yaml", "--interval", "1m", "--timezone", "UTC")
    assert live == rows_of(site / "live.csv")
    assert counts("recorded", "--interval", "2s") == rows_of(site / "recorded.csv")
    assert (site / "live/answers.sqlite").read_bytes() == before


def test_its_results_are_read_whole(site):
    for name, camera in json.loads((site / "live/summary.json").read_text())["cameras"].items():
        results = list(afss.read_results(site / "live" / name / "tracks.jsonl"))
        assert len(results) == camera["frames"]
        assert results == list(afss.read_results(site / "live" / name / "tracks.msgpack"))


def test_its_service_goes_on_with_its_policies_totals_numbers_and_queue(site, monkeypatch):
    earlier = json.loads((site / "live/summary.json").read_text())["cameras"]
    old = {name: read_lines(site / "live" / name / "tracks.jsonl") for name in earlier}
    events = [e for name in earlier for e in read_lines(site / "live" / name / "events.jsonl")]
    undelivered = {event["id"]: event for event in events if event["type"] == "crossing"}
    heard = []
    with receiver() as hook:
        monkeypatch.setenv("WEBHOOK", hook.url)
        session = afss.track(config="site.yaml", duration=200)
        for event in session.events():
            heard.append(event)
            crossed = {event.camera for event in heard if event.line}
            if crossed == set(earlier) and len(hook.taken) >= len(undelivered):
                session.stop()
    assert {event["id"]: event for event in hook.taken[: len(undelivered)]} == undelivered
    for name, camera in session.summary["cameras"].items():
        for direction, by_class in earlier[name]["lines"]["middle"].items():
            new = [e.class_name for e in heard if (e.camera, e.direction) == (name, direction)]
            assert camera["lines"]["middle"][direction] == Counter(by_class) + Counter(new)
        # The stored files are old enough to be rotated. Those names sort before the current one.
        files = sorted((site / "live" / name).glob("tracks*.jsonl"))
        records = [record for path in files for record in read_lines(path)]
        kept, added = records[: len(old[name])], records[len(old[name]) :]
        assert kept == old[name] and added[0]["frame"] > kept[-1]["frame"]
        old_ids, new_ids = ({t["id"] for r in part for t in r["tracks"]} for part in (kept, added))
        assert min(new_ids) > max(old_ids)
    exits = Counter(event.class_name for event in heard if event.type == "zone_exit")
    exits += Counter(earlier["plaza"]["zones"]["left"]["exits"])
    assert session.summary["cameras"]["plaza"]["zones"]["left"]["exits"] == exits
    stored = rows_of(site / "live.csv")
    then = ["--since", stored[0]["start"], "--until", stored[-1]["end"]]
    rows = counts("live", "--interval", "1m", "--timezone", "UTC", *then)
    assert [row for row in rows if row["in"] != "0" or row in stored] == stored


def test_its_recording_is_replaced_only_when_asked(site):
    with pytest.raises(afss.UsageError, match="earlier results"):
        afss.track(config="survey.yaml")
    session = afss.track(config="survey.yaml", output={"overwrite": True})
    crossings = [event for event in session.events() if event.line]
    assert sum(int(row["in"]) + int(row["out"]) for row in counts("recorded")) == len(crossings) > 0


def test_a_camera_that_was_named_after_its_token_keeps_its_totals_under_a_name_without(site):
    token = "k3J9xQ2mTzLw8RbV"
    source = parse_source(url := f"rtsps://127.0.0.1:7441/{token}?enableSrtp")
    assert token in source.former_name
    with closing(sqlite3.connect("live/answers.sqlite")) as store, store:
        for table in ("totals", "counts", "watched", "outbox"):
            store.execute(
                f"UPDATE {table} SET camera = ? WHERE camera = 'yard'", [source.former_name]
            )
        rewrite = "UPDATE outbox SET body = CAST(replace(body, 'yard', ?) AS BLOB)"
        store.execute(rewrite, [source.former_name])
    (site / "live/yard").rename(site / "live" / source.former_name)
    earlier = json.loads((site / "live/summary.json").read_text())["cameras"]["yard"]
    cameras = {source.default_name: {"source": url, "lines": {"middle": SHAPES["lines"]["door"]}}}
    with receiver() as hook:
        settings = {"output": {"dir": "live"}, "events": {"webhook": hook.url}}
        with running(cameras=cameras, **settings) as run:
            assert run.answers.totals(source.default_name)["lines"] == earlier["lines"]
            wait_for(lambda: not run.dispatcher("webhook")["waiting"], "the queue")
    assert (site / "live" / source.default_name / "tracks.jsonl").exists()
    assert source.default_name in {event["camera"] for event in hook.taken}
    assert token not in str([hook.taken, counts("live"), list(site.rglob("*"))])
