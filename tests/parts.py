"""Users' parts that misbehave, for configs to name as `tests.parts:Name`."""

import os
import time
from pathlib import Path

from afss.engine.detectors.store import prepare_model
from tests.support import DEMO_MODEL


class DemoDetector:
    """The demo's real model, behind the interface that a user would write."""

    classes = ("car", "robot", "ball")

    def __init__(self, delay: float = 0.0):
        self._delay, self._inner = delay, None

    def detect(self, image):
        self._inner = self._inner or prepare_model(DEMO_MODEL).load()
        time.sleep(self._delay)
        return self._inner.detect(image)


class CrashesOnRed(DemoDetector):
    def detect(self, image):
        if (image[..., 0] > 240).mean() > 0.4 and (image[..., 1] < 20).mean() > 0.4:
            os._exit(1)
        return super().detect(image)


class HangsOnce(DemoDetector):
    """Hangs for ever when it finds the trigger file, and takes the file away."""

    def __init__(self, trigger: str):
        super().__init__()
        self._trigger = Path(trigger)

    def detect(self, image):
        try:
            self._trigger.unlink()
        except FileNotFoundError:
            return super().detect(image)
        while True:
            pass
