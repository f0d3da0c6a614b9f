"""The way of one camera's frames through the stages, a batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from math import inf
from typing import NamedTuple

import cloudpickle

from afss.engine.camera import Camera
from afss.engine.capture.batch import FrameBatch
from afss.engine.capture.snapshots import Preview, SnapshotBuffer
from afss.engine.capture.visits import Visits
from afss.engine.counting.exclusion import permitted
from afss.engine.counting.layout import CountUpdate
from afss.engine.coverage import CoverageState, are_plainly_seen, marked
from afss.engine.detectors.canvas import compose
from afss.engine.detectors.input_sizes import InputSizes
from afss.engine.detectors.merging import merged
from afss.engine.interfaces import ReadsFeatureMaps
from afss.engine.overload.load import Tariff
from afss.engine.overload.throttle import Throttle
from afss.engine.records import Action, Decision, Evidence, Look, PassRecord, TrackedFrames, Tracks
from afss.engine.stages.detecting import DetectReply, DetectRequest
from afss.engine.stages.scheduling import ScheduleReply, ScheduleRequest, ScheduleState
from afss.engine.stages.tracking import TrackingState, TrackReply, TrackRequest, nothing_tracked
from afss.engine.stages.warping import WarpReply, WarpRequest, WarpStep
from afss.engine.tracking.smoother import FixedLagSmoother


class Stages(NamedTuple):
    """How to reach each stage, be it in this process or in an actor."""

    schedule: Callable[[ScheduleRequest], ScheduleReply]
    detect: Callable[[DetectRequest], DetectReply]
    warp: Callable[[WarpRequest], WarpReply]
    track: Callable[[TrackRequest], TrackReply]


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A camera's state between two batches. From here it can go on in any process."""

    schedule_state: bytes
    warp_state: bytes
    track_state: bytes
    tracks: Tracks | None = None
    passes: tuple[PassRecord, ...] = ()
    """Those of the last batch that had samples."""
    next_tag: int = 0
    frame: int = 0
    time: float = -inf
    """The number and the time of the last frame that was taken in."""
    coverage: CoverageState = field(default_factory=CoverageState)
    visits: Visits = field(default_factory=Visits)
    idle_until: float = -inf
    """Until when the policy need not be asked about still frames."""
    is_tracker_empty: bool = False

    @classmethod
    def initial(cls, camera: Camera, last_frame: int = 0, last_id: int = 0) -> "Checkpoint":
        return cls(
            cloudpickle.dumps(ScheduleState(camera.policy)),
            cloudpickle.dumps(camera.warper),
            cloudpickle.dumps(
                TrackingState(camera.tracker, FixedLagSmoother(camera.max_delay), last_id)
            ),
            frame=last_frame,
        )


@dataclass(slots=True)
class BatchOutcome:
    """What one batch gave and what it cost."""

    checkpoint: Checkpoint
    tracked: TrackedFrames = field(default_factory=TrackedFrames)
    counts: CountUpdate = field(default_factory=CountUpdate)
    preview: Preview | None = None
    passes: int = 0
    detector_error: str | None = None
    detector_pixels: int = 0
    detector_seconds: float = 0.0
    need: float = 0.0
    price: float = 1.0
    is_starved: bool = False


class Pipeline:
    def __init__(
        self,
        camera: Camera,
        sizes: InputSizes,
        stages: Stages,
        checkpoint: Checkpoint,
        throttle: Throttle | None = None,
    ) -> None:
        """Only a live camera has a `throttle`."""
        self._throttle, self._warp_side = throttle, camera.warp_side
        warper = camera.warper
        self._read_features = warper.read_features if isinstance(warper, ReadsFeatureMaps) else None
        # Feature maps are of one input, so such a warper's passes must fit in one.
        self._sizes = replace(sizes, larger=()) if self._read_features else sizes
        self.camera, self._stages = camera, stages
        self.is_watched = False
        """Whether someone wants previews."""
        self._snapshots = SnapshotBuffer()
        self._last = BatchOutcome(checkpoint)

    def process(self, batch: FrameBatch, finalise_before: float = -inf) -> BatchOutcome:
        outcome = BatchOutcome(self._last.checkpoint, need=self._last.need)
        sampled, detections = {}, {}
        is_idle = _is_idle(batch, outcome.checkpoint)
        if is_idle:
            outcome.need = 0.0
            sampled = {s.number: (Action.SKIP, Evidence(s.seen)) for s in batch.samples}
        elif batch.samples:
            decisions = self._schedule(batch, outcome)
            looks = self._detect(batch, decisions, outcome)
            sampled = self._warp(batch, decisions, looks, outcome)
            detections = {
                sample.number: sample.number in looks
                for sample, decision in zip(batch.samples, decisions, strict=True)
                if decision.action is Action.FULL
            }
        before = outcome.checkpoint
        frames, coverage = marked(
            batch.frames, before.coverage, detections, self.camera.max_fps, outcome.is_starved
        )
        request = TrackRequest(
            before.track_state, frames, sampled, finalise_before, self.camera.layout
        )
        tracked = self._track(request, before, is_idle)
        outcome.tracked, outcome.counts = tracked.tracked, tracked.counts
        self._illustrate(batch, outcome)
        tracks, visits = before.tracks if tracked.tracks is None else tracked.tracks, before.visits
        if tracks is not None and batch.samples and self.camera.shortest_visit:
            observations = [sample.seen for sample in batch.samples]
            visits = visits.after(observations, tracks, tracked.last_id, self.camera.shortest_visit)
        outcome.checkpoint = replace(
            before,
            track_state=tracked.state,
            tracks=tracks,
            is_tracker_empty=tracked.is_empty,
            visits=visits,
            frame=batch.frames[-1].number if batch.frames else before.frame,
            time=batch.frames[-1].time if batch.frames else before.time,
            coverage=coverage,
        )
        self._last = outcome
        if self._throttle and batch.frames:
            self._throttle.note_batch(outcome.passes, outcome.detector_seconds)
        outcome.price = self._tariff.price
        return outcome

    @property
    def _tariff(self) -> Tariff:
        return self._throttle.tariff if self._throttle else Tariff()

    def _track(self, request: TrackRequest, before: Checkpoint, is_idle: bool) -> TrackReply:
        """No object can have come in still frames, so with none in view they are final at once."""
        if is_idle and not before.tracks and are_plainly_seen(request.frames):
            if before.is_tracker_empty:
                return nothing_tracked(request)
            if request.frames:
                end = max(request.frames[-1].time + 1e-6, request.finalise_before)
                request = request._replace(finalise_before=end)
        return self._stages.track(request)

    def flush(self) -> BatchOutcome:
        """Finalise the frames that the smoother still holds."""
        return self.process(FrameBatch(), finalise_before=inf)

    def _illustrate(self, batch: FrameBatch, outcome: BatchOutcome) -> None:
        if self.is_watched or self.camera.snapshots:
            self._snapshots.add(batch)
        for event in outcome.counts.events:
            if event.kind in self.camera.snapshots:
                event.snapshot = self._snapshots.snapshot(event)
        if self.is_watched:
            outcome.preview = self._snapshots.preview(outcome.tracked)
        self._snapshots.forget(outcome.tracked)

    def _schedule(self, batch: FrameBatch, outcome: BatchOutcome) -> list[Decision]:
        before, camera = outcome.checkpoint, self.camera
        observations = [sample.seen for sample in batch.samples]
        schedule = self._stages.schedule(
            ScheduleRequest(
                before.schedule_state,
                observations,
                before.tracks,
                before.passes,
                camera.layout,
                self._tariff,
                camera.priority,
            )
        )
        last = schedule.decisions[-1]
        outcome.checkpoint = replace(
            before,
            schedule_state=schedule.state,
            passes=(),
            idle_until=last.idle_until if last.action is Action.SKIP else -inf,
        )
        outcome.is_starved = schedule.is_starved
        outcome.need = max(decision.need or 0 for decision in schedule.decisions)
        if before.coverage.has_detector is False:
            # The policy believes that its last pass took place, and might not ask again for long.
            return [Decision(Action.FULL), *schedule.decisions[1:]]
        return schedule.decisions

    def _detect(
        self, batch: FrameBatch, decisions: list[Decision], outcome: BatchOutcome
    ) -> dict[int, Look]:
        inputs = [
            (sample, compose(sample.picture, decision, self._sizes))
            for sample, decision in zip(batch.samples, decisions, strict=True)
            if decision.action is Action.FULL
        ]
        canvases = [canvas for _, each in inputs for canvas in each]
        if not canvases:
            return {}
        reply = self._stages.detect(
            DetectRequest(canvases, self.camera.classes, self._read_features)
        )
        looks, passes, replies = {}, [], iter(reply.looks)
        next_tag = outcome.checkpoint.next_tag
        for sample, each in inputs:
            if look := merged(list(islice(replies, len(each)))):
                found = permitted(look.detections, self.camera.layout, sample.seen.size)
                looks[sample.number] = replace(look, detections=found, first_tag=next_tag)
                passes.append(PassRecord(sample.seen.time, look.regions, found.boxes, found.scores))
                next_tag += len(found)
        outcome.checkpoint = replace(outcome.checkpoint, next_tag=next_tag, passes=tuple(passes))
        outcome.passes, outcome.detector_error = len(looks), reply.error
        outcome.detector_pixels = sum(canvas.area for canvas in canvases)
        outcome.detector_seconds = reply.seconds
        return looks

    def _warp(
        self,
        batch: FrameBatch,
        decisions: list[Decision],
        looks: dict[int, Look],
        outcome: BatchOutcome,
    ) -> dict[int, tuple[Action, Evidence]]:
        before = outcome.checkpoint
        steps = {
            sample.number: WarpStep(
                sample.picture.overview(self._warp_side), sample.seen, looks.get(sample.number)
            )
            for sample, decision in zip(batch.samples, decisions, strict=True)
            if decision.action is not Action.SKIP
        }
        warped = {}
        has_objects = bool(before.tracks) or any(len(look.detections) for look in looks.values())
        if steps and has_objects:
            reply = self._stages.warp(WarpRequest(before.warp_state, list(steps.values())))
            outcome.checkpoint = replace(before, warp_state=reply.state)
            warped = dict(zip(steps, reply.results, strict=True))
        sampled = {}
        for sample in batch.samples:
            look = looks.get(sample.number)
            if look:
                look.features = None
            action = Action.FULL if look else Action.WARP if sample.number in steps else Action.SKIP
            sampled[sample.number] = action, Evidence(sample.seen, look, warped.get(sample.number))
        return sampled


def _is_idle(batch: FrameBatch, before: Checkpoint) -> bool:
    """Whether the policy has promised to skip all of it."""
    end = batch.frames[-1].time if batch.frames else before.time
    return (
        end < before.idle_until
        and bool(before.coverage.has_detector)
        and all(sample.seen.is_still for sample in batch.samples)
    )
