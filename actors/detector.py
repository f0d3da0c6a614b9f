"""One member of the detector pool."""

import pickle
from contextlib import suppress
from functools import cached_property
from typing import Any

import ray

from afss.actors.stage import StageActor
from afss.engine.detectors.model import Model
from afss.engine.interfaces import Detector
from afss.engine.stages.detecting import DetectRequest, Looks, detect


class DetectorActor(StageActor):
    def _set_up(self, *setup: Any) -> None:
        (self._model,) = setup
        # A model that cannot load fails the first call instead, with its reason.
        # So does one that crashed this process, as only the crashes of calls are counted.
        if not ray.get_runtime_context().was_current_actor_reconstructed:
            with suppress(Exception):
                _ = self._detector

    @cached_property
    def _detector(self) -> Detector:
        model: Model = pickle.loads(self._model)
        return model.load()

    def _work(self, request: DetectRequest) -> Looks:
        return detect(request, self._detector)
