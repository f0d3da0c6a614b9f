"""The command line. Commands import what they need when they run, so that help is quick."""

import re
import sys
from typing import Annotated

import typer

from afss.cli.bench import bench
from afss.cli.check import check
from afss.cli.counts import counts
from afss.cli.demo import demo
from afss.cli.eval import evaluate
from afss.cli.run import run
from afss.cli.throughput import throughput
from afss.cli.train import train
from afss.engine.errors import AfssError, UsageError, describe

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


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


for command in (demo, run, train, counts, check, bench, throughput):
    app.command()(command)
app.command("eval")(evaluate)


def _hide_secrets() -> None:
    """Every user of the machine can read a command line, and a camera's URL may hold a secret."""
    shown = [re.sub(r"://.*", "://***", word, flags=re.DOTALL) for word in sys.orig_argv]
    if shown != sys.orig_argv:
        from setproctitle import setproctitle

        setproctitle(" ".join(shown).encode(errors="replace").decode())


def main() -> None:
    _hide_secrets()
    try:
        app(prog_name="afss")
    except AfssError as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
