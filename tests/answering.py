"""Drives `Answers` with reports that the tests make up, and receives what it delivers."""

import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from afss.answers.hub import Answers
from afss.cameras import plan_cameras
from afss.config_file import load_config
from afss.engine.analytics.layout import Findings, Occurrence
from afss.engine.detectors.model import Model
from afss.engine.feeds.batch import Condition, State
from afss.engine.pipeline import Outcome
from afss.engine.records import Moment, Settled
from afss.outputs.folder import ResultsFolder

LIVE = "rtsp://127.0.0.1:9/never-opened"
SHAPES = {"lines": {"door": [[0, 0.5], [1, 0.5]]}, "zones": {"hall": [[0, 0], [1, 0], [1, 1]]}}


class _Detector:
    classes = ("person", "=1+1")


class Site:
    def __init__(self, source=LIVE, shapes=SHAPES, **settings):
        config = load_config({"cameras": {"gate": {"source": source, **shapes}}, **settings})
        self.camera = plan_cameras(config)[0].for_model(Model.of(_Detector(), None))
        output = config.output
        self.folder = output.dir and ResultsFolder(output.dir, output, [self.camera])
        self.answers = Answers(config, _Detector.classes, [self.camera])

    def see(self, *stamps, kind=None, class_index=0, **details):
        """Report frames at these times, each with an occurrence if a kind is given."""
        moments = [Moment(1, stamp, stamp, (640, 360)) for stamp in stamps]
        found = [Occurrence(kind, at, 1, class_index, [0, 0, 9, 9], **details) for at in moments]
        outcome = Outcome(None, Settled(moments), Findings(found if kind else []))
        return self.answers.take(self.camera, Condition(), outcome)

    def cross(self, *stamps, **details):
        return self.see(*stamps, kind="crossing", shape="door", direction="in", **details)

    def turn(self, state: State, error=None):
        return self.answers.take(self.camera, Condition(state, error), None)

    @property
    def crossings(self):
        return sum(self.answers.totals("gate")["lines"]["door"]["in"].values())

    def delivery(self, name):
        return self.answers.deliveries()[name]


@contextmanager
def running(*arguments, **settings):
    """As a session opens and closes them."""
    site = Site(*arguments, **settings)
    if site.folder:
        site.folder.open()
        site.folder.begin(site.camera)
    try:
        with closing(site.answers):
            site.answers.open()
            yield site
    finally:
        if site.folder:
            site.folder.close()


@contextmanager
def receiver(port=0, tls=None):
    """A webhook. Its `answer` gives the status for an event, and `taken` those that got a 200."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, server.headers = server.answer(event), self.headers
            if status == 200:
                server.taken.append(event)
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.taken, server.answer = [], lambda _: 200
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
