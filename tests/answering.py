"""Drives `Answers` with reports that the tests make up, and receives what it delivers."""

import csv
import json
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import monotonic

from typer.testing import CliRunner

from afss.cli import app
from afss.config.cameras import plan_cameras
from afss.config.layout import LayoutConfig
from afss.config.loading import load_config
from afss.config.validation import validated
from afss.engine.capture.feed import FeedStatus
from afss.engine.counting.layout import TrackEvent
from afss.engine.counting.zone_counter import ZoneCounter
from afss.engine.coverage import CoverageState, marked
from afss.engine.detectors.model import Model
from afss.engine.pipeline import BatchOutcome, Checkpoint
from afss.engine.records import FrameInfo, TrackedFrames
from afss.engine.video.state import State
from afss.health.status import CameraStatus
from afss.results.folder import ResultsFolder
from afss.run.answers import Answers

LIVE = "rtsp://127.0.0.1:9/never-opened"
SHAPES = {"lines": {"door": [[0, 0.5], [1, 0.5]]}, "zones": {"hall": [[0, 0], [1, 0], [1, 1]]}}


class _Detector:
    classes = ("person", "=1+1")


MODEL = Model.of(_Detector(), None)


class Site:
    """One camera called `gate`, unless the settings name others or a `config` file."""

    def __init__(self, source=LIVE, shapes=SHAPES, config=None, **settings):
        if not config:
            settings.setdefault("cameras", {"gate": {"source": source, **shapes}})
        self.config = load_config(config, **settings)
        cameras = [plan.for_model(MODEL) for plan in plan_cameras(self.config)]
        output = self.config.output
        self.folder = output.dir and ResultsFolder(output.dir, output, cameras)
        self.statuses = {camera.name: CameraStatus.of(camera) for camera in cameras}
        followed = [(camera, self.statuses[camera.name].health) for camera in cameras]
        self.answers = Answers(self.config, _Detector.classes, followed)
        self.cameras = {camera.name: camera for camera in cameras}
        self.name = cameras[0].name
        """The camera that reports."""
        self._coverage = CoverageState()

    def see(self, *stamps, kind=None, class_index=0, times=None, **details):
        """Report frames at these times, each with an occurrence if a kind is given."""
        frames = [
            FrameInfo(1, time, stamp, (640, 360))
            for stamp, time in zip(stamps, times or stamps, strict=True)
        ]
        frames, self._coverage = marked(frames, self._coverage, {1: True}, None, False)
        found = [TrackEvent(kind, at, 1, class_index, [0, 0, 9, 9], **details) for at in frames]
        counts = ZoneCounter().watch(TrackedFrames(), self.cameras[self.name].layout)
        counts.events = found if kind else []
        return self._report(
            FeedStatus(), BatchOutcome(Checkpoint(b"", b"", b""), TrackedFrames(frames), counts)
        )

    def cross(self, *stamps, shape="door", **details):
        return self.see(*stamps, kind="crossing", shape=shape, direction="in", **details)

    def turn(self, state: State, error=None):
        return self._report(FeedStatus(state, error), None)

    def redraw(self, renames=None, **shapes):
        layout = validated(LayoutConfig, shapes).layout(_Detector.classes)
        camera = replace(self.cameras[self.name], layout=layout)
        self.cameras[self.name] = self.answers.redraw(camera, renames or {})

    def count(self, line="door"):
        return sum(self.answers.totals(self.name)["lines"][line]["in"].values())

    @property
    def crossings(self):
        return self.count()

    def dispatcher(self, name):
        return self.answers.deliveries()[name]

    def _report(self, condition, outcome):
        update = self.statuses[self.name].health.note(condition, outcome, monotonic())
        return self.answers.take(self.name, update, outcome)


@contextmanager
def running(*arguments, **settings):
    """As a session opens and closes them."""
    site = Site(*arguments, **settings)
    if site.folder:
        site.folder.open()
        for camera in site.cameras.values():
            site.folder.begin(camera)
    try:
        with closing(site.answers):
            site.cameras = site.answers.open()
            yield site
    finally:
        if site.folder:
            site.folder.close()


def counts(*arguments):
    """The rows that `afss counts` prints."""
    result = CliRunner().invoke(app, ["counts", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(result.stdout.splitlines()))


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
