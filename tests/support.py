"""Helpers that several test modules share."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from afss.bench import usage

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("AFSS_SHARED", ROOT.parent / "shared"))
DEMO_MODEL = str(ROOT / "afss" / "demo" / "demo.pt")
AFSS = [sys.executable, "-m", "afss"]


def require(is_present, what):
    """Skip without it, except in CI, where every test must run."""
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:{ROOT}/.tools/bin:/usr/sbin")
    require(path, f"the program {name}")
    return path


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, what, seconds=90):
    """The limit only keeps a broken test from hanging. It measures nothing."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def run_afss(*arguments, **options):
    command = [*AFSS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@contextmanager
def started(command, log, **options):
    """A process whose output goes to `log`, and whose whole tree is gone afterwards."""
    with Path(log).open("ab") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.Error):
                    member.kill()
        process.wait()


def read_lines(path):
    """The whole records of a JSON Lines file that may still be growing, or not exist yet."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_in_order(records):
    for before, after in pairwise(records):
        assert before["frame"] < after["frame"] and before["time"] <= after["time"]


def actors_of(role):
    """This process's actors of one kind, less the frozen ones."""
    return [actor for actor in usage.actors_of(role) if is_alive(actor) and not is_frozen(actor)]


def is_frozen(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_STOPPED
