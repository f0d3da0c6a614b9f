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
    "accurate": _ADAPTIVE | {"policy": {"type": "need", "rate": 4, "object_pixels": 48}},
    "fast": _ADAPTIVE
    | {"policy": {"type": "need", "rate": 1.4, "object_pixels": 24}, "fast_decode": True},
    "full": _ADAPTIVE | {"policy": {"type": "fixed"}, "sample_interval": 0},
}
