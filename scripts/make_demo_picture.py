"""Makes the README's picture: one frame of `afss demo`, with its tracks.

Usage: `python scripts/make_demo_picture.py [FILE]`
"""

import sys
import tempfile
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from afss.api import open_session
from afss.demo.cameras import CAMERAS, demo_config
from afss.demo.scenes import SCENES
from afss.engine.geometry import Array
from afss.results.frames import FrameResult
from afss.results.video import draw_tracks

PRESET = "balanced"
SECONDS, FRAME, TRAIL_FRAMES = 7, 125, 20
MAX_BYTES = 150_000


def panel(name: str, results: list[FrameResult]) -> Array:
    image, _ = next(islice(SCENES[name].frames(), FRAME - 1, None))
    recent = [track for result in results[FRAME - TRAIL_FRAMES : FRAME] for track in result.tracks]
    for track in results[FRAME - 1].tracks:
        boxes = np.array([earlier.box for earlier in recent if earlier.id == track.id])
        trail = ((boxes[:, :2] + boxes[:, 2:]) / 2).round().astype(np.int32)
        cv2.polylines(image, [trail], False, (255, 255, 255), 1, cv2.LINE_AA)
    draw_tracks(image, results[FRAME - 1].tracks, SCENES[name].size)
    return cv2.copyMakeBorder(image, 2, 2, 2, 2, cv2.BORDER_CONSTANT, value=(255, 255, 255))


def main(target: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = list(open_session(demo_config(Path(folder), SECONDS, preset=PRESET)))
    panels = [panel(name, [r for r in results if r.camera == name]) for name in CAMERAS]
    picture = np.vstack([np.hstack(panels[:2]), np.hstack(panels[2:])])
    encodings = (
        cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, q, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[
            1
        ]
        for q in range(90, 0, -3)
    )
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(next(data for data in encodings if len(data) < MAX_BYTES).tobytes())


if __name__ == "__main__":
    default = Path(__file__).parents[1] / "docs" / "figures" / "demo.jpg"
    main(Path(sys.argv[1]) if sys.argv[1:] else default)
