"""How a run is doing. Nothing is measured until somebody asks."""

import time
from collections import Counter, deque
from importlib.metadata import version
from typing import NamedTuple

import psutil

from afss.config.layout import LayoutConfig
from afss.config.presets import PRESETS
from afss.engine.system.cores import usable_cores
from afss.engine.video.sources import printable
from afss.engine.video.state import State
from afss.health.status import CameraStatus
from afss.run.site import Site
from afss.web.schemas import CameraState, Delivery, Health, Load, Status

_WINDOW_SECONDS = 10.0


class _Reading(NamedTuple):
    time: float
    idle_seconds: float
    spent: dict[tuple[str, str], float]
    """CPU seconds by camera and role."""


class Monitor:
    """For the server's own thread."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._version, self._cores = version("afss"), usable_cores()
        self._readings = deque([self._read()])

    def health(self) -> Health:
        """Files that are done, or wait their turn, are not expected to flow."""
        expected = [
            status
            for status in self._site.cameras.values()
            if status.state not in (State.FINISHED, State.STOPPED)
            and (status.is_live or status.state is not State.WAITING)
        ]
        flowing = sum(status.health.is_seeing for status in expected)
        is_storing = not self._site.storage_error
        is_well = flowing == len(expected) and is_storing
        return Health(
            status="down" if not flowing else "ok" if is_well else "degraded",
            cameras=len(expected),
            flowing=flowing,
            storage=None if is_storing else "failing",
        )

    def status(self, config_path: object) -> Status:
        site, (idle, used) = self._site, self._rates()
        work: Counter[str] = Counter()
        for (_, role), cores in used.items():
            work.update({role: cores})
        # In a container the machine may be idle while this run's quota is spent.
        free = max(0.0, min(idle, self._cores - work.total()))
        plans = site.plans
        return Status(
            version=self._version,
            model=printable(site.model.name),
            precision=site.model.precision,
            classes=list(site.model.classes),
            presets=list(PRESETS),
            config=printable(str(config_path)) if config_path else None,
            read_only=site.config.web.read_only,
            save_changes=site.config.web.save_changes,
            load=Load(
                cores=self._cores,
                work={role: round(cores, 4) for role, cores in work.items()},
                free_cores=round(free, 2),
            ),
            deliveries={
                name: Delivery(**figures) for name, figures in site.answers.deliveries().items()
            },
            storage_error=(error := site.storage_error) and printable(error),
            cameras=[
                self._camera(status, plans[name].section, used.get((name, "detector"), 0))
                for name, status in site.cameras.items()
                if name in plans
            ],
        )

    def _camera(self, status: CameraStatus, layout: LayoutConfig, cores: float) -> CameraState:
        recent, is_flowing = list(status.recent), status.health.is_seeing
        health, cause = status.health.verdict
        is_running = status.health.has_results
        span = recent[-1][0] - recent[0][0] if recent else 0
        return CameraState(
            name=status.name,
            source=status.source,
            state=status.state,
            is_live=status.is_live,
            is_flowing=is_flowing,
            health=health,
            cause=cause and printable(cause),
            warnings=list(map(printable, status.warnings)),
            error=printable(status.errors[-1]) if status.errors else None,
            fps=round((len(recent) - 1) / span, 1) if is_running and span > 0 else 0,
            lag=round(status.lag, 3) if is_running and status.lag is not None else None,
            frames=status.frames,
            drops=status.drops,
            shedding=status.shedding,
            decisions="".join(action[0] for _, action in recent),
            detector_cores=round(cores, 4),
            # A copy of these keys alone, as the section also holds the camera's password.
            layout=LayoutConfig.model_construct(
                **{key: getattr(layout, key) for key in LayoutConfig.model_fields}
            ),
            totals=self._site.answers.totals(status.name),
        )

    def _rates(self) -> tuple[float, dict[tuple[str, str], float]]:
        """Idle cores and used cores, over the window or else since the last question."""
        now, readings = self._read(), self._readings
        while len(readings) > 1 and now.time - readings[1].time > _WINDOW_SECONDS:
            readings.popleft()
        then = readings[0]
        if now.time - readings[-1].time > 0.5:
            # A reading from long ago serves once, so that it does not blur the next window.
            if now.time - readings[-1].time > 2 * _WINDOW_SECONDS:
                readings.clear()
            readings.append(now)
        elapsed = max(now.time - then.time, 1e-3)
        used = {
            key: max(seconds - then.spent.get(key, 0), 0) / elapsed
            for key, seconds in now.spent.items()
        }
        return (now.idle_seconds - then.idle_seconds) / elapsed, used

    def _read(self) -> _Reading:
        spent = {
            (name, role): seconds
            for name, status in self._site.cameras.items()
            for role, seconds in status.cpu_seconds.copy().items()
        }
        times = psutil.cpu_times()
        return _Reading(time.monotonic(), times.idle + getattr(times, "iowait", 0), spent)
