import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afss.config.editing import ConfigText, literal
from afss.config.loading import load_config
from afss.engine.errors import UsageError

LINE = [[0.1, 0.2], [0.9, 0.2]]
SITE = """\
# The site
model:   yolov8n    # odd spacing stays
cameras:
    # at the front
    gate:   # north
        source: "rtsp://admin:${GATE}#1@10.0.0.5/a"  # from the vault
        classes:
        - person  # only
        lines:
            door: [[0, 0], # left end
                   [1, 1]]

    # at the back
    yard: rtsp://10.0.0.6/b  # short form
    shed: {source: 'rtsp://10.0.0.7/c', priority: 2}  # flow form
# The rest
output:
    dir: out
"""


def comments(text):
    return sorted(re.findall(r"(?:^|\s)(# .*)", text, re.MULTILINE))


def test_an_addition_changes_no_other_line():
    config = ConfigText(SITE)
    config.set(("cameras", "gate", "lines", "new"), LINE)
    added = "            new: [[0.1, 0.2], [0.9, 0.2]]\n"
    assert config.text == SITE.replace("[1, 1]]\n", f"[1, 1]]\n{added}")
    config.remove(("cameras", "gate", "lines", "new"))
    assert config.text == SITE


EDITS = st.tuples(
    st.sampled_from(["gate", "yard", "shed", "true", "007"]),
    st.sampled_from([(), ("lines", "door"), ("lines", "a, b"), ("zones", "null")]),
    st.booleans(),
)


@given(st.lists(EDITS, max_size=4))
def test_any_edits_keep_every_comment_and_other_keys(edits):
    config = ConfigText(SITE)
    for camera, rest, is_removal in edits:
        keys = ("cameras", camera, *rest)
        config.remove(keys) if is_removal else config.set(keys, LINE)
        found = ConfigText(config.text).data
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        assert found == (None if is_removal else LINE)
    assert comments(config.text) == comments(SITE)
    assert "model:   yolov8n    # odd" in config.text
    assert config.text.endswith("# The rest\noutput:\n    dir: out\n")


@pytest.mark.parametrize(
    "text",
    ["", "# only this", "---\n", "cameras:", "cameras: {}", '{"model": "a"}', "a: |\n  #b\n...\n"],
)
def test_a_camera_can_join_any_form_of_file(text):
    config = ConfigText(text)
    config.set(("cameras", "gate"), {"source": "rtsp://a/b"})
    assert ConfigText(config.text).data["cameras"] == {"gate": {"source": "rtsp://a/b"}}


def test_anchors_never_spread_a_change():
    config = ConfigText(
        "cameras:\n  a: &all\n    source: x\n    lines: {door: [1]}\n  b: *all\n"
        "  c:\n    <<: *all\n    source: y\n"
    )
    config.set(("cameras", "b", "lines", "new"), LINE)
    config.remove(("cameras", "c", "lines", "door"))
    lines = {name: list(keys["lines"]) for name, keys in config.data["cameras"].items()}
    assert lines == {"a": ["door"], "b": ["door", "new"], "c": []}
    with pytest.raises(UsageError, match="anchor"):
        config.remove(("cameras", "a"))


@given(st.lists(st.sampled_from([*"${}:-#'\"\n &*!é", "HOME", "${HOME}"]), max_size=8))
def test_text_stays_text(tmp_path_factory, parts):
    path, source = tmp_path_factory.getbasetemp() / "text.yaml", "rtsp://a/" + "".join(parts)
    config = ConfigText("")
    config.set(("cameras", "gate"), literal({"source": source}))
    config.write(path)
    assert load_config(path).cameras["gate"].source == source


def test_writing_keeps_links_permissions_and_line_ends(tmp_path):
    real, link = tmp_path / "real.yaml", tmp_path / "link.yaml"
    real.write_bytes(b"# note\r\nmodel: a\r\n")
    real.chmod(0o640)
    link.symlink_to(real)
    config = ConfigText.read(link)
    config.set(("preset",), "fast")
    config.write(link)
    assert real.read_bytes() == b"# note\r\nmodel: a\r\npreset: fast\r\n"
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert len(list(tmp_path.iterdir())) == 2
    real.chmod(0o440)
    with pytest.raises(UsageError, match="read-only"):
        config.write(link)
