"""Lets a few live cameras work at a time."""

import threading
from collections import deque


class FairSemaphore:
    """First come, first served. A semaphore lets newcomers overtake, which starves a camera."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._waiting.append(granted := threading.Event())
        granted.wait()

    def __exit__(self, *error: object) -> None:
        self.add(1)

    def add(self, count: int) -> None:
        with self._lock:
            self._free += count
            while self._free and self._waiting:
                self._free -= 1
                self._waiting.popleft().set()
