"""Drops the detections that a camera's layout rules out, before any tracker sees them."""

import numpy as np

from afss.engine.counting.boundaries import boundaries_of
from afss.engine.counting.layout import Layout
from afss.engine.geometry import Size, areas
from afss.engine.records import Detections


def permitted(found: Detections, layout: Layout, size: Size) -> Detections:
    if not (len(found) and (layout.excluded or layout.size_limits)):
        return found
    keep = np.ones(len(found), bool)
    if layout.excluded:
        excluded = boundaries_of(Layout(zones=layout.excluded, anchor=layout.anchor))
        sides = excluded.sides(excluded.anchors(found.boxes) / size)
        pairs = zip(sides, found.classes.tolist(), strict=True)
        keep &= [not inside & ~excluded.refused(class_index) for inside, class_index in pairs]
    shares = areas(found.boxes) / (size[0] * size[1])
    for class_index, least, greatest in layout.size_limits:
        keep &= (found.classes != class_index) | (shares >= least) & (shares <= greatest)
    return found[keep]
