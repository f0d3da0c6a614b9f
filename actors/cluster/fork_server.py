"""Starts a private Ray's workers as forks of one process that has done their imports.

A worker then starts in a tenth of the time, and shares most of its memory with the others.
"""

import importlib
import marshal
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from afss.engine.system.memory import lasting_objects

_PRELOADED = (
    "afss.actors.cluster.node",
    "afss.engine.detectors.yolo",
    "afss.engine.policies.need",
    "afss.engine.tracking.options",
    "afss.engine.warpers.flow",
    # Each worker imports these, to teach Ray's pickler their types.
    "pydantic.v1",
    "pydantic.main",
    "starlette.requests",
)


@contextmanager
def running(address: Path, environment: Mapping[str, str]) -> Iterator[list[str]]:
    """Gives the words to put before a worker's command. Leaving ends all workers.

    Only the user may be able to reach `address`, as whoever can may run any script.
    """
    with socket.socket(socket.AF_UNIX) as listener:
        # Workers that are asked for during its imports wait in this queue.
        listener.bind(str(address))
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **environment},
            pass_fds=[listener.fileno()],
            process_group=0,
        )
    client = Path(__file__).with_name("fork_client.py")
    with server:
        try:
            yield [sys.executable, "-I", "-S", str(client), str(address)]
        finally:
            # A frozen worker cannot notice that Ray has gone.
            for worker in psutil.Process(server.pid).children(recursive=True):
                with suppress(psutil.Error):
                    worker.kill()
            server.kill()


def _serve(listener: socket.socket) -> list[str]:
    """Returns only in a new worker, with its command."""
    with lasting_objects():
        for name in _PRELOADED:
            importlib.import_module(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Standard input ends with the process that started this one.
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if not os.fork():
                listener.close()
                return _take_over(client)
    raise SystemExit


def _take_over(client: socket.socket) -> list[str]:
    """Become the process that Ray meant to start."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # When a worker ends, Ray kills its whole process group.
    os.setpgid(0, 0)
    for target, descriptor in enumerate(socket.recv_fds(client, 1, 3)[1]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    with client.makefile("rb") as request:
        command, environment = marshal.load(request)
    os.environ.update(environment)
    sys.path += [
        path for path in os.environ["PYTHONPATH"].split(os.pathsep) if path not in sys.path
    ]
    importlib.invalidate_caches()
    client.sendall(b"\0")
    return list(command)


if __name__ == "__main__":
    words = _serve(socket.socket(fileno=int(sys.argv[1])))
    # The first script only sets up a runtime environment, which AFSS's actors do not have.
    _, worker = (index for index, word in enumerate(words[:4]) if word.endswith("_worker.py"))
    sys.argv = [word for word in words[worker:] if not word.startswith("--language=")]
    runpy.run_path(sys.argv[0], run_name="__main__")
