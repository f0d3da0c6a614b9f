"""Configs, sources and names, with no Ray."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afss.config.cameras import plan_cameras
from afss.config.editing import ConfigText
from afss.config.loading import load_config
from afss.engine.errors import UsageError
from afss.engine.system.cores import usable_cores
from afss.engine.video.sources import parse_source, safe_name
from tests.support import ROOT

CLEAN = """\
classes: [person, car]
max_delay: 1
policy:
  rate: 3
cameras:
  gate: clips/gate.mp4
  no:
    source: rtsp://admin:${PASSWORD}@cam.local/main
    classes: truck
    policy: {survey_seconds: "${SURVEY:-9}"}
  yard:
    source: 0
    preset: full
"""


def planned(tmp_path, data, **overrides):
    path = tmp_path / "site.yaml"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return {plan.camera.name: plan for plan in plan_cameras(load_config(path, **overrides))}


@pytest.mark.parametrize(
    "data",
    [CLEAN, CLEAN.encode("utf-8-sig"), CLEAN.encode("utf-16"), CLEAN.replace("\n", "\r\n")],
    ids=["clean", "BOM", "UTF-16", "CRLF"],
)
def test_overrides_environment_and_relative_paths(tmp_path, monkeypatch, data):
    monkeypatch.setenv("PASSWORD", "a: b#@/")
    plans = planned(tmp_path, data, max_delay=0.25)
    gate, other, yard = (plans[name] for name in ("gate", "no", "yard"))
    assert gate.camera.source.address == str(tmp_path / "clips" / "gate.mp4")
    assert (gate.settings.classes, other.settings.classes) == (["person", "car"], ["truck"])
    assert other.camera.source.address == "rtsp://admin:a%3A%20b%23%40%2F@cam.local/main"
    assert other.settings.policy == {"type": "need", "rate": 3, "survey_seconds": "9"}
    assert (yard.camera.source.address, yard.settings.policy) == ("/dev/video0", {"type": "fixed"})
    assert {plan.camera.max_delay for plan in plans.values()} == {0.25}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modle: x", "modle: unknown key; did you mean 'model'"),
        ("cameras: {a: {sorce: x}}", "cameras.a.sorce: unknown key; did you mean 'source'"),
        ("output: {format: x}", "output.format: unknown key; did you mean 'formats'"),
        ("preset: balancd", "preset: 'balancd' is unknown; did you mean 'balanced'"),
        ("cameras: {a: {source: x, policy: {rte: 1}}}", "cameras.a.policy.rte: .* mean 'rate'"),
        ("{sources: [x], policy: {rate: lots}}", "policy.rate: .*valid number"),
        ("{sources: [x], tracker: 'no.such:Thing'}", "tracker: cannot import"),
        ("{sources: [x], warper: 'builtins:dict'}", "warper: "),
        ("max_delay: -1", "max_delay: it should be greater than or equal to 0"),
        ("max_delay: .nan", "max_delay: "),
        ("cameras: {../up: x}", "safe as a folder name"),
        ("cameras: {a: x, A: y}", "two cameras are called 'a'"),
        ("cameras:\n  a: rtsp://u:secret@h/1\n  a: y", 'line 3: found duplicate key "a"$'),
        ("cameras:\n\ta: x", "line 2: .* not tabs"),
        ("model: ${UNSET_FOR_SURE}", "model: the environment variable UNSET_FOR_SURE is not set"),
        ("model: caf\xe9".encode("latin-1"), "not UTF-8"),
        ("```yaml\nsources: [x]\n```", "line 1 is a Markdown fence"),
        ("cameras:\n\xa0\xa0a: x", "line 2, column 1 holds an unseen no-break space"),
        ("#\xa0\nmodel:\xa0x".encode("utf-16"), "line 2, column 7 .* no-break space"),
        ("\u200bmodel: x", "zero width space"),
        ("{\\rtf1\\ansi model: x}\\par}", "save it as plain text"),
        ('sources: ["C:\\Users\\a.mp4"]', "line 1: a backslash .* single quotes"),
        ("model: x\n---\n", "line 2: `---` starts a second document"),
        ("sources: [${URL}]", "put quotes around"),
        ("? [a, [b]]\n: 1", "unhashable"),
        (
            "a0: &a0 {x: 1}\n"
            + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(7)),
            "200000 values",
        ),
        ("- a", "the config: it should be a mapping"),
        ("", "nothing to read"),
        ("sources: ['ftp://u:secret@h/x']", "the scheme must be"),
        ("sources: ['u:secret@h/x']", "must start with rtsp://"),
        ("#" * (1 << 21), "limit of 1 MiB"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested more than 16"),
        ("a: &a [*a]", "16 levels"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)),
            "200000 values",
        ),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_error_names_the_cause_and_shows_no_secret(tmp_path, text, message):
    with pytest.raises(UsageError, match=message) as error:
        planned(tmp_path, text)
    assert "secret" not in str(error.value) and "\n" not in str(error.value)


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.name)
def test_the_examples_are_valid(path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", path.read_text()):
        monkeypatch.setenv(name, "some-long-secret-value")
    assert plan_cameras(load_config(path))


def test_text_that_looks_like_a_number_stays_as_typed(tmp_path):
    path = tmp_path / "site.yaml"
    path.write_text(
        "cameras:\n  007: 0001\n  1.10: {source: 2026-03-01, max_fps: 05}\nsources: a,b.mp4\n"
        "events: {mqtt: {host: h, username: 1_000, password: 12e3}}\n"
    )
    text = ConfigText.read(path)
    text.set(("cameras", "1.10", "priority"), 2)
    text.write(path)
    config = load_config(path)
    assert {name: Path(camera.source).name for name, camera in config.cameras.items()} == {
        "007": "0001",
        "1.10": "2026-03-01",
    }
    assert (config.cameras["1.10"].max_fps, config.cameras["1.10"].priority) == (5, 2)
    assert config.sources == [str(tmp_path / "a,b.mp4")]
    mqtt = config.events.mqtt
    assert (mqtt.username, mqtt.password.get_secret_value()) == ("1_000", "12e3")


def test_a_folder_of_videos_gives_a_camera_each_unless_it_holds_images(tmp_path):
    for name in ("a.MP4", "b.mkv", "._a.MP4", "notes.txt"):
        (tmp_path / name).touch()
    assert list(names_of(tmp_path).values()) == ["a", "b"]
    (tmp_path / "1.jpg").touch()
    assert list(names_of(tmp_path)) == [str(tmp_path)]


def names_of(*sources):
    return {
        p.camera.source.address: p.camera.name for p in plan_cameras(load_config(None, sources))
    }


def test_names_are_unique_and_do_not_depend_on_order():
    sources = ["a/cam.mp4", "b/CAM.mkv", "gate.mp4", "rtsp://h/s?channel=1", "rtsp://h/s?channel=2"]
    names = names_of(*sources)
    assert names == names_of(*reversed(sources))
    assert len({name.lower() for name in names.values()}) == 5 and "gate" in names.values()


@pytest.mark.parametrize(
    "form",
    ["rtsp://u:{}@h:554/live/main", "http://h/video?token={}", "rtsp://h/user=u&password={}&c=1"],
)
def test_a_secret_is_in_neither_name_nor_label(form):
    first, second = (parse_source(form.format(secret)) for secret in ("hunter2", "swordfish"))
    assert (first.default_name, first.label) == (second.default_name, second.label)
    assert "hunter2" not in repr(first) and "hunter2" in first.address


@given(st.text())
def test_any_text_becomes_one_safe_folder_name(text):
    name = safe_name(text)
    assert (
        name and name[0] != "." and not set(name) & set("/\\\0\n+#") and len(name.encode()) <= 101
    )


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000"},
        {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
    ],
)
def test_a_container_quota_limits_the_cores(tmp_path, monkeypatch, files):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(16), raising=False)
    assert usable_cores(tmp_path) == 16
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == 1
