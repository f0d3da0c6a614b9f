"""Calls to a stage actor that outlast its death or its freezing."""

import pickle
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import ray
from ray.actor import ActorHandle

from afss.actors import channel
from afss.actors.stage import START_UP, Answer
from afss.engine.errors import AfssError

FREEZE_SECONDS = 12.0
_MAX_CRASHES = 8
_RETRY_SECONDS = 0.05
_WATCH_SECONDS = 0.5

Meter = defaultdict[str, float]
"""CPU seconds of real work by role. What a thread spends on calls is taken off its own role."""


class StageError(AfssError):
    """The stage raised an exception."""


class StageCrashError(AfssError):
    """The actor died or froze during the call."""


class Stage(NamedTuple):
    """A stage actor, and the address at which it answers."""

    actor: ActorHandle[Any]
    address: str


class Link:
    """Shared by the threads of one capture actor."""

    def __init__(self, role: str, stage: Stage, watchdog: "Watchdog", start_seconds: float) -> None:
        self._role, self._stage, self._watchdog = role, stage, watchdog
        self._patience = FREEZE_SECONDS
        self._allowance = start_seconds - FREEZE_SECONDS
        self._heard_at = -inf
        self._idle: deque[Connection] = deque()

    def call(self, request: object, meter: Meter) -> Any:
        """Repeat the call until it is answered. Stages are functions, so that is safe."""
        for _ in range(_MAX_CRASHES):
            try:
                return self.call_once(request, meter)
            except StageCrashError:
                continue
        raise StageCrashError(f"the {self._role} crashed {_MAX_CRASHES} times on the same frames")

    def call_once(self, request: object, meter: Meter) -> Any:
        cpu_before = time.thread_time()
        with self._watchdog.watching(self):
            connection = self._send(pickle.dumps(request, protocol=5))
            try:
                message = connection.recv_bytes()
            except (EOFError, OSError):
                raise StageCrashError(f"the {self._role} crashed or froze") from None
        self._idle.append(connection)
        self._heard_at, self._allowance = time.monotonic(), 0
        answer: Answer = pickle.loads(message)
        meter["capture"] -= time.thread_time() - cpu_before
        meter[START_UP if answer.is_first else self._role] += answer.cpu_seconds
        # A slow model earns more patience, so that it is never taken for a frozen one.
        if not answer.is_first:
            self._patience = max(self._patience, 4 * answer.cpu_seconds)
        if answer.error is not None:
            raise StageError(f"the {self._role} failed: {answer.error}")
        return answer.reply

    def wait_until_ready(self) -> None:
        with self._watchdog.watching(self):
            self._connect().close()

    def kill_if_frozen(self, waiting_since: float) -> None:
        """An actor is frozen if it answers nobody. One with a long queue is only busy."""
        now = time.monotonic()
        if now - max(waiting_since, self._heard_at) >= self._patience + self._allowance:
            self._heard_at, self._allowance = now, 2 * self._allowance + FREEZE_SECONDS / 2
            ray.kill(self._stage.actor, no_restart=False)

    def _send(self, message: bytes) -> Connection:
        """An actor that died before it had the message was not killed by it."""
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            with suppress(ConnectionError):
                connection.send_bytes(message)
                return connection

    def _connect(self) -> Connection:
        while True:
            with suppress(ConnectionError, PermissionError):
                return channel.connect(self._stage.address)
            time.sleep(_RETRY_SECONDS)


class Watchdog:
    """Calls block without a deadline. Killing a frozen actor is what ends them."""

    def __init__(self) -> None:
        self._waits: dict[int, tuple[Link, float]] = {}
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    @contextmanager
    def watching(self, link: Link) -> Iterator[None]:
        self._waits[threading.get_ident()] = link, time.monotonic()
        try:
            yield
        finally:
            del self._waits[threading.get_ident()]

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            for link, since in self._waits.copy().values():
                link.kill_if_frozen(since)
