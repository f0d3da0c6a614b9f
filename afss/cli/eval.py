"""`afss eval`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from afss.engine.errors import UsageError

_SHARES = {
    "hota": "HOTA",
    "mota": "MOTA",
    "idf1": "IDF1",
    "count_error": "Count error",
    "entry_error": "Zone entry error",
}
_ERRORS = {
    "missed": "Missed boxes",
    "false": "False boxes",
    "broken": "Broken tracks",
    "swapped": "Swapped IDs",
}


def evaluate(
    tracks: Annotated[
        Path, typer.Argument(metavar="TRACKS", help="A camera's results folder, or a tracks file.")
    ],
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="MOTChallenge ground truth.")],
    video: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="For the count errors.  [default: beside the labels]"),
    ] = None,
    ignore: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Regions with no labels.  [default: NAME.ignore.txt]"),
    ] = None,
    classes: Annotated[
        str, typer.Option(metavar="A,B", help="Score only tracks of these classes.")
    ] = "",
    label_classes: Annotated[
        str, typer.Option(metavar="N,M", help="Score only labels with these class numbers.")
    ] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score saved tracks against labels.

    \b
    Example:
      afss eval results/gate gate.gt.txt --classes person
    """
    from afss.evaluation import inputs, report
    from afss.evaluation.labels import read_labels

    if not all(number.isdecimal() for number in _listed(label_classes)):
        raise UsageError("--label-classes takes the numbers of the labels' eighth column, as 1,3")
    labels, numbers = labels.expanduser(), list(map(int, _listed(label_classes)))
    truth = read_labels(labels, ignore and ignore.expanduser(), numbers)
    video = video.expanduser() if video else inputs.video_beside(labels)
    rows = inputs.read_tracks(tracks.expanduser(), _listed(classes))
    scores = report.evaluate(rows, truth, inputs.footage_of(video) if video else None)
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    unknown = "unknown: the labels count nothing" if video else "unknown: give --video"
    for key, title in _SHARES.items():
        print(f"{title:17}", unknown if scores[key] is None else f"{scores[key]:.1f}%")
    print(f"{'Labelled boxes':17}", scores["labels"])
    for key, title in _ERRORS.items():
        print(f"{title:17}", scores[key])


def _listed(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]
