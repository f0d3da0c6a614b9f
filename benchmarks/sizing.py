"""Does the number of cameras that `afss bench` predicts hold over RTSP?"""

import argparse
from itertools import cycle, islice

from afss.bench.advice import Targets
from afss.bench.capacity import Machine, free_memory_mb
from afss.bench.study import advise
from afss.cli.bench import DEFAULT_PRESETS, DEFAULT_SECONDS
from afss.config.loading import load_config
from afss.engine.system.cores import usable_cores
from benchmarks.clips import find_sets
from benchmarks.live_rig import run_trial
from benchmarks.measure import add_common_arguments, table, write_section

# Left to the RTSP server and its publishers.
_RIG_CORES = 0.2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--set", default="labelled", help="the set of clips")
    parser.add_argument("--presets", default=DEFAULT_PRESETS)
    parser.add_argument("--hold", default="balanced", help="the preset to hold over RTSP")
    parser.add_argument("--cores", type=float, default=usable_cores() - _RIG_CORES)
    parser.add_argument("--bench-seconds", type=float, default=DEFAULT_SECONDS)
    parser.add_argument("--seconds", type=float, default=90, help="how long to hold")
    options = parser.parse_args()
    clip_set = find_sets(options.clips)[options.set]
    settings = {"model": options.model, "classes": list(clip_set.classes)}
    advice = advise(
        load_config(None, [clip.path for clip in clip_set.clips], **settings),
        list(dict.fromkeys([*options.presets.split(","), options.hold])),
        options.bench_seconds,
        Machine(options.cores, free_memory_mb()),
        Targets(),
        say=print,
    )
    headings, *rows = advice.table()
    text = "\n\n".join([table(headings, rows).rstrip(), *advice.notes(), advice.verdict()])
    path, order = options.figures / "sizing.md", ("predicted", "held")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_section(path, "predicted", f"`afss bench` on the {options.set} set\n\n{text}\n", order)

    measured = next(each for each in advice.presets if each.preset == options.hold)
    count, cost = advice.capacity(measured).cameras, measured.cost
    if not count:
        raise SystemExit(f"no camera is predicted to fit with {options.hold}")
    clips = list(islice(cycle(clip_set.clips), count))
    trial = run_trial(clips, {**settings, "preset": options.hold}, options.seconds, options.work)
    memory = cost.fixed_mb + cost.detector_mb * usable_cores() + cost.camera_mb * count
    full = [log.results[:, 3] for log in trial.cameras.values()]
    full_share = sum(flags.sum() for flags in full) / sum(map(len, full))
    held = [
        ("Cores", f"{cost.fixed_cores + cost.camera_cores * count:.2f}", f"{trial.cores:.2f}"),
        ("Memory, MB", f"{memory:.0f}", f"{max(mb for _, mb in trial.memory_mb):.0f}"),
        ("FULL frames", f"{measured.full_share:.1%}", f"{full_share:.1%}"),
        ("Frames with a result", "", f"{trial.answered:.2%}"),
        ("95th percentile of latency", "", f"{trial.p95_latency:.2f} s"),
    ]
    title = f"{count} cameras over RTSP for {options.seconds:g} s, with `{options.hold}`"
    write_section(path, "held", f"{title}\n\n{table(['', 'Predicted', 'Measured'], held)}", order)


if __name__ == "__main__":
    main()
