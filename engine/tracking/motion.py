"""How tracked objects are expected to move, and how far flow and detections are believed."""

import numpy as np

from afss.engine.geometry import Array
from afss.engine.tracking import kalman
from afss.engine.tracking.kalman import POSITION, POSITION_VARIANCE, VELOCITY, VELOCITY_VARIANCE
from afss.engine.tracking.table import COASTING, WITH_FLOW, filters_of

# Each array holds standard deviations of `[cx, cy, width, height]`, in box sizes.

# Of a detection with the given score. Raise it for smoother boxes that follow more slowly.
_DETECTION_NOISE, _GOOD_SCORE = np.array([0.032, 0.035, 0.09, 0.04]), 0.85
# Its logarithm rises by this much per unit of score below that, as weak boxes are often cut short.
# Raise it to let weak detections move a box less.
_NOISE_PER_LOST_SCORE = np.array([1.4, 2.8, 1.2, 2.8])
# Of flow's velocity, per second. Raise it to trust flow less.
_FLOW_NOISE = np.array([0.24, 0.24, 1.6, 1.6])
# Of the wander of a box, and of its velocity, in a second. Raise them to follow turns sooner, and
# to jitter more.
_DRIFT = np.array([0.045, 0.06, 0.08, 0.05])
_ACCELERATION = np.array([0.22, 0.15, 0.06, 0.06])
# Of the further wander of a box that the picture's edge cuts. Raise it to let it grow in faster.
_CUT_DRIFT = np.array([0.2, 0.2, 0.4, 0.4])
# Of the velocity of a new object, and of one at rest, per second. Raise them to pick up faster
# objects, and more jitter.
_FIRST_SPEED = np.array([1.2, 0.9, 0.15, 0.15])
_RESTING_SPEED = np.array([0.2, 0.2, 0.1, 0.1])

# In box sizes: the most that a resting object's place is in doubt, and how far one that was seen
# once may have got by the next pass, however soon. Raise them to match boxes further off.
_RESTING_SPREAD, _LEAP = 0.15, np.array([0.7, 0.7, 0.2, 0.2])

# The share of its velocity that an object loses in a second. Raise it to keep lost tracks nearer.
_DAMPING = np.array([0.1, 0.1, 0.2, 0.2])
# An object that comes nearer speeds up in the picture, by its growth to this power. It is 2 in
# exact perspective. Raise it to follow cars that pass close by, and more noise.
_PERSPECTIVE_POWER = 1.5
# The share by which a velocity may change in a second. Raise it to be less sure of fast objects.
_SPEED_NOISE = 0.4
# The error in the camera's own motion, as a share of it. Raise it to rely on that motion less.
_SHIFT_NOISE = 0.2

# Some of flow's points stick to the background. Raise this factor if boxes trail their objects.
_FLOW_GAIN = 1.1
# Flow's trust is its quality squared plus the first, and its logarithm falls by the second for a
# wholly hidden box. Raise the first to heed poor flow more, and the second to heed it less.
_LEAST_FLOW_TRUST, _FLOW_DISTRUST_WHEN_HIDDEN = 0.01, 1.5
# Degrees of freedom of Student's t, for flow and for a detection's size. Raise them to believe
# outliers more.
_FLOW_FREEDOM, _SIZE_FREEDOM = 4.0, 4.0
# The newest value's weight in the mean of flow's quality. Raise it to forget the past sooner.
_FLOW_AVERAGING_WEIGHT = 0.3

# A new track's factor on acceleration, and its limit. Raise them to follow more erratic objects.
_FIRST_NOISE_SCALE, _MAX_NOISE_SCALE = 2.0, 100.0
# Added to it for a lost track. Raise it to look further from where the object was heading.
_LOST_NOISE_SCALE = 5.0
# The squared innovations, in variances, are summed with these weights to give a detection's factor
# on it. Raise them to make tracks nimbler.
_INNOVATION_WEIGHTS = np.array([0.33, 0.33, 0.17, 0.17])
# The least and the greatest such factor. Raise the first to calm down more slowly, and the second
# to react sooner to a swerve.
_NOISE_SCALE_STEPS = 0.7, 6


def detection_noise(scores: Array) -> Array:
    """Standard deviations, in box sizes."""
    return _DETECTION_NOISE * np.exp(_NOISE_PER_LOST_SCORE * (_GOOD_SCORE - scores[:, None]))


def start(tracks: Array, measured: Array, noise: Array) -> None:
    tracks["noise_scale"] = _FIRST_NOISE_SCALE
    _set_sighting(tracks, kalman.started(measured, noise, _FIRST_SPEED))


def _set_sighting(tracks: Array, state: Array) -> None:
    filters_of(tracks)[:] = state[:, :, None]
    tracks["last_position"] = state[POSITION]
    tracks["lag_covariance"] = state[[[2, 3], [3, 4]]].transpose(2, 0, 1, 3)


def predict(tracks: Array, elapsed: float, is_cut: Array, is_still: Array) -> None:
    """`is_cut` says along which axes the picture's edge cuts a box. `is_still` is by filter."""
    state = filters_of(tracks)
    position, velocity, _, covariance, velocity_variance = state
    sizes, swelling = position[:, COASTING, 2:], velocity[:, COASTING, 2:]
    growth = (swelling[:, :1] + swelling[:, 1:]) / (sizes[:, :1] + sizes[:, 1:])
    growth = np.minimum(np.maximum(growth, -1), 1) * (tracks["misses"] == 0)[:, None]
    # After a long gap, growth that went on for all of it would overflow.
    factor = np.exp(min(elapsed, 1) * _PERSPECTIVE_POWER * growth - elapsed * _DAMPING)[:, None]
    speed = velocity * velocity
    # Moving up or down the picture, it also changes its size.
    speed[..., 2:] += speed[..., 1:2]
    velocity *= factor
    covariance *= factor
    velocity_variance *= factor * factor
    lag = tracks["lag_covariance"]
    lag[:, :, VELOCITY] *= factor
    lag[:, :, POSITION] += elapsed * lag[:, :, VELOCITY]

    exposure = position[..., 2:3] * position[..., 3:4] * (elapsed * ~is_still[..., None])
    noise_scale = tracks["noise_scale"] + _LOST_NOISE_SCALE * (tracks["misses"] > 0)
    kick = _ACCELERATION**2 * noise_scale[:, None, None] * exposure
    drift = _DRIFT**2 + _CUT_DRIFT**2 * np.concatenate([is_cut, is_cut], axis=1)[:, None]
    kalman.predict(state, elapsed, kick + _SPEED_NOISE**2 * elapsed * speed, drift * exposure)


def follow_camera(tracks: Array, step: Array) -> None:
    state = filters_of(tracks)
    state[POSITION] += step
    state[POSITION_VARIANCE] += (_SHIFT_NOISE * step) ** 2


def take_flow(tracks: Array, rows: Array, velocities: Array, quality: Array, camera: Array) -> None:
    """`camera` is the part of the velocities that the camera's own motion gave."""
    state = filters_of(tracks)[:, rows, WITH_FLOW]
    measured = _FLOW_GAIN * velocities - camera
    hidden = np.exp(-_FLOW_DISTRUST_WHEN_HIDDEN * tracks["occlusion"][rows])
    trust = ((quality * quality + _LEAST_FLOW_TRUST) * hidden)[:, None]
    variance = (_FLOW_NOISE * kalman.scales(state[POSITION]) / trust) ** 2
    misfit = (measured - state[VELOCITY]) ** 2 / (state[VELOCITY_VARIANCE] + variance)
    variance *= (_FLOW_FREEDOM + misfit[:, :1] + misfit[:, 1:2]) / (_FLOW_FREEDOM + 2)
    kalman.measure_velocity(state, measured, variance)
    filters_of(tracks)[:, rows, WITH_FLOW] = state
    doubts = tracks["flow_uncertainty"]
    doubts[rows] += _FLOW_AVERAGING_WEIGHT * (1 - quality - doubts[rows])


def take_warped_boxes(tracks: Array, rows: Array, measured: Array) -> None:
    """They count as detections with a score of 0."""
    state = filters_of(tracks)[:, rows, WITH_FLOW]
    noise = detection_noise(np.zeros(1)) * kalman.scales(measured)
    kalman.measure_position(state, measured, noise**2)
    filters_of(tracks)[:, rows, WITH_FLOW] = state


def halt(tracks: Array, is_still: Array) -> None:
    """Take in that these filters' objects are at rest."""
    position, velocity, variance, covariance, velocity_variance = filters_of(tracks)
    scales = kalman.scales(position[is_still])
    velocity[is_still] = covariance[is_still] = 0
    velocity_variance[is_still] = (_RESTING_SPEED * scales) ** 2
    variance[is_still] = np.minimum(variance[is_still], (_RESTING_SPREAD * scales) ** 2)
    # Nothing that it does from now on says where it was before.
    tracks["lag_covariance"][is_still[:, COASTING]] = 0


def allow_for_leap(tracks: Array, rows: Array, now: float) -> None:
    """Take in that these objects may have moved or grown far more than most."""
    position, _, variance, covariance, velocity_variance = filters_of(tracks)[:, :, COASTING]
    leap = (_LEAP * kalman.scales(position[rows])) ** 2
    gap = now - tracks["seen_at"][rows, None] + 1e-6
    variance[rows] += leap
    covariance[rows] += leap / gap
    velocity_variance[rows] += leap / gap**2


def take_detections(
    tracks: Array, chosen: Array, measured: Array, noise: Array
) -> tuple[Array, Array]:
    """Update each track's `chosen` filter, and copy it to the other.

    Returns the gains and the surprises of a `Revision`.
    """
    filters = filters_of(tracks)
    state, shown = filters[:, np.arange(len(tracks)), chosen], filters[:, :, WITH_FLOW]
    variance = (noise * kalman.scales(state[POSITION])) ** 2
    innovation = (measured - shown[POSITION]) ** 2 / (shown[POSITION_VARIANCE] + variance)
    factor = (innovation @ _INNOVATION_WEIGHTS).clip(*_NOISE_SCALE_STEPS)
    tracks["noise_scale"] = (tracks["noise_scale"] * factor).clip(1, _MAX_NOISE_SCALE)
    misfit = (measured - state[POSITION]) ** 2 / (state[POSITION_VARIANCE] + variance)
    variance *= np.maximum(
        (_SIZE_FREEDOM + misfit[:, 2:3] + misfit[:, 3:]) / (_SIZE_FREEDOM + 2), 1
    )
    kalman.measure_position(state, measured, variance)

    coasted, lag = filters[:, :, COASTING], tracks["lag_covariance"]
    position_variance, covariance, velocity_variance = coasted[POSITION_VARIANCE:, :, None]
    gains = np.empty_like(lag)
    gains[:, :, POSITION] = (
        lag[:, :, POSITION] * velocity_variance - lag[:, :, VELOCITY] * covariance
    )
    gains[:, :, VELOCITY] = (
        lag[:, :, VELOCITY] * position_variance - lag[:, :, POSITION] * covariance
    )
    gains /= (position_variance * velocity_variance - covariance * covariance)[:, None]
    surprises = (state[:POSITION_VARIANCE] - coasted[:POSITION_VARIANCE]).swapaxes(0, 1)
    _set_sighting(tracks, state)
    return gains, surprises


def uncertainty(tracks: Array) -> Array:
    """From 0 up: the worst of poor flow, the position's spread in box widths, and swerving."""
    position, _, variance, _, _ = filters_of(tracks)[:, :, WITH_FLOW]
    spread = np.sqrt(variance[:, 0]) / position[:, 2]
    swerving = np.log(tracks["noise_scale"]) / np.log(_MAX_NOISE_SCALE)
    return np.maximum(np.maximum(tracks["flow_uncertainty"], spread), swerving)
