"""Counts stay with their site, their camera and their shape."""

import json
from datetime import datetime

import pytest

from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.counts.location import store_place
from afss.engine.errors import UsageError
from afss.health.status import CameraStatus
from tests.answering import LIVE, MODEL, counts, running

NOON = datetime.fromisoformat("2026-03-01T12:00Z").timestamp()
HIGH, LOW, UPRIGHT = [[0, 0.2], [1, 0.2]], [[0, 0.8], [1, 0.8]], [[0.5, 0], [0.5, 1]]
OTHER = "rtsp://127.0.0.1:9/another"


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("AFSS_STATE", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


def camera(source=LIVE, **lines):
    return {"source": source, "lines": lines or {"door": HIGH}}


@pytest.fixture
def config(tmp_path):
    def write(file="site.yaml", keys=None, **cameras):
        text = json.dumps({"cameras": cameras or {"gate": camera()}, **(keys or {})})
        (tmp_path / file).write_text(text)
        return tmp_path / file

    return write


def crossed(config, times=0, line="door", name=None, **settings):
    """One run. Returns the line's total at its end."""
    with running(config=config, **settings) as site:
        site.name = name or site.name
        for second in range(times):
            site.cross(NOON * site.cameras[site.name].source.is_live + second, shape=line)
        return site.count(line)


def exported(*arguments):
    rows = counts(*arguments, "--interval", "1d")
    return {(row["camera"], row["name"]): int(row["in"] or 0) for row in rows}


@pytest.mark.parametrize("points", [HIGH, LOW])
def test_a_line_drawn_under_a_deleted_ones_name_starts_at_zero(config, points):
    with running(config=config()) as site:
        site.cross(NOON, NOON + 1)
        site.redraw()
        site.redraw(lines={"door": points})
        assert site.crossings == 0
        site.cross(NOON + 2)
    assert crossed(config(gate=camera(door=points))) == 1
    assert exported("--config", "site.yaml") == {("gate", "door"): 1, ("gate", "door #2"): 2}


def test_a_crossing_that_was_under_way_goes_to_the_line_that_it_crossed(config):
    with running(config=config()) as site:
        still_in_the_actors = site.cameras["gate"]
        site.redraw()
        site.redraw(lines={"door": LOW})
        site.cameras["gate"] = still_in_the_actors
        site.cross(NOON)
        assert site.crossings == 0
    assert exported("--config", "site.yaml")["gate", "door #2"] == 1


def test_a_line_keeps_its_history_when_it_is_moved_or_renamed(config):
    with running(config=config()) as site:
        site.cross(NOON)
        site.redraw(lines={"door": LOW})
        site.redraw({("line", "front"): "door"}, lines={"front": LOW})
        site.cross(NOON + 1, shape="front")
    assert crossed(config(gate=camera(front=UPRIGHT)), line="front") == 2
    assert crossed(config(gate=camera(way=UPRIGHT, front=HIGH)), 1, line="way") == 3
    assert exported("--config", "site.yaml") == {("gate", "way"): 3, ("gate", "front"): 0}


@pytest.mark.parametrize(("points", "total"), [(HIGH, 2), (LOW, 0)])
def test_a_line_that_left_the_config_goes_on_only_if_it_returns_unchanged(config, points, total):
    crossed(config(), 2)
    crossed(config(gate=camera(other=UPRIGHT)), line="other")
    assert crossed(config(gate=camera(door=points, other=UPRIGHT))) == total


def test_a_camera_keeps_its_history_under_a_new_name_address_or_password(config):
    crossed(config(), 2)
    assert crossed(config(front=camera())) == 2
    assert crossed(config(front=camera(OTHER))) == 2
    assert crossed(config(back=camera(OTHER.replace("//", "//me:new@")))) == 2
    assert exported("--config", "site.yaml") == {("back", "door"): 2}


def test_cameras_that_swap_names_or_addresses_do_not_swap_counts(config):
    crossed(config(a=camera(LIVE, door=HIGH), b=camera(OTHER, door=LOW)), 2, name="a")
    assert crossed(config(b=camera(LIVE, door=HIGH), a=camera(OTHER, door=LOW)), name="b") == 2
    assert crossed(config(b=camera(OTHER, door=HIGH), a=camera(LIVE, door=LOW)), name="b") == 2


def test_a_camera_added_under_a_removed_ones_name_inherits_nothing(config):
    with running(config=config()) as site:
        site.cross(NOON)
        site.answers.remove("gate")
        again = plan_cameras(site.config)[0].for_model(MODEL)
        site.answers.add(again, CameraStatus.of(again).health)
        assert site.crossings == 0


def test_two_sites_that_are_given_one_folder_do_not_share_counts(config):
    shared = {"events": {"dir": "totals"}}
    first, second = config("a.yaml", shared), config("b.yaml", shared, gate=camera(OTHER))
    assert [crossed(first, 2), crossed(second, 1), crossed(first)] == [2, 1, 2]
    assert exported("--config", second) == {("gate", "door"): 1, ("gate #2", "door"): 2}


@pytest.mark.parametrize("sources", [[], [LIVE]])
def test_runs_with_no_config_in_two_folders_are_two_sites(tmp_path, monkeypatch, sources):
    stores = set()
    for name in ("shop", "yard", "shop"):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        settings = load_config(None, sources, web={"enabled": True})
        stores.add(store_place(settings, [plan.camera for plan in plan_cameras(settings)]).folder)
    assert len(stores) == 2


@pytest.mark.parametrize("keys", [{}, {"output": {"dir": "usual"}}])
@pytest.mark.parametrize("outs", [(None, "a", None), ("a", None, "a"), ("a", "b", None)])
def test_totals_go_on_whichever_results_folder_a_run_is_given(config, keys, outs):
    path = config(keys=keys)
    assert [crossed(path, 1, output={"dir": out}) for out in outs] == [1, 2, 3]
    for arguments in (["--config", path], *([out] for out in outs if out)):
        assert exported(*arguments) == {("gate", "door"): 3}


def test_a_new_events_dir_takes_the_totals_over_and_deleting_its_store_resets_them(
    config, tmp_path
):
    crossed(config(), 2)
    path = config(keys={"events": {"dir": "totals"}})
    assert exported("--config", path) == {("gate", "door"): 2}
    assert crossed(path, 1) == 3 == exported("totals")["gate", "door"]
    (tmp_path / "totals/answers.sqlite").unlink()
    assert crossed(path) == 0


def test_one_config_that_serves_two_sites_by_its_variables_keeps_them_apart(config, monkeypatch):
    path, totals = config(gate=camera("${CAMERA}")), []
    for source, out in [(LIVE, "a"), (OTHER, "b"), (LIVE, "a")]:
        monkeypatch.setenv("CAMERA", source)
        totals.append(crossed(path, 1, output={"dir": out}))
    assert totals == [1, 1, 2]


def test_an_export_lists_the_recordings_of_the_summary_beside_it(config):
    output = {"dir": "out", "overwrite": True}
    crossed(config(old=camera("clip.mp4")), 2, output=output)
    crossed(config(new=camera("clip.mp4")), 1, output=output)
    assert {name for name, _ in exported_recordings()} == {"new"}
    crossed(config(next=camera("other.mp4")), 1, output=output)
    assert {name for name, _ in exported_recordings()} == {"next"}
    assert exported_recordings("--camera", "new") == {("new", "door"): 1}


def exported_recordings(*options):
    return {(row["camera"], row["name"]): int(row["in"]) for row in counts("out", *options)}


def test_an_export_needs_none_of_the_configs_secrets(config, monkeypatch):
    keys = {"events": {"dir": "${TOTALS}"}, "web": {"token": "${TOKEN}"}}
    path = config(keys=keys, gate=camera(LIVE.replace("//", "//me:${PASSWORD}@")))
    monkeypatch.setenv("TOTALS", "totals")
    with monkeypatch.context() as secrets:
        secrets.setenv("PASSWORD", "secret")
        secrets.setenv("TOKEN", "secret")
        crossed(path, 1)
    assert exported("--config", path) == {("gate", "door"): 1}


@pytest.mark.parametrize(
    "option", [("--since", "2026-03-01"), ("--until", "2026-03-01"), ("--timezone", "UTC")]
)
def test_times_of_day_are_refused_for_a_recording(option):
    with running("clip.mp4", output={"dir": "out"}) as site:
        site.cross(1, 2)
    with pytest.raises(UsageError, match="gate is a recording"):
        counts("out", *option)


def test_a_zones_class_is_tracked_and_the_other_shapes_count_what_they_did():
    zones = {"cars": {"points": [[0, 0], [1, 0], [1, 1]], "classes": ["=1+1"]}}
    settings = load_config(cameras={"gate": {**camera(), "zones": zones}}, classes=["person"])
    planned = plan_cameras(settings)[0].for_model(MODEL)
    assert planned.classes == (0, 1)
    assert (planned.layout.lines[0].classes, planned.layout.zones[0].classes) == ((0,), (1,))


def test_a_config_that_is_renamed_keeps_its_totals_and_a_copy_starts_its_own(config, tmp_path):
    crossed(config(), 2)
    assert crossed(config("copy.yaml")) == 0
    moved = (tmp_path / "site.yaml").rename(tmp_path / "shop.yaml")
    assert crossed(moved, 1) == 3 == exported("--config", moved)["gate", "door"]
