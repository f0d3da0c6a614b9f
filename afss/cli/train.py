"""`afss train`"""

import json
import os
from collections.abc import Mapping
from enum import StrEnum
from functools import cache
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from afss.cli.options import Classes, ConfigFile, ModelName
from afss.engine.errors import UsageError

if TYPE_CHECKING:
    from afss.config.settings import Config

COST_WEIGHT = 5.0
GENERATIONS = 24


class Method(StrEnum):
    CLONE = "clone"
    REWARD = "reward"


_OWN_OPTIONS = {
    Method.CLONE: ("scene", "high", "low", "refresh", "estimator"),
    Method.REWARD: (
        "config",
        "model",
        "classes",
        "max_delay",
        "cost_weight",
        "generations",
        "seed",
    ),
}


def train(
    context: typer.Context,
    videos: Annotated[
        list[Path], typer.Argument(metavar="VIDEO...", help="Video files or image folders.")
    ],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="Where to save the policy.")
    ] = Path("policy.npz"),
    method: Annotated[
        Method, typer.Option(case_sensitive=False, help="What the policy learns from.")
    ] = Method.CLONE,
    config: ConfigFile = None,
    model: ModelName = None,
    classes: Classes = None,
    max_delay: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="reward: the delay to train for.  [default: 2]"),
    ] = None,
    cost_weight: Annotated[
        float,
        typer.Option(metavar="POINTS", help="reward: the accuracy that a pass a second must earn."),
    ] = COST_WEIGHT,
    generations: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="reward: how long to search.")
    ] = GENERATIONS,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="reward: seeds the search.")
    ] = 0,
    scene: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="clone: thresholds for static, traffic, drone or sports."
        ),
    ] = "traffic",
    high: Annotated[
        float | None,
        typer.Option(metavar="SCORE", help="clone: FULL from this score, not the scene's."),
    ] = None,
    low: Annotated[
        float | None,
        typer.Option(metavar="SCORE", help="clone: WARP from this score, not the scene's."),
    ] = None,
    refresh: Annotated[
        int, typer.Option(metavar="FRAMES", help="clone: the longest time between FULL frames.")
    ] = 12,
    estimator: Annotated[
        str, typer.Option(metavar="NAME", help="clone: the score: difference, farneback or cnn.")
    ] = "difference",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Fit a policy to your own videos. It needs no labels.

    `--method reward` learns how often and how closely to detect, for the most accuracy less
    detector cost. It runs the detector once over the videos, for at most 4,500 sampled frames or 10
    minutes, and takes --config, --model and --classes as `afss run` does.

    `--method clone` fits the paper's PolicyMLP to the threshold policy, with no detector. It reads
    at most 50,000 frames, for at most 6 minutes.

    \b
    Examples:
      afss train gate.mp4 yard.mp4 --method reward --classes person --out site.npz
      afss train flight.mp4 --scene drone
    """
    for owner, names in _OWN_OPTIONS.items():
        for name in names:
            source = context.get_parameter_source(name)
            if owner is not method and source and source.name == "COMMANDLINE":
                raise UsageError(f"--{name.replace('_', '-')} needs --method {owner}")
    out, videos = out.expanduser(), [video.expanduser() for video in videos]
    _check_target(out, overwrite)
    if method is Method.CLONE:
        _clone(
            videos, out, estimator, {"scene": scene, "high": high, "low": low, "refresh": refresh}
        )
        return
    if not (isfinite(cost_weight) and cost_weight >= 0):
        raise UsageError(f"--cost-weight must be 0 or more, not {cost_weight}")
    from afss.config.loading import load_config

    settings = load_config(config, model=model, classes=classes, max_delay=max_delay)
    _search(videos, out, settings, cost_weight, generations, seed)


def _search(
    videos: list[Path], out: Path, config: "Config", cost_weight: float, generations: int, seed: int
) -> None:
    from afss.engine.policies import reward
    from afss.engine.training import search
    from afss.training import record

    def tell_generation(number: int) -> None:
        if not number % 4:
            _tell(f"Generation {number} of {generations}")

    _tell("Running the detector over the videos, once")
    episodes, tell_once = [], cache(_tell)
    recording = record(videos, config, lambda step, _: tell_once(step))
    for video, recorded in zip(videos, recording, strict=True):
        episodes += recorded
        _tell_read(sum(len(episode.reference) for episode in recorded), video)
    trained = search.train(episodes, cost_weight, generations, seed, tell_generation)
    _save(out, reward.KIND, {"weights": trained.weights})
    where = "held-out" if trained.is_held_out else "the training"
    typer.echo(f"On {where} episodes, against the detector on every frame:")
    for name, score in (("Untrained", trained.before), ("Trained", trained.after)):
        typer.echo(
            f"  {name:<9}  accuracy {score.accuracy:5.1f}  cost {score.cost:5.2f}"
            f"  reward {score.reward(cost_weight):5.1f}"
        )
    if trained.after.reward(cost_weight) <= trained.before.reward(cost_weight):
        typer.echo("Training gained nothing here, so the default policy will serve as well.")
    typer.echo(f"Use it in a config:\n\npolicy: {{type: reward, weights: {_quoted(out)}}}")


def _clone(videos: list[Path], out: Path, estimator: str, options: Mapping[str, Any]) -> None:
    from afss.engine.components import build
    from afss.engine.paper import cloning, footage, mlp
    from afss.engine.video.files import open_recording

    if len(videos) > footage.MAX_VIDEOS:
        raise UsageError(f"training takes at most {footage.MAX_VIDEOS} videos")
    teacher = build("policy", {"type": "threshold", **options})
    scorer = build("estimator", estimator)
    recordings = [open_recording(video) for video in videos]
    observed = []
    for video, recording in zip(videos, recordings, strict=True):
        observed.append(footage.observe(recording, scorer, 1 / len(videos)))
        _tell_read(len(observed[-1]), video)
    clone = cloning.clone(observed, teacher)
    _save(out, mlp.KIND, clone.weights)
    shares = dict(zip(mlp.ACTIONS, clone.shares, strict=True))
    typer.echo(f"The thresholds chose {', '.join(f'{s:.0%} {a}' for a, s in shares.items())}.")
    if unseen := [action for action, share in shares.items() if not share]:
        typer.echo(
            f"The policy cannot learn {' or '.join(unseen)} from these; try another --scene."
        )
    typer.echo(
        f"The policy agrees on {clone.agreement:.1%} of held-out frames. Use it in a config:\n\n"
        f"preset: paper-mlp\nestimator: {estimator}\n"
        f"policy: {{weights: {_quoted(out)}}}"
    )


def _tell(text: str) -> None:
    typer.echo(text, err=True)


def _tell_read(frames: int, video: Path) -> None:
    _tell(f"Read {frames} frames of {typer.format_filename(video)}")


def _quoted(out: Path) -> str:
    return json.dumps(str(out.absolute()), ensure_ascii=False)


def _save(out: Path, kind: str, weights: Mapping[str, Any]) -> None:
    from afss.engine.weights import save_weights

    try:
        save_weights(out, kind, weights)
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}") from None


def _check_target(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() != ".npz" or out.is_dir():
        raise UsageError(f"--out must name a .npz file, not {out}")
    if out.exists() and not overwrite:
        raise UsageError(f"{out} exists; choose another --out, or add --overwrite")
    if not os.access(out.parent, os.W_OK):
        raise UsageError(f"cannot write {out}: its folder is missing or read-only")
