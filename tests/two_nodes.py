"""The body of the cluster test. It starts real Ray nodes, so it runs only inside a namespace."""

import os
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

import afss
from afss.bench.usage import role_of
from tests.rtsp import rtsp_server
from tests.support import DEMO_MODEL, assert_in_order, is_alive, started, wait_for

HEAD = "127.0.0.2:6399"


def start_node(folder, name, *arguments):
    """Each node has its own empty home and cache, so the model can only come through Ray."""
    home = folder / name
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    command = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1"]
    command += ["--disable-usage-stats", f"--node-name={name}", "--object-store-memory=200000000"]
    environment = {
        **os.environ,
        "HOME": str(home),
        "AFSS_CACHE": str(home),
        "PYTHONUNBUFFERED": "1",
    }
    return started([*command, *arguments], folder / f"{name}.log", env=environment)


def trackers_on(node):
    return sum(
        role_of(child) == "tracker" for child in node.children(recursive=True) if is_alive(child)
    )


def main(folder, video):
    assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"]
    with ExitStack() as cleanup:
        temp = cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        options = ["--head", "--port=6399", "--include-dashboard=false", f"--temp-dir={temp}"]
        options += ["--node-ip-address=127.0.0.2"]
        head = cleanup.enter_context(start_node(folder, "head", *options))
        wait_for(lambda: "runtime started" in (folder / "head.log").read_text(), "the head")
        worker = cleanup.enter_context(
            start_node(folder, "worker", f"--address={HEAD}", "--node-ip-address=127.0.0.3")
        )
        wait_for(lambda: "runtime started" in (folder / "worker.log").read_text(), "the worker")
        server = cleanup.enter_context(rtsp_server(folder))
        server.publish(video, "open")
        cameras = dict.fromkeys("abc", server.url("open"))
        cameras["_pinned"] = {"source": server.url("open"), "node": "worker"}
        run = afss.track(cameras, model=DEMO_MODEL, ray={"address": HEAD}, duration=200)
        records, lost_at = {name: [] for name in cameras}, None
        for result in run:
            records[result.camera].append(result.to_record())
            latest = {name: own[-1] for name, own in records.items() if own and own[-1]["tracks"]}
            if not lost_at and len(latest) == 4:
                assert (trackers_on(head), trackers_on(worker)) == (2, 2)
                for process in worker.children(recursive=True):
                    with suppress(psutil.Error):
                        process.kill()
                lost_at = time.time()
            if lost_at and all(
                name in latest and latest[name]["time"] > lost_at + 1 for name in "abc"
            ):
                assert trackers_on(head) == 3
                break
        else:
            raise AssertionError(f"the cameras did not come back: {run.summary['cameras']}")
    assert records["_pinned"][-1]["time"] < lost_at
    assert "'worker' is not in the cluster" in run.cameras["_pinned"].errors[-1]
    for own in records.values():
        assert_in_order(own)
    print("moved")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
