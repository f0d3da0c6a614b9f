"""AFSS against a real RTSP server and its publishers, all on this machine."""

import json
import shutil
import subprocess
import sys
import threading
import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import numpy as np

import afss
from afss.bench.usage import TreeUsage
from afss.engine.geometry import Array
from afss.engine.overload.load import Shedding
from benchmarks.clips import Clip

_ADDRESS = "127.0.0.1:18554"
_WARM_UP_SECONDS = 5.0
_MEMORY_SECONDS = 10.0


def yardstick() -> float:
    """CPU milliseconds for fixed work. A virtual machine's speed depends on its neighbours."""
    started = time.thread_time()
    sum(number * number for number in range(5_000_000))
    return 1000 * (time.thread_time() - started)


@contextmanager
def cameras_on_air(clips: Sequence[Clip], folder: Path) -> Iterator[dict[str, str]]:
    """Yields each camera's URL by its name."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    config = {
        "logLevel": "error",
        "rtspAddress": _ADDRESS,
        "rtspTransports": ["tcp"],
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
        "paths": {"all_others": None},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(config))
    urls = {f"cam{index}": f"rtsp://{_ADDRESS}/cam{index}" for index in range(len(clips))}
    pairs = [f"{url}={clip.path}" for url, clip in zip(urls.values(), clips, strict=True)]
    with ExitStack() as cleanup:
        for command, seconds in (
            (["mediamtx", str(folder / "mediamtx.yml")], 1),
            ([sys.executable, "-m", "benchmarks.publisher", str(folder), *pairs], 3),
        ):
            process = cleanup.enter_context(subprocess.Popen(command))
            cleanup.callback(process.kill)
            time.sleep(seconds)
        yield urls


@dataclass
class CameraLog:
    """One camera's results, lined up with what its publisher sent."""

    clip: Clip
    results: Array
    """Rows of `[frame, time of arrival, time of delivery, is FULL]`."""
    sent: Array
    tracks_file: Path

    @cached_property
    def first_index(self) -> int:
        """Which sent frame AFSS calls frame 1: the last key frame that leaves no frame early."""
        with av.open(str(self.clip.path)) as container:
            keys = [packet.is_keyframe for packet in container.demux(video=0) if packet.size]
        frames, arrived = self.results[:100, 0].astype(int) - 1, self.results[:100, 1]
        return max(
            index
            for index in range(len(self.sent) - frames[-1])
            if keys[index % len(keys)] and (self.sent[index + frames] <= arrived).all()
        )

    def indices(self) -> Array:
        return self.results[:, 0].astype(int) - 1 + self.first_index


@dataclass
class Trial:
    cameras: dict[str, CameraLog] = field(default_factory=dict)
    start: float = np.inf
    end: float = np.inf
    """The span that counts, in Unix time. It begins shortly after every camera has started."""
    memory_mb: list[tuple[float, float]] = field(default_factory=list)
    cores: float = 0.0
    """Used by AFSS, on average."""
    yardsticks: list[float] = field(default_factory=list)
    """The machine's own speed before and after, as `yardstick` gives it."""
    start_up_seconds: float = 0.0
    """From the call of `afss.track` until every camera had a result, or was waiting its turn."""
    watched: dict[str, float] = field(default_factory=dict)
    """The share of the span in which each camera was watched."""
    summary: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def latencies(self) -> Array:
        """From sending to delivery, for the frames that were sent within the span."""
        parts = []
        for log in (log for log in self.cameras.values() if len(log.results)):
            sent = log.sent[np.minimum(log.indices(), len(log.sent) - 1)]
            parts.append((log.results[:, 2] - sent)[(sent >= self.start) & (sent < self.end)])
        return np.concatenate(parts)

    @property
    def answered(self) -> float:
        sent = np.concatenate([log.sent for log in self.cameras.values()])
        return len(self.latencies) / int(((sent >= self.start) & (sent < self.end)).sum())

    @property
    def p95_latency(self) -> float:
        return float(np.percentile(self.latencies, 95))


def run_trial(
    clips: Sequence[Clip],
    settings: Mapping[str, Any],
    seconds: float,
    work: Path,
    saboteur: Callable[[Trial, Path], None] | None = None,
    classes_by_clip: Mapping[str, Sequence[str]] | None = None,
    priorities: Mapping[str, float] | None = None,
) -> Trial:
    """A camera for each clip. `saboteur` runs in a thread through the span that counts."""
    trial, folder = Trial(yardsticks=[yardstick()]), work / "live"
    rows: dict[str, array[float]] = defaultdict(lambda: array("d"))
    with cameras_on_air(clips, folder) as urls:
        usage = TreeUsage(without_present_children=True)
        cameras: dict[str, dict[str, Any]] = {
            name: {"source": urls[name], "classes": (classes_by_clip or {}).get(clip.name)}
            for name, clip in zip(urls, clips, strict=True)
        }
        # The duration is in case a camera never answers.
        for name, priority in (priorities or {}).items():
            cameras[name]["priority"] = priority
        called_at = time.time()
        session = afss.track(cameras, out=folder / "out", duration=seconds + 180, **settings)
        for result in session:
            now = time.time()
            rows[result.camera].extend((result.frame, result.time, now, result.action == "FULL"))
            if trial.start == np.inf and _have_started(session):
                trial.start_up_seconds, trial.start = now - called_at, now + _WARM_UP_SECONDS
                trial.end = trial.start + seconds
                threading.Thread(target=_watch, args=(trial, usage, session), daemon=True).start()
                if saboteur:
                    threading.Thread(target=saboteur, args=(trial, folder), daemon=True).start()
    trial.summary = session.summary
    trial.yardsticks.append(yardstick())
    for name, clip in zip(urls, clips, strict=True):
        results, sent = np.reshape(rows[name], (-1, 4)), np.fromfile(folder / f"{name}.sent")
        trial.cameras[name] = CameraLog(clip, results, sent, folder / "out" / name / "tracks.txt")
    return trial


def _have_started(session: afss.Session) -> bool:
    return all(s.frames or s.shedding is Shedding.DECODING for s in session.cameras.values())


def _watched_seconds(session: afss.Session) -> dict[str, float]:
    return {name: status.health.watched_seconds for name, status in session.cameras.items()}


def _watch(trial: Trial, usage: TreeUsage, session: afss.Session) -> None:
    time.sleep(max(trial.start - time.time(), 0))
    usage.sample()
    spent_before, watched_before = sum(usage.cpu_seconds().values()), _watched_seconds(session)
    while (left := trial.end - time.time()) > 0:
        time.sleep(min(left, _MEMORY_SECONDS))
        usage.sample()
        trial.memory_mb.append((time.time() - trial.start, usage.memory_mb()))
    trial.cores = (sum(usage.cpu_seconds().values()) - spent_before) / (trial.end - trial.start)
    trial.watched = {
        name: min((seconds - watched_before[name]) / (trial.end - trial.start), 1)
        for name, seconds in _watched_seconds(session).items()
    }
    # The last frames that count are still on their way.
    time.sleep(3)
    session.stop()
