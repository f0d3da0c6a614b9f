"""Where a source stands between its start and its end."""

from enum import StrEnum


class State(StrEnum):
    WAITING = "waiting"
    CONNECTING = "connecting"
    RUNNING = "running"
    OFFLINE = "offline"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"

    @property
    def is_final(self) -> bool:
        return self in (State.FINISHED, State.STOPPED, State.FAILED)
