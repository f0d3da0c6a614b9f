"""Converts other kinds of YUV to BT.601, the only kind that OpenCV reads."""

from functools import cache

import cv2
import numpy as np

from afss.engine.geometry import Array

LumaWeights = tuple[float, float]
"""The shares of red and of blue in luma, which define a colour matrix."""

BT601: LumaWeights = (0.299, 0.114)
# By their numbers in H.273, which FFmpeg uses too.
_OTHER_MATRICES: dict[int, LumaWeights] = {
    1: (0.2126, 0.0722),  # BT.709
    4: (0.30, 0.11),  # FCC
    7: (0.212, 0.087),  # SMPTE 240M
    9: (0.2627, 0.0593),  # BT.2020
    10: (0.2627, 0.0593),  # BT.2020 with constant luminance, which FFmpeg shows alike
}
_NEUTRAL = 128


def luma_weights(colorspace: int) -> LumaWeights:
    """Untagged video is BT.601, as it is to FFmpeg."""
    return _OTHER_MATRICES.get(colorspace, BT601)


def as_bt601(planes: list[Array], weights: LumaWeights) -> list[Array]:
    """For limited-range 4:2:0 planes. Grey is the same in every matrix, so only chroma moves it."""
    if weights == BT601:
        return planes
    y, u, v = planes
    luma_change, new_u, new_v = (
        cv2.addWeighted(u, of_u, v, of_v, _NEUTRAL * (1 - of_u - of_v))
        for _, of_u, of_v in _to_bt601(weights)
    )
    luma_change = cv2.resize(luma_change, y.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return [cv2.addWeighted(y, 1, luma_change, 1, -_NEUTRAL), new_u, new_v]


@cache
def _to_bt601(weights: LumaWeights) -> Array:
    return _from_rgb(BT601) @ np.linalg.inv(_from_rgb(weights))


def _from_rgb(weights: LumaWeights) -> Array:
    red, blue = weights
    luma = np.array([red, 1 - red - blue, blue])
    u, v = ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)
    return np.array([219 * luma, 224 * u, 224 * v])
