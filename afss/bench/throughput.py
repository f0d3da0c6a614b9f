"""Cameras per core on the user's footage, beside decoding alone and stock Ultralytics."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median

from afss.bench import peer
from afss.bench.measurement import decoding_seconds, execute
from afss.bench.quality import Comparison, agreement
from afss.bench.samples import CameraClip, record_clips
from afss.config.cameras import model_for, plan_cameras
from afss.config.settings import Config
from afss.engine.detectors.store import locate
from afss.engine.errors import ModelError, describe
from afss.engine.geometry import Array
from afss.evaluation.inputs import read_tracks

FLOOR, STOCK = "Decoding alone", "Stock Ultralytics"
_PEER_SAMPLE_SECONDS = 3.0
# A run is repeated copies of the clips, so that its fixed cost is spread over this much video.
_VIDEO_SECONDS_PER_SECOND, _MAX_COPIES = 4, 16


@dataclass
class System:
    name: str
    costs: list[float] = field(default_factory=list)
    """CPU milliseconds per second of video, in each round."""
    tracks: list[Array] = field(default_factory=list)
    """For each clip."""


@dataclass
class Throughput:
    clips: list[CameraClip]
    systems: dict[str, System]
    model: str

    def table(self) -> list[list[str]]:
        """With its headings. What cannot be known for this model or footage is left out."""
        rows = [self._row(system) for system in self.systems.values()]
        headings = list(dict.fromkeys(heading for row in reversed(rows) for heading in row))
        return [headings, *([row.get(heading, "") for heading in headings] for row in rows)]

    def _row(self, system: System) -> dict[str, str]:
        cost, stock = median(system.costs), self.systems.get(STOCK)
        row = {
            "System": system.name,
            "CPU ms per video second": f"{cost:.1f}",
            "Range": f"{min(system.costs):.1f} to {max(system.costs):.1f}",
            "Cameras per core": f"{1000 / cost:.1f}",
            "Of decoding": f"{cost / median(self.systems[FLOOR].costs):.2f}",
        }
        if stock:
            row["Against stock"] = f"{median(stock.costs) / cost:.1f}x"
        return row | self._accuracy(system) if system.tracks else row

    def _accuracy(self, system: System) -> dict[str, str]:
        pairs = list(zip(self.clips, system.tracks, strict=True))
        scores = [c.labels.between(1, c.frames).score(rows) for c, rows in pairs if c.labels]
        if len(scores) == len(pairs):
            hota, mota = fmean(s.hota for s in scores), fmean(s.mota for s in scores)
            return {"HOTA": f"{100 * hota:.1f}", "MOTA": f"{100 * mota:.1f}"}
        reference = self.systems.get(STOCK) or self.systems[_name_of("full")]
        share = agreement(
            [
                Comparison(rows, theirs, clip.frames / clip.seconds)
                for (clip, rows), theirs in zip(pairs, reference.tracks, strict=True)
            ]
        )
        return {"Agreement": "no tracks" if share is None else f"{share:.1f}"}


def measure_throughput(
    config: Config, presets: Sequence[str], seconds: float, rounds: int, say: Callable[[str], None]
) -> Throughput:
    """The systems take turns in each round, as a machine's speed drifts."""
    plans = plan_cameras(config)
    with tempfile.TemporaryDirectory(prefix="afss-throughput-") as name:
        folder = Path(name)
        say(f"Sampling {seconds:g} s of each source")
        clips = record_clips(plans, seconds, folder)
        say("Preparing the model")
        model, weights = model_for(config, plans), locate(config.model)
        # An unknown class is named now, and not after the peer has started.
        plans[0].for_model(model)
        has_peer = weights.suffix.lower() == ".pt"
        if not (has_peer or all(clip.labels for clip in clips)):
            presets = list(dict.fromkeys([*presets, "full"]))
        names = [FLOOR, *[STOCK] * has_peer, *map(_name_of, presets)]
        systems = {name: System(name) for name in names}
        # In a process of its own, as it takes torch and sets the CPU affinity.
        with ProcessPoolExecutor(1, get_context("spawn"), peer.silence) as apart:
            samples = [(clip.path, clip.frames / clip.seconds) for clip in clips]
            if has_peer:
                say("Tracking every frame with stock Ultralytics")
                tracks = apart.submit(_stock_tracks, weights, config.classes, samples)
                systems[STOCK].tracks = tracks.result()
            for number in range(1, rounds + 1):
                say(f"Timing round {number} of {rounds}")
                floor = fmean(1000 * decoding_seconds(clip.path) / clip.seconds for clip in clips)
                systems[FLOOR].costs.append(floor)
                if has_peer:
                    cost = apart.submit(_stock_cost, weights, config.classes, samples)
                    systems[STOCK].costs.append(cost.result())
                for preset in presets:
                    _run(config, preset, clips, folder / "out", systems[_name_of(preset)])
    return Throughput(clips, systems, f"{model.name} ({model.precision})")


def _name_of(preset: str) -> str:
    return f"AFSS {preset}"


def _run(config: Config, preset: str, clips: Sequence[CameraClip], out: Path, into: System) -> None:
    """A shorter clip gets more copies, so that each weighs about the same."""
    wanted = max(clip.seconds for clip in clips) * max(_VIDEO_SECONDS_PER_SECOND / len(clips), 1)
    cameras = {
        f"clip{index}-{copy}": clip
        for index, clip in enumerate(clips)
        for copy in range(min(round(wanted / clip.seconds), _MAX_COPIES))
    }
    settings = {"model": config.model, "preset": preset, "classes": config.classes}
    sources = {name: clip.path for name, clip in cameras.items()}
    run = execute({**settings, "cameras": sources}, out)
    run.video_seconds = sum(clip.seconds for clip in cameras.values())
    into.costs.append(run.cost)
    into.tracks = [read_tracks(out / f"clip{n}-0" / "tracks.txt") for n in range(len(clips))]


_Samples = Sequence[tuple[Path, float]]


def _stock(weights: Path, classes: Sequence[str] | None, video: Path) -> Iterator[Array]:
    try:
        model, arguments = peer.loaded(weights, 640, classes)
        yield from peer.tracked(model, arguments, peer.images(video), "bytetrack.yaml")
    except Exception as error:
        raise ModelError(f"stock Ultralytics failed: {describe(error)}") from None


def _stock_tracks(weights: Path, classes: Sequence[str] | None, samples: _Samples) -> list[Array]:
    with peer.on_one_core():
        return [peer.numbered(_stock(weights, classes, video)) for video, _ in samples]


def _stock_cost(weights: Path, classes: Sequence[str] | None, samples: _Samples) -> float:
    frames_of = partial(_stock, weights, classes)
    with peer.on_one_core():
        return fmean(peer.cost_of(frames_of(v), fps, _PEER_SAMPLE_SECONDS) for v, fps in samples)
