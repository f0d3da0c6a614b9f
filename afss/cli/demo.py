"""`afss demo`"""

import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from afss.cli.options import Duration, Preset, Web


def demo(
    web: Web = False,
    seconds: Annotated[
        int, typer.Option(min=1, max=120, metavar="N", help="The length of each scene.")
    ] = 10,
    preset: Preset = None,
    duration: Duration = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="DIR", help="Where to write.  [default: a new results folder]"
        ),
    ] = None,
) -> None:
    """Track four synthetic cameras. Needs no network and no video.

    The scenes run as files and are scored against their exact ground truth. With --web they loop
    as live cameras until Ctrl-C.

    \b
    Examples:
      afss demo
      afss demo --web
      afss demo --preset paper-balanced
    """
    from afss.cli.terminal import errors, run_in_terminal
    from afss.demo.cameras import demo_config

    errors.print(
        "Four synthetic cameras, through the real engine. The demo's small YOLO knows only the\n"
        "cars, robots and balls of these scenes; `afss run` uses a general model."
    )
    mode: dict[str, Any] = (
        {"loop": True, "web": {"enabled": True, "save_changes": False}, "output": {"dir": out}}
        if web
        else {"output": {"dir": out, "formats": "jsonl,mot,video"}}
    )
    with tempfile.TemporaryDirectory(prefix="afss-demo-") as scenes:
        config = demo_config(Path(scenes), seconds, preset=preset, duration=duration, **mode)
        status = run_in_terminal(config)
        if config.output.dir and not (web or status):
            from afss.demo.report import print_report

            print_report(config.output.dir.expanduser(), Path(scenes))
    raise typer.Exit(status)
