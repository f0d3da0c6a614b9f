"""The command line. Commands import what they need when they run, so that help is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from afss.engine.errors import AfssError, UsageError, describe
from afss.presets import PRESETS

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SOURCE]...", help="Video files, image folders, URLs or webcams."),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE", help="A YAML config.")
]
ModelName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME_OR_PATH",
        help="An Ultralytics name, or a .pt, ONNX or OpenVINO model.  [default: yolov8n]",
    ),
]
Classes = Annotated[
    str | None, typer.Option(metavar="A,B", help="The classes to track.  [default: all]")
]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"{', '.join(PRESETS)}.  [default: balanced]")
]
Duration = Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after this long.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"afss {version('afss')}")
        raise typer.Exit


@app.callback()
def afss(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Detect and track objects on many cameras with one CPU.

    \b
    Example:
      afss run gate.mp4 yard.mp4 --classes person,car --out results
    """


@app.command()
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
            help="How long a result may wait for hindsight.  [default: 2 for files, 0.5 live]",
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
) -> None:
    """Track objects in files and live cameras.

    \b
    Examples:
      afss run clips/*.mp4 --out results
      afss run street.mp4 --classes car,bus --formats jsonl,video
      afss run rtsp://camera.local/stream --out recordings
      afss run --config site.yaml

    Exit status: 0 for success or a requested stop, 1 if a source or the run failed, 2 for bad usage.
    """
    from afss.config_file import load_config
    from afss.terminal import run_in_terminal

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
    )
    raise typer.Exit(run_in_terminal(settings))


def main() -> None:
    try:
        app(prog_name="afss")
    except AfssError as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
