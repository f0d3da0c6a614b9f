"""Named sets of camera settings."""

from typing import Any

DEFAULT_PRESET = "balanced"

_ADAPTIVE: dict[str, Any] = {
    "estimator": {"type": "change"},
    "policy": {"type": "need"},
    "warper": {"type": "flow"},
    "tracker": {"type": "bytetrack"},
    "sample_interval": 0.135,
    "shortest_visit": 1.0,
    "fast_decode": None,
}

# More passes give a false detection more chances to be confirmed.
_STRICT_TRACKER = {"type": "bytetrack", "strictness": 1.17}

PRESETS: dict[str, dict[str, Any]] = {
    "balanced": _ADAPTIVE,
    "accurate": _ADAPTIVE
    | {
        "policy": {"type": "need", "rate": 2.8, "object_pixels": 36, "survey_seconds": 3},
        "tracker": _STRICT_TRACKER,
        "sample_interval": 0.09,
        "fast_decode": False,
    },
    "fast": _ADAPTIVE
    | {
        "policy": {"type": "need", "rate": 0.9, "object_pixels": 20, "survey_seconds": 15},
        "sample_interval": 0.19,
        "shortest_visit": 2.0,
        "fast_decode": True,
    },
    "full": _ADAPTIVE
    | {
        "tracker": _STRICT_TRACKER,
        "policy": {"type": "fixed"},
        "sample_interval": 0,
        "fast_decode": False,
    },
}

_PAPER: dict[str, Any] = {
    "estimator": {"type": "difference"},
    "warper": {"type": "phase"},
    "tracker": {
        "type": "bytetrack",
        "high": 0.5,
        "low": 0.1,
        "sure": 0.6,
        "lost_frames": 30,
        "plain": True,
    },
    "sample_interval": 0,
    "max_delay": 0,
    "fast_decode": False,
}
_BASELINE = _PAPER | {"warper": {"type": "none"}}

# Table 2, under its own names, although "aggressive" runs the detector most often.
PAPER_PRESETS: dict[str, dict[str, Any]] = {
    "paper-full": _BASELINE | {"policy": {"type": "uniform", "refresh": 1}},
    "paper-skip5": _BASELINE | {"policy": {"type": "uniform", "refresh": 5}},
    "paper-conservative": _PAPER
    | {"policy": {"type": "threshold", "high": 0.020, "low": 0.010, "refresh": 15}},
    # Its thresholds are those of the default scene, so that `policy: {scene: drone}` replaces them.
    "paper-balanced": _PAPER | {"policy": {"type": "threshold", "scene": "traffic", "refresh": 12}},
    "paper-aggressive": _PAPER
    | {"policy": {"type": "threshold", "high": 0.008, "low": 0.004, "refresh": 8}},
    "paper-mlp": _PAPER | {"policy": {"type": "mlp"}},
}
PRESETS |= PAPER_PRESETS

MODEL_SETTINGS: dict[str, dict[str, Any]] = {
    name: {"precision": "fp32", "input_size": 640} for name in PAPER_PRESETS
}
"""The `precision` and `input_size` of the presets that pin them."""
