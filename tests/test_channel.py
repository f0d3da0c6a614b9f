"""The sockets that carry the stages' calls."""

import os
import sys
from contextlib import suppress

import pytest

from afss.actors.transport import sockets as channel
from tests.support import ROOT, started, wait_for

NOBODY = 65534
SERVER = """
import os, sys, time
from afss.actors.transport import sockets as channel

def answer(message):
    if message == b"fork" and not os.fork():
        time.sleep(600)
    return message[::-1]

os.seteuid(int(sys.argv[2]))
channel.serve("\\0" + sys.argv[1], answer)
"""


def serving(address, tmp_path, user=None):
    command = [sys.executable, "-c", SERVER, address[1:], user or os.geteuid()]
    return started(command, tmp_path / "log", cwd=ROOT)


def connected(address):
    def attempt():
        with suppress(ConnectionRefusedError):
            return channel.connect(address)

    return wait_for(attempt, "the server")


def test_each_caller_gets_its_own_answer_whatever_the_others_do(tmp_path):
    address, large = channel.new_address(), os.urandom(5 << 20)
    with serving(address, tmp_path):
        first, second, leaver = (connected(address) for _ in range(3))
        leaver.send_bytes(large)
        leaver.close()
        first.send_bytes(b"one")
        second.send_bytes(large)
        assert second.recv_bytes() == large[::-1]
        assert first.recv_bytes() == b"eno"


def test_a_forked_child_neither_hides_a_death_nor_keeps_the_address(tmp_path):
    address = channel.new_address()
    with serving(address, tmp_path) as server:
        caller = connected(address)
        caller.send_bytes(b"fork")
        caller.recv_bytes()
        (child,) = server.children()
        try:
            server.kill()
            assert caller.poll(60)
            with serving(address, tmp_path):
                caller = connected(address)
                caller.send_bytes(b"one")
                assert caller.recv_bytes() == b"eno"
        finally:
            child.kill()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_neither_end_talks_to_another_user(tmp_path, monkeypatch):
    address = channel.new_address()
    with serving(address, tmp_path, NOBODY):
        with pytest.raises(PermissionError):
            connected(address)
        monkeypatch.setattr(os, "geteuid", lambda: NOBODY)
        caller = connected(address)
        with pytest.raises((EOFError, ConnectionError)):
            caller.send_bytes(b"one")
            caller.recv_bytes()
