"""The way of one camera's frames through the stages, a run at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

import cloudpickle

from afss.engine.analytics.layout import Findings
from afss.engine.analytics.masks import masked
from afss.engine.camera import Camera
from afss.engine.coverage import CoverageState, marked
from afss.engine.detectors.canvas import InputSizes, compose
from afss.engine.policies.budget import Usage
from afss.engine.records import Action, Decision, Evidence, Look, Settled, Tracks
from afss.engine.stages.detecting import DetectRequest, Looks
from afss.engine.stages.scheduling import Schedule, ScheduleRequest, ScheduleState
from afss.engine.stages.tracking import Tracked, TrackRequest, TrackState
from afss.engine.stages.warping import Warped, WarpRequest, WarpStep
from afss.engine.tracking.hindsight import Hindsight
from afss.engine.video.album import Album, Preview
from afss.engine.video.runs import Run


class Stages(NamedTuple):
    """How to reach each stage, be it in this process or in an actor."""

    schedule: Callable[[ScheduleRequest], Schedule]
    detect: Callable[[DetectRequest], Looks]
    warp: Callable[[WarpRequest], Warped]
    track: Callable[[TrackRequest], Tracked]


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A camera's state between two runs. From here it can go on in any process."""

    schedule_state: bytes
    warp_state: bytes
    track_state: bytes
    tracks: Tracks | None = None
    next_tag: int = 0
    frame: int = 0
    time: float = -inf
    """The number and the time of the last frame that was taken in."""
    coverage: CoverageState = field(default_factory=CoverageState)

    @classmethod
    def initial(cls, camera: Camera, last_frame: int = 0, last_id: int = 0) -> "Checkpoint":
        return cls(
            cloudpickle.dumps(ScheduleState(camera.policy)),
            cloudpickle.dumps(camera.warper),
            cloudpickle.dumps(TrackState(camera.tracker, Hindsight(camera.max_delay), last_id)),
            frame=last_frame,
        )


@dataclass(slots=True)
class Outcome:
    """What one run gave and what it cost."""

    checkpoint: Checkpoint
    settled: Settled = field(default_factory=Settled)
    findings: Findings = field(default_factory=Findings)
    preview: Preview | None = None
    looks: int = 0
    detector_error: str | None = None
    detector_pixels: int = 0
    detector_seconds: float = 0.0
    need: float = 0.0
    price: float = 1.0
    is_starved: bool = False


class Pipeline:
    def __init__(
        self, camera: Camera, sizes: InputSizes, stages: Stages, checkpoint: Checkpoint
    ) -> None:
        self.camera, self._sizes, self._stages = camera, sizes, stages
        self.is_watched = False
        """Whether someone wants previews."""
        self._album = Album()
        self._last = Outcome(checkpoint)

    def process(self, run: Run, settle_before: float = -inf, lag: float | None = None) -> Outcome:
        """Take a run through every stage. Only live cameras give `lag`, and share the budget."""
        outcome = Outcome(self._last.checkpoint, need=self._last.need, price=self._last.price)
        sampled, detections = {}, {}
        if run.samples:
            decisions = self._schedule(run, lag, outcome)
            looks = self._detect(run, decisions, outcome)
            sampled = self._warp(run, decisions, looks, outcome)
            detections = {
                sample.number: sample.number in looks
                for sample, decision in zip(run.samples, decisions, strict=True)
                if decision.action is Action.FULL
            }
        before = outcome.checkpoint
        moments, coverage = marked(
            run.moments, before.coverage, detections, self.camera.max_fps, outcome.is_starved
        )
        tracked = self._stages.track(
            TrackRequest(before.track_state, moments, sampled, settle_before, self.camera.layout)
        )
        outcome.settled, outcome.findings = tracked.settled, tracked.findings
        self._illustrate(run, outcome)
        outcome.checkpoint = replace(
            before,
            track_state=tracked.state,
            tracks=before.tracks if tracked.tracks is None else tracked.tracks,
            frame=run.moments[-1].number if run.moments else before.frame,
            time=run.moments[-1].time if run.moments else before.time,
            coverage=coverage,
        )
        self._last = outcome
        return outcome

    def flush(self) -> Outcome:
        """Settle the frames that still wait for hindsight."""
        return self.process(Run(), settle_before=inf)

    def _illustrate(self, run: Run, outcome: Outcome) -> None:
        if self.is_watched or self.camera.snapshots:
            self._album.add(run)
        for occurrence in outcome.findings.occurrences:
            if occurrence.kind in self.camera.snapshots:
                occurrence.snapshot = self._album.snapshot(occurrence)
        if self.is_watched:
            outcome.preview = self._album.preview(outcome.settled)
        self._album.forget(outcome.settled)

    def _schedule(self, run: Run, lag: float | None, outcome: Outcome) -> list[Decision]:
        camera, last, before = self.camera, self._last, outcome.checkpoint
        usage = None
        if lag is not None:
            usage = Usage(camera.name, camera.priority, last.looks, last.detector_seconds, lag)
        observations = [masked(sample.seen, camera.layout.masks) for sample in run.samples]
        schedule = self._stages.schedule(
            ScheduleRequest(before.schedule_state, observations, before.tracks, usage)
        )
        outcome.checkpoint = replace(before, schedule_state=schedule.state)
        outcome.price, outcome.is_starved = schedule.price, schedule.is_starved
        outcome.need = max(decision.need or 0 for decision in schedule.decisions)
        if before.coverage.has_detector is False:
            # The policy believes that its last look took place, and might not ask again for long.
            return [Decision(Action.FULL), *schedule.decisions[1:]]
        return schedule.decisions

    def _detect(self, run: Run, decisions: list[Decision], outcome: Outcome) -> dict[int, Look]:
        canvases = {
            sample.number: compose(sample.picture, decision, self._sizes)
            for sample, decision in zip(run.samples, decisions, strict=True)
            if decision.action is Action.FULL
        }
        if not canvases:
            return {}
        wants_features = getattr(self.camera.warper, "wants_features", False)
        reply = self._stages.detect(
            DetectRequest(list(canvases.values()), self.camera.classes, wants_features)
        )
        looks = {number: look for number, look in zip(canvases, reply.looks, strict=True) if look}
        next_tag = outcome.checkpoint.next_tag
        for look in looks.values():
            look.first_tag = next_tag
            next_tag += len(look.detections)
        outcome.checkpoint = replace(outcome.checkpoint, next_tag=next_tag)
        outcome.looks, outcome.detector_error = len(looks), reply.error
        outcome.detector_pixels = sum(canvas.area for canvas in canvases.values())
        outcome.detector_seconds = reply.seconds
        return looks

    def _warp(
        self, run: Run, decisions: list[Decision], looks: dict[int, Look], outcome: Outcome
    ) -> dict[int, tuple[Action, Evidence]]:
        before = outcome.checkpoint
        steps = {
            sample.number: WarpStep(
                sample.picture.luma(self.camera.warp_side), sample.seen, looks.get(sample.number)
            )
            for sample, decision in zip(run.samples, decisions, strict=True)
            if decision.action is not Action.SKIP
        }
        warped = {}
        has_objects = bool(before.tracks) or any(len(look.detections) for look in looks.values())
        if steps and has_objects:
            reply = self._stages.warp(WarpRequest(before.warp_state, list(steps.values())))
            outcome.checkpoint = replace(before, warp_state=reply.state)
            warped = dict(zip(steps, reply.results, strict=True))
        sampled = {}
        for sample in run.samples:
            look = looks.get(sample.number)
            if look:
                look.features = None
            action = Action.FULL if look else Action.WARP if sample.number in steps else Action.SKIP
            sampled[sample.number] = action, Evidence(sample.seen, look, warped.get(sample.number))
        return sampled
