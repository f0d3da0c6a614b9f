"""Calls to a stage actor that outlast its death or its freezing."""

import pickle
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import psutil
import ray
from ray.actor import ActorHandle

from afss.actors.logs.forwarder import LogForwarder
from afss.actors.transport import sockets as sockets
from afss.actors.transport.answer import START_UP, Answer
from afss.actors.transport.watchdog import FREEZE_SECONDS, AdaptiveTimeout, Watchdog
from afss.engine.errors import AfssError

_MAX_CRASHES = 8
_RETRY_SECONDS = 0.05

CpuMeter = defaultdict[str, float]
"""CPU seconds of real work by role. What a thread spends on calls is taken off its own role."""


class StageError(AfssError):
    """The stage raised an exception."""


class StageCrashError(AfssError):
    """The actor died during the call."""


class StageFreezeError(StageCrashError):
    """The actor was killed, as it did not answer."""


class StageHandle(NamedTuple):
    """A stage actor, and the address at which it answers."""

    role: str
    actor: ActorHandle[Any]
    address: str
    start_seconds: float
    """How long it may take to start, and then to give its first answer."""


@dataclass(slots=True)
class _Wait:
    since: float
    pid: int | None = None
    """The process that has the call. None until one listens."""


class StageClient:
    """Shared by the threads of one capture actor."""

    def __init__(self, stage: StageHandle, watchdog: Watchdog, forwarder: LogForwarder) -> None:
        self._stage, self._watchdog, self._forwarder = stage, watchdog, forwarder
        self._patience = AdaptiveTimeout(stage.start_seconds)
        self._heard_at = -inf
        self._idle: deque[tuple[Connection, int]] = deque()
        self._answering_pid = self._killed_pid = self._crashed_pid = 0

    def call(self, request: object, meter: CpuMeter) -> Any:
        """Repeat the call until it is answered. Stages are functions, so that is safe."""
        for _ in range(_MAX_CRASHES):
            try:
                return self.call_once(request, meter)
            except StageCrashError as error:
                cause = error
        raise StageCrashError(f"{cause} {_MAX_CRASHES} times on the same frames")

    def call_once(self, request: object, meter: CpuMeter) -> Any:
        role, cpu_before = self._stage.role, time.thread_time()
        wait = _Wait(self._watchdog.clock.now())
        with self._watchdog.watching(partial(self._kill_if_frozen, wait)):
            connection, pid = self._send(pickle.dumps(request, protocol=5), wait)
            try:
                message = connection.recv_bytes()
            except (EOFError, OSError):
                raise self._failure_of(pid) from None
        self._idle.append((connection, pid))
        now = self._watchdog.clock.now()
        self._patience.note_answer(self._silence(wait, now), pid != self._answering_pid)
        self._heard_at, self._answering_pid = now, pid
        answer: Answer = pickle.loads(message)
        meter["capture"] -= time.thread_time() - cpu_before
        meter[START_UP if answer.is_first else role] += answer.cpu_seconds
        if answer.error is not None:
            raise StageError(f"the {role} failed: {answer.error}")
        return answer.reply

    def ask(self, request: object) -> Answer | None:
        """A call that may wait behind slow ones, and so kills nobody. None if the actor died."""
        connection, pid = self._send(pickle.dumps(request, protocol=5), _Wait(0))
        try:
            answer: Answer = pickle.loads(connection.recv_bytes())
        except (EOFError, OSError):
            return None
        self._idle.append((connection, pid))
        return answer

    def wait_until_ready(self) -> None:
        wait = _Wait(self._watchdog.clock.now())
        with self._watchdog.watching(partial(self._kill_if_frozen, wait)):
            self._connect().close()

    def _silence(self, wait: _Wait, now: float) -> float:
        """An actor is frozen only if it answers nobody. One with a long queue is busy."""
        return now - max(wait.since, self._heard_at)

    def _kill_if_frozen(self, wait: _Wait, now: float) -> None:
        silence, pid = self._silence(wait, now), wait.pid
        if silence < FREEZE_SECONDS:
            return
        if not (pid and _is_stopped(pid)):
            limit = self._patience.limit(is_first=pid != self._answering_pid)
            if silence < limit:
                return
            self._patience.note_kill(limit)
        self._heard_at, self._killed_pid = now, pid or 0
        self._forwarder.warn(
            f"The {self._stage.role} gave no answer for {int(silence)} s, so it is killed"
        )
        ray.kill(self._stage.actor, no_restart=False)

    def _failure_of(self, pid: int) -> StageCrashError:
        if pid == self._killed_pid:
            return StageFreezeError(f"the {self._stage.role} froze")
        # Every camera that was waiting for it comes here.
        if pid != self._crashed_pid:
            self._crashed_pid = pid
            self._forwarder.warn(f"The {self._stage.role} crashed")
        return StageCrashError(f"the {self._stage.role} crashed")

    def _send(self, message: bytes, wait: _Wait) -> tuple[Connection, int]:
        """An actor that died before it had the message was not killed by it."""
        while True:
            try:
                connection, pid = self._idle.pop()
            except IndexError:
                wait.pid = None
                connection = self._connect()
                wait.since, pid = self._watchdog.clock.now(), sockets.peer_pid(connection)
            wait.pid = pid
            with suppress(ConnectionError):
                connection.send_bytes(message)
                return connection, pid

    def _connect(self) -> Connection:
        while True:
            with suppress(ConnectionError, PermissionError):
                return sockets.connect(self._stage.address)
            time.sleep(_RETRY_SECONDS)


def _is_stopped(pid: int) -> bool:
    """By a signal. Such a process is not slow, and earns no patience."""
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False
