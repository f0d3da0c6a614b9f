"""The paper's complexity estimators: one score for the whole picture, and its moving average."""

import cv2
import numpy as np

from afss.engine.camera import WARP_LONG_SIDE
from afss.engine.estimators.ego_motion import without_camera_motion
from afss.engine.geometry import Array, Size
from afss.engine.records import Observation
from afss.engine.video.picture import Picture, resized

SCORE_SIZE = (80, 45)
FLOW_SIZE = (160, 90)
CUT_SCORE = 0.2
# The paper gives flow no scale. This one gives it the difference's mean on the training videos,
# so that the same thresholds serve both. scripts/train_paper_weights.py prints it.
SCORE_PER_FLOW_PIXEL = 0.021


def small_luma(picture: Picture, size: Size) -> Array:
    return _shrunk(picture.luma(WARP_LONG_SIDE), size, picture.full_range)


def _shrunk(grey: Array, size: Size, full_range: bool) -> Array:
    """BT.601 luma from 0 to 255, where most video stores 16 to 235."""
    luma = resized(grey, size)
    return luma if full_range else cv2.addWeighted(luma, 255 / 219, luma, 0, -18.63)


def difference_score(previous: Array, luma: Array) -> float:
    """Eq. 4."""
    return cv2.norm(previous, luma, cv2.NORM_L1) / (255 * luma.size)


def dense_flow(before: Array, after: Array) -> Array:
    """Farnebäck's `[dx, dy]` for each pixel of `before`."""
    flow = np.empty((*before.shape, 2), np.float32)
    return cv2.calcOpticalFlowFarneback(before, after, flow, 0.5, 3, 15, 3, 5, 1.2, 0)


def flow_score(previous: Array, luma: Array) -> float:
    magnitude = np.linalg.norm(dense_flow(previous, luma), axis=2).mean()
    return float(magnitude) * SCORE_PER_FLOW_PIXEL


class DifferenceEstimator:
    """The mean luma difference at 80x45. Lower `alpha` smooths more, and reacts later.

    With `ego_motion`, the camera's own motion is taken out of the score and told to the tracker.
    """

    size = SCORE_SIZE

    def __init__(self, alpha: float = 0.7, ego_motion: bool = False) -> None:
        if not 0 < alpha <= 1:
            raise ValueError("alpha must be above 0 and at most 1")
        self._alpha, self._average = alpha, 0.0
        self._ego_motion = ego_motion
        self._previous: tuple[Array, Array] | None = None
        """The last picture, at the size for aligning and at the size for scoring."""

    def observe(self, picture: Picture, time: float) -> Observation:
        grey, luma = picture.luma(WARP_LONG_SIDE), small_luma(picture, self.size)
        last, self._previous = self._previous, (grey, luma)
        if last is None:
            return Observation(time, picture.size, 0.0, cut=True)
        before, previous = last
        shift = (0.0, 0.0)
        can_align = self._ego_motion and before.shape == grey.shape
        if can_align and (moved := without_camera_motion(before, grey)):
            aligned, (dx, dy) = moved
            previous = _shrunk(aligned, self.size, picture.full_range)
            shift = (dx * max(picture.size), dy * max(picture.size))
        self._average += self._alpha * (min(self._score(previous, luma), 1) - self._average)
        # Neither flow nor an average shows a cut as plainly as the bare difference does.
        is_cut = difference_score(previous, luma) > CUT_SCORE
        return Observation(time, picture.size, self._average, shift=shift, cut=is_cut)

    def _score(self, previous: Array, luma: Array) -> float:
        return difference_score(previous, luma)


class FlowEstimator(DifferenceEstimator):
    """The mean magnitude of Farnebäck flow at 160x90."""

    size = FLOW_SIZE

    def _score(self, previous: Array, luma: Array) -> float:
        return flow_score(previous, luma)
