"""Live cameras over RTSP: capacity, latency, overload, recovery and a soak. About an hour."""

import argparse
import logging
import random
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import cycle, groupby, islice, pairwise
from pathlib import Path
from typing import Any, cast

import av
import cv2
import numpy as np

from afss.bench.usage import ROLES, actors_of
from afss.engine.geometry import Array
from afss.engine.system.cores import usable_cores
from afss.evaluation.inputs import read_tracks
from benchmarks.clips import Clip, find_sets, variant
from benchmarks.live_rig import CameraLog, Trial, cameras_on_air, run_trial
from benchmarks.measure import add_common_arguments, add_section_choice, table, write_section
from benchmarks.peers import STOCK, PeerRunner
from benchmarks.scoring import against_truth, passes

_FAULT_SECONDS = 30.0
_SETTLED_SECONDS = 300.0
Rows = list[tuple[str, str]]


@cache
def moving_frames(clip: Clip) -> Array:
    """By plain differencing, so that the engine's own estimator is not its judge."""
    with av.open(str(clip.path)) as container:
        images = [
            frame.reformat(160, 90, "gray", interpolation="AREA").to_ndarray()
            for frame in container.decode(video=0)
        ]
    moving = [(cv2.absdiff(a, b) > 25).mean() > 0.002 for a, b in pairwise(images)]
    return np.array([False] * (clip.pre_roll + 1) + moving)


def longest_unwatched_motion(log: CameraLog) -> float:
    moving = moving_frames(log.clip)
    unwatched = moving[log.indices() % len(moving)] & (log.results[:, 3] == 0)
    return (
        max((len(list(run)) for is_so, run in groupby(unwatched) if is_so), default=0)
        / log.clip.fps
    )


def has_whole_pass(log: CameraLog) -> bool:
    return bool(log.results[-1, 0] >= -log.first_index % log.clip.frames + log.clip.frames)


def live_hota(log: CameraLog) -> float:
    """The mean over whole passes. A frame without a result counts as empty."""
    tracks, skipped = read_tracks(log.tracks_file), -log.first_index % log.clip.frames
    tracks[:, 0] -= skipped
    whole = passes(tracks, log.clip, int(log.results[-1, 0]) - skipped)
    return float(np.mean([against_truth(rows, log.clip)["HOTA"] for rows in whole]))


def longest_silence(trial: Trial, start: float, end: float, since: float = -np.inf) -> float:
    """The longest that any camera went without a result for a frame that came after `since`."""
    longest = 0.0
    for log in trial.cameras.values():
        delivered = log.results[log.results[:, 1] > since, 2]
        within = delivered[(delivered > start) & (delivered < end)]
        longest = max(longest, float(np.diff([start, *within, end]).max()))
    return longest


class Scenarios:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._peers = options, PeerRunner(options.model, options.work)
        sets = find_sets(options.clips)
        self._classes = {
            clip.name: group.classes for group in sets.values() for clip in group.clips
        }
        self._labelled = list(sets["labelled"].clips)
        self._all = [clip for clip_set in sets.values() for clip in clip_set.clips]

    def capacity(self) -> tuple[str, Rows]:
        trial = self._run(list(islice(cycle(self._all), self._options.cameras)), 600)
        return self._title(trial, f"the {len(self._all)} clips in turn"), self._service(trial)

    def full_hd(self) -> tuple[str, Rows]:
        clips = [variant(clip, "1080p-25fps", self._options.work) for clip in self._labelled]
        trial = self._run(clips, 600)
        return self._title(
            trial, "the labelled clips at 1920x1080, played at 25 fps"
        ), self._service(trial)

    def no_delay(self) -> tuple[str, Rows]:
        trial = self._run(self._labelled, 120, settings={"max_delay": 0})
        return self._title(trial, "the labelled clips at `--max-delay 0`"), self._service(trial)

    def overload(self) -> tuple[str, Rows]:
        trial = self._run(self._all * 6, 120, priorities={"cam1": 5})
        important = trial.watched.pop("cam1")
        others = list(trial.watched.values())
        return self._title(trial, "each clip six times"), [
            *self._service(trial, with_accuracy=False),
            ("Time watched, of the one camera with a higher priority", f"{important:.0%}"),
            ("Time watched, of the others", f"{np.mean(others):.0%}"),
            ("Greatest latency", f"{trial.latencies.max():.2f} s"),
        ]

    def recovery(self) -> tuple[str, Rows]:
        blows = [(role, signal.SIGKILL, 10.0) for role in ROLES]
        blows += [(role, signal.SIGSTOP, 22.0) for role in ROLES]
        struck: list[float] = []

        def strike(trial: Trial, folder: Path) -> None:
            time.sleep(trial.start - time.time())
            for role, blow, seconds in blows:
                struck.append(time.time())
                for process in actors_of(role):
                    process.send_signal(blow)
                time.sleep(seconds)

        trial = self._run(self._labelled, sum(blow[2] for blow in blows), strike, is_scaled=False)
        return self._title(trial, "with every actor of one kind struck at once"), [
            (
                f"Results again after {'killing' if blow == signal.SIGKILL else 'freezing'} {role}",
                f"{longest_silence(trial, at, at + seconds, since=at):.1f} s",
            )
            for (role, blow, seconds), at in zip(blows, struck, strict=True)
        ]

    def soak(self) -> tuple[str, Rows]:
        faults: list[str] = []

        def sabotage(trial: Trial, folder: Path) -> None:
            chance = random.Random(0)
            for at in np.arange(trial.start + 1, trial.end, _FAULT_SECONDS):
                time.sleep(max(at - time.time(), 0))
                faults.append(chance.choice([*ROLES, "camera", "camera"]))
                if faults[-1] == "camera":
                    off = folder / f"cam{chance.randrange(len(self._all))}.off"
                    off.touch()
                    time.sleep(chance.uniform(2, 12))
                    off.unlink()
                else:
                    chance.choice(actors_of(faults[-1])).kill()

        trial = self._run(self._all, 1800, sabotage)
        steps = np.concatenate(
            [np.diff(log.results[:, :2], axis=0) for log in trial.cameras.values()]
        )
        seconds, memory = np.transpose(trial.memory_mb)
        tracked = _SETTLED_SECONDS * self._options.scale
        # A minute's median, as an actor is missing for a moment after each kill.
        levels = [
            np.median(memory[abs(seconds - at) <= 30]) for at in np.arange(tracked, seconds[-1], 60)
        ]
        drift = np.divide(levels, levels[0]) - 1
        return self._title(trial, "with a random kill or disconnection every 30 s"), [
            (
                "Kills, disconnections",
                f"{len(faults) - faults.count('camera')}, {faults.count('camera')}",
            ),
            ("Results", str(len(steps) + len(trial.cameras))),
            ("Frames repeated or out of order", str((steps <= 0).any(axis=1).sum())),
            (
                "IDs that came back after their track's end",
                str(sum(map(_returned_ids, trial.cameras.values()))),
            ),
            (
                "Longest time without a result",
                f"{longest_silence(trial, trial.start, trial.end):.1f} s",
            ),
            ("Memory at minute 5", f"{levels[0]:.0f} MB"),
            ("Memory in each later minute", f"{drift.min():+.1%} to {drift.max():+.1%}"),
        ]

    def ultralytics(self) -> tuple[str, Rows]:
        """It takes a frame from every stream for each batch, so equal frame rates suit it best."""
        mean_fps = np.mean([clip.fps for clip in self._all])
        typical = min(self._all, key=lambda clip: abs(clip.fps - mean_fps))
        rows = [
            ("Frames handled, each clip twice", f"{self._ultralytics_share(self._all * 2):.0%}")
        ]
        for count in range(1, 17):
            share = self._ultralytics_share([typical] * count)
            rows.append((f"Frames handled, `{typical.name}` x {count}", f"{share:.0%}"))
            if share < 0.99:
                break
        return "Stock Ultralytics in multi-stream mode, on all cores", rows

    def _ultralytics_share(self, clips: Sequence[Clip]) -> float:
        import torch
        from ultralytics import YOLO

        streams = self._options.work / "cameras.streams"
        with cameras_on_air(clips, self._options.work / "live") as urls:
            streams.write_text("\n".join(urls.values()))
            model, times = YOLO(self._options.model), []
            model.add_callback("on_predict_start", lambda _: torch.set_num_threads(usable_cores()))
            for _ in model.track(
                str(streams), stream=True, tracker="bytetrack.yaml", verbose=False
            ):
                times.append(time.time())
                if times[-1] - times[0] > 15:
                    break
            cast(Any, model.predictor).dataset.close()
        steady = [at for at in times[:: len(clips)] if at > times[0] + 4]
        rate = len(clips) * (len(steady) - 1) / (steady[-1] - steady[0])
        return min(rate / sum(clip.fps for clip in clips), 1)

    def _run(
        self,
        clips: Sequence[Clip],
        seconds: float,
        saboteur: Callable[[Trial, Path], None] | None = None,
        is_scaled: bool = True,
        priorities: Mapping[str, float] | None = None,
        settings: Mapping[str, float] | None = None,
    ) -> Trial:
        options = self._options
        config = {"model": options.model, **(settings or {})}
        return run_trial(
            clips,
            config,
            seconds * (options.scale if is_scaled else 1),
            options.work,
            saboteur,
            self._classes,
            priorities,
        )

    def _title(self, trial: Trial, what: str) -> str:
        return (
            f"{len(trial.cameras)} cameras for {(trial.end - trial.start) / 60:.3g} minutes: {what}"
        )

    def _service(self, trial: Trial, with_accuracy: bool = True) -> Rows:
        logs = trial.cameras.values()
        rows = [
            ("Frames with a result", f"{trial.answered:.2%}"),
            (
                "Latency, median and p95",
                f"{np.median(trial.latencies):.3f} s, {trial.p95_latency:.3f} s",
            ),
            ("Until all cameras had started", f"{trial.start_up_seconds:.1f} s"),
            ("Peak memory", f"{max(memory for _, memory in trial.memory_mb):.0f} MB"),
            ("Cores used by AFSS", f"{trial.cores:.2f}"),
            ("Yardstick before and after", ", ".join(f"{ms:.0f} ms" for ms in trial.yardsticks)),
        ]
        if with_accuracy:
            labelled = [log for log in logs if log.clip.truth and has_whole_pass(log)]
            stock = [
                against_truth(self._peers.tracks(STOCK, log.clip, ("person",)), log.clip)["HOTA"]
                for log in labelled
            ]
            rows += [
                (
                    "Longest motion without the detector",
                    f"{max(map(longest_unwatched_motion, logs)):.2f} s",
                ),
                (
                    f"HOTA of the {len(labelled)} labelled cameras with a whole pass",
                    f"{np.mean(list(map(live_hota, labelled))):.1f}",
                ),
                ("HOTA of the stock peer on their clips, offline", f"{np.mean(stock):.1f}"),
            ]
        return rows


def _returned_ids(log: CameraLog) -> int:
    """Even a parked object is forgotten after a minute, so a later return is a second use."""
    tracks = read_tracks(log.tracks_file)
    times = log.results[np.searchsorted(log.results[:, 0], tracks[:, 0]), 1]
    order = np.argsort(tracks[:, 1], kind="stable")
    return int(((np.diff(tracks[order, 1]) == 0) & (np.diff(times[order]) > 65)).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    names = add_section_choice(parser, Scenarios)
    parser.add_argument("--scale", type=float, default=1, help="multiplies each trial's length")
    parser.add_argument("--cameras", type=int, default=16, help="how many `capacity` tries")
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    scenarios = Scenarios(options)
    for name in options.only:
        title, rows = getattr(scenarios, name)()
        write_section(
            options.figures / "live.md",
            name,
            f"{title}\n\n{table(['Measure', 'Result'], rows)}",
            names,
        )


if __name__ == "__main__":
    main()
