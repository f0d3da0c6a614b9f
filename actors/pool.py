"""Shares the detectors among the cameras, and keeps a frame that kills them from doing harm."""

import queue
import re
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from afss.actors.link import Link, Meter, StageCrashError, StageError
from afss.actors.stage import START_UP
from afss.engine.errors import ModelError
from afss.engine.stages.detecting import DetectRequest, Looks

_CANVASES_PER_CALL = 5
_TRIES_PER_CANVAS = 3
_MAX_FAILURES_IN_A_ROW = 3
_REST_SECONDS, _LONGEST_REST_SECONDS = 2.0, 60.0
_NUMBERS = re.compile(r"0x[0-9a-f]+|[0-9]+")


class DetectorPool:
    """One call at a time goes to each detector, so that a crash points to its cause."""

    def __init__(self, links: list[Link]) -> None:
        self._free: queue.SimpleQueue[Link] = queue.SimpleQueue()
        self.threads = ThreadPoolExecutor(len(links), "detect")
        for link in links:
            self._return_when_ready(link)

    def wait_until_ready(self) -> None:
        self._free.put(self._free.get())

    def call(self, request: DetectRequest, meter: Meter) -> Looks:
        link = self._free.get()
        try:
            looks: Looks = link.call_once(request, meter)
        except StageCrashError:
            self._return_when_ready(link)
            raise
        except StageError:
            self._free.put(link)
            raise
        self._free.put(link)
        return looks

    def _return_when_ready(self, link: Link) -> None:
        def wait() -> None:
            link.wait_until_ready()
            self._free.put(link)

        threading.Thread(target=wait, name="await-detector", daemon=True).start()


class PoolClient:
    """One camera's way to the pool. A canvas that fails again and again is left undetected."""

    def __init__(self, pool: DetectorPool, meter: Meter, is_live: bool) -> None:
        self._pool, self._meter, self._is_live = pool, meter, is_live
        self._failures = self._crashes = 0
        self._cause = ""
        self._has_worked = False
        self._rests_until = 0.0

    def __call__(self, request: DetectRequest) -> Looks:
        canvases = request.canvases
        parts = [
            request._replace(canvases=canvases[start : start + _CANVASES_PER_CALL])
            for start in range(0, len(canvases), _CANVASES_PER_CALL)
        ]
        if len(parts) == 1 or (self._is_live and self._failures):
            return self._detect(request, self._meter)
        # `map` keeps the order, whichever detector answers first.
        meter: Meter = defaultdict(float)
        looks = _joined(list(self._pool.threads.map(partial(self._detect, meter=meter), parts)))
        for role in ("detector", START_UP):
            self._meter[role] += meter[role]
        return looks

    def _detect(self, request: DetectRequest, meter: Meter) -> Looks:
        count = len(request.canvases)
        if time.monotonic() < self._rests_until:
            return self._undetected(count)
        # A live camera that is failing spends one call on finding out whether it still is.
        is_on_trial = self._is_live and self._failures > 0
        if count == 1 or not is_on_trial:
            for _ in range(1 if count > 1 or is_on_trial else _TRIES_PER_CANVAS):
                try:
                    looks = self._pool.call(request, meter)
                except (StageError, StageCrashError) as error:
                    failure = error
                else:
                    self._failures, self._crashes, self._has_worked = 0, 0, True
                    return looks
        if count > 1:
            singles = [request._replace(canvases=[canvas]) for canvas in request.canvases]
            return _joined([self._detect(single, meter) for single in singles])
        self._note(failure)
        return self._undetected(1)

    def _note(self, failure: StageError | StageCrashError) -> None:
        # A message with a counter or an address in it would be news to the log at every try.
        if not self._failures or _NUMBERS.sub("", str(failure)) != _NUMBERS.sub("", self._cause):
            self._cause = str(failure)
        self._failures += 1
        if self._is_live:
            rest = _REST_SECONDS
            if isinstance(failure, StageCrashError):
                # Otherwise a camera whose every frame kills a detector would starve the others.
                rest = min(rest * 2**self._crashes, _LONGEST_REST_SECONDS)
                self._crashes += rest < _LONGEST_REST_SECONDS
            self._rests_until = time.monotonic() + rest
        elif self._failures >= (10 if self._has_worked else 1) * _MAX_FAILURES_IN_A_ROW:
            raise ModelError(f"{failure}, on {self._failures} frames in a row")

    def _undetected(self, count: int) -> Looks:
        return Looks([None] * count, 0.0, f"{self._cause}; a frame went without detection")


def _joined(parts: list[Looks]) -> Looks:
    return Looks(
        [look for part in parts for look in part.looks],
        sum(part.seconds for part in parts),
        next((part.error for part in parts if part.error), None),
    )
