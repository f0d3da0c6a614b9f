"""The 8-state Kalman filter: centre, size and their velocities, stepped by elapsed time.

All noise is diagonal, so the 8x8 covariance falls into four 2x2 blocks. Those are kept as three
arrays, and every track is filtered at once with no matrix inverse. Noise is in units of the box's
own size, which makes it the same at every resolution and distance.
"""

import numpy as np

from afss.engine.geometry import Array

FIELDS = [
    ("position", float, 4),
    ("velocity", float, 4),
    ("position_variance", float, 4),
    ("covariance", float, 4),
    ("velocity_variance", float, 4),
    ("noise_scale", float, 1),
]
"""The filter's columns in a table of tracks. The four values are `[cx, cy, width, height]`.

`noise_scale` scales a track's acceleration noise. It rises for an object that keeps surprising the
filter, which then leans on flow, and falls for one that holds its course.
"""

# Standard deviations of `[cx, cy, width, height]`, in box sizes.

# Of a detected box. Raise it for smoother boxes that follow detections more slowly.
DETECTION_NOISE = np.array([0.05, 0.05, 0.09, 0.09])
# Of flow's velocity, per second. Raise it to trust flow less.
FLOW_NOISE = np.array([0.8, 0.8, 1.5, 1.5])
# Of the wander of a box, and of its velocity, in a second. Raise them to follow turns sooner, and
# to jitter more.
POSITION_DRIFT = np.array([0.06, 0.04, 0.1, 0.08])
ACCELERATION = np.array([0.22, 0.15, 0.07, 0.07])
# Of the velocity of a new object, and of one at rest, per second. Raise them to pick up faster
# objects, and more jitter.
_FIRST_SPEED = np.array([1.5, 1.0, 0.15, 0.15])
_RESTING_SPEED = np.array([0.35, 0.35, 0.15, 0.15])

# The `noise_scale` of a new track, and its limit. Raise them to follow more erratic objects.
_FIRST_NOISE_SCALE, MAX_NOISE_SCALE = 3.0, 100.0
# The squared innovation, in variances, that leaves it as it is. Raise it to make the scale fall.
_USUAL_INNOVATION = 1.0
# The least and the greatest factor that one detection applies to it. Raise the first to calm down
# more slowly, and the second to react sooner to a swerve.
_NOISE_SCALE_STEPS = 0.7, 6


def scales(position: Array) -> Array:
    """The geometric mean of each box's sides, as a column."""
    return np.sqrt(position[:, 2:3] * position[:, 3:4])


def start(tracks: Array, measured: Array) -> None:
    scale = scales(measured)
    tracks["position"], tracks["noise_scale"] = measured, _FIRST_NOISE_SCALE
    tracks["position_variance"] = (DETECTION_NOISE * scale) ** 2
    tracks["velocity_variance"] = (_FIRST_SPEED * scale) ** 2


def predict(tracks: Array, elapsed: float) -> None:
    """Velocity changes at the start of a step, so that measured flow accounts for all of it."""
    position, covariance = tracks["position"], tracks["covariance"]
    noise = position[:, 2:3] * position[:, 3:4] * elapsed
    velocity_variance = tracks["velocity_variance"]
    velocity_variance += ACCELERATION**2 * noise * tracks["noise_scale"]
    carried = elapsed * velocity_variance
    tracks["position_variance"] += elapsed * (2 * covariance + carried) + POSITION_DRIFT**2 * noise
    covariance += carried
    position += tracks["velocity"] * elapsed
    np.maximum(position[:, 2:], 1, out=position[:, 2:])


def adapt_process_noise(tracks: Array, measured: Array) -> None:
    """Call before `measure_position`, with the same detections."""
    position = tracks["position"]
    variance = tracks["position_variance"] + (DETECTION_NOISE * scales(position)) ** 2
    innovation = ((measured - position) ** 2 / variance)[:, :2].mean(axis=1, keepdims=True)
    change = (innovation / _USUAL_INNOVATION).clip(*_NOISE_SCALE_STEPS)
    tracks["noise_scale"] = (tracks["noise_scale"] * change).clip(1, MAX_NOISE_SCALE)


def measure_position(tracks: Array, measured: Array, noise: Array) -> None:
    _measure(tracks, "position", "velocity", measured, noise)


def measure_velocity(tracks: Array, measured: Array, noise: Array) -> None:
    _measure(tracks, "velocity", "position", measured, noise)


def _measure(tracks: Array, observed: str, other: str, measured: Array, noise: Array) -> None:
    variance, covariance = tracks[f"{observed}_variance"], tracks["covariance"]
    total = variance + (noise * scales(tracks["position"])) ** 2
    innovation = (measured - tracks[observed]) / total
    tracks[observed] += variance * innovation
    tracks[other] += covariance * innovation
    tracks[f"{other}_variance"] -= covariance * covariance / total
    remaining = 1 - variance / total
    covariance *= remaining
    variance *= remaining
    np.maximum(tracks["position"][:, 2:], 1, out=tracks["position"][:, 2:])


def halt(tracks: Array, rows: Array) -> None:
    """Take in that these objects are at rest."""
    resting = (_RESTING_SPEED * scales(tracks["position"][rows])) ** 2
    tracks["velocity"][rows] = 0
    tracks["covariance"][rows] = 0
    tracks["velocity_variance"][rows] = resting


def rescale(tracks: Array, factors: Array) -> None:
    """Follow a change of resolution by `[x, y, x, y]`."""
    for name, _, _ in FIELDS[:5]:
        tracks[name] *= factors if name in ("position", "velocity") else factors**2
