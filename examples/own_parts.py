"""Track with your own detector and your own policy, and print where each object went.

python examples/own_parts.py video.mp4
"""

import sys
from collections import Counter

import cv2
import numpy as np

import afss


class VividThings:
    """Finds patches of strong colour. Your own model's call goes in `detect`."""

    classes = ("vivid",)

    def detect(self, image: np.ndarray) -> afss.Detections:
        vivid = cv2.inRange(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), (0, 170, 120), (180, 255, 255))
        patches = cv2.connectedComponentsWithStats(vivid)[2][1:]
        left, top, width, height, _ = patches[patches[:, cv2.CC_STAT_AREA] >= 100].T
        boxes = np.column_stack([left, top, left + width, top + height])
        return afss.Detections(boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes), int))


class OnATimer:
    """Detects every so often. In between, boxes follow the picture if it changes."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.looked_at = seconds, -np.inf

    def decide(self, seen: afss.Observation, tracks: afss.Tracks, price: float) -> afss.Decision:
        # The price rises above 1 when live cameras compete for the detector.
        if seen.time - self.looked_at >= self.seconds * price:
            self.looked_at = seen.time
            return afss.Decision(afss.Action.FULL)
        return afss.Decision(afss.Action.WARP if seen.score > 0 else afss.Action.SKIP)


actions: Counter[str] = Counter()
first, last = {}, {}
for result in afss.track(sys.argv[1], detector=VividThings(), policy=OnATimer(seconds=0.4)):
    actions[result.action] += 1
    for track in result.tracks:
        x1, y1, x2, y2 = track.box
        last[track.id] = round((x1 + x2) / 2), round((y1 + y2) / 2)
        first.setdefault(track.id, last[track.id])

for track_id in first:
    print(f"Object {track_id} went from {first[track_id]} to {last[track_id]}")
print(f"The detector ran on {actions[afss.Action.FULL]} of {actions.total()} frames")
