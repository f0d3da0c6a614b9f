"""Places cameras on nodes, gathers their reports, and resumes them after a failure."""

import pickle
import time
from contextlib import suppress

import cloudpickle
import ray
from ray.exceptions import RayError

from afss.actors.clock import AwakeClock
from afss.actors.cluster import Cluster
from afss.actors.crew import Capture, Crew, Node, living_nodes
from afss.actors.posting import Posting
from afss.actors.relay import Relay
from afss.actors.reports import Report
from afss.engine.camera import Camera
from afss.engine.detectors.model import Model
from afss.engine.feeds.batch import Condition, State
from afss.engine.pipeline import Checkpoint
from afss.engine.redaction import Redactor

_POLL_SECONDS = 0.3
_NODE_CHECK_SECONDS = 2.0
_RESTART_SECONDS = 5.0
# Counted since the camera last made progress.
_CRASHES_BEFORE_QUARANTINE = 3
_CRASHES_BEFORE_FAILURE = 6


class Supervisor:
    """A checkpoint arrives with the results that led to it, so each frame is reported once."""

    def __init__(
        self, cluster: Cluster, model: Model, detectors: int | None, parallel_files: int | None
    ) -> None:
        self._cluster, self._sizes, self._detectors = cluster, model.sizes, detectors
        self._model = ray.put(cloudpickle.dumps(model))
        self._home = ray.get_runtime_context().get_node_id()
        self._nodes, self._nodes_checked_at = living_nodes(), time.monotonic()
        self._parallel_files = parallel_files or max(8, 2 * self._nodes[self._home].cores)
        self._crews: dict[str, Crew] = {}
        self._postings: dict[str, Posting] = {}
        self._reports: list[Report] = []
        self._are_recordings_paused = False
        self._clock, self._redactor = AwakeClock(), Redactor()
        self._relay = Relay(self._redactor)

    @property
    def is_busy(self) -> bool:
        return bool(self._postings or self._reports)

    def add(self, camera: Camera, last_frame: int = 0, last_id: int = 0) -> None:
        """Frames and IDs go on from the given numbers."""
        self._redactor.learn(camera.source)
        checkpoint = Checkpoint.initial(camera, last_frame, last_id)
        self._postings[camera.name] = Posting(camera, checkpoint, last_id)

    def stop(self, names: list[str]) -> None:
        """Ask cameras to finish their current run. Each then gives its last report."""
        for posting in [self._postings[name] for name in names if name in self._postings]:
            posting.is_stopping = True
            if posting.capture:
                posting.capture.actor.stop.remote([posting.camera.name])
            else:
                self._accept(Report(posting.camera.name, Condition(State.STOPPED)))

    def update(self, camera: Camera) -> None:
        if posting := self._postings.get(camera.name):
            posting.camera = camera
            if posting.capture:
                posting.capture.actor.update.remote(camera)

    def watch(self, names: set[str], seconds: float) -> None:
        for crew in self._crews.values():
            for capture in crew.captures:
                if watched := list(capture.cameras & names):
                    capture.actor.watch.remote(watched, seconds)

    def pause_recordings(self, is_paused: bool) -> None:
        """While paused, recordings take up no further frames. Live cameras go on."""
        self._are_recordings_paused = is_paused
        for crew in self._crews.values():
            for capture in crew.captures:
                capture.pause_recordings(is_paused)

    def poll(self) -> list[Report]:
        """The reports that arrive within a fraction of a second, each camera's in order."""
        self._cluster.check()
        self._check_nodes()
        self._place_cameras()
        captures = [(crew, capture) for crew in self._crews.values() for capture in crew.captures]
        if not captures:
            time.sleep(_POLL_SECONDS)
        pending = [capture.pending for _, capture in captures]
        ready, _ = ray.wait(pending, timeout=_POLL_SECONDS)
        if ready and len(pending) > 1:
            ready, _ = ray.wait(pending, num_returns=len(pending), timeout=0)
        now = self._clock.now()
        for crew, capture in captures:
            if capture.pending in ready:
                self._collect(crew, capture)
            elif now > capture.deadline:
                self._replace(crew, capture, "gave no answer in time, so it is killed")
        reports, self._reports = self._reports, []
        return reports

    def close(self) -> None:
        for crew in self._crews.values():
            for capture in crew.captures:
                # One capture actor may have taken the notices that belong to another's last report.
                with suppress(RayError):
                    self._relay.show(pickle.loads(ray.get(capture.pending, timeout=0))[1])
            crew.disband()
        self._relay.sum_up()

    def _collect(self, crew: Crew, capture: Capture) -> None:
        try:
            reports, notices = pickle.loads(ray.get(capture.pending))
        except RayError:
            self._replace(crew, capture, "crashed")
            return
        capture.ask_again(self._clock.now())
        self._relay.show(notices)
        for report in reports:
            self._accept(report)

    def _accept(self, report: Report) -> None:
        posting = self._postings[report.camera]
        condition, outcome = report.condition, report.outcome
        # These two may quote a user's exception.
        if condition.state is State.FAILED and condition.error:
            condition.error = self._redactor.redacted(condition.error)
        if outcome and outcome.detector_error:
            outcome.detector_error = self._redactor.redacted(outcome.detector_error)
        if outcome:
            posting.note(outcome)
        report.condition = posting.as_reported(condition)
        self._reports.append(report)
        if condition.state.is_final:
            self._unplace(posting)
            if condition.state is State.FAILED and posting.try_again(condition.error):
                condition.state = State.OFFLINE
            else:
                del self._postings[report.camera]

    def _unplace(self, posting: Posting) -> None:
        if posting.capture:
            posting.capture.cameras.discard(posting.camera.name)
        if posting.crew:
            posting.crew.release(posting.camera.name)
        posting.crew = posting.capture = None

    def _replace(self, crew: Crew, capture: Capture, fate: str) -> None:
        """Take a dead or frozen capture actor's cameras back, to be placed again."""
        names = ", ".join(sorted(capture.cameras)) or "none"
        self._relay.warn(f"A capture actor {fate}. Its cameras move to another: {names}")
        ray.kill(capture.actor)
        crew.captures.remove(capture)
        self._nodes_checked_at = 0.0
        for name in list(capture.cameras):
            posting = self._postings[name]
            self._unplace(posting)
            posting.crashes += 1
            if posting.is_stopping:
                self._accept(Report(name, Condition(State.STOPPED)))
            elif posting.crashes >= _CRASHES_BEFORE_FAILURE:
                cause = f"reading {posting.camera.source.label} crashes the decoder or estimator"
                self._accept(Report(name, Condition(State.FAILED, cause)))
            else:
                posting.not_before = time.monotonic() + min(posting.crashes - 1, _RESTART_SECONDS)

    def _check_nodes(self) -> None:
        if (
            self._cluster.is_private
            or time.monotonic() - self._nodes_checked_at < _NODE_CHECK_SECONDS
        ):
            return
        self._nodes, self._nodes_checked_at = living_nodes(), time.monotonic()
        for node_id in self._crews.keys() - self._nodes.keys():
            crew = self._crews.pop(node_id)
            for capture in list(crew.captures):
                self._replace(crew, capture, "was lost with its Ray node")
            crew.disband()

    def _place_cameras(self) -> None:
        postings = list(self._postings.values())
        open_files = sum(bool(p.capture) and not p.camera.source.is_live for p in postings)
        for posting in postings:
            is_file = not posting.camera.source.is_live
            if posting.capture or time.monotonic() < posting.not_before:
                continue
            if is_file and open_files >= self._parallel_files:
                continue
            if node := self._node_for(posting.camera):
                self._place(posting, node)
                open_files += is_file
            else:
                self._complain(
                    posting, f"the Ray node {posting.camera.node!r} is not in the cluster"
                )

    def _complain(self, posting: Posting, cause: str) -> None:
        if posting.complaint != cause:
            posting.complaint = cause
            state = State.OFFLINE if posting.camera.source.is_live else State.FAILED
            self._accept(Report(posting.camera.name, Condition(state, cause)))

    def _node_for(self, camera: Camera) -> Node | None:
        """Its own node, this one if its source is here, or the one with most cores to spare."""
        nodes = list(self._nodes.values())
        if camera.node:
            nodes = [node for node in nodes if camera.node in node.names]
        elif camera.source.is_local:
            nodes = [node for node in nodes if node.id == self._home]

        def load(node: Node) -> float:
            cameras = self._crews[node.id].camera_count if node.id in self._crews else 0
            return (cameras + 1) / (node.cores or 1e-3)

        return min(nodes, key=load, default=None)

    def _place(self, posting: Posting, node: Node) -> None:
        if node.id not in self._crews:
            live = sum(other.camera.source.is_live for other in self._postings.values())
            count = live + min(len(self._postings) - live, self._parallel_files)
            self._crews[node.id] = Crew(
                node, self._model, self._sizes, count, self._detectors, self._clock
            )
        crew = posting.crew = self._crews[node.id]
        crew.grow_for(crew.camera_count + 1)
        capture = posting.capture = crew.capture_for(posting.crashes >= _CRASHES_BEFORE_QUARANTINE)
        capture.cameras.add(posting.camera.name)
        capture.pause_recordings(self._are_recordings_paused)
        tracker = crew.tracker_for(posting.camera.name)
        camera = cloudpickle.dumps(posting.camera)
        capture.actor.start.remote(
            posting.camera.name, camera, posting.checkpoint, tracker, posting.crashes
        )
        posting.complaint = None
