"""Each private name of Ray that AFSS replaces still does what it is replaced for.

A name that has gone fails every start. These fail when one remains and has lost its effect.
"""

import json
import sys
from types import SimpleNamespace

import pytest

from tests.namespace import DEAD_END_LAN, run_isolated

DRIVER = """
import json, os, signal, time, psutil
from pathlib import Path
import ray
from afss.actors.cluster.connection import Cluster

@ray.remote(num_cpus=0)
class Actor:
    def environment(self):
        return dict(os.environ)

    def parent(self):
        return os.getppid()

    def die(self):
        os._exit(1)

def handler(*arguments):
    pass

signal.signal(signal.SIGTERM, handler)
before, found = dict(os.environ), {"tokens": []}
for _ in range(2):
    with Cluster.joined(None):
        actor = Actor.remote()
        environment = ray.get(actor.environment.remote())
        found["tokens"].append(environment["RAY_AUTH_TOKEN"])
        found["home"] = environment["HOME"]
        found["changed"] = [name for name in before if before[name] != os.environ.get(name)]
        found["address"] = ray.nodes()[0]["NodeManagerAddress"]
        found["entrypoints"] = [job["Entrypoint"] for job in ray._private.state.jobs()]
        children = [c for c in psutil.Process().children() if c.status() != psutil.STATUS_ZOMBIE]
        found["children"] = [" ".join(child.cmdline()[:3]) for child in children]
        found["descendants"] = [" ".join(c.cmdline()[:3]) for c in psutil.Process().children(True)]
        found["parent"] = " ".join(psutil.Process(ray.get(actor.parent.remote())).cmdline())
        found["in_my_group"] = [c.name() for c in children if os.getpgid(c.pid) == os.getpgrp()]
        found["has_handler"] = signal.getsignal(signal.SIGTERM) is handler
        ray.wait([actor.die.remote()])
        time.sleep(1)
        next(c for c in children if "fork_server" in " ".join(c.cmdline())).kill()
        late = [Actor.remote() for _ in range(len(os.sched_getaffinity(0)) + 1)]
        parents = ray.get([actor.parent.remote() for actor in late])
        found["late_parents"] = [psutil.Process(pid).name() for pid in parents]
Path(os.environ["FOUND"]).write_text(json.dumps(found))
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """A script that imports Ray first, and starts two private ones on a machine with a LAN."""
    home = tmp_path_factory.mktemp("home")
    command = [sys.executable, "-c", DRIVER, "rtsp://viewer:s3cret@camera"]
    done = run_isolated(command, DEAD_END_LAN, HOME=home, FOUND=home / "found")
    assert done.returncode == 0, done.stderr
    found = json.loads((home / "found").read_text())
    return SimpleNamespace(**found, real_home=str(home), output=done.stdout + done.stderr)


def test_ray_takes_the_loopback_address_though_it_was_imported_first(driver):
    assert driver.address == "127.0.0.1"


def test_the_server_that_asks_cloud_addresses_and_the_idle_daemons_do_not_run(driver):
    assert any("raylet" in child for child in driver.children)
    assert not [child for child in driver.children if ".py" in child]


def test_workers_are_forked_and_the_agents_do_not_run(driver):
    assert "fork_server" in driver.parent
    assert not [name for name in driver.descendants if "agent" in name.lower()]


def test_workers_still_start_if_the_fork_server_is_killed(driver):
    assert "raylet" in driver.late_parents


def test_ray_does_not_record_the_command_line(driver):
    assert driver.entrypoints == ["afss"]


def test_an_actors_death_is_not_printed_into_the_programs_output(driver):
    assert driver.output == ""


def test_a_signal_to_the_commands_group_does_not_reach_ray_and_its_handler_stays(driver):
    assert driver.in_my_group == [] and driver.has_handler


def test_each_private_ray_has_a_token_of_its_own(driver):
    assert len(set(driver.tokens)) == 2


def test_the_home_and_the_environment_of_the_program_stay_as_they_are(driver):
    assert driver.home == driver.real_home and driver.changed == []
