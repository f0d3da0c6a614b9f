"""The way of a part's output to the user, below Ray."""

import logging
import subprocess
import sys
from base64 import b64encode

import pytest

from afss.actors.logs.forwarder import LogForwarder
from afss.actors.logs.pipe import LogKind, LogMessage
from afss.actors.logs.printer import LogPrinter, log_levels
from afss.engine.errors import MAX_LINE_LENGTH, describe
from afss.engine.video.redaction import Redactor
from afss.engine.video.sources import parse_source
from tests.support import ROOT

ACTOR = """
import logging, os, pathlib, sys
from afss.actors.logs.forwarder import LogForwarder

forwarder = LogForwarder(pathlib.Path(sys.argv[1]))
forwarder.redirect({levels})
"""


def notices_of(folder, code):
    reader = LogForwarder(folder)
    script = ACTOR.format(levels=log_levels()) + code
    subprocess.run([sys.executable, "-c", script, folder], cwd=ROOT, check=True)
    return reader.take()


def test_last_words_outlive_a_crash_and_libraries_stay_out(tmp_path, caplog, capsys):
    caplog.set_level(logging.INFO, "mine")
    code = """
logging.getLogger("ray.worker").error("chatter")
logging.getLogger("libav.h264").error("chatter")
logging.getLogger("mine").info("asked for")
logging.getLogger("other").info("not asked for")
sys.stdout.buffer.write(b"bytes \\xff\\n")
print("last words", file=sys.stderr)
os._exit(0)
"""
    LogPrinter(Redactor()).show(notices_of(tmp_path, code))
    assert capsys.readouterr() == ("bytes \ufffd\n", "last words\n")
    assert caplog.record_tuples == [("mine", logging.INFO, "asked for")]


def test_a_flood_is_cut_short_says_so_and_cannot_push_out_a_traceback(tmp_path, caplog, capsys):
    code = """
print("word " * 10**6)
for number in range(10**5):
    print(number, "x" * 100)
try:
    raise ValueError("line\\n" * 10**5 + "y" * 10**6)
except ValueError as error:
    forwarder.send_traceback("It raised:", error)
"""
    LogPrinter(Redactor()).show(notices_of(tmp_path, code))
    first, *rest = capsys.readouterr().out.splitlines()
    assert first.startswith("word word") and len(first) <= MAX_LINE_LENGTH + 3
    assert 1000 < len(rest) < 10_000
    left_out, traceback = caplog.messages
    assert "left out" in left_out
    assert "ValueError: line" in traceback and len(traceback) < 13_000


def test_a_warning_that_keeps_coming_is_counted(caplog):
    printer = LogPrinter(Redactor())
    printer.show([LogMessage(LogKind.WARNING, "The detector crashed")] * 100)
    printer.sum_up()
    assert len(caplog.messages) == 4 and "100 times" in caplog.messages[-1]


@pytest.mark.parametrize(
    ("url", "spelling"),
    [
        ("rtsp://viewer:p@ss w/rd@10.0.0.1/gate", "p@ss w/rd"),
        ("rtsp://viewer:p@ss w/rd@10.0.0.1/gate", "p%40ss%20w%2Frd"),
        ("rtsp://viewer:p@ss w/rd@10.0.0.1/gate", "p%40ss w%2frd"),
        ("rtsp://viewer:it's\\a\"b@10.0.0.1/gate", repr("it's\\a\"b")[1:-1]),
        ("http://viewer:pässword@10.0.0.1/gate", "pässword"),
        ("http://viewer:hunter2@10.0.0.1/gate", b64encode(b"viewer:hunter2").decode()),
        ("http://10.0.0.1/video.cgi?user=viewer&pwd=hunter2&channel=1", "hunter2"),
        ("rtsp://10.0.0.1/user=viewer_password=hunter2_channel=1_stream=0.sdp", "hunter2"),
        ("rtsps://10.0.0.1:7441/k3J9xQ2mTzLw8RbV?enableSrtp", "k3J9xQ2mTzLw8RbV"),
    ],
)
def test_a_cameras_secret_is_hidden_in_any_spelling(url, spelling):
    source, redactor = parse_source(url), Redactor()
    redactor.learn(source)
    assert redactor.redacted(f"channel 1 of viewer: {spelling}.") == "channel 1 of viewer: ***."
    assert redactor.redacted(source.address).replace("***@", "") == source.label


@pytest.mark.parametrize("padding", [0, *range(MAX_LINE_LENGTH - 40, MAX_LINE_LENGTH, 4)])
def test_an_error_line_holds_no_part_of_a_login_wherever_it_is_cut(padding):
    line = describe(OSError(f"{'x' * padding} rtsp://viewer:QQQQQQQQ@10.0.0.1/gate\nmore"))
    assert line.startswith("OSError") and "Q" not in line and len(line) <= MAX_LINE_LENGTH + 3
