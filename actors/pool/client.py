"""One camera's way to the detector pool. It keeps a frame that fails there from doing harm."""

import re
import time
from collections import defaultdict
from functools import partial
from math import ceil

from afss.actors.pool.detectors import DetectorPool
from afss.actors.transport.answer import START_UP
from afss.actors.transport.client import CpuMeter, StageCrashError, StageError, StageFreezeError
from afss.engine.errors import ModelError
from afss.engine.stages.detecting import DetectReply, DetectRequest
from afss.engine.system.backoff import Backoff

_CANVASES_PER_CALL = 5
_TRIES_PER_CANVAS = 3
_REST_SECONDS, _LONGEST_REST_SECONDS = 2.0, 60.0
_NUMBERS = re.compile(r"0x[0-9a-f]+|[0-9]+")

Failure = StageError | StageCrashError


class PoolClient:
    """A canvas that fails again and again is left undetected, and `DetectReply.error` says why."""

    def __init__(self, pool: DetectorPool, meter: CpuMeter, is_live: bool) -> None:
        self.has_idle_cores = False
        """Then even a few passes are spread over all detectors."""
        self._pool, self._meter, self._is_live = pool, meter, is_live
        self._failures = 0
        self._rest_after_crash = Backoff(_REST_SECONDS, _LONGEST_REST_SECONDS)
        self._cause = ""
        self._has_worked = False
        self._rests_until = 0.0

    def __call__(self, request: DetectRequest) -> DetectReply:
        canvases, size = request.canvases, _CANVASES_PER_CALL
        if self.has_idle_cores:
            size = min(ceil(len(canvases) / len(self._pool)), size)
        parts = [
            request._replace(canvases=canvases[start : start + size])
            for start in range(0, len(canvases), size)
        ]
        if len(parts) == 1 or self._is_on_trial:
            return self._detect(request, self._meter)
        # `map` keeps the order, whichever detector answers first.
        meter: CpuMeter = defaultdict(float)
        looks = _joined(list(self._pool.threads.map(partial(self._detect, meter=meter), parts)))
        for role in ("detector", START_UP):
            self._meter[role] += meter[role]
        return looks

    @property
    def _is_on_trial(self) -> bool:
        """A live camera that is failing spends one call on finding out whether it still is."""
        return self._is_live and self._failures > 0

    def _detect(self, request: DetectRequest, meter: CpuMeter) -> DetectReply:
        done: list[DetectReply] = []
        tries = 0
        is_one_by_one = False
        while canvases := request.canvases[len(done) :]:
            if time.monotonic() < self._rests_until:
                done += [self._undetected()] * len(canvases)
                break
            canvases = canvases[: 1 if is_one_by_one or self._is_on_trial else _CANVASES_PER_CALL]
            try:
                done += self._pool.call(request._replace(canvases=canvases), meter)
            except (StageError, StageCrashError) as failure:
                is_one_by_one = True
                if len(canvases) > 1:
                    continue
                # Each freeze takes long to notice, so it gets fewer tries.
                tries += 2 if isinstance(failure, StageFreezeError) else 1
                if tries < _TRIES_PER_CANVAS and not self._is_on_trial:
                    continue
                self._give_up_canvas(failure)
                done.append(self._undetected())
            else:
                self._failures, self._has_worked = 0, True
                self._rest_after_crash.reset()
            tries = 0
        return _joined(done)

    def _give_up_canvas(self, failure: Failure) -> None:
        # A message with a counter or an address in it would be news to the log at every try.
        if not self._failures or _NUMBERS.sub("", str(failure)) != _NUMBERS.sub("", self._cause):
            self._cause = str(failure)
        self._failures += 1
        if self._is_live:
            rest = _REST_SECONDS
            if isinstance(failure, StageCrashError):
                # Otherwise a camera whose every frame kills a detector would starve the others.
                rest = self._rest_after_crash.seconds
                self._rest_after_crash.lengthen()
            self._rests_until = time.monotonic() + rest
        elif self._failures >= self._most_failures_in_a_row(failure):
            frames = f", on {self._failures} frames in a row" if self._failures > 1 else ""
            raise ModelError(f"{failure}{frames}")

    def _most_failures_in_a_row(self, failure: Failure) -> int:
        if isinstance(failure, StageFreezeError):
            return 3 if self._has_worked else 1
        return 30 if self._has_worked else 3

    def _undetected(self) -> DetectReply:
        return DetectReply([None], 0.0, f"{self._cause}; a frame went without detection")


def _joined(parts: list[DetectReply]) -> DetectReply:
    return DetectReply(
        [look for part in parts for look in part.looks],
        sum(part.seconds for part in parts),
        next((part.error for part in parts if part.error), None),
    )
