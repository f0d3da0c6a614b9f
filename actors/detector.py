"""One member of the detector pool."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from afss.actors.stage import StageActor
from afss.engine.detectors.model import Model
from afss.engine.interfaces import Detector
from afss.engine.stages.detecting import DetectRequest, Looks, detect


class DetectorActor(StageActor):
    """Gets its model after it starts, as Ray cannot promise large arguments to a restart."""

    def __init__(self) -> None:
        super().__init__()
        self._model: Model | None = None

    def ready(self, *setup: Any) -> None:
        if self._model is None:
            (self._model,) = setup
            # A model that cannot load fails the first call instead, with its reason.
            with suppress(Exception):
                _ = self._detector

    def call(self, message: bytes) -> bytes:
        if self._model is None:
            raise RuntimeError("restarted, and not yet given its model")
        return super().call(message)

    @cached_property
    def _detector(self) -> Detector:
        assert self._model
        return self._model.load()

    def _work(self, request: DetectRequest) -> Looks:
        return detect(request, self._detector)
