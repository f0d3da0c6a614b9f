"""A prepared network and what is known of it. Reading one needs neither OpenVINO nor torch."""

import hashlib
import json
import platform
import re
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import Literal

from afss.engine.detectors.input_sizes import LADDER, LARGER, InputSizes
from afss.engine.geometry import Size

MIN_SCORE = 0.1
CHECKED = "it passed the check"
"""The reason of a network that was made INT8 here."""
# Every input size holds its own copy of the weights, so a large network gets fewer sizes.
_LARGE_WEIGHTS_BYTES = 24 << 20
# Each costs twice the one before. Below the first, DETR misses even large objects.
_WHOLE_ZOOMS = (640, 896, 1280)

Output = Literal["anchors", "boxes", "queries", "query scores"]
"""
- `anchors`: `(4 + classes, n)`, with centred boxes in pixels
- `boxes`: `(n, 6)`, with corners in pixels, a score and a class
- `queries`: RT-DETR's `(n, 6)`, with centred boxes in shares of the input
- `query scores`: `(4 + classes, n)`, with centred boxes in shares
"""


@dataclass
class NetworkInfo:
    classes: list[str]
    output: Output
    input_size: int
    stride: int
    only_size: Size | None
    precision: str = "fp32"
    reason: str = ""
    """Why it has this precision."""
    gflops: float = 0.0
    """The arithmetic of one input of the usual size, or of its only size."""
    regions: bool = True
    """Whether it copes with small inputs and with regions packed side by side."""
    min_score: float = MIN_SCORE
    stretch: bool = False
    """Whether it was trained on pictures stretched to its only size, with no padding."""

    def sizes(self, weight_bytes: int, input_size: int | None = None) -> InputSizes:
        # One who asks for a smaller input than the model's wants to spend no more than that.
        may_magnify = self.regions and not self.stretch and (input_size or inf) >= self.input_size
        if self.only_size:
            width, height = self.only_size
            tiles = ((width, height),) if may_magnify else ()
            return InputSizes(
                max(width, height), only=(width, height), stretch=self.stretch, larger=tiles
            )
        long_side = input_size or self.input_size
        if not self.regions:
            zooms = tuple(zoom for zoom in _WHOLE_ZOOMS if zoom < 0.9 * long_side)
            return InputSizes(long_side, stride=self.stride, whole_zooms=zooms)
        ladder = tuple(
            shape
            for shape in LADDER[:: 3 if weight_bytes > _LARGE_WEIGHTS_BYTES else 1]
            if shape[0] <= long_side and shape[0] % self.stride == shape[1] % self.stride == 0
        )
        larger = tuple(
            shape
            for shape in LARGER[: 1 if weight_bytes > _LARGE_WEIGHTS_BYTES else None]
            if may_magnify and shape[0] % self.stride == shape[1] % self.stride == 0
        )
        return InputSizes(long_side, ladder, self.stride, larger=larger)

    def save(self, folder: Path) -> None:
        (folder / "facts.json").write_text(json.dumps(asdict(self)))


@dataclass(frozen=True)
class Network:
    facts: NetworkInfo
    graph: bytes = field(repr=False)
    weights: bytes = field(repr=False)

    @classmethod
    def read(cls, folder: Path) -> "Network":
        facts = NetworkInfo(**json.loads((folder / "facts.json").read_bytes()))
        graph, weights = ((folder / name).read_bytes() for name in ("model.xml", "model.bin"))
        spans = re.findall(rb'offset="(\d+)" size="(\d+)"', graph)
        is_whole = all(int(offset) + int(size) <= len(weights) for offset, size in spans)
        if not (is_whole and graph.rstrip().endswith(b"</net>")):
            raise ValueError(f"the network in {folder} is cut short")
        return cls(facts, graph, weights)


def _cpu_features() -> str | None:
    cpu_info = Path("/proc/cpuinfo")
    features = (
        re.search(r"(?m)^(flags|Features).*", cpu_info.read_text()) if cpu_info.exists() else None
    )
    return features[0] if features else None


def integer_arithmetic() -> str:
    """The same for CPUs on which INT8 gives the same results. Without VNNI it can saturate."""
    return f"{platform.machine()} {'vnni' in (_cpu_features() or '')}"


def fingerprint(*parts: bytes) -> str:
    """Names a cache entry. What was measured or compiled holds for one CPU and one OpenVINO."""
    machine = f"{platform.machine()} {_cpu_features()} {version('openvino')}"
    digest = hashlib.sha256(machine.encode())
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:16]
