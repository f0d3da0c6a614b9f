"""The paper's Eqs. 10 to 13: finding a translation, and sampling feature maps through one."""

import cv2
import numpy as np

from afss.engine.geometry import Array


def phase_shift(before: Array, after: Array) -> tuple[float, float]:
    """How far the content of a grey image moved, right and down, to a fraction of a pixel."""
    if min(before.shape) < 3:
        return 0.0, 0.0
    # Without a window, the edges of the image correlate best at no shift.
    window = cv2.createHanningWindow(before.shape[::-1], cv2.CV_32F)
    first, second = (
        np.fft.rfft2((image.astype(np.float32) - np.float32(image.mean())) * window)
        for image in (before, after)
    )
    cross = second * first.conj()
    surface = np.fft.irfft2(cross / (np.abs(cross) + 1e-6), before.shape)
    # A parabola fits a rounded peak, and not the bare impulse.
    for axis in (0, 1):
        surface = 2 * surface + np.roll(surface, 1, axis) + np.roll(surface, -1, axis)
    row, column = np.unravel_index(surface.argmax(), surface.shape)
    return _vertex(surface[row], int(column)), _vertex(surface[:, column], int(row))


def _vertex(line: Array, peak: int) -> float:
    """The top of the parabola through a peak and its neighbours, on a line that wraps around."""
    left, middle, right = line.take([peak - 1, peak, peak + 1], mode="wrap").tolist()
    bend = left - 2 * middle + right
    place = peak + (0.5 * (left - right) / bend if bend < 0 else 0.0)
    return place - len(line) if place > len(line) / 2 else place


def sampled(values: Array, x: Array, y: Array) -> Array:
    """Bilinear samples of each channel at these cell positions. Beyond the map lie zeros."""
    channels, rows, columns = values.shape
    padded = np.zeros((rows + 3, columns + 3, channels), np.float32)
    padded[1:-2, 1:-2] = values.transpose(1, 2, 0)
    x, y = np.clip(x + 1, 0, columns + 1), np.clip(y + 1, 0, rows + 1)
    left, top = x.astype(np.intp), y.astype(np.intp)
    across, down = (part[..., None].astype(np.float32) for part in (x - left, y - top))
    upper, lower = (
        padded[row, left] * (1 - across) + padded[row, left + 1] * across for row in (top, top + 1)
    )
    return np.ascontiguousarray((upper + (lower - upper) * down).transpose(2, 0, 1))
