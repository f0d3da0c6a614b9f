"""`afss counts`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from afss.cli.options import ConfigFile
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

    from afss.counts.export import Query, count_rows
    from afss.counts.intervals import parse_interval, parse_time, parse_zone

    zone = parse_zone(timezone)
    first, last = (parse_time(text, zone) if text else None for text in (since, until))
    if first is not None and last is not None and first >= last:
        raise UsageError("--since must be earlier than --until")
    folder, site = _store(folder, config)
    query = Query(parse_interval(interval), zone, first, last, camera, site)
    csv.writer(sys.stdout, lineterminator="\n").writerows(count_rows(folder, query))


def _store(folder: Path | None, config: Path | None) -> tuple[Path, str | None]:
    """Its folder, and the site that is asked about."""
    from afss.config.loading import load_folders
    from afss.counts.location import folder_of_store, site_of, store_place

    if folder and not config:
        return folder_of_store(folder.expanduser()) or folder, None
    if config and not folder:
        settings = load_folders(config.expanduser())
        if place := store_place(settings, []):
            is_moved = place.earlier and not folder_of_store(place.folder)
            return (is_moved and place.earlier) or place.folder, site_of(settings)
    raise UsageError("give either a results folder or --config")
