"""Trains the shipped complexity CNN and PolicyMLP.

Usage: `python scripts/train_paper_weights.py room.mp4 driveway.mp4`

The shipped weights come from synthetic scenes, with other seeds than the five that are scored, and
from those two Intel sample videos (CC BY 4.0). The CNN's labels are Farnebäck flow.
"""

import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn

from afss.demo.scenes import Scene, write_scene
from afss.engine.camera import WARP_LONG_SIDE
from afss.engine.geometry import Array
from afss.engine.paper import cnn, mlp
from afss.engine.paper import estimators as paper
from afss.engine.paper.cloning import arrays_of, clone
from afss.engine.paper.thresholds import ThresholdPolicy
from afss.engine.video.files import open_recording
from afss.engine.video.picture import Picture
from afss.engine.weights import save_weights

SPEEDS = ((0.0, 30.0), (70.0,), (140.0,), (260.0,), (400.0, 0.0), (120.0, 320.0))
EPOCHS = 14
# Motion far below the lowest threshold need not be told apart.
FLOOR = 0.001


def read(path: Path) -> list[Picture]:
    frames = open_recording(path).frames()
    pictures = (Picture.from_frame(frame, info.size, WARP_LONG_SIDE) for info, frame in frames)
    return [Picture([picture.luma(WARP_LONG_SIDE).copy()], picture.size) for picture in pictures]


def panned(video: list[Picture], rng: np.random.Generator) -> list[Picture]:
    """A stretch of the video as a swaying camera would see it, as none of the videos moves."""
    start, pictures = rng.integers(len(video) - 60), []
    phases, rates = rng.uniform(0, 6, 2), 2 ** rng.uniform(-5.5, -1.5, 2)
    for index, picture in enumerate(video[start : start + 60]):
        x, y = ((1 + np.sin(phases + rates * index)) * (32, 18)).astype(int)
        pictures.append(Picture([picture.planes[0][y : y + 144, x : x + 256]], (256, 144)))
    return pictures


def examples(videos: list[list[Picture]]) -> Iterator[tuple[Array, float, float]]:
    """The CNN's input, the flow score and the difference score of neighbouring frames."""
    for video in videos:
        for pair in list(pairwise(video))[:: 1 + len(video) // 500]:
            small = [paper.small_luma(picture, paper.SCORE_SIZE) for picture in pair]
            flow = paper.flow_score(*(paper.small_luma(p, paper.FLOW_SIZE) for p in pair))
            yield cnn.network_input(*small), flow, paper.difference_score(*small)


def train_cnn(inputs: Array, scores: Array) -> dict[str, Array]:
    torch.manual_seed(0)
    layers = [nn.Conv2d(i, o, side, 1 + side // 2, side // 2) for o, i, side, _ in cnn.LAYERS]
    network = nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])
    images, wanted = torch.from_numpy(inputs).permute(0, 3, 1, 2), torch.tensor(scores).float()
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(scores)).split(32)]
    optimiser = torch.optim.Adam(network.parameters())
    rate = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, len(batches))
    for step, batch in enumerate(batches):
        mirrored = images[batch].flip([[], [2], [3], [2, 3]][step % 4])
        given = nn.functional.softplus(network(mirrored)).mean((1, 2, 3)) * cnn.OUTPUT_SCALE
        optimiser.zero_grad()
        torch.log((given + FLOOR) / (wanted[batch] + FLOOR)).abs().mean().backward()
        optimiser.step()
        rate.step()
    return arrays_of(layers)


def main(paths: list[Path]) -> None:
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        scenes = [
            Scene(f"train-{index}", 100 + index, 5 + 2 * index, speeds, phase_seconds=2)
            for index, speeds in enumerate(SPEEDS)
        ]
        videos = list(map(read, [*(write_scene(scene, folder, 6)[0] for scene in scenes), *paths]))
    videos += [panned(video, rng) for video in videos * 2]

    inputs, flows, differences = map(np.array, zip(*examples(videos), strict=True))
    matching = paper.SCORE_PER_FLOW_PIXEL * differences.mean() / flows.mean()
    print(f"{len(flows)} pairs. The means match at SCORE_PER_FLOW_PIXEL = {matching:.4f}")
    held_out = np.arange(len(flows)) // 20 % 10 == 0
    weights = train_cnn(inputs[~held_out], flows[~held_out])
    save_weights(cnn.SHIPPED, cnn.KIND, weights)
    given = [cnn.predict(weights, image) for image in inputs[held_out]]
    for name, scores in (("CNN", given), ("difference", differences[held_out])):
        print(f"{name}: correlation {np.corrcoef(scores, flows[held_out])[0, 1]:.3f} with flow")

    estimators = [paper.DifferenceEstimator() for _ in videos]
    observed = [
        [estimator.observe(picture, 0.0) for picture in video]
        for estimator, video in zip(estimators, videos, strict=True)
    ]
    policy = clone(observed, ThresholdPolicy())
    save_weights(mlp.SHIPPED, mlp.KIND, policy.weights)
    print(f"PolicyMLP: {policy.agreement:.1%} agreement; shares {np.round(policy.shares, 2)}")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
