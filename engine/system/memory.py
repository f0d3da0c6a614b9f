"""Spares the garbage collector work that cannot free anything."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_objects() -> Iterator[None]:
    """For imports, in a process that AFSS owns. No collection goes through what exists by the end.

    That would take a fifth of their time, slow the exit, and copy the pages that forks share.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
