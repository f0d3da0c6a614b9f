"""What was measured, and the cheapest preset that meets the user's wishes (the paper's Eq. 2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from afss.bench.capacity import CPU_SHARE, MEMORY_SHARE, Capacity, Cost, Machine

DEFAULT_AGREEMENT = 80.0
DEFAULT_MOTA_LOSS = 5.0
# A camera that declares 30 fps sends 29.97, and a loop's seam costs a frame or two.
_FPS_TOLERANCE = 0.95


class Targets(NamedTuple):
    accuracy: float | None = None
    """In percent: MOTA if there is ground truth, and otherwise agreement."""
    fps: float = 0.0


@dataclass(frozen=True)
class Measured:
    preset: str
    cost: Cost
    agreement: float | None
    mota: float | None
    fps: float
    """Results a second, for the slowest camera."""
    full_share: float
    is_overloaded: bool
    """Even one camera at a time got less than it asked for."""


@dataclass(frozen=True)
class Advice:
    presets: Sequence[Measured]
    box: Machine
    targets: Targets
    full_mota: float | None
    """Of detection on every frame. None without ground truth."""
    samples: Mapping[str, str]
    camera_count: int
    model: str
    seconds: float

    @property
    def measure(self) -> str:
        return "agreement" if self.full_mota is None else "MOTA"

    @property
    def least_accuracy(self) -> float:
        if self.targets.accuracy is not None:
            return self.targets.accuracy
        return DEFAULT_AGREEMENT if self.full_mota is None else self.full_mota - DEFAULT_MOTA_LOSS

    @property
    def recommended(self) -> Measured | None:
        fitting = [measured for measured in self.presets if not self.objection(measured)]
        return min(fitting, key=lambda measured: measured.cost.camera_cores, default=None)

    def accuracy(self, measured: Measured) -> float | None:
        return measured.agreement if self.full_mota is None else measured.mota

    def capacity(self, measured: Measured) -> Capacity:
        return (
            Capacity(0, "overload") if measured.is_overloaded else measured.cost.capacity(self.box)
        )

    def objection(self, measured: Measured) -> str | None:
        accuracy = self.accuracy(measured)
        if not self.capacity(measured).cameras:
            return "not even one camera fits"
        if measured.fps < self.targets.fps * _FPS_TOLERANCE:
            return f"it gives {measured.fps:.3g} fps"
        if accuracy is None:
            return "nothing was there to track" if self.least_accuracy > 0 else None
        return f"its {self.measure} is {accuracy:.1f}%" if accuracy < self.least_accuracy else None

    def verdict(self) -> str:
        wanted = f"{self.least_accuracy:.3g}% {self.measure}"
        wanted += f" and {self.targets.fps:g} fps" if self.targets.fps else ""
        if best := self.recommended:
            cameras = self.capacity(best).cameras
            text = f"Use {best.preset}, the cheapest preset with at least {wanted}: "
            text += f"this box holds {cameras} such camera{'s' * (cameras != 1)}."
            return text + f" You gave {self.camera_count}." * (cameras < self.camera_count)
        reasons = "; ".join(f"{each.preset}: {self.objection(each)}" for each in self.presets)
        return f"No preset that was tried gives {wanted} ({reasons})."

    def table(self) -> list[list[str]]:
        """The first row is the headings."""
        rows = [
            {
                "Preset": each.preset,
                "Cameras": str(self.capacity(each).cameras),
                "Limit": self.capacity(each).limit,
                "Per core": "-" if each.is_overloaded else f"{1 / each.cost.camera_cores:.1f}",
                "Agreement": _percent(each.agreement),
                **({} if self.full_mota is None else {"MOTA": _percent(each.mota)}),
                "FPS": f"{each.fps:.1f}",
                "FULL": f"{each.full_share:.0%}",
                "MB each": f"{each.cost.camera_mb:.0f}",
            }
            for each in self.presets
        ]
        return [list(rows[0]), *(list(row.values()) for row in rows)]

    def notes(self) -> list[str]:
        cost, box = self.presets[0].cost, self.box
        notes = [
            f"Measured live for {self.seconds:g} s on {len(self.samples)} of {self.camera_count} "
            f"sources, with {self.model}.",
            f"Cameras: how many fit in {CPU_SHARE:.0%} of {box.cores:g} cores and "
            f"{MEMORY_SHARE:.0%} of {box.memory_mb / 1000:.1f} GB, after a fixed "
            f"{cost.fixed_cores:.2f} cores, {cost.fixed_mb:.0f} MB, and {cost.detector_mb:.0f} MB "
            "a core for detectors.",
            "Per core: cameras for each core that is used, with no headroom and no fixed cost.",
            "Agreement: the share of lasting tracks in common with detection on every frame.",
        ]
        if self.full_mota is not None:
            notes.append(f"MOTA: against the truth. Every frame gives {self.full_mota:.1f}%.")
        return notes


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}%"
