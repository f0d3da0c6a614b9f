"""The cameras' side of overload control: measures their load, and keeps the node's answer."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from afss.engine.overload.load import Allowance, LoadReport, Tariff
from afss.engine.overload.semaphore import FairSemaphore

# Live cameras that may be at work besides one for each detector.
_SPARE_TURNS = 4
# From this price on, the operator is told that the camera gives up detector time.
_NOTICEABLE_PRICE = 1.5
# Under overload a camera at rest sleeps between key frames that are up to this far apart.
_LONGEST_FORCED_SLEEP_SECONDS = 3.0
_MAX_UNSENT_LAGS = 1000


class ProcessThrottle:
    """What the live cameras of one process share."""

    def __init__(self) -> None:
        self.turns, self.allowance = FairSemaphore(_SPARE_TURNS), Allowance()
        self._detector_cores = 1.0
        self._priorities: dict[str, float] = {}
        self._lags: deque[float] = deque(maxlen=_MAX_UNSENT_LAGS)
        self._passes, self._detector_seconds = 0, 0.0
        self._lock = threading.Lock()

    def add_detectors(self, count: int, detector_cores: float) -> None:
        """`detector_cores` is the node's budget from now on."""
        self.turns.add(count)
        self._detector_cores = detector_cores

    @contextmanager
    def for_camera(self, name: str, priority: float) -> Iterator["Throttle"]:
        try:
            yield Throttle(self, name, priority)
        finally:
            self.note_camera(name, None)

    def note_camera(self, name: str, priority: float | None) -> None:
        """None for one that is getting no packets."""
        with self._lock:
            if priority is None:
                self._priorities.pop(name, None)
            else:
                self._priorities[name] = priority

    def note_batch(self, lag: float, passes: int, detector_seconds: float) -> None:
        with self._lock:
            self._lags.append(lag)
            self._passes += passes
            self._detector_seconds += detector_seconds

    def take_report(self) -> LoadReport:
        with self._lock:
            spent = self._passes, self._detector_seconds
            report = LoadReport(
                dict(self._priorities), *spent, list(self._lags), self._detector_cores
            )
            self._passes, self._detector_seconds = 0, 0.0
            self._lags.clear()
        return report


class Throttle:
    """The pipeline tells it what each batch cost, and the feed asks it what to give up."""

    def __init__(self, process: ProcessThrottle, name: str, priority: float) -> None:
        self._process, self._name, self.priority = process, name, priority
        self._cost: tuple[int, float] | None = None

    def note_running(self, is_running: bool) -> None:
        self._process.note_camera(self._name, self.priority if is_running else None)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Hold it from the choice of frames until their batch is done.

        Under overload the waiting then comes before that choice, where stale frames can be dropped.
        """
        started = time.monotonic()
        # The others are given up for it, so it does not queue behind them.
        is_favoured = self.priority > self.tariff.lowest_priority
        with nullcontext() if is_favoured else self._process.turns:
            yield
        if self._cost:
            self._process.note_batch(time.monotonic() - started, *self._cost)
            self._cost = None

    def note_batch(self, passes: int, detector_seconds: float) -> None:
        self._cost = passes, detector_seconds

    @property
    def tariff(self) -> Tariff:
        return self._process.allowance.tariff

    @property
    def is_rationed(self) -> bool:
        return self.tariff.price > _NOTICEABLE_PRICE

    @property
    def is_paused(self) -> bool:
        return self._name in self._process.allowance.order.paused

    @property
    def forced_sleep_seconds(self) -> float | None:
        """None unless overload puts it to sleep. Then, how long a spell that may miss visits is."""
        sleeping_priority = self._process.allowance.order.sleeping_priority
        if not sleeping_priority:
            return None
        return _LONGEST_FORCED_SLEEP_SECONDS if self.priority <= sleeping_priority else 0.0

    def gathering_seconds(self, max_delay: float) -> float:
        """Half of `max_delay` goes to gathering a batch, and on a busy box up to all of it."""
        return max_delay * (1 + self._process.allowance.order.stretch) / 2
