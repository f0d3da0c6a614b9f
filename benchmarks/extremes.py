"""Times every front door on very small and very large inputs, with the demo's model.

python -m benchmarks.extremes [--only commands files] [--work DIR]
"""

import argparse
import csv
import json
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import requests
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from afss import demo
from afss.bench.measurement import command_for
from afss.bench.usage import TreeUsage
from afss.engine.detectors.store import prepare_model
from benchmarks.extreme_inputs import CROWD, HOUR, PLAIN, SHORT, UHD, Footage, copies, store
from benchmarks.measure import add_figures_argument, table, write_section

AFSS = [sys.executable, "-m", "afss"]
SCRIPT = "import afss, sys\nfor result in afss.track(config=sys.argv[1], out=sys.argv[2]): pass"
MODEL = {"model": str(Path(demo.__file__).with_name("demo.pt")), "precision": "fp32"}
SHAPES = {
    "lines": {"middle": [[0.5, 0], [0.5, 1]]},
    "zones": {"left": [[0, 0], [0.4, 0], [0.4, 1], [0, 1]]},
}
FILES, LARGE_STORE, SMALL_STORE = 200, (8, 90 * 24), (1, 1)
HEADINGS = ["Input", "Through", "Seconds", "CPU seconds", "Peak MB", "Peak processes", "Result"]
PATHS = ["/healthz", "/metrics", "/api/status", "/api/cameras/camera-0", "/api/events?limit=50"]

Row = list[object]


class Cost(NamedTuple):
    seconds: str
    cpu_seconds: str
    megabytes: int
    processes: int


def run_cost(command: Sequence[object]) -> Cost:
    """Of the whole process tree, start-up included."""
    started, megabytes, processes, samples = time.monotonic(), 0.0, 0, 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        usage = TreeUsage(process.pid)
        while process.poll() is None:
            usage.sample()
            with suppress(psutil.Error):
                processes = max(processes, 1 + len(process.children(recursive=True)))
            if not (samples := samples + 1) % 10:
                megabytes = max(megabytes, usage.memory_mb())
            time.sleep(0.1)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    seconds, cpu = time.monotonic() - started, sum(usage.cpu_seconds().values())
    return Cost(f"{seconds:.1f}", f"{cpu:.1f}", round(megabytes), processes)


def runs(
    label: str, footage: Footage, config: dict[str, Any], work: Path, python: bool = True
) -> Iterator[Row]:
    """The command, then the Python API. Their results are in `work/out` when each is yielded."""
    out, tracks = work / "out", set()
    for door in ("CLI", "Python")[: 1 + python]:
        command = command_for({**MODEL, **config}, out)
        script = [sys.executable, "-c", SCRIPT, out.with_suffix(".yaml"), out]
        cost = run_cost(command if door == "CLI" else script)
        files = sorted(out.glob("*/tracks.txt"))
        tracks |= {file.read_bytes() for file in files}
        result = footage.accuracy(files[0], work)
        if len(files) > 1 or door == "Python":
            result += "; all the same tracks" if len(tracks) == 1 else "; the tracks DIFFER"
        yield [f"{label} ({footage})", door, *cost, result]


def sizes(work: Path) -> str:
    rows: list[Row] = []
    for label, footage, input_size in (
        ("A short clip", SHORT, None),
        ("4K", UHD, None),
        ("150 objects, `input_size: 1920`", CROWD, 1920),
    ):
        config = {"sources": [footage.video(work)], "input_size": input_size}
        rows += runs(label, footage, config, work)
    return f"One file\n\n{table(HEADINGS, rows)}"


def hour(work: Path) -> str:
    config = {"cameras": {"hour": {"source": HOUR.video(work), **SHAPES}}}
    rows = list(runs("An hour", HOUR, config, work))
    return f"A long file\n\nOne minute, looped. The last is scored.\n\n{table(HEADINGS, rows)}"


def files(work: Path) -> str:
    config = {"sources": copies(SHORT.video(work), FILES)}
    return f"Many files\n\n{table(HEADINGS, list(runs(f'{FILES} files', SHORT, config, work)))}"


def outputs(work: Path) -> str:
    camera = {"cameras": {"plain": {"source": PLAIN.video(work), **SHAPES}}}
    rows = list(runs("The default outputs", PLAIN, camera, work, python=False))
    with broker() as (mqtt, published), webhook() as (url, posted):
        config = {
            **camera,
            "output": {"formats": "jsonl,mot,msgpack,video"},
            "events": {"snapshots": True, "mqtt": mqtt, "webhook": url},
            "web": {"enabled": True, "port": free_port()},
        }
        for row in runs("Every output", PLAIN, config, work):
            lines = (work / "out" / "plain" / "events.jsonl").read_text().splitlines()
            ids = {json.loads(line)["id"] for line in lines}
            arrived = f"{len(ids & published)} by MQTT and {len(ids & posted)} by webhook"
            rows.append([*row[:-1], f"{row[-1]}; of {len(ids)} events, {arrived}"])
    everything = "Every output is four formats, snapshots, MQTT, a webhook and the page's server."
    return f"Outputs\n\n{everything}\n\n{table(HEADINGS, rows)}"


def commands(work: Path) -> str:
    rows: list[Row] = []

    def timed(label: str, *arguments: object) -> list[str]:
        walls, cpus = [], []
        for _ in range(5 if label == "none" else 1):
            started, before = (
                time.monotonic(),
                sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
            )
            text = subprocess.check_output([*AFSS, *map(str, arguments)], text=True)
            walls.append(time.monotonic() - started)
            cpus.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        shown = " ".join(argument for argument in arguments if isinstance(argument, str))
        costs = (f"{statistics.median(values):.2f}" for values in (walls, cpus))
        rows.append([f"`afss {shown}`", label, *costs])
        return text.splitlines()

    timed("none", "--help")
    rows[-1].append("the median of five")
    for size, intervals in ((SMALL_STORE, ["15m"]), (LARGE_STORE, ["1d", "15m"])):
        folder, stored = store(work, *size)
        for interval in intervals:
            lines = timed(store_label(size), "counts", folder, "--interval", interval)
            total = sum(int(row["in"] or 0) + int(row["out"] or 0) for row in csv.DictReader(lines))
            rows[-1].append(f"{len(lines) - 1:,} rows hold {total:,} of {stored:,} crossings")
    for count, size in ((1, SMALL_STORE), (FILES, LARGE_STORE)):
        path = work / "check.yaml"
        path.write_text(json.dumps(site(work, count, size), default=str))
        lines = timed(site_label(count, size), "check", path)
        rows[-1].append(f"{sum(line.startswith('ok') for line in lines)} of {len(lines) - 1} ok")
    return f"Commands\n\n{table(['Command', 'Input', 'Seconds', 'CPU seconds', 'Result'], rows)}"


def http(work: Path) -> str:
    rows = []
    for count, size in ((1, SMALL_STORE), (FILES, LARGE_STORE)):
        port = free_port()
        config = {**site(work, count, size), "web": {"enabled": True, "port": port}}
        with serving(command_for(config, work / "out")), requests.Session() as client:
            client.trust_env, base = False, f"http://127.0.0.1:{port}"
            wait_until_listening(port)
            while not client.get(f"{base}/healthz", timeout=60).ok:
                time.sleep(0.2)
            row: Row = [site_label(count, size)]
            for path in PATHS:
                took = []
                for _ in range(15):
                    started = time.monotonic()
                    client.get(base + path, timeout=60).raise_for_status()
                    took.append(1000 * (time.monotonic() - started))
                row.append(f"{statistics.median(took):.0f}")
            rows.append(row)
    method = "Milliseconds, the median of 15 requests while the files are being tracked."
    return f"The HTTP API\n\n{method}\n\n{table(['Run', *(f'`{path}`' for path in PATHS)], rows)}"


def site(work: Path, count: int, size: tuple[int, int]) -> dict[str, Any]:
    """A live camera that goes on from a copy of the store, beside some files."""
    shutil.rmtree(work / "totals", ignore_errors=True)
    shutil.copytree(store(work, *size)[0], work / "totals")
    return {
        **MODEL,
        "cameras": {"camera-0": {"source": PLAIN.video(work), "loop": True, **SHAPES}},
        "sources": copies(SHORT.video(work), count),
        "events": {"dir": work / "totals"},
    }


def store_label(size: tuple[int, int]) -> str:
    return f"a store of {size[0]} x {size[1]:,} camera hours"


def site_label(count: int, size: tuple[int, int]) -> str:
    return f"a live camera, {count} file{'s' * (count > 1)} and {store_label(size)}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until_listening(port: int) -> None:
    for _ in range(600):
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise RuntimeError(f"nothing listens on port {port}")


@contextmanager
def serving(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def broker() -> Iterator[tuple[dict[str, Any], set[str]]]:
    """Its settings, and the IDs of the events that it has passed on."""
    port, ids = free_port(), set()
    with serving([shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-p", str(port)]):
        wait_until_listening(port)
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _, __, message: ids.add(json.loads(message.payload)["id"])
        client.connect("127.0.0.1", port)
        client.subscribe("afss/+/events/#")
        client.loop_start()
        yield {"host": "127.0.0.1", "port": port}, ids
        client.disconnect()


@contextmanager
def webhook() -> Iterator[tuple[str, set[str]]]:
    """Its URL, and the IDs of the events that it has taken."""
    ids = set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            ids.add(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["id"])
            self.send_response_only(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", ids
        server.shutdown()


def main() -> None:
    parts = {part.__name__: part for part in (sizes, hour, files, outputs, commands, http)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--work", type=Path, default=Path(".benchmarks"), help="for caches")
    add_figures_argument(parser)
    arguments = parser.parse_args()
    work = arguments.work.absolute() / "extremes"
    work.mkdir(parents=True, exist_ok=True)
    prepare_model(MODEL["model"], MODEL["precision"])
    for name in arguments.only:
        write_section(arguments.figures / "extremes.md", name, parts[name](work), list(parts))


if __name__ == "__main__":
    main()
