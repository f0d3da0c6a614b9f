"""Switches off the network habits of the libraries. They read these settings on import."""

import os
from pathlib import Path

from platformdirs import user_cache_path

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "false",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def cache_folder() -> Path:
    """Where downloaded and prepared models are kept."""
    return Path(os.environ.get("AFSS_CACHE") or user_cache_path("afss"))


def silence_libraries() -> None:
    """Stop analytics, self-installation and the unpickling of arbitrary code."""
    os.environ.update(_ALWAYS)
    os.environ.setdefault("ULTRALYTICS_SAFE_LOAD", "1")


def isolate_ultralytics() -> None:
    """Keep Ultralytics away from the user's own settings. For processes that AFSS owns."""
    silence_libraries()
    folder = cache_folder() / "ultralytics"
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["YOLO_CONFIG_DIR"] = str(folder)
