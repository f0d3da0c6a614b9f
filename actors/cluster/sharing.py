"""One thing for all who need it at the same time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar


class _Closable(Protocol):
    def close(self) -> None: ...


Thing = TypeVar("Thing", bound=_Closable)


class Shared(Generic[Thing]):
    """The first user makes it, and the last to leave closes it."""

    def __init__(self) -> None:
        self._thing: Thing | None = None
        self._users = 0
        self._lock = threading.Lock()

    @contextmanager
    def used(self, make: Callable[[], Thing]) -> Iterator[Thing]:
        with self._lock:
            thing = self._thing = self._thing or make()
            self._users += 1
        try:
            yield thing
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._thing = None
                    thing.close()
