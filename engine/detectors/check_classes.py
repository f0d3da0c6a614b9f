"""Which models the INT8 check can speak for. Its photos are street scenes with people."""

import re
from collections.abc import Iterable, Sequence

from ruamel.yaml import YAML

from afss.engine.detectors.calibration import ultralytics_folder

_PEOPLE = {"person", "people", "pedestrian", "human"}
# Darknet's spellings, and the categories that COCO numbers but never labelled.
_OTHER_COCO_NAMES = (
    *("aeroplane", "motorbike", "sofa", "tvmonitor", "blender", "desk", "door", "eye glasses"),
    *("hair brush", "hat", "mirror", "plate", "shoe", "street sign", "window"),
)


def is_covered_by_the_check(classes: Sequence[str]) -> bool:
    """True for a model of people alone, and for one of all COCO, whose scenes the photos are like.

    Names decide it, as a model of other things may fire on the photos by accident.
    """
    dataset = YAML(typ="safe").load((ultralytics_folder() / "cfg/datasets/coco.yaml").read_bytes())
    names, coco = _plain(classes), _plain(dataset["names"].values())
    is_coco = len(names) >= len(coco) and names <= coco | _plain(_OTHER_COCO_NAMES)
    return is_coco or names <= _PEOPLE


def _plain(names: Iterable[str]) -> set[str]:
    return {re.sub(r"[ _-]", "", name.casefold()) for name in names}
