"""Cameras per core at equal accuracy: AFSS beside its peers, on any folder of clips."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from afss.bench.measurement import Measurement, decoding_seconds, execute
from afss.engine.detectors.store import prepare_model
from afss.engine.geometry import Array
from afss.evaluation.agreement import found_tracks
from afss.evaluation.inputs import read_tracks
from afss.results.formats import read_results
from benchmarks.clips import Clip, ClipSet, find_sets, looped, variant
from benchmarks.measure import (
    SHARED,
    add_common_arguments,
    add_section_choice,
    copy_names,
    measure,
    table,
    write_section,
)
from benchmarks.peers import OTHER_TRACKERS, STOCK, TUNED, Peer, PeerRunner
from benchmarks.plots import Point, plot_trade_off
from benchmarks.scoring import Scores, against_truth, mean_scores, passes

_PEER_SAMPLE_SECONDS = 3.0
_HOTA_TOLERANCE = 2.0
_FIXED_RATES, _FIXED_ZOOM = (1.5, 2, 3), 448
_SPEED_HEADINGS = ["System", "CPU ms per video second", "Cameras per core", "Against stock"]


@dataclass
class Row:
    name: str
    family: str
    cost: float
    by_clip: dict[str, Scores]
    measurement: Measurement | None = None

    @property
    def scores(self) -> Scores:
        """A mean over clips. Agreement is over all the set's tracks, as a clip may have but one."""
        mean = mean_scores(list(self.by_clip.values()))
        if "HOTA" in mean:
            return mean
        found = 100 * mean["found"] / mean["theirs"] if mean["theirs"] else 100
        confirmed = 100 * mean["confirmed"] / mean["ours"] if mean["ours"] else 100
        return {
            "Its tracks found": found,
            "Ours it finds": confirmed,
            "Agreement": min(found, confirmed),
        }

    def cells(self, stock: "Row") -> list[str]:
        speed = [f"{self.cost:.1f}", f"{1000 / self.cost:.1f}", f"{stock.cost / self.cost:.1f}x"]
        return [self.name, *speed, *(f"{score:.1f}" for score in self.scores.values())]


def comparison(stock: Row, rows: list[Row]) -> str:
    return table([*_SPEED_HEADINGS, *stock.scores], [row.cells(stock) for row in (stock, *rows)])


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._sets = options, find_sets(options.clips)
        self._fixed_rows: dict[tuple[float, ClipSet], Row] = {}
        self._peer, self._default = cache(self._measure_peer), cache(self._measure_default)

    def labelled(self) -> str:
        clips = self._sets["labelled"]
        stock, default = self._peer(STOCK, clips, self._options.model), self._default(clips)
        ours = [
            default,
            *(self._ours(f"AFSS `{p}`", clips, {"preset": p}) for p in ("accurate", "fast")),
        ]
        ours.append(self._ours("AFSS `--max-delay 0`", clips, {"max_delay": 0}))
        ours.append(self._ours("AFSS `full`", clips, {"preset": "full"}))
        fixed = [self._fixed(rate, clips) for rate in _FIXED_RATES]
        peers = [self._peer(peer, clips, self._options.model) for peer in (*OTHER_TRACKERS, *TUNED)]
        rows = [*ours, *fixed, *peers]
        points = [Point(r.name, r.family, 1000 / r.cost, r.scores["HOTA"]) for r in (stock, *rows)]
        plot_trade_off(points, self._options.figures / "throughput.png")
        close = [
            r for r in (stock, *peers) if r.scores["HOTA"] >= stock.scores["HOTA"] - _HOTA_TOLERANCE
        ]
        rival = min(close, key=lambda row: row.cost)
        by_clip = [
            [name, *(f"{row.by_clip[name]['HOTA']:.1f}" for row in (stock, default))]
            for name in stock.by_clip
        ]
        return (
            f"The labelled set\n\n{comparison(stock, rows)}\n{self._floor(clips)}\n"
            "![HOTA against cameras per core](throughput.png)\n\n"
            f"The cheapest peer within 2 HOTA of stock is {rival.name}. AFSS holds "
            f"{rival.cost / default.cost:.1f}x its cameras. Of the gain over stock, "
            f"{stock.cost / ours[-1].cost:.1f}x comes from the runtime (`full`) and "
            f"{ours[-1].cost / default.cost:.1f}x from scheduling.\n\n"
            f"{table(['Clip', 'Stock HOTA', 'AFSS HOTA'], by_clip)}"
        )

    def unlabelled(self) -> str:
        text = "Clips without ground truth, against the stock peer's tracks (model-labelled)\n"
        for clips in (clips for name, clips in self._sets.items() if name != "labelled"):
            stock, ours = self._peer(STOCK, clips, self._options.model), self._default(clips)
            counts = [
                [name, f"{s['found']:g} of {s['theirs']:g}", f"{s['confirmed']:g} of {s['ours']:g}"]
                for name, s in ours.by_clip.items()
            ]
            text += (
                f"\n`{clips.name}` ({', '.join(clips.classes)})\n\n{comparison(stock, [ours])}\n"
                f"{self._floor(clips)}\n"
            )
            text += table(["Clip, over all passes", "Its tracks found", "Ours it finds"], counts)
        return text

    def roles(self) -> str:
        rows, headings = [], []
        for clips in self._sets.values():
            measurement = self._default(clips).measurement
            assert measurement
            costs = measurement.cost_by_role()
            headings = sorted(costs)
            shares = (
                f"{costs[role]:.1f} ({costs[role] / measurement.cost:.0%})" for role in headings
            )
            rows.append([clips.name, *shares, f"{measurement.start_up_seconds:.1f} s"])
        return "CPU by role, in ms per video second\n\n" + table(
            ["Set", *headings, "Start-up CPU"], rows
        )

    def fixed_rate(self) -> str:
        sets = list(self._sets.values())

        def cost(rows: list[Row]) -> float:
            return float(np.average([r.cost for r in rows], weights=[len(s.clips) for s in sets]))

        def cells(name: str, rows: list[Row]) -> list[str]:
            scores = (row.scores.get("HOTA") or row.scores["Agreement"] for row in rows)
            return [name, f"{cost(rows):.1f}", *(f"{score:.1f}" for score in scores)]

        lines = [cells("AFSS `balanced`", [self._default(clips) for clips in sets])]
        lines += [
            cells(f"Fixed, {rate} Hz", [self._fixed(rate, s) for s in sets])
            for rate in _FIXED_RATES[:2]
        ]
        names = [f"{s.name} {'HOTA' if s.name == 'labelled' else 'agreement'}" for s in sets]
        return "The policy against a fixed rate, on all clips\n\n" + table(
            [*_SPEED_HEADINGS[:2], *names], lines
        )

    def held_out(self) -> str:
        labelled, options, rows = self._sets["labelled"], self._options, []
        cases = [(f"`{path.name}`", labelled, path) for path in options.other_models]
        for kind in ("mirrored", "reversed", "three-quarters", "1080p", "h265"):
            clips = tuple(variant(clip, kind, options.work) for clip in labelled.clips)
            cases.append((kind, replace(labelled, clips=clips), options.model))
        for name, clip_set, model in cases:
            stock, ours = (
                self._peer(STOCK, clip_set, model),
                self._ours(name, clip_set, {"model": model}),
            )
            pairs = zip(ours.scores.values(), stock.scores.values(), strict=True)
            rows.append(
                [*ours.cells(stock)[:4], *(f"{mine:.1f} ({its:.1f})" for mine, its in pairs)]
            )
        headings = ["Case", *_SPEED_HEADINGS[1:], "HOTA (stock)", "MOTA (stock)", "IDF1 (stock)"]
        return f"The labelled set in forms that were kept out of tuning\n\n{table(headings, rows)}"

    def footprint(self) -> str:
        return f"Start-up, memory and scaling\n\n{self._lengths()}\n{self._scaling()}"

    def _lengths(self) -> str:
        options, rows = self._options, []
        every = [clip for clip_set in self._sets.values() for clip in clip_set.clips]
        for name, times in (("The clips as they are", 1), ("Each ten times as long", 10)):
            cameras = {
                clip.name: looped(clip, times * clip.seconds, options.work)
                if times > 1
                else clip.path
                for clip in every
            }
            run = execute({"model": options.model, "cameras": cameras}, options.work / "out")
            hotas = [
                _first_pass_hota(run.out / clip.name, clip, is_looped=times > 1)
                for clip in self._sets["labelled"].clips
            ]
            start, memory = f"{run.first_result_seconds:.1f} s", f"{run.peak_mb:.0f} MB"
            rows.append([name, start, memory, f"{np.mean(hotas):.1f}"])
        headings = ["First result", "Peak memory", "HOTA of the labelled clips' first pass"]
        return table([f"{len(every)} clips, all classes", *headings], rows)

    def _scaling(self) -> str:
        options, labelled, rows = self._options, self._sets["labelled"], []
        settings = {"model": options.model, "classes": labelled.classes}
        shorter = options.seconds / 4
        for copies, seconds in ((1, options.seconds), (8, shorter)):
            run = measure(labelled.clips, settings, seconds, options.work, copies=copies)
            hotas = [
                _first_pass_hota(run.out / name, clip, seconds=shorter)
                for clip in labelled.clips
                for name in copy_names(clip, copies)
            ]
            figures = f"{run.cost:.1f}", f"{run.peak_mb:.0f} MB", f"{np.mean(hotas):.1f}"
            rows.append([len(hotas), *figures])
        headings = [_SPEED_HEADINGS[1], "Peak memory", f"HOTA of the first {shorter:g} s"]
        return table(["Labelled cameras at once", *headings], rows)

    def _floor(self, clips: ClipSet) -> str:
        cost = np.mean([1000 * decoding_seconds(c.path) / c.seconds for c in clips.clips])
        return f"Decoding every frame costs {cost:.1f} ms by itself.\n"

    def _measure_peer(self, peer: Peer, clips: ClipSet, model: Path) -> Row:
        runner = PeerRunner(model, self._options.work)
        costs = [
            runner.cost(peer, clip, clips.classes, _PEER_SAMPLE_SECONDS) for clip in clips.clips
        ]
        scores = {
            clip.name: self._score([runner.tracks(peer, clip, clips.classes)], clip, clips, runner)
            for clip in clips.clips
        }
        return Row(peer.name, peer.family, float(np.mean(costs)), scores)

    def _measure_default(self, clips: ClipSet) -> Row:
        return self._ours("AFSS `balanced`", clips, {})

    def _fixed(self, rate: float, clips: ClipSet) -> Row:
        if (rate, clips) not in self._fixed_rows:
            policy = {"type": "fixed", "rate": rate, "zoom": _FIXED_ZOOM}
            row = self._ours(f"AFSS at a fixed {rate} Hz, {_FIXED_ZOOM}", clips, {"policy": policy})
            self._fixed_rows[rate, clips] = replace(row, family="AFSS at a fixed rate")
        return self._fixed_rows[rate, clips]

    def _ours(self, name: str, clips: ClipSet, settings: Mapping[str, Any]) -> Row:
        options = self._options
        settings = {"model": options.model, "classes": clips.classes, **settings}
        prepare_model(str(settings["model"]))
        run = measure(clips.clips, settings, options.seconds, options.work)
        runner, scores = PeerRunner(settings["model"], options.work), {}
        for clip in clips.clips:
            tracks = read_tracks(run.out / clip.name / "tracks.txt")
            frames = run.summary["cameras"][clip.name]["frames"]
            scores[clip.name] = self._score(
                passes(tracks, clip, frames), clip, clips, runner, frames
            )
        print(f"{clips.name}: {name}: {run.cost:.1f} ms", flush=True)
        return Row(name, "AFSS", run.cost, scores, run)

    def _score(
        self,
        whole: list[Array],
        clip: Clip,
        clips: ClipSet,
        runner: PeerRunner,
        frames: float = np.inf,
    ) -> Scores:
        if clip.truth:
            return mean_scores([against_truth(rows, clip) for rows in whole])
        reference = runner.tracks(STOCK, clip, clips.classes)
        reference = reference[reference[:, 0] <= frames]
        counts = [
            (*found_tracks(reference, rows, clip.fps), *found_tracks(rows, reference, clip.fps))
            for rows in whole
        ]
        return dict(
            zip(
                ("found", "theirs", "confirmed", "ours"),
                np.sum(counts, axis=0).tolist(),
                strict=True,
            )
        )


def _first_pass_hota(
    folder: Path, clip: Clip, is_looped: bool = True, seconds: float = np.inf
) -> float:
    """Of the people alone, whatever else the camera tracked."""
    rows = [
        (result.frame, track.id, *track.box)
        for result in read_results(folder / "tracks.jsonl")
        for track in result.tracks
        if track.class_name == "person"
    ]
    tracks, hidden = np.reshape(rows, (-1, 6)), clip.pre_roll if is_looped else 0
    tracks = tracks[tracks[:, 0] > hidden] - (hidden, 0, 0, 0, 0, 0)
    return against_truth(tracks, clip, seconds * clip.fps - hidden)["HOTA"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    names = add_section_choice(parser, Bench)
    parser.add_argument("--seconds", type=float, default=120, help="each camera's length")
    parser.add_argument(
        "--other-models", type=Path, nargs="*", default=list(SHARED.glob("models/yolo11n.pt"))
    )
    options = parser.parse_args()
    bench = Bench(options)
    has_truth = "labelled" in find_sets(options.clips)
    for name in options.only if has_truth else ("unlabelled", "roles", "fixed_rate"):
        write_section(options.figures / "throughput.md", name, getattr(bench, name)(), names)


if __name__ == "__main__":
    main()
