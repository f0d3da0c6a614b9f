"""Users' parts that misbehave, for configs to name as `tests.parts:Name`."""

import logging
import os
import sys
import time
import warnings
from pathlib import Path

import afss
from afss.engine.detectors.store import prepare_model
from afss.engine.policies.need import NeedPolicy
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


def takes(trigger):
    """Whether the file was there. It is gone afterwards, so that a fault happens only once."""
    try:
        Path(trigger).unlink()
    except FileNotFoundError:
        return False
    return True


class HangsOnce(DemoDetector):
    """Hangs for ever when it finds the trigger file, after so many good frames."""

    def __init__(self, trigger: str, after: int = 0):
        super().__init__()
        self._trigger, self._after = trigger, after

    def detect(self, image):
        self._after -= 1
        if self._after < 0 and takes(self._trigger):
            print("about to hang")
            while True:
                pass
        return super().detect(image)


class Waits:
    """Finds nothing, and waits so long on each of its first frames."""

    classes = ("thing",)

    def __init__(self, delays=()):
        self._delays = list(delays)

    def detect(self, image):
        time.sleep(self._delays.pop(0) if self._delays else 0)
        return afss.Detections.empty()


class RaisesOnce(NeedPolicy):
    def __init__(self, trigger: str):
        super().__init__()
        self._trigger = trigger

    def decide(self, seen, tracks, price):
        if takes(self._trigger):
            raise RuntimeError("not ready yet")
        return super().decide(seen, tracks, price)


class Complains:
    """Any part. It says its words in every way that there is, and then raises them."""

    classes = ("thing",)

    def __init__(self, words: str, kind: type = ValueError):
        self._words, self._kind = words, kind

    def complain(self, *arguments):
        print("printed", self._words)
        print("unfinished", self._words, end="", file=sys.stderr)
        logging.getLogger("mine").warning("logged %s", self._words)
        raise self._kind(f"raised {self._words}")

    def observe(self, picture, time):
        warnings.warn(f"warned {self._words}", stacklevel=1)
        self.complain()

    decide = detect = warp = anchor = step = complain


class SignsIn(Waits):
    """Leaves a file for each process that has detected."""

    def __init__(self, folder: str):
        super().__init__()
        self._folder = Path(folder)

    def detect(self, image):
        (self._folder / str(os.getpid())).touch()
        return super().detect(image)
