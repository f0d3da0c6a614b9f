"""One member of the detector pool."""

import pickle
import time
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

from afss.actors.stage import StageActor
from afss.engine.detectors.model import Model
from afss.engine.interfaces import Detector, WarmsUp
from afss.engine.stages.detecting import DetectReply, DetectRequest, detect

_LONGEST_TURN_SECONDS = 1.0


class DetectorActor(StageActor):
    role = "detector"

    def _set_up(self, *setup: Any) -> None:
        (self._model,) = setup
        # A model that cannot load fails the first call instead, with its reason.
        # So does one that crashed this process, as only the crashes of calls are counted.
        if not self._is_restarted:
            with suppress(Exception):
                _ = self._detector

    @cached_property
    def _detector(self) -> Detector:
        model: Model = pickle.loads(self._model)
        detector = model.load()
        # By its class, as a user's detector may pass unknown names on to one that it wraps.
        if model.is_warmed_up and issubclass(type(detector), WarmsUp):
            cast(WarmsUp, detector).warm_up(model.sizes.usual())
        return detector

    def _work(self, request: DetectRequest) -> list[DetectReply]:
        """A slow detector answers for the first canvases only, and is asked again for the rest.

        So it is timed by the frame, and other cameras get their turn in between.
        """
        done, deadline = [], time.monotonic() + _LONGEST_TURN_SECONDS
        for canvas in request.canvases:
            done.append(detect(request._replace(canvases=[canvas]), self._detector))
            if time.monotonic() > deadline:
                break
        if self._is_first:
            # Loading is not what a pass costs, and the budget would hold it against the cameras.
            done[0] = done[0]._replace(seconds=0.0)
        return done
