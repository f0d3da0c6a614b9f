"""Count the vehicles that go each way in a folder of recordings, and print CSV.

python examples/count_vehicles.py recordings/ > counts.csv
"""

import argparse
import csv
import sys
from collections import Counter
from pathlib import Path

import afss

# Up the middle of the picture, so that `in` is to the right. See docs/counting.md.
LINE = [[0.5, 1], [0.5, 0]]
VIDEO_SUFFIXES = {".avi", ".mkv", ".mov", ".mp4", ".ts"}

parser = argparse.ArgumentParser(description="Count vehicles by direction.")
parser.add_argument("folder", type=Path)
parser.add_argument("--model", default="yolov8n")
parser.add_argument("--classes", default="car,bus,truck,motorcycle")
arguments = parser.parse_args()

videos = [path for path in arguments.folder.iterdir() if path.suffix.lower() in VIDEO_SUFFIXES]
# A file's name need not be safe as a camera's, so the cameras are numbered.
files = {f"file-{number}": path for number, path in enumerate(sorted(videos))}
cameras = {name: {"source": path, "lines": {"road": LINE}} for name, path in files.items()}
counts: dict[str, Counter[str]] = {name: Counter() for name in files}

try:
    for event in afss.track(cameras, model=arguments.model, classes=arguments.classes).events():
        if event.type == "crossing":
            counts[event.camera][event.direction] += 1
except afss.AfssError as error:
    sys.exit(f"Error: {error}")

table = csv.writer(sys.stdout)
table.writerow(["file", "rightward", "leftward"])
table.writerows([path, counts[name]["in"], counts[name]["out"]] for name, path in files.items())
