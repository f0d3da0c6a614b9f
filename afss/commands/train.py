"""`afss train`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from afss.engine.errors import UsageError


def train(
    videos: Annotated[
        list[Path], typer.Argument(metavar="VIDEO...", help="Video files or image folders.")
    ],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="Where to save the policy.")
    ] = Path("policy.npz"),
    scene: Annotated[
        str, typer.Option(metavar="NAME", help="Thresholds for static, traffic, drone or sports.")
    ] = "traffic",
    high: Annotated[
        float | None, typer.Option(metavar="SCORE", help="FULL from this score, not the scene's.")
    ] = None,
    low: Annotated[
        float | None, typer.Option(metavar="SCORE", help="WARP from this score, not the scene's.")
    ] = None,
    refresh: Annotated[
        int, typer.Option(metavar="FRAMES", help="The longest time between FULL frames.")
    ] = 12,
    estimator: Annotated[
        str, typer.Option(metavar="NAME", help="The score: difference, farneback or cnn.")
    ] = "difference",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Fit the paper's PolicyMLP to your own videos.

    It learns to imitate the threshold policy, and needs no labels and no detector. It reads at
    most 50,000 frames, for at most 6 minutes, shared equally among the videos.

    \b
    Examples:
      afss train gate.mp4 yard.mp4 --out site.npz
      afss train flight.mp4 --scene drone
    """
    import json

    from afss.engine.components import build
    from afss.engine.policies import mlp
    from afss.engine.training import cloning, footage
    from afss.engine.video.files import open_recording
    from afss.engine.weights import save_weights

    out = out.expanduser()
    _check_target(out, overwrite)
    if len(videos) > footage.MAX_VIDEOS:
        raise UsageError(f"training takes at most {footage.MAX_VIDEOS} videos")
    options = {"scene": scene, "high": high, "low": low, "refresh": refresh}
    teacher = build("policy", {"type": "threshold", **options})
    scorer = build("estimator", estimator)
    recordings = [open_recording(video.expanduser()) for video in videos]
    observed = []
    for video, recording in zip(videos, recordings, strict=True):
        observed.append(footage.observe(recording, scorer, 1 / len(videos)))
        typer.echo(f"Read {len(observed[-1])} frames of {typer.format_filename(video)}", err=True)
    clone = cloning.clone(observed, teacher)
    try:
        save_weights(out, mlp.KIND, clone.weights)
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}") from None
    shares = dict(zip(mlp.ACTIONS, clone.shares, strict=True))
    typer.echo(f"The thresholds chose {', '.join(f'{s:.0%} {a}' for a, s in shares.items())}.")
    if unseen := [action for action, share in shares.items() if not share]:
        typer.echo(
            f"The policy cannot learn {' or '.join(unseen)} from these; try another --scene."
        )
    typer.echo(
        f"The policy agrees on {clone.agreement:.1%} of held-out frames. Use it in a config:\n\n"
        f"preset: paper-mlp\nestimator: {estimator}\n"
        f"policy: {{weights: {json.dumps(str(out.absolute()), ensure_ascii=False)}}}"
    )


def _check_target(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() != ".npz" or out.is_dir():
        raise UsageError(f"--out must name a .npz file, not {out}")
    if out.exists() and not overwrite:
        raise UsageError(f"{out} exists; choose another --out, or add --overwrite")
    if not os.access(out.parent, os.W_OK):
        raise UsageError(f"cannot write {out}: its folder is missing or read-only")
