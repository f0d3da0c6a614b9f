"""By default nothing listens beyond loopback, and nothing is contacted."""

import re
import sys
from ipaddress import ip_address

from tests.namespace import DEAD_END_LAN, run_isolated
from tests.support import AFSS, DEMO_MODEL, program, read_lines

ADDRESS = re.compile(r'port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"')


def traced(tmp_path, command, **environment):
    """Every address that any process bound, connected or sent to, beyond loopback."""
    trace = [program("strace"), "-f", "--seccomp-bpf", "-qq", "-s0", "-o", tmp_path / "trace"]
    trace += ["-e", "trace=bind,connect,sendto,sendmmsg", "-e", "signal=none"]
    done = run_isolated([*trace, *command], DEAD_END_LAN, **environment)
    assert done.returncode == 0, done.stderr
    found = ADDRESS.findall((tmp_path / "trace").read_text())
    assert found
    return {
        f"{host}:{port}"
        for port, host in found
        if port == "53" or not ip_address(host.removeprefix("::ffff:")).is_loopback
    }


def test_the_trace_shows_a_listener_on_the_lan(tmp_path):
    code = "import socket; socket.create_server(('192.0.2.2', 8000))"
    assert traced(tmp_path, [sys.executable, "-c", code]) == {"192.0.2.2:8000"}


def test_a_first_run_stays_on_loopback_and_leaves_the_home_alone(tmp_path, scene_videos):
    home, out = tmp_path / "home", tmp_path / "out"
    home.mkdir()
    command = [*AFSS, "run", scene_videos["low"], "--model", DEMO_MODEL, "--out", out]
    assert traced(tmp_path, command, HOME=home, AFSS_CACHE=tmp_path / "cache") == set()
    assert len(read_lines(out / "low" / "tracks.jsonl")) == 150
    assert not {".ray", "ray_bootstrap_config.yaml", ".config"} & {
        path.name for path in home.iterdir()
    }
