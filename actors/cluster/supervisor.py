"""Places cameras on nodes, gathers their reports, and resumes them after a failure."""

import pickle
import time
from contextlib import suppress

import cloudpickle
import ray
from ray.exceptions import RayError

from afss.actors.cluster.assignment import CameraAssignment
from afss.actors.cluster.connection import Cluster
from afss.actors.cluster.node import CaptureHandle, Node, NodeActors, living_nodes
from afss.actors.logs.printer import LogPrinter
from afss.actors.reports import Report
from afss.actors.transport.clock import AwakeClock
from afss.engine.camera import Camera
from afss.engine.capture.feed import FeedStatus
from afss.engine.detectors.model import Model
from afss.engine.pipeline import Checkpoint
from afss.engine.video.redaction import Redactor
from afss.engine.video.state import State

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
        self._actors_by_node: dict[str, NodeActors] = {}
        self._assignments: dict[str, CameraAssignment] = {}
        self._reports: list[Report] = []
        self._are_recordings_paused = False
        self._clock, self._redactor = AwakeClock(), Redactor()
        self._logs = LogPrinter(self._redactor)

    @property
    def is_busy(self) -> bool:
        return bool(self._assignments or self._reports)

    def add(self, camera: Camera, last_frame: int = 0, last_id: int = 0) -> None:
        """Frames and IDs go on from the given numbers."""
        self._redactor.learn(camera.source)
        checkpoint = Checkpoint.initial(camera, last_frame, last_id)
        self._assignments[camera.name] = CameraAssignment(camera, checkpoint, last_id)

    def stop(self, names: list[str]) -> None:
        """Ask cameras to finish their current batch. Each then gives its last report."""
        for assignment in [self._assignments[name] for name in names if name in self._assignments]:
            assignment.is_stopping = True
            if assignment.capture:
                assignment.capture.actor.stop.remote([assignment.camera.name])
            else:
                self._accept(Report(assignment.camera.name, FeedStatus(State.STOPPED)))

    def update(self, camera: Camera) -> None:
        if assignment := self._assignments.get(camera.name):
            assignment.camera = camera
            if assignment.capture:
                assignment.capture.actor.update.remote(camera)

    def watch(self, names: set[str], seconds: float) -> None:
        for node_actors in self._actors_by_node.values():
            for capture in node_actors.captures:
                if watched := list(capture.cameras & names):
                    capture.actor.watch.remote(watched, seconds)

    def pause_recordings(self, is_paused: bool) -> None:
        """While paused, recordings take up no further frames. Live cameras go on."""
        self._are_recordings_paused = is_paused
        for node_actors in self._actors_by_node.values():
            for capture in node_actors.captures:
                capture.pause_recordings(is_paused)

    def poll(self) -> list[Report]:
        """The reports that arrive within a fraction of a second, each camera's in order."""
        self._cluster.check()
        self._check_nodes()
        self._place_cameras()
        captures = [
            (node_actors, capture)
            for node_actors in self._actors_by_node.values()
            for capture in node_actors.captures
        ]
        if not captures:
            time.sleep(_POLL_SECONDS)
        pending = [capture.pending for _, capture in captures]
        ready, _ = ray.wait(pending, timeout=_POLL_SECONDS)
        if ready and len(pending) > 1:
            ready, _ = ray.wait(pending, num_returns=len(pending), timeout=0)
        now = self._clock.now()
        for node_actors, capture in captures:
            if capture.pending in ready:
                self._collect(node_actors, capture)
            elif now > capture.deadline:
                self._replace(node_actors, capture, "gave no answer in time, so it is killed")
        reports, self._reports = self._reports, []
        return reports

    def close(self) -> None:
        for node_actors in self._actors_by_node.values():
            for capture in node_actors.captures:
                # One capture actor may have taken the messages that go with another's last report.
                with suppress(RayError):
                    self._logs.show(pickle.loads(ray.get(capture.pending, timeout=0))[1])
            node_actors.shut_down()
            # The call would wait for a dead Ray until Ray ends this process.
            if not self._cluster.dead_daemon():
                node_actors.release_cpus()
        self._logs.sum_up()

    def _collect(self, node_actors: NodeActors, capture: CaptureHandle) -> None:
        try:
            reports, messages = pickle.loads(ray.get(capture.pending))
        except RayError:
            self._replace(node_actors, capture, "crashed")
            return
        capture.ask_again(self._clock.now())
        self._logs.show(messages)
        for report in reports:
            self._accept(report)

    def _accept(self, report: Report) -> None:
        assignment = self._assignments[report.camera]
        status, outcome = report.status, report.outcome
        # These two may quote a user's exception.
        if status.state is State.FAILED and status.error:
            status.error = self._redactor.redacted(status.error)
        if outcome and outcome.detector_error:
            outcome.detector_error = self._redactor.redacted(outcome.detector_error)
        if outcome:
            assignment.note(outcome)
        report.status = assignment.as_reported(status)
        self._reports.append(report)
        if status.state.is_final:
            self._unplace(assignment)
            if status.state is State.FAILED and assignment.try_again(status.error):
                status.state = State.OFFLINE
            else:
                del self._assignments[report.camera]

    def _unplace(self, assignment: CameraAssignment) -> None:
        if assignment.capture:
            assignment.capture.cameras.discard(assignment.camera.name)
        if assignment.node_actors:
            assignment.node_actors.release(assignment.camera.name)
        assignment.node_actors = assignment.capture = None

    def _replace(self, node_actors: NodeActors, capture: CaptureHandle, fate: str) -> None:
        """Take a dead or frozen capture actor's cameras back, to be placed again."""
        names = ", ".join(sorted(capture.cameras)) or "none"
        self._logs.warn(f"A capture actor {fate}. Its cameras move to another: {names}")
        ray.kill(capture.actor)
        node_actors.captures.remove(capture)
        self._nodes_checked_at = 0.0
        for name in list(capture.cameras):
            assignment = self._assignments[name]
            self._unplace(assignment)
            assignment.crashes += 1
            if assignment.is_stopping:
                self._accept(Report(name, FeedStatus(State.STOPPED)))
            elif assignment.crashes >= _CRASHES_BEFORE_FAILURE:
                cause = f"reading {assignment.camera.source.label} crashes the decoder or estimator"
                self._accept(Report(name, FeedStatus(State.FAILED, cause)))
            else:
                assignment.not_before = time.monotonic() + min(
                    assignment.crashes - 1, _RESTART_SECONDS
                )

    def _check_nodes(self) -> None:
        if (
            self._cluster.is_private
            or time.monotonic() - self._nodes_checked_at < _NODE_CHECK_SECONDS
        ):
            return
        self._nodes, self._nodes_checked_at = living_nodes(), time.monotonic()
        for node_id in self._actors_by_node.keys() - self._nodes.keys():
            node_actors = self._actors_by_node.pop(node_id)
            for capture in list(node_actors.captures):
                self._replace(node_actors, capture, "was lost with its Ray node")
            node_actors.shut_down()
            node_actors.release_cpus()

    def _place_cameras(self) -> None:
        assignments = list(self._assignments.values())
        open_files = sum(bool(p.capture) and not p.camera.source.is_live for p in assignments)
        for assignment in assignments:
            is_file = not assignment.camera.source.is_live
            if assignment.capture or time.monotonic() < assignment.not_before:
                continue
            if is_file and open_files >= self._parallel_files:
                continue
            if node := self._node_for(assignment.camera):
                self._place(assignment, node)
                open_files += is_file
            else:
                self._complain(
                    assignment, f"the Ray node {assignment.camera.node!r} is not in the cluster"
                )

    def _complain(self, assignment: CameraAssignment, cause: str) -> None:
        if assignment.complaint != cause:
            assignment.complaint = cause
            state = State.OFFLINE if assignment.camera.source.is_live else State.FAILED
            self._accept(Report(assignment.camera.name, FeedStatus(state, cause)))

    def _node_for(self, camera: Camera) -> Node | None:
        """Its own node, this one if its source is here, or the one with most cores to spare."""
        nodes = list(self._nodes.values())
        if camera.node:
            nodes = [node for node in nodes if camera.node in node.names]
        elif camera.source.is_local:
            nodes = [node for node in nodes if node.id == self._home]

        def load(node: Node) -> float:
            cameras = (
                self._actors_by_node[node.id].camera_count if node.id in self._actors_by_node else 0
            )
            return (cameras + 1) / (node.cores or 1e-3)

        return min(nodes, key=load, default=None)

    def _place(self, assignment: CameraAssignment, node: Node) -> None:
        if node.id not in self._actors_by_node:
            live = sum(other.camera.source.is_live for other in self._assignments.values())
            count = live + min(len(self._assignments) - live, self._parallel_files)
            self._actors_by_node[node.id] = NodeActors(
                node, self._model, self._sizes, count, self._detectors, self._clock
            )
        node_actors = assignment.node_actors = self._actors_by_node[node.id]
        node_actors.grow_for(node_actors.camera_count + 1)
        capture = assignment.capture = node_actors.capture_for(
            assignment.crashes >= _CRASHES_BEFORE_QUARANTINE
        )
        capture.cameras.add(assignment.camera.name)
        capture.pause_recordings(self._are_recordings_paused)
        tracker = node_actors.tracker_for(assignment.camera.name)
        camera = cloudpickle.dumps(assignment.camera)
        capture.actor.start.remote(
            assignment.camera.name, camera, assignment.checkpoint, tracker, assignment.crashes
        )
        assignment.complaint = None
