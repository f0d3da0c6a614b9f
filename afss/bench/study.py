"""Measures each preset on samples of the user's cameras."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from math import ceil
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from afss.api import open_session
from afss.bench.advice import Advice, Measured, Targets
from afss.bench.capacity import Cost, Machine
from afss.bench.quality import Comparison, agreement, mota, unrolled, with_truth
from afss.bench.samples import CameraClip, record_clips
from afss.bench.trial import Trial, run_live
from afss.config.cameras import model_for, plan_cameras
from afss.config.settings import Config
from afss.config.validation import Section, validated
from afss.demo.scenes import write_video
from afss.engine.errors import UsageError
from afss.engine.geometry import Array
from afss.engine.records import Action
from afss.evaluation.accuracy import track_rows
from afss.evaluation.labels import Labels
from afss.results.frames import FrameResult

RTSP_CORES_PER_MEGABIT = 0.002
"""An allowance for receiving a stream, which playing a file does not cost."""
# With fewer, the noise in the fixed cost would swamp the cost of a camera.
_FEWEST_CAMERAS = 4
_IDLE_SECONDS = 3.0
# A trial must not reach the user's broker, webhook, folders, port or cluster.
_SITE_KEYS = {"sources", "cameras", "output", "events", "web", "ray", "duration", "node"}
_PLAYBACK_KEYS = {"source", "preset", "loop", "replay"}
_SAVING_KEYS = {
    "policy",
    "estimator",
    "warper",
    "sample_interval",
    "shortest_visit",
    "fast_decode",
    "max_fps",
    "max_delay",
}

Say = Callable[[str], None]
Group = dict[str, CameraClip]


def advise(
    config: Config,
    presets: Sequence[str],
    seconds: float,
    box: Machine,
    targets: Targets,
    truth: Path | None = None,
    say: Say = lambda text: None,
) -> Advice:
    from afss.actors.cluster.connection import Cluster

    if not (plans := plan_cameras(config)):
        raise UsageError("there is nothing to measure: give a video, or a config with `cameras`")
    with tempfile.TemporaryDirectory(prefix="afss-bench-") as folder:
        say(f"Sampling {seconds:g} s of each camera")
        samples = record_clips(plans, seconds, Path(folder), truth)
        say("Preparing the model")
        model = model_for(config, plans)
        with Cluster.joined(None):
            study = _Study(config, samples, seconds, Path(folder), say)
            measured = [study.measure(preset) for preset in presets]
    cameras = {sample.name: sample.description for sample in samples}
    described = f"{model.name} ({model.precision})"
    return Advice(measured, box, targets, study.full_mota, cameras, len(plans), described, seconds)


def groups_of(samples: Sequence[CameraClip], size: int) -> list[Group]:
    """At most `size` cameras at a time, with every sample used equally often."""
    count, copies = ceil(len(samples) / size), max(size // len(samples), 1)
    return [
        {f"camera{index}": sample for index, sample in enumerate([*samples[first::count]] * copies)}
        for first in range(count)
    ]


class _Study:
    def __init__(
        self, config: Config, samples: Sequence[CameraClip], seconds: float, folder: Path, say: Say
    ) -> None:
        self._config, self._samples, self._seconds = config, samples, seconds
        self._folder, self._say = folder, say
        self._has_truth = all(sample.labels for sample in samples)
        say("Detecting on every frame, for reference")
        self._reference = self._every_frame()
        self.full_mota = mota(
            [
                with_truth(self._reference[s.name], s.labels.between(1, s.frames))
                for s in samples
                if self._has_truth and s.labels
            ]
        )
        say("Measuring the fixed cost")
        self._idle = self._run_idle()

    def measure(self, preset: str) -> Measured:
        trials = self._trials(preset)
        runs = [(group[name], rows) for group, t in trials for name, rows in t.results.items()]
        actions = [result.action for _, results in runs for result in results]
        on_reference = [_compared(s, results, self._reference[s.name]) for s, results in runs]
        on_truth = [_labelled(s, results, s.labels) for s, results in runs if s.labels]
        return Measured(
            preset,
            self._cost([trial for _, trial in trials]),
            agreement(on_reference),
            mota(on_truth) if self._has_truth else None,
            fps=min(comparison.fps for comparison in on_reference),
            full_share=actions.count(Action.FULL) / len(actions),
            is_overloaded=any(trial.is_overloaded for _, trial in trials),
        )

    def _trials(self, preset: str) -> list[tuple[Group, Trial]]:
        """An overloaded box does less for each camera, which would then seem cheap."""
        size = max(len(self._samples), _FEWEST_CAMERAS)
        while True:
            trials = []
            for group in groups_of(self._samples, size):
                self._say(f"Playing {preset} live, {len(group)} at a time")
                config = self._trial_config(group, preset, _PLAYBACK_KEYS, loop=True)
                if not (trial := run_live(config, self._seconds, may_give_up=len(group) > 1)):
                    size = ceil(len(group) / 2)
                    break
                trials.append((group, trial))
            else:
                return trials

    def _cost(self, trials: Sequence[Trial]) -> Cost:
        cameras, idle = sum(len(trial.results) for trial in trials), self._idle
        cores, camera_mb, fixed_mb = defaultdict[str, float](float), 0.0, 0.0
        for trial in trials:
            for role, used in trial.cores.items():
                cores[role] += max(used - idle.cores.get(role, 0), 0) / cameras
            memory = defaultdict(float, trial.memory_mb)
            own = memory["tracker"] + max(memory["capture"] - idle.memory_mb.get("capture", 0), 0)
            camera_mb += own / cameras
            fixed_mb = max(fixed_mb, sum(memory.values()) - own - memory["detector"])
        megabits = fmean(sample.megabits_per_second for sample in self._samples)
        cores["capture"] += RTSP_CORES_PER_MEGABIT * megabits
        detector_mb = max(t.memory_mb.get("detector", 0) / (t.detectors or 1) for t in trials)
        return Cost(sum(idle.cores.values()), dict(cores), fixed_mb, detector_mb, camera_mb)

    def _every_frame(self) -> dict[str, Array]:
        group = {sample.name: sample for sample in self._samples}
        results: dict[str, list[FrameResult]] = {name: [] for name in group}
        with open_session(
            self._trial_config(group, "full", _PLAYBACK_KEYS | _SAVING_KEYS)
        ) as session:
            for result in session:
                results[result.camera].append(result)
        return {name: track_rows(rows) for name, rows in results.items()}

    def _run_idle(self) -> Trial:
        """Every kind of actor is up, for a camera that asks next to nothing of them."""
        path = self._folder / "idle.mp4"
        write_video(path, [np.zeros((64, 64, 3), np.uint8)] * 120, fps=2)
        settings = self._settings("balanced", _PLAYBACK_KEYS | _SAVING_KEYS)
        config = validated(Config, {**settings, "sources": [path], "loop": True})
        trial = run_live(config, min(_IDLE_SECONDS, self._seconds))
        assert trial
        return trial

    def _trial_config(self, group: Group, preset: str, without: set[str], **more: Any) -> Config:
        cameras = {
            name: {**_given(sample.plan.section, without), "source": sample.path}
            for name, sample in group.items()
        }
        return validated(Config, {**self._settings(preset, without), "cameras": cameras, **more})

    def _settings(self, preset: str, without: set[str]) -> Mapping[str, Any]:
        scratch, output = tempfile.mkdtemp(dir=self._folder), self._config.output
        formats = [name for name in output.formats if name != "video"]
        return {
            **_given(self._config, without),
            "preset": preset,
            "events": {"dir": scratch, "snapshots": self._config.events.snapshots},
            "output": {"dir": output.dir and scratch, "formats": formats},
        }


def _given(section: Section, without: set[str]) -> dict[str, Any]:
    return {key: getattr(section, key) for key in section.model_fields_set - without - _SITE_KEYS}


def _compared(sample: CameraClip, results: Sequence[FrameResult], rows: Array) -> Comparison:
    frames = [result.frame for result in results]
    fps = len(frames) / (frames[-1] - frames[0] + 1) * sample.frames / sample.seconds
    shown = rows[rows[:, 0] <= sample.frames]
    return Comparison(track_rows(results), unrolled(shown, frames, sample.frames), fps)


def _labelled(sample: CameraClip, results: Sequence[FrameResult], labels: Labels) -> Comparison:
    tracks, rows, _ = _compared(sample, results, labels.rows)
    return with_truth(tracks, Labels(rows, labels.ignored))
