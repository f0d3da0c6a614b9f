"""`afss check`"""

from pathlib import Path
from typing import Annotated

import typer

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


def check(
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config.")],
    cores: Annotated[
        float | None,
        typer.Option(metavar="N", min=0.001, help="The cores that AFSS may have.  [default: all]"),
    ] = None,
) -> None:
    """Validate a config, and try its model, cameras and outputs. It sends no event.

    \b
    Example:
      afss check site.yaml

    Exit status: 0 if nothing failed, 1 if something did, 2 if the config is invalid.
    """
    from afss.check.site import check_site
    from afss.config.loading import load_config
    from afss.engine.system.cores import usable_cores

    failures = 0
    for level, subject, text in check_site(load_config(config), cores or usable_cores()):
        typer.echo(f"{typer.style(f'{level:8}', fg=_COLOURS[level])}{subject}: {text}")
        failures += level == "error"
    typer.echo(f"{failures} problem{'s' * (failures > 1)} to fix." if failures else "Ready to run.")
    raise typer.Exit(1 if failures else 0)
