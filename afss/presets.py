"""Named sets of camera settings."""

from typing import Any

DEFAULT_PRESET = "balanced"

_ADAPTIVE: dict[str, Any] = {
    "estimator": {"type": "change"},
    "policy": {"type": "need"},
    "warper": {"type": "flow"},
    "tracker": {"type": "bytetrack"},
    "sample_interval": 0.11,
    "fast_decode": False,
}

PRESETS: dict[str, dict[str, Any]] = {
    "balanced": _ADAPTIVE,
    "accurate": _ADAPTIVE | {"policy": {"type": "need", "rate": 3.5, "object_pixels": 40}},
    "fast": _ADAPTIVE
    | {
        "policy": {"type": "need", "rate": 1.2, "object_pixels": 22, "survey_seconds": 8},
        "fast_decode": True,
    },
    "full": _ADAPTIVE | {"policy": {"type": "fixed"}, "sample_interval": 0},
}

MODEL_SETTINGS: dict[str, dict[str, Any]] = {}
"""The `precision` and `input_size` of the presets that pin them."""
