"""Runs a command in a network namespace of its own, from which no packet can leave."""

import os
import shlex
import subprocess

from tests.support import ROOT, program, require

# Documentation addresses, on a link that ends inside the namespace. Ray and the analytics
# libraries behave as on a real LAN, and so show what they would do there.
DEAD_END_LAN = (
    "ip link add lan type veth peer name void && ip addr add 192.0.2.2/24 dev lan && "
    "ip link set lan up && ip link set void up && ip route add default via 192.0.2.1"
)


def run_isolated(command, setup="true", cwd=ROOT, **environment):
    unshare = [program("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
    program("ip")
    allowed = subprocess.run([*unshare, "true"], capture_output=True).returncode == 0
    require(allowed, "the right to make a network namespace")
    # CI and pytest switch analytics off, as do the settings that this process has made for itself.
    hidden = ("CI", "GITHUB_", "PYTEST_", "YOLO_", "RAY_", "OPENVINO_", "ULTRALYTICS_")
    plain = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    plain["PATH"] += ":/usr/sbin"
    script = f"ip link set lo up && {setup} && exec {shlex.join(map(str, command))}"
    return subprocess.run(
        [*unshare, "sh", "-c", script],
        env={**plain, **{key: str(value) for key, value in environment.items()}},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=400,
    )
