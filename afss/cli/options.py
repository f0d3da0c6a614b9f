"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from afss.config.presets import PRESETS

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
        help="An Ultralytics or Hugging Face name, or a .pt, ONNX, OpenVINO or Transformers "
        "model.  [default: yolov8n]",
    ),
]
Classes = Annotated[
    str | None, typer.Option(metavar="A,B", help="The classes to track.  [default: all]")
]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"{', '.join(PRESETS)}.  [default: balanced]")
]
Duration = Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after this long.")]
Web = Annotated[bool, typer.Option("--web", help="Serve the live page on 127.0.0.1:8780.")]
