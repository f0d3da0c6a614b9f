"""What the scheduler, detector, warp and tracker actors have in common."""

import os
import pickle
import time
from typing import Any, NamedTuple

from afss.engine import privacy
from afss.engine.errors import describe

REAL_HOME = "AFSS_REAL_HOME"


class Answer(NamedTuple):
    reply: Any
    error: str | None
    cpu_seconds: float


def settle_in() -> None:
    """Ray's daemons need a private home, but users' code and the model cache need the real one."""
    if REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME]
    privacy.silence_libraries()


class StageActor:
    """Messages are plain pickles, which cost a fraction of Ray's own form for many small arrays."""

    def __init__(self) -> None:
        settle_in()

    def ready(self, *setup: Any) -> None:
        """Returns once the actor can work."""

    def call(self, message: bytes) -> bytes:
        request = pickle.loads(message)
        started = time.thread_time()
        try:
            reply, error = self._work(request), None
        except Exception as problem:
            reply, error = None, describe(problem)
        return pickle.dumps(Answer(reply, error, time.thread_time() - started), protocol=5)

    def _work(self, request: Any) -> Any:
        raise NotImplementedError
