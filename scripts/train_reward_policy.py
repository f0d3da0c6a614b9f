"""Trains the shipped `reward` policy.

Usage: `python scripts/train_reward_policy.py yolov8n.pt room.mp4 driveway.mp4`

The shipped weights come from synthetic scenes, with other seeds than the five that are scored, and
from those two Intel sample videos (CC BY 4.0).
"""

import sys
import tempfile
from pathlib import Path

from afss.cli.train import COST_WEIGHT, GENERATIONS
from afss.config.loading import load_config
from afss.demo.cameras import MODEL
from afss.demo.scenes import Scene, write_scene
from afss.engine.policies import reward
from afss.engine.training.episodes import EPISODE_SECONDS, Episode
from afss.engine.training.search import train
from afss.engine.weights import save_weights
from afss.training import record

# Objects, and their speeds in pixels a second.
SCENES = (
    (3, (25.0,)),
    (10, (45.0,)),
    (6, (80.0, 0.0)),
    (8, (60.0,)),
    (12, (20.0,)),
    (4, (130.0,)),
    (7, (200.0, 30.0)),
    (5, (110.0, 20.0)),
    (9, (90.0,)),
    (2, (60.0,)),
)


def episodes(model: str, videos: list[Path]) -> list[Episode]:
    with tempfile.TemporaryDirectory() as folder:
        scenes = [
            write_scene(Scene(f"train-{index}", 200 + index, *scene), folder, EPISODE_SECONDS)[0]
            for index, scene in enumerate(SCENES)
        ]
        drawn = list(record(scenes, load_config(model=MODEL, precision="fp32", input_size=640)))
    filmed = record(videos, load_config(model=model, classes="person,car,bicycle"))
    return [episode for video in (*drawn, *filmed) for episode in video]


if __name__ == "__main__":
    footage = episodes(sys.argv[1], [Path(argument) for argument in sys.argv[2:]])
    trained = train(footage, COST_WEIGHT, GENERATIONS, seed=0)
    save_weights(reward.SHIPPED, reward.KIND, {"weights": trained.weights})
    print(f"Held out, before: {trained.before}; after: {trained.after}")
