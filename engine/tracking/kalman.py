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
    ("agility", float, 1),
]
"""The filter's columns in a table of tracks. The four values are `[cx, cy, width, height]`.

`agility` scales a track's acceleration noise. It rises for an object that keeps surprising the
filter, which then leans on flow, and falls for one that holds its course.
"""

DETECTION_NOISE = np.array([0.05, 0.05, 0.09, 0.09])
POSITION_DRIFT = np.array([0.06, 0.04, 0.1, 0.08])
ACCELERATION = np.array([0.22, 0.15, 0.07, 0.07])
_FIRST_SPEED = np.array([1.5, 1.0, 0.15, 0.15])
_FIRST_AGILITY, MAX_AGILITY = 3.0, 100.0
_USUAL_SURPRISE = 1.0
_RESTING_SPEED = np.array([0.35, 0.35, 0.15, 0.15])
FLOW_NOISE = np.array([0.8, 0.8, 1.5, 1.5])


def scales(position: Array) -> Array:
    """The geometric mean of each box's sides, as a column."""
    return np.sqrt(position[:, 2:3] * position[:, 3:4])


def start(tracks: Array, measured: Array) -> None:
    scale = scales(measured)
    tracks["position"], tracks["agility"] = measured, _FIRST_AGILITY
    tracks["position_variance"] = (DETECTION_NOISE * scale) ** 2
    tracks["velocity_variance"] = (_FIRST_SPEED * scale) ** 2


def predict(tracks: Array, elapsed: float) -> None:
    """Velocity changes at the start of a step, so that measured flow accounts for all of it."""
    position, covariance = tracks["position"], tracks["covariance"]
    noise = position[:, 2:3] * position[:, 3:4] * elapsed
    velocity_variance = tracks["velocity_variance"]
    velocity_variance += ACCELERATION**2 * noise * tracks["agility"]
    carried = elapsed * velocity_variance
    tracks["position_variance"] += elapsed * (2 * covariance + carried) + POSITION_DRIFT**2 * noise
    covariance += carried
    position += tracks["velocity"] * elapsed
    np.maximum(position[:, 2:], 1, out=position[:, 2:])


def learn_agility(tracks: Array, measured: Array) -> None:
    """Call before `measure_position`, with the same detections."""
    position = tracks["position"]
    variance = tracks["position_variance"] + (DETECTION_NOISE * scales(position)) ** 2
    surprise = ((measured - position) ** 2 / variance)[:, :2].mean(axis=1, keepdims=True)
    change = (surprise / _USUAL_SURPRISE).clip(0.7, 6)
    tracks["agility"] = (tracks["agility"] * change).clip(1, MAX_AGILITY)


def measure_position(tracks: Array, measured: Array, noise: Array) -> None:
    _measure(tracks, "position", "velocity", measured, noise)


def measure_velocity(tracks: Array, measured: Array, noise: Array) -> None:
    _measure(tracks, "velocity", "position", measured, noise)


def _measure(tracks: Array, observed: str, other: str, measured: Array, noise: Array) -> None:
    variance, covariance = tracks[f"{observed}_variance"], tracks["covariance"]
    total = variance + (noise * scales(tracks["position"])) ** 2
    surprise = (measured - tracks[observed]) / total
    tracks[observed] += variance * surprise
    tracks[other] += covariance * surprise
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
