"""All that AFSS needs of Ray's private names. `pyproject.toml` pins the release that has them.

Each is here for privacy, correctness or speed, and `tests/test_ray_internals.py` fails if Ray
changes it. They are replaced only while `ray.init` runs.
"""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ray._private import node, ray_constants, services, utils, worker

_raylet: Any = import_module("ray._raylet")

# The autoscaler and the log forwarder have no work on one machine, and would hold 100 MB.
_IDLE_DAEMONS = ("/monitor.py", "/log_monitor.py")
# Nor have the raylet's two agents, which take longer to start than all else. It ends when they do,
# so each is replaced by a wait for the raylet's own end.
_AGENTS, _WAIT = ("--dashboard_agent_command", "--runtime_env_agent_command"), 'sh -c "read _"'
_AGENT_PORTS = ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN", "RUNTIME_ENV_AGENT")
_NO_PORT = -1


@contextmanager
def quiet_driver() -> Iterator[None]:
    """For any `ray.init`."""
    with (
        # Privacy: Ray records the command line, and with it any camera's password.
        _replaced(utils, "get_entrypoint_name", lambda: "afss"),
        # Correctness: it prints each actor's death into the standard output of the user's program.
        _replaced(worker, "listen_error_messages", _do_nothing),
    ):
        yield


@contextmanager
def private_daemons(environment: Mapping[str, str], launcher: list[str]) -> Iterator[None]:
    """For a `ray.init` that starts a Ray. Its processes get `environment` on top of this one's.

    `launcher` goes before the command of each worker.
    """

    def launch(command: list[str], env: Mapping[str, str], **options: Any) -> Any:
        if any(word.endswith(_IDLE_DAEMONS) for word in command[:3]):
            (stand_in := subprocess.Popen(["true"])).wait()
            return stand_in
        if command[0].endswith("/raylet"):
            command = _lean_raylet(command, launcher)
        return subprocess.Popen(command, env={**env, **environment}, process_group=0, **options)

    with (
        # Privacy: Ray would bind the LAN address. It reads its variable for this once, on import.
        _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Privacy: this server asks cloud metadata addresses where it runs, whatever the settings.
        _replaced(node.Node, "start_api_server", _do_nothing),
        # Correctness: in the command's own process group, Ctrl-C would stop Ray before the last
        # results are in.
        _replaced(services, "ConsolePopen", launch),
    ):
        yield


def _lean_raylet(command: list[str], launcher: list[str]) -> list[str]:
    """Speed: with no agents, and with workers that are forked."""
    flags = {word.partition("=")[0]: word for word in command}
    folder, node_id, worker = (
        flags[flag].partition("=")[2]
        for flag in ("--session_dir", "--node_id", "--python_worker_command")
    )
    for name in _AGENT_PORTS:
        _raylet.persist_port(folder, node_id, getattr(_raylet, f"{name}_PORT_NAME"), _NO_PORT)
    values = dict.fromkeys(_AGENTS, _WAIT)
    values["--python_worker_command"] = f"{subprocess.list2cmdline(launcher)} {worker}"
    replaced = {flags[flag]: f"{flag}={value}" for flag, value in values.items()}
    return [replaced.get(word, word) for word in command]


def forget_token() -> None:
    """Correctness: Ray keeps the first token that it reads, and each private Ray has its own."""
    _raylet.AuthenticationTokenLoader.instance().reset_cache()


def _do_nothing(*arguments: object, **options: object) -> None:
    pass


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Raises if the name has gone, so that a changed Ray never starts unguarded."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
