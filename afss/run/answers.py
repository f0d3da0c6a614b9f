"""Turns what cameras report into events and totals."""

import logging
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import orjson

from afss.config.settings import Config
from afss.counts.identity import Renames
from afss.counts.ledger import Ledger
from afss.counts.location import site_of, store_place
from afss.counts.store import LINE_MEASURES, ZONE_MEASURES, Amount, CountKey, Span
from afss.engine.camera import Camera
from afss.engine.counting.layout import CountUpdate, Shape, TrackEvent
from afss.engine.pipeline import BatchOutcome
from afss.engine.video.state import State
from afss.events.dispatcher import EventDispatcher
from afss.events.event import Event
from afss.events.messages import EventMessage
from afss.events.outbox import Outbox
from afss.health.verdict import CameraHealth, HealthUpdate, Transition, Verdict
from afss.results.event_files import EventFiles

_MEASURE_OF = {"zone_entry": "entries", "zone_exit": "exits"}
# How long the end of a run waits for delivery: after a stop, and after the last recording.
_STOP_SECONDS, _FINISH_SECONDS = 2.0, 60.0

log = logging.getLogger("afss")


@dataclass(slots=True)
class _CameraEntry:
    camera: Camera
    health: CameraHealth
    counts: CountUpdate = field(default_factory=CountUpdate)
    """The latest."""
    span: Span | None = None
    watched_until: float = 0.0
    published: object = None


class Answers:
    """`totals` and `deliveries` may be called from any thread, and the rest from one at a time."""

    def __init__(
        self,
        config: Config,
        classes: Sequence[str],
        cameras: Sequence[tuple[Camera, CameraHealth]],
    ) -> None:
        self._classes = classes
        self._cameras = {camera.name: _CameraEntry(camera, health) for camera, health in cameras}
        self._ids = map(f"{secrets.token_hex(8)}-{{}}".format, count(1))
        self.files = EventFiles(config.output.dir, config.output) if config.output.dir else None
        self.dispatcher = EventDispatcher(config)
        self._started: list[Outbox] = []
        self.lost_events = 0
        """Of recordings that ran to their end: those neither delivered nor stored."""
        place = store_place(config, [camera for camera, _ in cameras])
        self.folder = place and place.folder
        """Where totals and undelivered events are kept."""
        self._results_folder = config.output.dir and config.output.dir.expanduser()
        self._has_recordings = not all(camera.source.is_live for camera, _ in cameras)
        self.ledger = Ledger(
            place, site_of(config), self.dispatcher.outboxes, config.events.keep_days
        )

    def open(self) -> dict[str, Camera]:
        """Called once the results folder, if there is one, exists and is locked.

        Returns the cameras to run, whose lines and zones now have IDs.
        """
        cameras = [entry.camera for entry in self._cameras.values()]
        outboxes = self.dispatcher.outboxes.values()
        is_needed = bool(outboxes) or any(c.layout.lines or c.layout.zones for c in cameras)
        self.ledger.open(is_needed, not self._has_recordings, self._without_former_names)
        with self.ledger.registry() as registry:
            cameras = registry.start(cameras, self.folder == self._results_folder)
            old_names = set(registry.old_names.values())
        for camera in cameras:
            self._cameras[camera.name].camera = camera
        old_names |= {camera.source.former_name for camera in cameras if camera.source.former_name}
        for name in old_names - self._cameras.keys():
            self._unpublish(name)
        if is_needed and self._results_folder not in (None, self.folder):
            log.warning("The totals are kept in %s", self.folder)
        for outbox in outboxes:
            outbox.start(self.ledger.save_soon)
            self._started.append(outbox)
        for entry in self._cameras.values():
            self._publish(entry)
        return {camera.name: camera for camera in cameras}

    def add(self, camera: Camera, health: CameraHealth) -> Camera:
        with self.ledger.registry() as registry:
            entry = self._cameras[camera.name] = _CameraEntry(registry.add(camera), health)
        self._publish(entry)
        return entry.camera

    def redraw(self, camera: Camera, renames: Renames) -> Camera:
        entry = self._cameras[camera.name]
        with self.ledger.registry() as registry:
            entry.camera = registry.redraw(camera, renames)
        self._publish(entry)
        return entry.camera

    def remove(self, name: str) -> None:
        """Its history stays, and no later camera adds to it."""
        with self.ledger.registry() as registry:
            registry.remove(name)
        self._cameras.pop(name, None)
        self._unpublish(name)

    def take(self, name: str, update: HealthUpdate, outcome: BatchOutcome | None) -> list[Event]:
        """Called for every report, each exactly once and each camera's in order."""
        entry, transitions = self._cameras[name], list(update.transitions)
        camera, events = entry.camera, []
        if outcome:
            entry.counts = outcome.counts
        camera_id = self._note_watching(entry, update, outcome)
        for found in outcome.counts.events if outcome else ():
            while transitions and transitions[0].frame <= found.frame.number:
                events.append(self._announce(name, transitions.pop(0)))
            events.append(self._record(entry, camera_id, found))
        events += [self._announce(name, transition) for transition in transitions]
        has_counts = any(event.line or event.zone for event in events)
        if events:
            self.dispatcher.post(events, may_drop=camera.source.is_live)
            if self._started or has_counts:
                self.ledger.save_soon()
        if self.files and (events or entry.health.state is State.FINISHED):
            self.files.write(camera, events)
        self._publish(entry, has_counts)
        return events

    def totals(self, camera: str) -> dict[str, Any]:
        """`{"lines": {name: {direction: {class: n}}}, "zones": {name: {"occupancy": n,
        "entries": {class: n}, "exits": {class: n}, "mean_dwell": seconds}}}`

        The directions are "in" and "out". `mean_dwell` is None until something has left, and
        `occupancy` while the camera is not seeing.
        """
        if not (entry := self._cameras.get(camera)):
            return {"lines": {}, "zones": {}}
        layout, counts = entry.camera.layout, entry.counts
        is_known = entry.health.verdict[0] is Verdict.SEEING
        inside = {counts.zone_ids[name]: number for name, number in counts.occupancy.items()}
        lines = {line.name: self._sums(line, LINE_MEASURES)[0] for line in layout.lines}
        zones = {}
        for zone in layout.zones:
            sums, (exits, dwell) = self._sums(zone, ZONE_MEASURES)
            zones[zone.name] = sums | {
                "occupancy": inside.get(zone.id) if is_known else None,
                "mean_dwell": round(dwell / exits, 3) if exits else None,
            }
        return {"lines": lines, "zones": zones}

    def deliveries(self) -> dict[str, dict[str, Any]]:
        """How this run's events fare, by destination: "mqtt" and "webhook"."""
        return {
            name: {
                "waiting": len(outbox.waiting()),
                "delivered": outbox.delivered,
                "dropped": outbox.dropped,
                "error": outbox.error,
            }
            for name, outbox in self.dispatcher.outboxes.items()
        }

    def close(self, is_stopped: Callable[[], bool] = lambda: False) -> None:
        """Called at the end of the run, even if `open` was not."""
        states = {entry.health.state for entry in self._cameras.values()}
        is_finished = self._has_recordings and states <= {State.FINISHED, State.FAILED}
        deadline = time.monotonic() + _STOP_SECONDS
        try:
            for outbox in self._started:
                seconds = _FINISH_SECONDS if is_finished else max(deadline - time.monotonic(), 0)
                outbox.close(seconds, is_finished, is_stopped)
        finally:
            self.ledger.close()
        is_saved = self.folder and not self.ledger.error
        for outbox in self._started:
            if left := len(outbox.waiting()):
                fate = f"wait in {self.folder} for the next run" if is_saved else "are lost"
                log.warning("%d events did not reach %s, and %s", left, outbox, fate)
                self.lost_events += 0 if is_saved or not is_finished else left

    def _sums(self, shape: Shape, measures: Sequence[str]) -> tuple[dict[str, Any], Amount]:
        """By measure and class, and all the exits together."""
        sums: dict[str, Any] = {measure: {} for measure in measures}
        exits = Amount()
        for key, amount in self.ledger.totals(shape.id or 0).items():
            sums[key.measure][key.class_name] = amount.number
            exits = exits.plus(amount) if key.measure == "exits" else exits
        return sums, exits

    def _note_watching(
        self, entry: _CameraEntry, update: HealthUpdate, outcome: BatchOutcome | None
    ) -> int | None:
        """Returns the camera's ID in the store, if it has anything to count."""
        camera, counts = entry.camera, entry.counts
        if not (ids := [*counts.line_ids.values(), *counts.zone_ids.values()]):
            return None
        with self.ledger.registry() as registry:
            camera_id = registry.id_of(camera.name)
        if outcome and (frames := outcome.tracked.frames):
            self.ledger.note_frames(camera_id, (frames[0].stamp, frames[-1].stamp))
        shapes, span = orjson.dumps(ids).decode(), entry.span
        for start, end in update.watched:
            if not span or (start, shapes) != (entry.watched_until, span.shapes):
                span = entry.span = Span(camera_id, camera.source.is_live, start, shapes)
            self.ledger.extend(span, end)
            entry.watched_until = end
        return camera_id

    def _announce(self, camera: str, transition: Transition) -> Event:
        kind = "camera_offline" if transition.health.is_fault else "camera_online"
        stamp = round(transition.stamp, 6)
        return Event(next(self._ids), kind, camera, stamp, reason=transition.cause)

    def _record(self, entry: _CameraEntry, camera_id: int | None, found: TrackEvent) -> Event:
        camera, class_name, frame = entry.camera, self._classes[found.class_index], found.frame
        ids = entry.counts.line_ids if found.direction else entry.counts.zone_ids
        if camera_id and found.shape and (shape_id := ids[found.shape]):
            key = CountKey(
                camera_id, shape_id, found.direction or _MEASURE_OF[found.kind], class_name
            )
            amount = Amount(1, found.dwell or 0.0)
            self.ledger.count(key, camera.source.is_live, frame.stamp, amount)
        return Event(
            next(self._ids),
            found.kind,
            camera.name,
            round(frame.stamp, 6),
            frame.number,
            found.track_id,
            class_name,
            tuple(found.box),
            line=found.shape if found.direction else None,
            direction=found.direction,
            zone=None if found.direction else found.shape,
            dwell=found.dwell and round(found.dwell, 3),
            snapshot=found.snapshot,
        )

    def _publish(self, entry: _CameraEntry, has_counts: bool = False) -> None:
        if not (broker := self.dispatcher.broker):
            return
        name, is_seeing = entry.camera.name, entry.health.is_seeing
        shown = is_seeing, entry.counts.occupancy, entry.camera.layout
        if has_counts or shown != entry.published:
            entry.published, totals = shown, self.totals(name)
            # What is retained outlasts the run, so a camera that has ended has no occupancy here.
            for zone in () if is_seeing else totals["zones"].values():
                zone["occupancy"] = None
            broker.retain(f"{name}/status", b"online" if is_seeing else b"offline")
            broker.retain(f"{name}/totals", orjson.dumps(totals))

    def _unpublish(self, name: str) -> None:
        if broker := self.dispatcher.broker:
            broker.retain(f"{name}/status", b"")
            broker.retain(f"{name}/totals", b"")

    def _without_former_names(self, message: EventMessage) -> EventMessage:
        """A release stored events under a name and a label that held the camera's token."""
        for entry in self._cameras.values():
            name, source, body = entry.camera.name, entry.camera.source, message.body
            if message.camera == source.former_name:
                body = body.replace(orjson.dumps(message.camera), orjson.dumps(name))
                message = message._replace(camera=name)
            if source.former_label:
                body = body.replace(source.former_label.encode(), source.label.encode())
            message = message._replace(body=body)
        return message
