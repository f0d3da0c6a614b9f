"""Turns what cameras report into events and totals."""

import logging
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import orjson

from afss.answers.delivery import Delivery
from afss.answers.events import Event
from afss.answers.ledger import Ledger
from afss.answers.outbox import Outbox
from afss.answers.places import store_folder
from afss.answers.store import LINE_MEASURES, ZONE_MEASURES, Amount, Key, Span
from afss.config import Config
from afss.engine.analytics.layout import Occurrence
from afss.engine.camera import Camera
from afss.engine.errors import WriteError
from afss.engine.feeds.batch import Condition, State
from afss.engine.pipeline import Outcome
from afss.outputs.event_files import EventFiles

_MEASURE_OF = {"zone_entry": "entries", "zone_exit": "exits"}
_MAX_WATCHED_GAP_SECONDS = 3.0
# How long the end of a run waits for delivery: after a stop, and after the last recording.
_STOP_SECONDS, _FINISH_SECONDS = 2.0, 60.0

log = logging.getLogger("afss")


@dataclass(slots=True)
class _Followed:
    camera: Camera
    state: State = State.WAITING
    is_offline: bool = False
    occupancy: dict[str, int] = field(default_factory=dict)
    span: Span | None = None
    watched_until: float = 0.0


class Answers:
    """`totals` and `deliveries` may be called from any thread, and the rest from the run's own."""

    def __init__(self, config: Config, classes: Sequence[str], cameras: Sequence[Camera]) -> None:
        self._classes = classes
        self._cameras = {camera.name: _Followed(camera) for camera in cameras}
        self._ids = map(f"{secrets.token_hex(8)}-{{}}".format, count(1))
        self._files = config.output.dir and EventFiles(config.output.dir, config.output)
        self._delivery = Delivery(config)
        self._started: list[Outbox] = []
        self.folder = store_folder(config, cameras)
        """Where totals and undelivered events are kept."""
        self._recordings = [camera.name for camera in cameras if not camera.source.is_live]
        self._ledger = Ledger(
            self.folder, self._recordings, self._delivery.outboxes, config.events.keep_days
        )

    def open(self) -> None:
        """Called once the results folder, if there is one, exists and is locked."""
        layouts = [followed.camera.layout for followed in self._cameras.values()]
        outboxes = self._delivery.outboxes.values()
        self._ledger.open(bool(outboxes) or any(item.lines or item.zones for item in layouts))
        for outbox in outboxes:
            outbox.start(self._ledger.save_soon)
            self._started.append(outbox)

    def take(self, camera: Camera, condition: Condition, outcome: Outcome | None) -> list[Event]:
        """Called for every report, each exactly once and each camera's in order."""
        followed = self._cameras.setdefault(camera.name, _Followed(camera))
        shown = followed.state, followed.occupancy
        if is_redrawn := camera is not followed.camera:
            followed.camera, followed.span = camera, None
        changes, events = self._note_condition(followed, condition), []
        if outcome:
            self._note_watching(followed, outcome)
            followed.occupancy = outcome.findings.occupancy
            events = [self._record(camera, found) for found in outcome.findings.occurrences]
        if followed.is_offline or condition.state.is_final:
            followed.span = None
        events = events + changes if followed.is_offline else changes + events
        if events:
            self._delivery.post(events)
            if self._started or any(event.line or event.zone for event in events):
                self._ledger.save_soon()
        if self._files and (events or condition.state is State.FINISHED):
            self._files.write(camera, events)
        if events or is_redrawn or shown != (followed.state, followed.occupancy):
            self._show(followed)
        return events

    def totals(self, camera: str) -> dict[str, Any]:
        """`{"lines": {name: {direction: {class: n}}}, "zones": {name: {"occupancy": n,
        "entries": {class: n}, "exits": {class: n}, "mean_dwell": seconds}}}`

        The directions are "in" and "out". `mean_dwell` is None until something has left.
        """
        if not (followed := self._cameras.get(camera)):
            return {"lines": {}, "zones": {}}
        layout, occupancy = followed.camera.layout, followed.occupancy
        lines: dict[str, Any] = {s.name: {m: {} for m in LINE_MEASURES} for s in layout.lines}
        zones: dict[str, Any] = {s.name: {m: {} for m in ZONE_MEASURES} for s in layout.zones}
        stays = dict.fromkeys(zones, Amount())
        for key, amount in self._ledger.totals(camera, followed.camera.source.is_live).items():
            if shape := (lines if key.measure in LINE_MEASURES else zones).get(key.shape):
                shape[key.measure][key.class_name] = amount.number
                if key.measure == "exits":
                    stays[key.shape] = stays[key.shape].plus(amount)
        for name, (exits, dwell) in stays.items():
            zones[name]["occupancy"] = occupancy.get(name, 0)
            zones[name]["mean_dwell"] = round(dwell / exits, 3) if exits else None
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
            for name, outbox in self._delivery.outboxes.items()
        }

    def close(self) -> None:
        """Called at the end of the run, even if `open` was not."""
        states = {followed.state for followed in self._cameras.values()}
        is_finished = states <= {State.FINISHED, State.FAILED}
        seconds = _FINISH_SECONDS if is_finished and self._recordings else _STOP_SECONDS
        deadline = time.monotonic() + seconds
        try:
            for outbox in self._started:
                outbox.close(max(deadline - time.monotonic(), 0))
                if left := len(outbox.waiting()):
                    fate = f"wait in {self.folder} for the next run" if self.folder else "are lost"
                    log.warning("%d events did not reach %s, and %s", left, outbox, fate)
        finally:
            self._ledger.close()
        if self._ledger.error and self._recordings:
            raise WriteError(self._ledger.error)

    def _note_condition(self, followed: _Followed, condition: Condition) -> list[Event]:
        state = followed.state = condition.state
        is_offline = state in (State.OFFLINE, State.FAILED) and followed.camera.source.is_live
        if is_offline == followed.is_offline or not (is_offline or state is State.RUNNING):
            return []
        followed.is_offline, name = is_offline, followed.camera.name
        kind = "camera_offline" if is_offline else "camera_online"
        return [Event(next(self._ids), kind, name, round(time.time(), 6), reason=condition.error)]

    def _note_watching(self, followed: _Followed, outcome: Outcome) -> None:
        camera, layout = followed.camera, followed.camera.layout
        if outcome.detector_error or not (layout.lines or layout.zones):
            followed.span = None
            return
        is_live, span = camera.source.is_live, followed.span
        max_gap = max(_MAX_WATCHED_GAP_SECONDS, 2 / (camera.max_fps or 1))
        for moment in outcome.settled.moments:
            if not span or (is_live and not 0 <= moment.stamp - followed.watched_until <= max_gap):
                if span:
                    self._ledger.extend(span, followed.watched_until)
                names = [[shape.name for shape in kind] for kind in (layout.lines, layout.zones)]
                span = Span(camera.name, is_live, moment.stamp, orjson.dumps(names).decode())
            followed.watched_until = moment.stamp
        if span:
            self._ledger.extend(span, followed.watched_until)
        followed.span = span

    def _record(self, camera: Camera, found: Occurrence) -> Event:
        class_name, moment = self._classes[found.class_index], found.moment
        if found.shape:
            measure = found.direction or _MEASURE_OF[found.kind]
            key = Key(camera.name, camera.source.is_live, found.shape, measure, class_name)
            self._ledger.count(key, moment.stamp, Amount(1, found.dwell or 0.0))
        return Event(
            next(self._ids),
            found.kind,
            camera.name,
            round(moment.stamp, 6),
            moment.number,
            found.track_id,
            class_name,
            tuple(found.box),
            line=found.shape if found.direction else None,
            direction=found.direction,
            zone=None if found.direction else found.shape,
            dwell=found.dwell and round(found.dwell, 3),
            snapshot=found.snapshot,
        )

    def _show(self, followed: _Followed) -> None:
        if broker := self._delivery.broker:
            name, is_online = followed.camera.name, followed.state is State.RUNNING
            broker.retain(f"{name}/status", b"online" if is_online else b"offline")
            broker.retain(f"{name}/totals", orjson.dumps(self.totals(name)))
