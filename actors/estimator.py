"""A camera's estimator is the one part that runs inside the capture actor."""

import os
from copy import deepcopy
from functools import partial
from typing import Any

from afss.actors.logs.forwarder import LogForwarder
from afss.actors.transport.watchdog import Watchdog
from afss.engine.camera import Camera
from afss.engine.records import Observation
from afss.engine.video.picture import Picture


class WatchedEstimator:
    """Ends the actor if the estimator hangs, as a thread cannot be killed."""

    def __init__(
        self, camera: Camera, limit: float, watchdog: Watchdog, forwarder: LogForwarder
    ) -> None:
        self._camera, self._limit = camera, limit
        self._watchdog, self._forwarder = watchdog, forwarder
        self._estimator = camera.estimator

    def __deepcopy__(self, memo: dict[int, Any]) -> "WatchedEstimator":
        copy = WatchedEstimator(self._camera, self._limit, self._watchdog, self._forwarder)
        copy._estimator = deepcopy(self._estimator, memo)
        return copy

    def observe(self, picture: Picture, time: float) -> Observation:
        with self._watchdog.watching(partial(self._exit_if_frozen, self._watchdog.clock.now())):
            try:
                return self._estimator.observe(picture, time)
            finally:
                self._forwarder.flush()

    def _exit_if_frozen(self, since: float, now: float) -> None:
        if now - since >= self._limit:
            self._forwarder.warn(
                f"{self._camera.name}: the estimator gave no answer for {self._limit:g} s, "
                "so its capture actor is killed"
            )
            os._exit(1)
