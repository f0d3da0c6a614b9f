"""All that AFSS needs of Ray's private names. `pyproject.toml` pins the release that has them.

Each is here for privacy or correctness, and `tests/test_ray_internals.py` fails if Ray changes it.
They are replaced only while `ray.init` runs.
"""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ray._private import node, ray_constants, services, utils, worker
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

# The autoscaler and the log forwarder have no work on one machine, and would hold 100 MB.
_IDLE_DAEMONS = ("/monitor.py", "/log_monitor.py")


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
def private_daemons(environment: Mapping[str, str]) -> Iterator[None]:
    """For a `ray.init` that starts a Ray. Its processes get `environment` on top of this one's."""

    def launch(command: list[str], env: Mapping[str, str], **options: Any) -> Any:
        if any(word.endswith(_IDLE_DAEMONS) for word in command[:3]):
            (stand_in := subprocess.Popen(["true"])).wait()
            return stand_in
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


def forget_token() -> None:
    """Correctness: Ray keeps the first token that it reads, and each private Ray has its own."""
    AuthenticationTokenLoader.instance().reset_cache()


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
