"""Shares a node's detectors among the cameras of all its capture actors."""

import fcntl
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from afss.actors.transport.client import CpuMeter, StageClient, StageCrashError
from afss.engine.overload.semaphore import FairSemaphore
from afss.engine.stages.detecting import DetectReply, DetectRequest

_RETRY_SECONDS = 0.005


class DetectorPool:
    """One call at a time goes to each detector, so that a crash points to its cause.

    Capture actors agree on who has which by locking the bytes of one file. That takes no call,
    and the kernel frees the locks of one that dies.
    """

    def __init__(self, lock_file: Path) -> None:
        self._locks = os.open(lock_file, os.O_RDWR | os.O_CREAT, 0o600)
        self._clients: dict[int, StageClient] = {}
        """By their byte in the file. Byte 0 is held by the capture actor that is next in line."""
        self._unused: list[int] = []
        """Those that are ready, and that this process is not using."""
        self._changed = threading.Condition()
        self._line = FairSemaphore(1)
        self._has_ready = threading.Event()
        self.threads = ThreadPoolExecutor(1, "detect")

    def __len__(self) -> int:
        return len(self._clients)

    def add(self, clients: list[StageClient]) -> None:
        """Every capture actor must add the same detectors in the same order."""
        for byte, client in enumerate(clients, len(self._clients) + 1):
            self._clients[byte] = client
            self._release_when_ready(byte)
        self.threads = ThreadPoolExecutor(len(self._clients), "detect")

    def wait_until_ready(self) -> None:
        self._has_ready.wait()

    def call(self, request: DetectRequest, meter: CpuMeter) -> list[DetectReply]:
        """A reply for each of the first canvases, and at least one."""
        byte, release = self._acquire(), self._release
        try:
            done: list[DetectReply] = self._clients[byte].call_once(request, meter)
            return done
        except StageCrashError:
            release = self._release_when_ready
            raise
        finally:
            release(byte)

    def _acquire(self) -> int:
        with self._line, self._next_in_line(), self._changed:
            while not (byte := next(filter(self._try_lock, self._unused), None)):
                # Nothing wakes this thread when another process lets go of a detector.
                self._changed.wait(_RETRY_SECONDS if self._unused else None)
            self._unused.remove(byte)
            return byte

    @contextmanager
    def _next_in_line(self) -> Iterator[None]:
        """Without this, a busy capture actor would hand its detectors on to its own cameras."""
        fcntl.lockf(self._locks, fcntl.LOCK_EX, 1, 0)
        try:
            yield
        finally:
            fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, 0)

    def _try_lock(self, byte: int) -> bool:
        try:
            fcntl.lockf(self._locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except BlockingIOError:
            return False
        return True

    def _release(self, byte: int) -> None:
        fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, byte)
        with self._changed:
            self._unused.append(byte)
            self._changed.notify()

    def _release_when_ready(self, byte: int) -> None:
        def wait() -> None:
            self._clients[byte].wait_until_ready()
            self._release(byte)
            self._has_ready.set()

        threading.Thread(target=wait, name="await-detector", daemon=True).start()
