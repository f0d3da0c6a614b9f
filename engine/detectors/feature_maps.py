"""Finds the feature maps that a YOLO graph's detection head takes."""

import re

from afss.engine.detectors.runtime import ov

# The first convolution of each scale's box branch, as Ultralytics names it in any export.
_BOX_BRANCH = re.compile(r"cv2\.(\d)\.0[./]conv")


def head_inputs(model: ov.Model) -> list[ov.Output]:
    """The feature maps, finest first. Empty if the model has no YOLO head."""
    maps = {}
    for node in model.get_ops():
        branch = _BOX_BRANCH.search(node.get_friendly_name())
        if branch and node.get_type_name() == "Convolution":
            source = node.input_value(0)
            if source.get_node().get_type_name() == "FakeQuantize":
                source = source.get_node().input_value(0)
            maps[branch[1]] = source
    return [maps[scale] for scale in sorted(maps)]
