"""Starts a private Ray that stays on loopback, or joins one that is already running."""

import logging
import os
import secrets
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

import psutil

from afss.actors.cluster.sharing import Shared
from afss.actors.cluster.workspace import LOG_ROTATION, Workspace, environment
from afss.engine.errors import AfssError, describe
from afss.engine.system import privacy
from afss.engine.system.cores import usable_cores

privacy.silence_libraries()

import ray  # noqa: E402

from afss.actors.cluster import ray_internals  # noqa: E402

_OBJECT_STORE_BYTES = 512 << 20
_MAX_LOG_FILES = 1000
_TIDY_SECONDS = 600.0
_NEVER = 2**31 - 1
_DAEMONS = ("gcs_server", "raylet")

_SYSTEM_CONFIG = {
    "worker_niceness": 0,
    "enable_pipe_based_agent_to_parent_health_check": True,
    # It kills actors when any program fills the memory.
    "memory_monitor_refresh_ms": 0,
    # Up to this size a message costs less inline than through the object store.
    "max_direct_call_object_size": 1 << 20,
    "kill_worker_timeout_milliseconds": 1000,
    # A stage's one task is repeated at each restart, and Ray would wait longer every time.
    "task_actor_unavailable_retry_max_delay_ms": 500,
    "maximum_gcs_destroyed_actor_cached_count": 100,
    "task_events_report_interval_ms": 0,
    "enable_metrics_collection": False,
    "event_stats": False,
    "debug_dump_period_milliseconds": 0,
    "raylet_report_resources_period_milliseconds": 1000,
    "gcs_pull_resource_loads_period_milliseconds": 10000,
    "kill_idle_workers_interval_ms": 2000,
    # On one machine a dead process closes its sockets. A silent one was only suspended.
    "health_check_failure_threshold": _NEVER,
    "grpc_keepalive_timeout_ms": _NEVER,
    "grpc_client_keepalive_timeout_ms": _NEVER,
    "subscriber_timeout_ms": _NEVER,
}


class Cluster:
    """The Ray that this process uses. Runs share it, and the last to leave stops it."""

    _shared: ClassVar[Shared["Cluster"]] = Shared()

    def __init__(self, address: str | None) -> None:
        self._daemons: list[psutil.Process] = []
        self._logs: Path | None = None
        self._tidied_at = time.monotonic()
        with ExitStack() as cleanup:
            if not ray.is_initialized():
                try:
                    if address:
                        cleanup.callback(ray.shutdown)
                        _init(address=address)
                    else:
                        self._start_private(cleanup)
                except Exception as error:
                    action = f"join Ray at {address}" if address else "start Ray"
                    raise AfssError(f"cannot {action}: {describe(error)}") from error
            self._cleanup = cleanup.pop_all()

    @classmethod
    def joined(cls, address: str | None) -> AbstractContextManager["Cluster"]:
        return cls._shared.used(lambda: cls(address))

    def close(self) -> None:
        self._cleanup.close()

    @property
    def is_private(self) -> bool:
        return self._logs is not None

    def dead_daemon(self) -> str | None:
        """The name of a process of the private Ray that has ended."""
        for daemon in self._daemons:
            if not daemon.is_running() or daemon.status() == psutil.STATUS_ZOMBIE:
                return str(daemon.info["name"])
        return None

    def check(self) -> None:
        """Raise if the private Ray has died. Also keeps its logs few."""
        if name := self.dead_daemon():
            raise AfssError(f"Ray died: its {name} process ended")
        if self._logs and time.monotonic() - self._tidied_at > _TIDY_SECONDS:
            self._tidied_at = time.monotonic()
            prune_logs(self._logs)

    def _start_private(self, cleanup: ExitStack) -> None:
        workspace = cleanup.enter_context(Workspace.claimed())
        folder, exported = (
            workspace.folder,
            {**LOG_ROTATION, "RAY_AUTH_TOKEN": secrets.token_hex(32)},
        )
        earlier = set(psutil.Process().children())
        ray_internals.forget_token()
        cleanup.callback(ray_internals.forget_token)
        started: list[psutil.Process] = []
        cleanup.callback(_stop_private, started)
        with _exported(exported), ray_internals.private_daemons(environment(), workspace.launcher):
            _init(
                address="local",
                include_dashboard=False,
                num_cpus=usable_cores(),
                num_gpus=0,
                object_store_memory=_OBJECT_STORE_BYTES,
                _temp_dir=str(folder),
                _system_config=dict(_SYSTEM_CONFIG),
            )
        for child in set(psutil.Process().children()) - earlier:
            with suppress(psutil.Error):
                child.info = child.as_dict(["name"])
                if child.info["name"] in _DAEMONS:
                    self._daemons.append(child)
        started += self._daemons
        self._logs = folder / "session_latest" / "logs"


@contextmanager
def _exported(variables: Mapping[str, str]) -> Iterator[None]:
    """For those of Ray's settings that it takes only from this process's environment."""
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - earlier.keys():
            del os.environ[name]
        os.environ.update(earlier)


def _init(**arguments: Any) -> None:
    """`ray.init`, with no chatter. The caller gets its SIGTERM handler back."""
    on_sigterm = signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
    try:
        with warnings.catch_warnings(action="ignore"), ray_internals.quiet_driver():
            ray.init(log_to_driver=False, logging_level=logging.ERROR, **arguments)
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


def _stop_private(daemons: list[psutil.Process]) -> None:
    workers = []
    for daemon in daemons:
        with suppress(psutil.Error):
            workers += daemon.children(recursive=True)
    ray.shutdown()
    # A frozen worker cannot notice that Ray has gone.
    for worker in workers:
        with suppress(psutil.Error):
            worker.kill()


def prune_logs(folder: Path, keep: int = _MAX_LOG_FILES) -> None:
    """Every restarted actor leaves log files. Keep the newest."""
    with suppress(OSError):
        files = [path for path in folder.rglob("*worker*") if path.is_file()]
        for path in sorted(files, key=lambda path: path.stat().st_mtime)[:-keep]:
            path.unlink()
