"""The actors on one node. A camera's pixels never leave their node."""

import logging
import secrets
from dataclasses import dataclass, field
from functools import cache
from math import ceil
from typing import Any, NamedTuple

import ray
from ray.actor import ActorHandle
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from afss.actors.capture import CaptureActor, SharedStages
from afss.actors.cluster.reservation import release_cpus, reserve_cpus
from afss.actors.detector import DetectorActor
from afss.actors.logs.printer import log_levels
from afss.actors.process import ActorSettings
from afss.actors.scheduler import SchedulerActor
from afss.actors.stage import StageActor
from afss.actors.tracker import TrackerActor
from afss.actors.transport import sockets as sockets
from afss.actors.transport.client import StageHandle
from afss.actors.transport.clock import AwakeClock
from afss.actors.transport.watchdog import FREEZE_SECONDS, LOAD_SECONDS
from afss.actors.warp import WarpActor
from afss.engine.detectors.input_sizes import InputSizes

# The rest of the cores goes to decoding and tracking.
_DETECTOR_SHARE = 0.6
# A detector that is busier than this builds up a queue.
_DETECTOR_DUTY = 0.85
# The Python part of capture holds one lock, which this many cores of decoding would saturate.
_CORES_PER_CAPTURE = 3
_START_SECONDS_PER_ACTOR = 2.0
# Even one file keeps this many detectors busy.
_DETECTORS_FOR_FEW_CAMERAS = 4


log = logging.getLogger("afss")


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
class CaptureHandle:
    """The driver's end of a capture actor."""

    actor: ActorHandle[Any]
    pending: "ray.ObjectRef[bytes]"
    deadline: float
    """For its next answer, on the supervisor's `AwakeClock`."""
    is_quarantine: bool
    cameras: set[str] = field(default_factory=set)
    are_recordings_paused: bool = False

    def ask_again(self, now: float) -> None:
        self.pending = self.actor.collect.remote()
        self.deadline = now + FREEZE_SECONDS

    def pause_recordings(self, is_paused: bool) -> None:
        if is_paused != self.are_recordings_paused:
            self.are_recordings_paused = is_paused
            self.actor.pause_recordings.remote(is_paused)


class NodeActors:
    def __init__(
        self,
        node: Node,
        model: "ray.ObjectRef[Any]",
        sizes: InputSizes,
        camera_count: int,
        detector_count: int | None,
        clock: AwakeClock,
    ) -> None:
        """`detector_count` fixes the pool's size, which otherwise follows the cameras'."""
        self.node, self._model, self._sizes, self._clock = node, model, sizes, clock
        self._cores = max(node.cores, 1)
        self._settings = ActorSettings(secrets.token_hex(8), log_levels())
        self._fixed_detector_count = detector_count
        self.captures: list[CaptureHandle] = []
        self._detectors: list[StageHandle] = []
        self._trackers: dict[str, StageHandle] = {}
        self._spare_trackers: list[StageHandle] = []
        self._most_cameras = self._wanted_detectors = 0
        self._cpus: list[PlacementGroup] = []
        self.grow_for(camera_count)
        self._shared = SharedStages(self._stage(SchedulerActor), self._stage(WarpActor))

    @property
    def camera_count(self) -> int:
        return len(self._trackers)

    @property
    def _detector_cores(self) -> float:
        count = len(self._detectors)
        # The cores that Ray would not grant are another job's.
        cores = count if count < self._wanted_detectors else self._cores
        return min(_DETECTOR_SHARE * cores, _DETECTOR_DUTY * count)

    @property
    def _start_seconds(self) -> float:
        """How long an actor may take to start, when all start at once."""
        return LOAD_SECONDS + _START_SECONDS_PER_ACTOR * (self._most_cameras + 5) / self._cores

    def grow_for(self, camera_count: int) -> None:
        """Enlarge the pool, and with it the budget, to what this many cameras start with."""
        self._most_cameras = max(self._most_cameras, camera_count)
        useful = min(self._cores, max(self._most_cameras, _DETECTORS_FOR_FEW_CAMERAS))
        wanted = self._fixed_detector_count or useful
        if wanted <= self._wanted_detectors:
            return
        self._wanted_detectors = wanted
        cpus = reserve_cpus(self.node.id, min(wanted, self.node.cores) - len(self._detectors))
        self._cpus += cpus
        added = [self._stage(DetectorActor, self._model, cpu=cpu) for cpu in cpus]
        # The cameras must run, and a size that the user fixed holds, whatever Ray has left.
        while len(self._detectors) + len(added) < (self._fixed_detector_count or 1):
            added.append(self._stage(DetectorActor, self._model))
        if self.node.cores and not self._cpus:
            log.warning("No CPU of a Ray node is free, so its cameras share cores with other jobs")
        self._detectors += added
        for capture in self.captures:
            capture.actor.add_detectors.remote(added, self._detector_cores)

    def tracker_for(self, camera: str) -> StageHandle:
        """Trackers keep nothing between calls, so a finished file's serves the next."""
        if camera not in self._trackers:
            spare = self._spare_trackers
            self._trackers[camera] = spare.pop() if spare else self._stage(TrackerActor)
        return self._trackers[camera]

    def release(self, camera: str) -> None:
        if camera in self._trackers:
            self._spare_trackers.append(self._trackers.pop(camera))

    def capture_for(self, quarantine: bool) -> CaptureHandle:
        """The least busy capture actor, or one of its own for a camera that may crash it."""
        fitting = [capture for capture in self.captures if capture.is_quarantine == quarantine]
        idlest = min(fitting, key=lambda capture: len(capture.cameras), default=None)
        is_full = not quarantine and len(fitting) >= ceil(self._cores / _CORES_PER_CAPTURE)
        if idlest and (is_full or not idlest.cameras):
            return idlest
        actor = self._spawn(CaptureActor, self._shared, self._sizes, restarts=0)
        actor.add_detectors.remote(self._detectors, self._detector_cores)
        deadline = self._clock.now() + self._start_seconds
        self.captures.append(CaptureHandle(actor, actor.collect.remote(), deadline, quarantine))
        return self.captures[-1]

    def shut_down(self) -> None:
        shared = [*self._shared, *self._detectors]
        trackers = [*self._trackers.values(), *self._spare_trackers]
        members: list[CaptureHandle | StageHandle] = [*self.captures, *shared, *trackers]
        for member in members:
            ray.kill(member.actor)

    def release_cpus(self) -> None:
        release_cpus(self._cpus)

    def _stage(
        self, kind: type[StageActor], *setup: object, cpu: PlacementGroup | None = None
    ) -> StageHandle:
        """The set-up goes with the task, as Ray cannot promise large arguments to a restart."""
        actor = self._spawn(kind, restarts=-1, cpu=cpu)
        stage = StageHandle(kind.role, actor, sockets.new_address(), self._start_seconds)
        stage.actor.serve.options(max_task_retries=-1).remote(stage.address, *setup)
        return stage

    def _spawn(
        self, kind: type, *arguments: object, restarts: int, cpu: PlacementGroup | None = None
    ) -> ActorHandle[Any]:
        """A detector's CPU also stands for its share of the lighter actors, which declare none."""
        on_node = NodeAffinitySchedulingStrategy(self.node.id, soft=False)
        options = _remote(kind).options(
            num_cpus=1 if cpu else 0,
            max_restarts=restarts,
            enable_task_events=False,
            scheduling_strategy=PlacementGroupSchedulingStrategy(cpu) if cpu else on_node,
        )
        return options.remote(self._settings, *arguments)


@cache
def _remote(kind: type) -> Any:
    return ray.remote(kind)
