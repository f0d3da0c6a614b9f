"""What the scheduler, detector, warp and tracker actors have in common."""

import os
import pickle
import time
from typing import Any, NamedTuple

from afss.actors import channel
from afss.engine import privacy
from afss.engine.errors import describe

START_UP = "start-up"
REAL_HOME = "AFSS_REAL_HOME"


class Answer(NamedTuple):
    reply: Any
    error: str | None
    cpu_seconds: float
    is_first: bool
    """Then `cpu_seconds` is all that the process has spent, which was on starting up."""


def settle_in() -> None:
    """Ray's daemons need a private home, but users' code and the model cache need the real one."""
    if REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME]
    privacy.silence_libraries()


class StageActor:
    def __init__(self) -> None:
        settle_in()
        self._is_first = True

    def serve(self, address: str, *setup: Any) -> None:
        """The actor's one Ray task. It never returns, and Ray repeats it after each restart."""
        try:
            self._set_up(*setup)
            channel.serve(address, self._answer)
        finally:
            # Ray would leave a living actor with nothing to do, but restarts a dead one.
            os._exit(1)

    def _set_up(self, *setup: Any) -> None:
        pass

    def _answer(self, message: bytes) -> bytes:
        started = time.thread_time()
        try:
            request = pickle.loads(message)
            started = time.thread_time()
            reply, error = self._work(request), None
        except Exception as problem:
            reply, error = None, describe(problem)
        is_first, self._is_first = self._is_first, False
        spent = time.process_time() if is_first else time.thread_time() - started
        return pickle.dumps(Answer(reply, error, spent, is_first), protocol=5)

    def _work(self, request: Any) -> Any:
        raise NotImplementedError
