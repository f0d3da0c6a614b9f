"""The run's figures as Prometheus metrics."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from afss.engine.feeds.batch import Shedding
from afss.engine.records import Action
from afss.web.event_log import EventLog
from afss.web.monitor import Monitor

if TYPE_CHECKING:
    from afss.session import Session


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"afss_{name}", meaning, labels=["camera", *labels])


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"afss_{name}", meaning, labels=["camera", *labels])


class RunCollector(Collector):
    def __init__(self, session: "Session", monitor: Monitor, events: EventLog) -> None:
        self._session, self._monitor, self._events = session, monitor, events

    def collect(self) -> Iterator[Metric]:
        yield from self._health()
        yield from self._totals()
        events = CounterMetricFamily("afss_events", "Events in this run.", labels=["type"])
        for kind, count in self._events.counts().items():
            events.add_metric([kind], count)
        yield events
        deliveries = self._session.answers.deliveries()
        for family, key, meaning in (
            (GaugeMetricFamily, "waiting", "Events in the queue."),
            (CounterMetricFamily, "delivered", "Events that the destination took."),
            (CounterMetricFamily, "dropped", "Events that were given up."),
        ):
            metric = family(f"afss_events_{key}", meaning, labels=["destination"])
            for destination, figures in deliveries.items():
                metric.add_metric([destination], figures[key])
            yield metric

    def _health(self) -> list[Metric]:
        up = _gauge("camera_up", "1 while frames are flowing.")
        lag = _gauge("lag_seconds", "From a live frame's arrival to its result.")
        shedding = _gauge("shedding_level", "Given up: 0 nothing, 1 detector, 2 frames, 3 decoding")
        frames = _counter("frames", "Frames with a result.", "action")
        drops = _counter("dropped_frames", "Frames with no result.")
        unrecorded = _counter("unrecorded_frames", "Results for which the disk had no room.")
        cpu = _counter("cpu_seconds", "CPU time of real work, without Ray's.", "role")
        for name, status in self._session.cameras.items():
            is_flowing = self._monitor.is_flowing(status)
            up.add_metric([name], is_flowing)
            if is_flowing and status.lag is not None:
                lag.add_metric([name], status.lag)
            shedding.add_metric([name], list(Shedding).index(status.shedding))
            drops.add_metric([name], status.drops)
            unrecorded.add_metric([name], status.unrecorded)
            for action in Action:
                frames.add_metric([name, action.value], status.actions[action])
            for role, seconds in status.cpu_seconds.copy().items():
                cpu.add_metric([name, role], seconds)
        return [up, lag, shedding, frames, drops, unrecorded, cpu]

    def _totals(self) -> list[Metric]:
        crossings = _counter("line_crossings", "Crossings.", "line", "direction", "class")
        occupancy = _gauge("zone_occupancy", "Objects in the zone now.", "zone")
        passages = {
            key: _counter(f"zone_{key}", f"Zone {key}.", "zone", "class")
            for key in ("entries", "exits")
        }
        for name in self._session.cameras:
            totals = self._session.answers.totals(name)
            for line, directions in totals["lines"].items():
                for direction, counts in directions.items():
                    for class_name, count in counts.items():
                        crossings.add_metric([name, line, direction, class_name], count)
            for zone, figures in totals["zones"].items():
                occupancy.add_metric([name, zone], figures["occupancy"])
                for key, family in passages.items():
                    for class_name, count in figures[key].items():
                        family.add_metric([name, zone, class_name], count)
        return [crossings, occupancy, *passages.values()]
