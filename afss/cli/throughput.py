"""`afss throughput`"""

import signal
from typing import Annotated

import typer

from afss.cli.measuring import checked_presets, print_table
from afss.cli.options import Classes, ModelName
from afss.engine.errors import UsageError


def throughput(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Video files or cameras' URLs.")
    ],
    model: ModelName = None,
    classes: Classes = None,
    presets: Annotated[
        str, typer.Option(metavar="A,B", help="The presets to measure.")
    ] = "balanced,fast",
    seconds: Annotated[
        float, typer.Option(metavar="N", help="How much of each source to use, from 2 to 600.")
    ] = 30,
    rounds: Annotated[
        int, typer.Option(metavar="N", help="How often to time each system, from 1 to 20.")
    ] = 3,
) -> None:
    """Measure cameras per core on your footage, beside stock Ultralytics.

    \b
    Examples:
      afss throughput clips/*.mp4 --classes person
      afss throughput junction.mp4 --classes car,bus --seconds 120 --presets accurate

    Exit status: 0 for success, 1 if a source or a run failed, 2 for bad usage.
    """
    for option, value, low, high in (("--seconds", seconds, 2, 600), ("--rounds", rounds, 1, 20)):
        if not low <= value <= high:
            raise UsageError(f"{option} must be from {low} to {high}")

    from afss.bench.throughput import measure_throughput
    from afss.cli.terminal import errors
    from afss.config.loading import load_config

    # So that the samples are cleared away.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings = load_config(None, sources, model=model, classes=classes)
    result = measure_throughput(settings, checked_presets(presets), seconds, rounds, errors.print)
    print_table(result.table())
    print(f"\nRounds: {rounds}. Costs are their median, with {result.model}, on:")
    for clip in result.clips:
        print(f"  {clip.name}: {clip.seconds:.0f} s of {clip.description}")
