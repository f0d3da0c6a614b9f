"""The 8-state Kalman filter: centre, size and their velocities, stepped by elapsed time.

All noise is diagonal, so the 8x8 covariance falls into four 2x2 blocks. Those are kept as three
arrays, and every track is filtered at once with no matrix inverse.

A state is an array whose first axis holds the five parts below, and whose last axis is
`[cx, cy, width, height]`. The functions change it in place.
"""

import numpy as np

from afss.engine.geometry import Array

POSITION, VELOCITY, POSITION_VARIANCE, COVARIANCE, VELOCITY_VARIANCE = range(5)


def scales(position: Array) -> Array:
    """The geometric mean of each box's sides. Noise in this unit suits every distance."""
    return np.sqrt(position[..., 2:3] * position[..., 3:4])


def started(measured: Array, position_noise: Array, velocity_noise: Array) -> Array:
    """The state of objects that were seen once. Noise is a standard deviation, in box sizes."""
    scale, nothing = scales(measured), np.zeros_like(measured)
    variances = (position_noise * scale) ** 2, nothing, (velocity_noise * scale) ** 2
    return np.array([measured, nothing, *variances])


def predict(state: Array, elapsed: float, kick: Array, drift: Array) -> None:
    """`kick` and `drift` are the variances that the step adds to the velocity and the position.

    Velocity changes at the start of a step, so that measured flow accounts for all of it.
    """
    position, velocity, position_variance, covariance, velocity_variance = state
    velocity_variance += kick
    carried = elapsed * velocity_variance
    position_variance += elapsed * (2 * covariance + carried) + drift
    covariance += carried
    position += velocity * elapsed
    np.maximum(position[..., 2:], 1, out=position[..., 2:])


def measure_position(state: Array, measured: Array, variance: Array) -> None:
    _measure(state, POSITION, measured, variance)


def measure_velocity(state: Array, measured: Array, variance: Array) -> None:
    _measure(state, VELOCITY, measured, variance)


def _measure(state: Array, observed: int, measured: Array, noise: Array) -> None:
    variances, other = state[POSITION_VARIANCE::2], 1 - observed
    variance, covariance = variances[observed], state[COVARIANCE]
    total = variance + noise
    innovation = (measured - state[observed]) / total
    state[observed] += variance * innovation
    state[other] += covariance * innovation
    variances[other] -= covariance * covariance / total
    remaining = noise / total
    covariance *= remaining
    variance *= remaining
    np.maximum(state[POSITION, ..., 2:], 1, out=state[POSITION, ..., 2:])


def rescale(state: Array, factors: Array) -> None:
    """Follow a change of resolution by `[x, y, x, y]`."""
    state[:POSITION_VARIANCE] *= factors
    state[POSITION_VARIANCE:] *= factors**2
