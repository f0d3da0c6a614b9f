"""Tells the operator of an overload."""

import logging
import time
from collections.abc import Collection
from math import inf

from afss.engine.overload.load import Shedding

_NOTICE_AFTER_SECONDS = 10.0
_NOTICE_EVERY_SECONDS = 600.0
_GIVEN_UP = {
    Shedding.DETECTOR: "the detector runs less often than they need",
    Shedding.FRAMES: "frames are being dropped",
    Shedding.DECODING: "they are being watched in turns",
}

log = logging.getLogger("afss")


class OverloadNotice:
    """Tells the operator of an overload that lasts, and again if it goes on or gets worse."""

    def __init__(self) -> None:
        self._calm_at = time.monotonic()
        self._told_at: dict[Shedding, float] = {}

    def review(self, levels: Collection[Shedding]) -> None:
        now = time.monotonic()
        worst = next((level for level in reversed(_GIVEN_UP) if level in levels), None)
        if worst is None:
            self._calm_at = now
        elif now - self._calm_at > _NOTICE_AFTER_SECONDS and (
            now - self._told_at.get(worst, -inf) > _NOTICE_EVERY_SECONDS
        ):
            milder = list(_GIVEN_UP)[: list(_GIVEN_UP).index(worst) + 1]
            self._told_at.update(dict.fromkeys(milder, now))
            log.warning(
                "This box is too small for its cameras: %s. Use their substreams, the `fast` "
                "preset or fewer cameras",
                _GIVEN_UP[worst],
            )
