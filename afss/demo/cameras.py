"""The demo's cameras and model, as an ordinary config."""

from pathlib import Path
from typing import Any

from afss.config.loading import load_config
from afss.config.settings import Config
from afss.demo.scenes import SCENES, write_scene

MODEL = Path(__file__).with_name("demo.pt")
CAMERAS = ("low", "medium", "fast", "mixed")


def demo_config(folder: Path, seconds: float, **settings: Any) -> Config:
    """Writes the scenes and their truth into `folder`. The engine is given only the videos."""
    videos = [folder / f"{name}.mp4" for name in CAMERAS]
    # Calibrating INT8 would take longer than it saves on so small a model.
    config = load_config(None, videos, model=MODEL, precision="fp32", **settings)
    for name in CAMERAS:
        write_scene(SCENES[name], folder, seconds)
    return config
