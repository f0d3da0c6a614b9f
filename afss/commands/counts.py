"""`afss counts`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from afss.commands.options import ConfigFile
from afss.engine.errors import UsageError


def counts(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A results folder, or an events.dir.")
    ] = None,
    config: ConfigFile = None,
    interval: Annotated[
        str, typer.Option(metavar="LENGTH", help="Such as 10s, 15m, 1h or 1d.")
    ] = "1h",
    timezone: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Such as Europe/Paris.  [default: this machine's]"),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2026-03-01 or 2026-03-01T08:00.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="The same, for the end.")
    ] = None,
    camera: Annotated[str | None, typer.Option(metavar="NAME", help="Only this camera.")] = None,
) -> None:
    """Print the counts of lines and zones by interval, as CSV. A run may be going on.

    \b
    Examples:
      afss counts results --interval 10s
      afss counts --config site.yaml --interval 15m --since 2026-03-01 > march.csv
    """
    import csv

    from afss.answers.export import Query, count_rows
    from afss.answers.intervals import parse_interval, parse_time, parse_zone

    zone = parse_zone(timezone)
    first, last = (parse_time(text, zone) if text else None for text in (since, until))
    if first is not None and last is not None and first >= last:
        raise UsageError("--since must be earlier than --until")
    query = Query(parse_interval(interval), zone, first, last, camera)
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        count_rows(_folder(folder, config), query)
    )


def _folder(folder: Path | None, config: Path | None) -> Path:
    if folder and not config:
        return folder.expanduser()
    if config and not folder:
        from afss.answers.places import store_folder
        from afss.config_file import load_config

        if found := store_folder(load_config(config), []):
            return found
    raise UsageError("give either a results folder or --config")
