"""What the scheduler, detector, warp and tracker actors have in common."""

import os
import pickle
import time
from typing import Any, ClassVar

import ray

from afss.actors.process import ActorSettings, set_up_process
from afss.actors.transport import sockets as sockets
from afss.actors.transport.answer import Answer
from afss.engine.errors import describe


class StageActor:
    role: ClassVar[str]

    def __init__(self, settings: ActorSettings) -> None:
        self._forwarder = set_up_process(settings)
        self._is_first = True
        self._is_restarted = ray.get_runtime_context().was_current_actor_reconstructed
        if self._is_restarted:
            self._forwarder.warn(f"The {self.role} was restarted")

    def serve(self, address: str, *setup: Any) -> None:
        """The actor's one Ray task. It never returns, and Ray repeats it after each restart."""
        try:
            self._set_up(*setup)
            sockets.serve(address, self._answer)
        except Exception as error:
            self._forwarder.send_traceback(f"The {self.role} cannot serve:", error)
        finally:
            # Ray would leave a living actor with nothing to do, but restarts a dead one.
            os._exit(1)

    def _set_up(self, *setup: Any) -> None:
        pass

    def _answer(self, message: bytes) -> bytes:
        started = time.thread_time()
        # A part may call `sys.exit`, or return what cannot be pickled.
        try:
            request = pickle.loads(message)
            started = time.thread_time()
            return self._packed(self._work(request), None, started)
        except BaseException as error:
            self._forwarder.send_traceback(f"The {self.role} raised an exception:", error)
            return self._packed(None, describe(error), started)
        finally:
            self._is_first = False
            self._forwarder.flush()

    def _packed(self, reply: Any, error: str | None, started: float) -> bytes:
        spent = time.process_time() if self._is_first else time.thread_time() - started
        return pickle.dumps(Answer(reply, error, spent, self._is_first), protocol=5)

    def _work(self, request: Any) -> Any:
        raise NotImplementedError
