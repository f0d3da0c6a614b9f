"""Shares the detectors among the cameras, and keeps a frame that kills them from doing harm."""

import queue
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
_CRASHES_PER_CANVAS = 3
_MAX_FAILURES_IN_A_ROW = 3
_LONGEST_REST_SECONDS = 60.0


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
        self._failures = 0
        self._has_worked = False
        self._rests_until = 0.0

    def __call__(self, request: DetectRequest) -> Looks:
        canvases = request.canvases
        parts = [
            request._replace(canvases=canvases[start : start + _CANVASES_PER_CALL])
            for start in range(0, len(canvases), _CANVASES_PER_CALL)
        ]
        if len(parts) == 1:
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
            return Looks([None] * count, 0.0)
        for _ in range(_CRASHES_PER_CANVAS if count == 1 else 1):
            try:
                looks = self._pool.call(request, meter)
            except (StageError, StageCrashError) as error:
                cause = str(error)
            else:
                self._failures, self._has_worked = 0, True
                return looks
        if count > 1:
            singles = [request._replace(canvases=[canvas]) for canvas in request.canvases]
            return _joined([self._detect(single, meter) for single in singles])
        self._failures += 1
        if self._is_live:
            # Otherwise a camera whose every frame kills a detector would starve the others.
            self._rests_until = time.monotonic() + min(2.0**self._failures, _LONGEST_REST_SECONDS)
            self._failures = min(self._failures, 10)
        elif self._failures >= (10 if self._has_worked else 1) * _MAX_FAILURES_IN_A_ROW:
            raise ModelError(f"{cause}, on {self._failures} frames in a row")
        return Looks([None], 0.0, f"{cause}; a frame went without detection")


def _joined(parts: list[Looks]) -> Looks:
    return Looks(
        [look for part in parts for look in part.looks],
        sum(part.seconds for part in parts),
        next((part.error for part in parts if part.error), None),
    )
