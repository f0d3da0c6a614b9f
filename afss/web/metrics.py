"""The run's figures as Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from afss.engine.camera import Camera
from afss.engine.counting.layout import Shape
from afss.engine.overload.load import Shedding
from afss.engine.records import Action
from afss.health.verdict import Verdict
from afss.run.site import Site
from afss.web.event_log import EventLog


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"afss_{name}", meaning, labels=["camera", *labels])


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"afss_{name}", meaning, labels=["camera", *labels])


class RunCollector(Collector):
    def __init__(self, site: Site, events: EventLog) -> None:
        self._site, self._events = site, events

    def collect(self) -> Iterator[Metric]:
        yield from self._health()
        yield from self._totals()
        events = CounterMetricFamily("afss_events", "Events in this run.", labels=["type"])
        for kind, count in self._events.counts().items():
            events.add_metric([kind], count)
        yield events
        deliveries = self._site.answers.deliveries()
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
        up = _gauge("camera_up", "1 while it is seeing.")
        health = _gauge(
            "camera_health", "1 for its present health, and 0 for the others.", "health"
        )
        lag = _gauge("lag_seconds", "From a live frame's arrival to its result.")
        shedding = _gauge("shedding_level", "Given up: 0 nothing, 1 detector, 2 frames, 3 decoding")
        watched = _counter("watched_seconds", "Time with working detection on fresh pictures.")
        frames = _counter("frames", "Frames with a result.", "action")
        drops = _counter("dropped_frames", "Frames with no result.")
        unrecorded = _counter("unrecorded_frames", "Results for which the disk had no room.")
        cpu = _counter("cpu_seconds", "CPU time of real work, without Ray's.", "role")
        for name, status in self._site.cameras.items():
            up.add_metric([name], status.health.is_seeing)
            verdict, _ = status.health.verdict
            for kind in Verdict:
                health.add_metric([name, kind.value], kind is verdict)
            watched.add_metric([name], status.health.watched_seconds)
            if status.health.has_results and status.lag is not None:
                lag.add_metric([name], status.lag)
            shedding.add_metric([name], list(Shedding).index(status.shedding))
            drops.add_metric([name], status.drops)
            unrecorded.add_metric([name], status.unrecorded)
            for action in Action:
                frames.add_metric([name, action.value], status.actions[action])
            for role, seconds in status.cpu_seconds.copy().items():
                cpu.add_metric([name, role], seconds)
        storing = GaugeMetricFamily(
            "afss_storage_up", "1 while all is being saved.", not self._site.storage_error
        )
        return [up, health, watched, storing, lag, shedding, frames, drops, unrecorded, cpu]

    def _totals(self) -> list[Metric]:
        crossings = _counter("line_crossings", "Crossings.", "line", "direction", "class")
        occupancy = _gauge("zone_occupancy", "Objects in the zone now.", "zone")
        passages = {
            key: _counter(f"zone_{key}", f"Zone {key}.", "zone", "class")
            for key in ("entries", "exits")
        }
        site = self._site
        for name, camera in site.running.items():
            totals, status = site.answers.totals(name), site.cameras.get(name)
            for line in camera.layout.lines:
                for direction, counts in totals["lines"].get(line.name, {}).items():
                    for class_name, count in self._with_zeros(counts, line, camera).items():
                        crossings.add_metric([name, line.name, direction, class_name], count)
            for zone in camera.layout.zones:
                if not (figures := totals["zones"].get(zone.name)):
                    continue
                if status and status.health.is_seeing and figures["occupancy"] is not None:
                    occupancy.add_metric([name, zone.name], figures["occupancy"])
                for key, family in passages.items():
                    for class_name, count in self._with_zeros(figures[key], zone, camera).items():
                        family.add_metric([name, zone.name, class_name], count)
        return [crossings, occupancy, *passages.values()]

    def _with_zeros(self, counts: dict[str, int], shape: Shape, camera: Camera) -> dict[str, int]:
        """Prometheus misses the first count of a series that it has not seen at zero."""
        names = self._site.model.classes
        indices = shape.classes or camera.classes or range(len(names))
        return {names[index]: 0 for index in indices} | counts
