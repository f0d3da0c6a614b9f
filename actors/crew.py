"""The actors on one node. A camera's pixels never leave its crew."""

import time
from dataclasses import dataclass, field
from functools import cache
from math import ceil
from typing import Any, NamedTuple

import ray
from ray.actor import ActorHandle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from afss.actors import channel
from afss.actors.capture import CaptureActor, Shared
from afss.actors.detector import DetectorActor
from afss.actors.link import FREEZE_SECONDS, Stage
from afss.actors.scheduler import SchedulerActor
from afss.actors.tracker import TrackerActor
from afss.actors.warp import WarpActor
from afss.engine.detectors.canvas import InputSizes

# The rest of the cores goes to decoding and tracking.
_DETECTOR_SHARE = 0.6
# The Python part of capture holds one lock, which this many cores of decoding would saturate.
_CORES_PER_CAPTURE = 3
_START_SECONDS_PER_ACTOR = 2.0


class Node(NamedTuple):
    id: str
    cores: int
    names: frozenset[str]
    """What a camera's `node` setting may call it."""


def living_nodes() -> dict[str, Node]:
    nodes = {}
    for node in ray.nodes():
        if node["Alive"]:
            keys = ("NodeID", "NodeName", "NodeManagerAddress", "NodeManagerHostname")
            names = frozenset(node[key] for key in keys)
            nodes[node["NodeID"]] = Node(
                node["NodeID"], int(node["Resources"].get("CPU", 0)), names
            )
    return nodes


@dataclass(eq=False)
class Capture:
    """The driver's end of a capture actor."""

    actor: ActorHandle[Any]
    pending: "ray.ObjectRef[bytes]"
    deadline: float
    is_quarantine: bool
    cameras: set[str] = field(default_factory=set)
    are_recordings_paused: bool = False

    def ask_again(self) -> None:
        self.pending = self.actor.collect.remote()
        self.deadline = time.monotonic() + FREEZE_SECONDS

    def pause_recordings(self, is_paused: bool) -> None:
        if is_paused != self.are_recordings_paused:
            self.are_recordings_paused = is_paused
            self.actor.pause_recordings.remote(is_paused)


class Crew:
    def __init__(
        self,
        node: Node,
        model: "ray.ObjectRef[Any]",
        sizes: InputSizes,
        camera_count: int,
        detector_count: int | None,
    ) -> None:
        self.node, self._sizes = node, sizes
        self._cores = cores = max(node.cores, 1)
        detector_count = detector_count or min(cores, max(camera_count, 4))
        self._start_seconds = FREEZE_SECONDS + _START_SECONDS_PER_ACTOR * (camera_count + 5) / cores
        self._shared = Shared(
            detectors=[self._stage(DetectorActor, model) for _ in range(detector_count)],
            scheduler=self._stage(
                SchedulerActor, min(_DETECTOR_SHARE * cores, 0.85 * detector_count)
            ),
            warp=self._stage(WarpActor),
        )
        self.captures: list[Capture] = []
        self._trackers: dict[str, Stage] = {}
        self._spare_trackers: list[Stage] = []

    @property
    def camera_count(self) -> int:
        return len(self._trackers)

    def tracker_for(self, camera: str) -> Stage:
        """Trackers keep nothing between calls, so a finished file's serves the next."""
        if camera not in self._trackers:
            spare = self._spare_trackers
            self._trackers[camera] = spare.pop() if spare else self._stage(TrackerActor)
        return self._trackers[camera]

    def release(self, camera: str) -> None:
        if camera in self._trackers:
            self._spare_trackers.append(self._trackers.pop(camera))

    def capture_for(self, quarantine: bool) -> Capture:
        """The least busy capture actor, or one of its own for a camera that may crash it."""
        fitting = [capture for capture in self.captures if capture.is_quarantine == quarantine]
        idlest = min(fitting, key=lambda capture: len(capture.cameras), default=None)
        is_full = not quarantine and len(fitting) >= ceil(self._cores / _CORES_PER_CAPTURE)
        if idlest and (is_full or not idlest.cameras):
            return idlest
        actor = self._spawn(
            CaptureActor, self._shared, self._sizes, self._start_seconds, restarts=0
        )
        deadline = time.monotonic() + self._start_seconds
        self.captures.append(Capture(actor, actor.collect.remote(), deadline, quarantine))
        return self.captures[-1]

    def disband(self) -> None:
        shared = [self._shared.scheduler, self._shared.warp, *self._shared.detectors]
        trackers = [*self._trackers.values(), *self._spare_trackers]
        members: list[Capture | Stage] = [*self.captures, *shared, *trackers]
        for member in members:
            ray.kill(member.actor)

    def _stage(self, role: type, *setup: object) -> Stage:
        """The set-up goes with the task, as Ray cannot promise large arguments to a restart."""
        stage = Stage(self._spawn(role, restarts=-1), channel.new_address())
        stage.actor.serve.options(max_task_retries=-1).remote(stage.address, *setup)
        return stage

    def _spawn(self, role: type, *arguments: object, restarts: int) -> ActorHandle[Any]:
        options = _remote(role).options(
            num_cpus=0,
            max_restarts=restarts,
            enable_task_events=False,
            scheduling_strategy=NodeAffinitySchedulingStrategy(self.node.id, soft=False),
        )
        return options.remote(*arguments)


@cache
def _remote(role: type) -> Any:
    return ray.remote(role)
