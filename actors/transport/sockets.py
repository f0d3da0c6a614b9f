"""Carries calls between the actors of one node, over Unix sockets.

A call through Ray costs as much CPU as decoding a frame, and an actor that waits for one wakes a
hundred times a second. So Ray places, starts and restarts the stages, and their calls come here.
"""

import os
import secrets
import selectors
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

_CREDENTIALS = struct.Struct("iII")


def new_address() -> str:
    """In Linux's abstract namespace, which leaves no file behind after a kill."""
    return f"\0afss-{secrets.token_hex(16)}"


def connect(address: str) -> Connection:
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(address)
        return _trusted(peer)


def serve(address: str, answer: Callable[[bytes], bytes]) -> NoReturn:
    """Answer one message at a time, on this thread."""
    listener, selector = socket.socket(socket.AF_UNIX), selectors.DefaultSelector()
    listener.bind(address)
    listener.listen()
    ends: set[Any] = {listener}
    # A child that a user's part forks would hold the sockets open, and hide this process's death.
    os.register_at_fork(after_in_child=lambda: [end.close() for end in ends])
    selector.register(listener, selectors.EVENT_READ)
    while True:
        for key, _ in selector.select():
            end: Any = key.fileobj
            if end is listener:
                with suppress(PermissionError), listener.accept()[0] as peer:
                    ends.add(caller := _trusted(peer))
                    selector.register(caller, selectors.EVENT_READ)
                continue
            try:
                end.send_bytes(answer(end.recv_bytes()))
            except (EOFError, OSError):
                selector.unregister(end)
                ends.remove(end)
                end.close()


def peer_pid(connection: Connection) -> int:
    with socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as peer:
        # The copy shares its mode with the original, and a default timeout has just changed it.
        peer.setblocking(True)
        return _credentials(peer)[0]


def _credentials(peer: socket.socket) -> tuple[int, ...]:
    """The other end's process, user and group."""
    packed = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return _CREDENTIALS.unpack(packed)


def _trusted(peer: socket.socket) -> Connection:
    """Messages are pickles and an abstract address has no permissions, so each end checks."""
    _, user, _ = _credentials(peer)
    if user != os.geteuid():
        raise PermissionError("the other end belongs to another user")
    # A user's part may have set a default timeout, which `Connection` cannot work with.
    peer.setblocking(True)
    return Connection(peer.detach())
