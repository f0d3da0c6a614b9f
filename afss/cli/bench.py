"""`afss bench`"""

import signal
from pathlib import Path
from typing import Annotated

import typer

from afss.cli.measuring import checked_presets, print_table
from afss.cli.options import Classes, ConfigFile, ModelName, Sources
from afss.engine.errors import AfssError, UsageError
from afss.engine.system.files import unused_path

DEFAULT_PRESETS = "fast,balanced,accurate"
DEFAULT_SECONDS = 15.0


def bench(
    sources: Sources = None,
    config: ConfigFile = None,
    model: ModelName = None,
    classes: Classes = None,
    presets: Annotated[
        str, typer.Option(metavar="A,B", help="The presets to try.")
    ] = DEFAULT_PRESETS,
    seconds: Annotated[
        float, typer.Option(metavar="N", help="Live time for each preset, from 2 to 300.")
    ] = DEFAULT_SECONDS,
    min_accuracy: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="Agreement, or MOTA if there is ground truth.  "
            "[default: 80, or 5 below the MOTA of every frame]",
        ),
    ] = None,
    min_fps: Annotated[
        float, typer.Option(metavar="N", help="Results a second that each camera must give.")
    ] = 0,
    cores: Annotated[
        float | None,
        typer.Option(metavar="N", help="The cores that AFSS may have.  [default: all]"),
    ] = None,
    memory: Annotated[
        float | None,
        typer.Option(metavar="GB", help="The memory that AFSS may have.  [default: what is free]"),
    ] = None,
    truth: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="MOTChallenge truth.  [default: NAME.gt.txt beside each video]"
        ),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The HTML report.  [default: a new bench.html]"),
    ] = None,
) -> None:
    """Measure how many cameras like yours this box holds.

    \b
    Examples:
      afss bench gate.mp4 yard.mp4 --classes person
      afss bench --config site.yaml --cores 3 --min-accuracy 90

    Exit status: 0 if a preset meets the targets, 1 if none does or a source failed, 2 for bad
    usage.
    """
    for option, value, low, high in (
        ("--seconds", seconds, 2, 300),
        ("--min-accuracy", min_accuracy, 0, 100),
        ("--min-fps", min_fps, 0, 1000),
        ("--cores", cores, 0.1, 1024),
        ("--memory", memory, 0.1, 100_000),
    ):
        if value is not None and not low <= value <= high:
            raise UsageError(f"{option} must be from {low} to {high}")
    if min_accuracy and min_accuracy < 1:
        raise UsageError(f"--min-accuracy is in percent; did you mean {min_accuracy * 100:g}?")
    report = _report_path(report)

    from afss.config.loading import load_config

    settings = load_config(config, sources or (), model=model, classes=classes)
    names = checked_presets(presets)

    from afss.bench.advice import Targets
    from afss.bench.capacity import Machine, free_memory_mb
    from afss.bench.report import html_report
    from afss.bench.study import advise
    from afss.cli.terminal import errors
    from afss.engine.system.cores import usable_cores

    # So that Ray and the samples are cleared away.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    box = Machine(cores or usable_cores(), memory * 1000 if memory else free_memory_mb())
    targets = Targets(min_accuracy, min_fps)
    advice = advise(settings, names, seconds, box, targets, truth, errors.print)
    print_table(advice.table())
    print("", *advice.notes(), "", advice.verdict(), sep="\n")
    try:
        with report.open("x", encoding="utf-8") as file:
            file.write(html_report(advice))
    except OSError as error:
        raise AfssError(f"cannot write {report}: {error.strerror}") from None
    print(f"Report: {report}")
    raise typer.Exit(0 if advice.recommended else 1)


def _report_path(given: Path | None) -> Path:
    if given is None:
        return unused_path("bench", ".html")
    if given.exists():
        raise UsageError(f"{given} exists; choose another --report")
    if not given.parent.is_dir():
        raise UsageError(f"cannot write {given}: there is no folder {given.parent}")
    return given
