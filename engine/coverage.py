"""Marks each frame with whether the time that led up to it was really seen."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf

from afss.engine.records import Coverage, FrameInfo

MIN_COUNTING_FPS = 2.0
"""Below this, walkers move too far between frames to keep their IDs, and crossings are lost."""
OUTAGE_SECONDS = 5.0
_OUTAGE_FACTOR = 4
# A gap of the first length is unwatched if it is unusual for the camera, and of the second always.
_SHORT_GAP_SECONDS, _LONG_GAP_SECONDS = 1.0, 3.0
_UNUSUAL_FACTOR = 3.0
# A little above the half second of `MIN_COUNTING_FPS`, as frames are never evenly spaced.
_MAX_DROPPED_SECONDS = 0.6
_STEPS_KEPT = 5


@dataclass(frozen=True, slots=True)
class CoverageState:
    """What marking needs to know of a camera's earlier frames."""

    number: int = 0
    time: float = -inf
    steps: tuple[float, ...] = ()
    """The latest intervals between frames, less those that dropping made."""
    has_detector: bool | None = None
    """Whether the latest attempt at a detection succeeded. None before the first."""

    @property
    def usual_step(self) -> float | None:
        return _median(self.steps) if self.steps else None


def marked(
    frames: Iterable[FrameInfo],
    state: CoverageState,
    detections: Mapping[int, bool],
    max_fps: float | None,
    is_starved: bool,
) -> tuple[list[FrameInfo], CoverageState]:
    """`detections` says by frame number whether the detector succeeded, where it was asked.

    `is_starved` means that overload leaves the camera too few detections to follow objects.
    """
    number, time, steps, has_detector = state.number, state.time, state.steps, state.has_detector
    # The gaps that the user asked for are no fault.
    allowed = 2 / max_fps if max_fps else 0.0
    result = []
    for frame in frames:
        step, coverage = frame.time - time, frame.coverage
        is_thinned = frame.number > number + 1 and step > max(_MAX_DROPPED_SECONDS, allowed)
        if step > max(_MAX_DROPPED_SECONDS, allowed):
            coverage = _after_gap(step, steps, is_thinned) or coverage
        if step < inf and not is_thinned:
            steps = (*steps[1 - _STEPS_KEPT :], step)
        had_detector, has_detector = has_detector, detections.get(frame.number, has_detector)
        if not has_detector:
            coverage = Coverage.UNDETECTED
        elif frame.coverage is Coverage.FROZEN:
            coverage = Coverage.FROZEN
        elif coverage is not Coverage.OUTAGE and not had_detector:
            coverage = Coverage.GAP
        elif coverage is not Coverage.OUTAGE and is_starved:
            coverage = Coverage.DROPPED
        number, time = frame.number, frame.time
        result.append(frame if coverage is frame.coverage else frame._replace(coverage=coverage))
    return result, CoverageState(number, time, steps, has_detector)


def are_plainly_seen(frames: Iterable[FrameInfo]) -> bool:
    return all(frame.coverage in (Coverage.SEEN, Coverage.MOTIONLESS) for frame in frames)


def is_outage(gap_seconds: float, usual_gap_seconds: float) -> bool:
    """A time-lapse has long gaps between its frames, and no outage."""
    return gap_seconds > max(OUTAGE_SECONDS, _OUTAGE_FACTOR * usual_gap_seconds)


def _after_gap(step: float, steps: tuple[float, ...], is_thinned: bool) -> Coverage | None:
    if step == inf:
        return Coverage.GAP
    is_unusual = bool(steps) and step > _UNUSUAL_FACTOR * _median(steps)
    if steps and is_outage(step, _median(steps)):
        return Coverage.OUTAGE
    if is_thinned:
        return Coverage.DROPPED
    return (
        Coverage.GAP if step > (_SHORT_GAP_SECONDS if is_unusual else _LONG_GAP_SECONDS) else None
    )


def _median(steps: tuple[float, ...]) -> float:
    return sorted(steps)[(len(steps) - 1) // 2]
