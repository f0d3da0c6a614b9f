"""`afss run`"""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from afss.cli.options import Classes, ConfigFile, Duration, ModelName, Preset, Sources, Web
from afss.engine.system.memory import lasting_objects


def run(
    sources: Sources = None,
    config: ConfigFile = None,
    model: ModelName = None,
    classes: Classes = None,
    preset: Preset = None,
    max_delay: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="How long a result may wait to be smoothed.  [default: 2 for files, 0.5 live]",
        ),
    ] = None,
    duration: Duration = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="DIR",
            help="Where to write.  [default: a new results folder for files, nowhere for live]",
        ),
    ] = None,
    formats: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help="Any of jsonl, mot, msgpack, video.  [default: jsonl,mot]"
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace earlier results of these files.")
    ] = False,
    replay: Annotated[
        bool, typer.Option("--replay", help="Play files at their own pace, as live cameras.")
    ] = False,
    ray_address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Run on an existing Ray cluster.")
    ] = None,
    web: Web = False,
) -> None:
    """Track objects in files and live cameras.

    \b
    Examples:
      afss run clips/*.mp4 --out results
      afss run street.mp4 --classes car,bus --formats jsonl,video
      afss run rtsp://camera.local/stream --out recordings
      afss run --config site.yaml

    Exit status: 0 for success or a requested stop, 1 if a source or the run failed, 2 for bad
    usage.
    """
    from afss.actors.cluster.workspace import Workspace

    with ExitStack() as head_start:
        # If this fails, so will the start of Ray, which explains why.
        with suppress(OSError):
            head_start.enter_context(Workspace.claimed())
        with lasting_objects():
            from afss.cli.terminal import run_in_terminal
            from afss.config.loading import load_config

        settings = load_config(
            config,
            sources or (),
            model=model,
            classes=classes,
            preset=preset,
            max_delay=max_delay,
            duration=duration,
            replay=replay or None,
            output={"dir": out, "formats": formats, "overwrite": overwrite or None},
            ray={"address": ray_address},
            web={"enabled": web or None},
        )
        if settings.ray.address:
            head_start.close()
        raise typer.Exit(run_in_terminal(settings))
