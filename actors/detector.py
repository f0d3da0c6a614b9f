"""One member of the detector pool."""

from contextlib import suppress
from functools import cached_property

import ray

from afss.actors.stage import StageActor
from afss.engine.detectors.model import Model
from afss.engine.interfaces import Detector
from afss.engine.stages.detecting import DetectRequest, Looks, detect


class DetectorActor(StageActor):
    def __init__(self, model: list["ray.ObjectRef[Model]"]) -> None:
        """The reference comes in a list, or Ray warns that it may be gone at a restart."""
        super().__init__()
        self._model = model[0]
        # Ray never restarts an actor whose constructor raised. The first call raises it again.
        with suppress(Exception):
            _ = self._detector

    @cached_property
    def _detector(self) -> Detector:
        return ray.get(self._model).load()

    def _work(self, request: DetectRequest) -> Looks:
        return detect(request, self._detector)
