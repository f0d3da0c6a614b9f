"""Runs samples as live cameras, and measures what they cost once they have settled."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

import psutil

from afss.api import open_session
from afss.bench.usage import TreeUsage, role_of
from afss.config.settings import Config
from afss.engine.errors import AfssError
from afss.engine.overload.load import Shedding
from afss.health.status import CameraStatus
from afss.results.frames import FrameResult

_START_SECONDS = 120.0
_CALM_SECONDS, _SETTLING_SECONDS = 1.5, 12.0
_MAX_PRICE = 1.15


@dataclass(frozen=True)
class Trial:
    results: dict[str, list[FrameResult]]
    cores: dict[str, float]
    """By role. The detector's is what it would have used with no budget."""
    memory_mb: dict[str, float]
    """By role."""
    detectors: int
    is_overloaded: bool


def run_live(config: Config, seconds: float, may_give_up: bool = False) -> Trial | None:
    """Returns None if it `may_give_up` and the box cannot give the cameras all that they ask."""
    usage = TreeUsage()
    with open_session(config.model_copy(update={"duration": _START_SECONDS + seconds})) as session:
        statuses = list(session.cameras.values())
        stream = iter(session)
        heard_at = disturbed_at = None
        for _ in stream:
            if all(status.frames for status in statuses):
                now = time.monotonic()
                heard_at = heard_at or now
                is_cut = _is_shedding(statuses) or max(s.price for s in statuses) > _MAX_PRICE
                disturbed_at = now if is_cut else disturbed_at or now
                if now - disturbed_at > _CALM_SECONDS or now - heard_at > _SETTLING_SECONDS:
                    break
        else:
            raise _failure(statuses)
        if is_cut and may_give_up:
            return None
        results, prices, has_shed = defaultdict(list), [], False
        before, started = _spent(usage), time.monotonic()
        for result in stream:
            results[result.camera].append(result)
            prices.append(session.cameras[result.camera].price)
            has_shed = has_shed or _is_shedding(statuses, spare=Shedding.DETECTOR)
            if has_shed and may_give_up:
                return None
            if (elapsed := time.monotonic() - started) >= seconds and len(results) == len(statuses):
                break
        else:
            raise _failure(statuses)
        cores = {role: (spent - before[role]) / elapsed for role, spent in _spent(usage).items()}
        memory, processes = _memory_by_role()
        price = fmean(prices)
    if any(status.errors for status in statuses):
        raise _failure(statuses)
    is_overloaded = has_shed or price > _MAX_PRICE
    if is_overloaded and may_give_up:
        return None
    cores["detector"] = cores.get("detector", 0) * price
    return Trial(dict(results), cores, memory, processes["detector"], is_overloaded)


def _is_shedding(statuses: list[CameraStatus], spare: Shedding = Shedding.NOTHING) -> bool:
    return any(status.shedding not in (Shedding.NOTHING, spare) for status in statuses)


def _failure(statuses: list[CameraStatus]) -> AfssError:
    errors = [error for status in statuses for error in status.errors]
    return AfssError(f"the live trial failed: {errors[0] if errors else 'a camera gave no result'}")


def _spent(usage: TreeUsage) -> defaultdict[str, float]:
    usage.sample()
    return defaultdict(float, usage.cpu_seconds())


def _memory_by_role() -> tuple[dict[str, float], Counter[str]]:
    memory, processes = defaultdict[str, float](float), Counter[str]()
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.Error):
            role = role_of(process) or "other"
            memory[role] += process.memory_full_info().pss / 1e6
            processes[role] += 1
    return dict(memory), processes
