"""Calls to a stage actor that outlast its death or its freezing."""

import pickle
import threading
import time
from collections import defaultdict
from typing import Any

import ray
from ray.actor import ActorHandle
from ray.exceptions import GetTimeoutError, RayError

from afss.actors.stage import START_UP, Answer
from afss.engine.errors import AfssError

FREEZE_SECONDS = 12.0
_MAX_CRASHES = 8

Meter = defaultdict[str, float]
"""CPU seconds of real work by role. What a thread spends on Ray is taken off its own role."""


class StageError(AfssError):
    """The stage raised an exception."""


class StageCrashError(AfssError):
    """The actor died or froze during the call."""


class Link:
    """Shared by the threads of one capture actor."""

    def __init__(
        self, role: str, actor: ActorHandle[Any], *setup: object, start_seconds: float
    ) -> None:
        self._role, self._actor, self._setup = role, actor, setup
        self._patience = FREEZE_SECONDS
        self._allowance = start_seconds - FREEZE_SECONDS
        self._heard_at = time.monotonic()
        self._is_ready = False
        self._lock = threading.Lock()

    def call(self, request: object, meter: Meter) -> Any:
        """Repeat the call until it is answered. Stages are functions, so that is safe."""
        for _ in range(_MAX_CRASHES):
            try:
                return self.call_once(request, meter)
            except StageCrashError:
                continue
        raise StageCrashError(f"the {self._role} crashed {_MAX_CRASHES} times on the same frames")

    def call_once(self, request: object, meter: Meter) -> Any:
        self.wait_until_ready()
        cpu_before = time.thread_time()
        try:
            message = self._await(self._actor.call.remote(pickle.dumps(request, protocol=5)))
        except RayError:
            self._is_ready = False
            raise StageCrashError(f"the {self._role} crashed or froze") from None
        answer: Answer = pickle.loads(message)
        meter["capture"] -= time.thread_time() - cpu_before
        meter[START_UP if answer.is_first else self._role] += answer.cpu_seconds
        # A slow model earns more patience, so that it is never taken for a frozen one.
        if not answer.is_first:
            self._patience = max(self._patience, 4 * answer.cpu_seconds)
        self._allowance = 0
        if answer.error is not None:
            raise StageError(f"the {self._role} failed: {answer.error}")
        return answer.reply

    def wait_until_ready(self) -> None:
        """Calls fail while Ray restarts an actor, which says nothing about the request."""
        while not self._is_ready:
            try:
                self._await(self._actor.ready.remote(*self._setup))
                self._is_ready = True
            except RayError:
                time.sleep(0.2)

    def _await(self, pending: "ray.ObjectRef[Any]") -> Any:
        """An actor is frozen if it answers nobody. One with a long queue is only busy."""
        sent_at = time.monotonic()
        while True:
            wait = (
                max(sent_at, self._heard_at) + self._patience + self._allowance - time.monotonic()
            )
            try:
                result = ray.get(pending, timeout=max(wait, 0.1))
            except GetTimeoutError:
                with self._lock:
                    silence = time.monotonic() - max(sent_at, self._heard_at)
                    if silence >= self._patience + self._allowance:
                        self._heard_at = time.monotonic()
                        self._allowance = 2 * self._allowance + FREEZE_SECONDS / 2
                        ray.kill(self._actor, no_restart=False)
            else:
                self._heard_at = time.monotonic()
                return result
