"""Runs a policy over an episode with the real pipeline and no detector, and scores the result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from afss.engine.capture.batch import FrameBatch
from afss.engine.detectors.canvas import Canvas, zoom_of
from afss.engine.geometry import iou, share_inside
from afss.engine.interfaces import Policy
from afss.engine.pipeline import BatchOutcome, Checkpoint, Pipeline, Stages
from afss.engine.records import Action, Detections, Look
from afss.engine.stages.detecting import DetectReply, DetectRequest
from afss.engine.stages.scheduling import ScheduleReply, ScheduleRequest, schedule
from afss.engine.stages.tracking import track
from afss.engine.stages.warping import warp
from afss.engine.tracking.association import assign
from afss.engine.training.episodes import Episode, Frames, Views, frames_of

# What a pass costs besides its pixels, as so many more. A clock would make training unrepeatable.
_PASS_OVERHEAD_PIXELS = 19_000
_UNCUT_SHARE = 0.98
# A match counts more and more between these overlaps, which gives the optimiser a slope.
_NO_MATCH, _FULL_MATCH = 0.25, 0.75
# One object in agreement for this long is added, so that a stray box cannot ruin an empty episode.
_PRIOR_SECONDS = 1.0
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Score(NamedTuple):
    accuracy: float
    """IDF1 against the reference, in percent."""
    cost: float
    """The detector's work for each second of video, in full scans."""

    def reward(self, cost_weight: float) -> float:
        return self.accuracy - cost_weight * self.cost


class Replay:
    """An episode's pipeline, in which cached detections stand in for the detector."""

    def __init__(self, episode: Episode, policy: Policy) -> None:
        self._episode, camera = episode, replace(episode.camera, policy=policy)
        self._batch, self._detected_frames = FrameBatch(), list[int]()
        stages = Stages(self._schedule, self._recall, warp, track)
        self._pipeline = Pipeline(camera, episode.sizes, stages, Checkpoint.initial(camera))

    def process(self, batch: FrameBatch) -> BatchOutcome:
        self._batch = batch
        return self._pipeline.process(batch)

    def flush(self) -> BatchOutcome:
        return self._pipeline.flush()

    def _schedule(self, request: ScheduleRequest) -> ScheduleReply:
        """A canvas does not say which frame it shows, so the frames are noted here."""
        reply = schedule(request)
        choices = zip(self._batch.samples, reply.decisions, strict=True)
        self._detected_frames = [
            s.number for s, decision in choices if decision.action is Action.FULL
        ]
        return reply

    def _recall(self, request: DetectRequest) -> DetectReply:
        pairs = zip(self._detected_frames, request.canvases, strict=True)
        return DetectReply(
            [recalled(self._episode.views[n], canvas, n) for n, canvas in pairs], 0.0
        )


def recalled(views: Views, canvas: Canvas, frame: int) -> Look:
    """For each tile, what the whole picture showed there at about the same zoom."""
    # Frames take turns between the two nearest zooms, or the least zoom that rounds up would win.
    dither, parts = frame * _GOLDEN_RATIO % 1, []
    for tile in canvas.tiles:
        zoom = zoom_of(tile, max(canvas.picture_size))
        level = np.interp(zoom, views.zooms, range(len(views.zooms)))
        found = views.detections[int(level + dither)]
        parts.append(found[share_inside(found.boxes, np.array([tile.source])) > _UNCUT_SHARE])
    return Look(Detections.joined(parts), canvas.regions)


def play(episode: Episode, policy: Policy, first_batch: int = 0) -> Score:
    replay = Replay(episode, policy)
    return scored(episode, [*map(replay.process, episode.batches[first_batch:]), replay.flush()])


def scored(episode: Episode, outcomes: Sequence[BatchOutcome]) -> Score:
    frames = [frame for outcome in outcomes for frame in outcome.tracked.frames]
    seconds = max(frames[-1].time - frames[0].time, _PRIOR_SECONDS)
    boxes_by_frame = {
        n: frame for outcome in outcomes for n, frame in frames_of(outcome.tracked).items()
    }
    accuracy = agreement(boxes_by_frame, episode.reference, len(frames) * _PRIOR_SECONDS / seconds)
    width, height = episode.sizes.for_picture(frames[0].size)[-1]
    work = sum(each.detector_pixels + each.passes * _PASS_OVERHEAD_PIXELS for each in outcomes)
    return Score(100 * accuracy, work / (width * height + _PASS_OVERHEAD_PIXELS) / seconds)


def agreement(boxes_by_frame: Frames, reference: Frames, prior: float) -> float:
    """IDF1 on `boxes_by_frame`, from 0 to 1, as if `prior` more boxes matched."""
    pairs = [(frame, reference[number]) for number, frame in boxes_by_frame.items()]
    ours, theirs = (np.concatenate([ids for ids, _ in side]) for side in zip(*pairs, strict=True))
    our_ids, their_ids = np.unique(ours), np.unique(theirs)
    matches = np.zeros((len(our_ids), len(their_ids)))
    for (ids, boxes), (wanted_ids, wanted) in pairs:
        if len(ids) and len(wanted_ids):
            credit = ((iou(boxes, wanted) - _NO_MATCH) / (_FULL_MATCH - _NO_MATCH)).clip(0, 1)
            matches[our_ids.searchsorted(ids)[:, None], their_ids.searchsorted(wanted_ids)] += (
                credit
            )
    partner = assign(matches / len(boxes_by_frame), 0)
    matched = matches[partner >= 0, partner[partner >= 0]].sum()
    return float(2 * (matched + prior) / (len(ours) + len(theirs) + 2 * prior))
