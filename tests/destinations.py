"""Brokers and receivers that misbehave, for the tests of delivery."""

import json
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from afss.config.loading import load_config
from afss.events.dispatcher import EventDispatcher
from afss.events.event import Event


def crossing(number, picture=0, kind="crossing"):
    return Event(f"run-{number}", kind, "gate", number, snapshot=bytes(picture))


@contextmanager
def delivering(saved=(), **events):
    """Yields a `EventDispatcher` with one destination, and its outbox."""
    dispatcher = EventDispatcher(load_config({"events": events}))
    (outbox,) = dispatcher.outboxes.values()
    outbox.put(list(saved), are_older=True)
    outbox.start(lambda: None)
    try:
        yield dispatcher, outbox
    finally:
        outbox.close(0)


@contextmanager
def serving(server):
    with server:
        server.daemon_threads, server.has_ended = True, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.has_ended.set()
            server.shutdown()


class _Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.keys.add(self.headers["Idempotency-Key"])
        answer = self.server.answer(event)
        if isinstance(answer, int):
            answer = answer, {}
        if isinstance(answer, tuple):
            status, headers = answer
            if status == 200:
                self.server.taken.append(event)
            self.send_response_only(status)
            for name, value in {**headers, "Content-Length": 2}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"ok")
            return
        self.close_connection = True
        if answer == "hang":
            self.server.has_ended.wait()
        elif isinstance(answer, bytes):
            with suppress(OSError):
                self.wfile.write(answer)
                while not self.server.has_ended.wait(0.02):
                    self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@contextmanager
def scripted_receiver(answer):
    """`answer(event)` gives a status, a status with headers, "hang", "drop", or the first bytes
    of a reply that then trickles for ever."""
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), _Receiver)) as server:
        server.answer, server.taken, server.keys = answer, [], set()
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        yield server


@contextmanager
def broker_front(port, closes_at):
    """Passes all to the broker at `port`, but ends a connection whose client sends bytes for
    which `closes_at` gives a last answer. Yields its own port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as broker:
                other = {self.request: broker, broker: self.request}
                while True:
                    for end in select.select(list(other), [], [])[0]:
                        if not (data := end.recv(1 << 20)):
                            return
                        if end is self.request and (answer := closes_at(data)) is not None:
                            end.sendall(answer)
                            return
                        other[end].sendall(data)

    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)) as server:
        yield server.server_address[1]


def without_mqtt_5(data):
    """Answers as MQTT 3.1.1 tells a broker to."""
    return b"\x20\x02\x00\x01" if b"\x00\x04MQTT\x05" in data[:16] else None
