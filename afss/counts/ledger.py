"""Keeps totals in memory, and copies them and the outboxes to the store from its own thread."""

import logging
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from afss.counts.identity import CameraRecord, Registry, ShapeRecord
from afss.counts.location import StorePlace
from afss.counts.store import LIVE_BUCKET_SECONDS, STORE_FILE, Amount, CountKey, Span, Store
from afss.engine.errors import AfssError, UsageError, WriteError
from afss.engine.system.clock import WallClock
from afss.events.messages import EventMessage
from afss.events.outbox import Outbox

_REST_SECONDS, _QUIET_SECONDS = 0.25, 10.0
_MAX_UNSAVED_ROWS = 100_000
_FULL_DISK = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "No space", "Disk quota")

log = logging.getLogger("afss")


@dataclass
class _Unsaved:
    records: dict[tuple[type, int], CameraRecord | ShapeRecord] = field(default_factory=dict)
    forgotten: set[int] = field(default_factory=set)
    totals: defaultdict[CountKey, Amount] = field(default_factory=lambda: defaultdict(Amount))
    counts: defaultdict[tuple[CountKey, int], Amount] = field(
        default_factory=lambda: defaultdict(Amount)
    )
    ends: dict[Span, float] = field(default_factory=dict)
    extents: dict[int, tuple[float, float]] = field(default_factory=dict)

    def widen(self, camera: int, times: Sequence[float]) -> None:
        times = (*times, *self.extents.get(camera, ()))
        self.extents[camera] = min(times), max(times)

    def absorb(self, later: "_Unsaved") -> None:
        self.records |= later.records
        self.forgotten |= later.forgotten
        for key, amount in later.totals.items():
            self.totals[key] = self.totals[key].plus(amount)
        for camera, extent in later.extents.items():
            self.widen(camera, extent)
        # Past the limit, that time reads as unwatched. The totals stay right.
        if len(self.counts) + len(self.ends) < _MAX_UNSAVED_ROWS:
            for row, amount in later.counts.items():
                self.counts[row] = self.counts[row].plus(amount)
            self.ends |= later.ends


class Ledger:
    """No call waits for the disk, but `open` and `close`. With no place, nothing is stored."""

    def __init__(
        self,
        place: StorePlace | None,
        site: str | None,
        outboxes: Mapping[str, Outbox],
        keep_days: float | None,
    ) -> None:
        self._place, self._site = place, site
        self._outboxes, self._keep_days = outboxes, keep_days
        self._registry = Registry(site, [], [])
        self._totals: defaultdict[int, dict[CountKey, Amount]] = defaultdict(dict)
        self._unsaved = _Unsaved()
        self._saved_ids: dict[str, set[str]] = {name: set() for name in outboxes}
        self._lock = threading.Lock()
        self._has_news, self._is_closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_saving, name="ledger", daemon=True)
        self._store: Store | None = None
        self._held = ExitStack()
        self._clock, self._pruned_before = WallClock(), 0
        self.error: str | None = None
        self.unsaved_counts = 0
        """How many crossings, entries and exits the latest attempt left in memory only."""

    def open(
        self,
        is_needed: bool,
        may_wait_for_room: bool,
        revise: Callable[[EventMessage], EventMessage],
    ) -> None:
        """A store that is not needed yet is made when there is something to put in it.

        `revise` brings the events that an earlier run left undelivered up to date.
        """
        if not (place := self._place):
            return
        try:
            try:
                if is_needed or place.has_store:
                    self._load(self._connect(place), revise)
            except (OSError, sqlite3.Error) as error:
                cause = getattr(error, "sqlite_errorname", None) or getattr(error, "strerror", "")
                if not (may_wait_for_room and str(cause).startswith(_FULL_DISK)):
                    raise
                if place.has_store:
                    with closing(Store(place.folder / STORE_FILE, read_only=True)) as store:
                        self._load(store, revise)
        except (OSError, sqlite3.Error) as error:
            raise WriteError(self._describe(error)) from None
        self._thread.start()

    @contextmanager
    def registry(self) -> Iterator[Registry]:
        """What is changed in it is saved no later than the first count that depends on it."""
        with self._lock:
            registry = self._registry
            yield registry
            if self._place and (registry.changed or registry.forgotten):
                self._unsaved.records |= {(type(r), r.id): copy(r) for r in registry.changed}
                self._unsaved.forgotten |= registry.forgotten
                self.save_soon()
            registry.changed, registry.forgotten = set(), set()

    def count(self, key: CountKey, is_live: bool, when: float, amount: Amount) -> None:
        bucket = LIVE_BUCKET_SECONDS if is_live else 1
        row = key, int(when // bucket * bucket)
        with self._lock:
            self._add_to_total(key, amount)
            if self._place:
                unsaved = self._unsaved
                unsaved.totals[key] = unsaved.totals[key].plus(amount)
                unsaved.counts[row] = unsaved.counts[row].plus(amount)

    def extend(self, span: Span, end: float) -> None:
        if self._place:
            with self._lock:
                self._unsaved.ends[span] = end

    def note_frames(self, camera: int, times: Sequence[float]) -> None:
        """Watched or not, they are within what an export covers."""
        if self._place:
            with self._lock:
                self._unsaved.widen(camera, times)

    def totals(self, shape: int) -> dict[CountKey, Amount]:
        with self._lock:
            return dict(self._totals.get(shape, {}))

    def save_soon(self) -> None:
        self._has_news.set()

    def close(self) -> None:
        self._is_closing.set()
        self._has_news.set()
        if self._thread.is_alive():
            self._thread.join()
        self._held.close()

    def _add_to_total(self, key: CountKey, amount: Amount) -> None:
        totals = self._totals[key.shape]
        totals[key] = totals.get(key, Amount()).plus(amount)

    def _connect(self, place: StorePlace) -> Store:
        with ExitStack() as held:
            place.folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(FileLock(place.folder / ".answers.lock", 0, thread_local=False))
            except Timeout:
                raise UsageError(
                    f"another run keeps its totals in {place.folder}; "
                    "give this one its own events.dir"
                ) from None
            place.prepare()
            store = Store(place.folder / STORE_FILE)
            held.callback(store.close)
            self._store, self._held = store, held.pop_all()
        return store

    def _load(self, store: Store, revise: Callable[[EventMessage], EventMessage]) -> None:
        self._registry = Registry(self._site, store.cameras(), store.shapes())
        for key, amount in store.live_totals().items():
            self._add_to_total(key, amount)
        for name, outbox in self._outboxes.items():
            messages = store.messages(name)
            self._saved_ids[name] = {message.id for message in messages}
            outbox.put(list(map(revise, messages)), are_older=True)

    def _keep_saving(self) -> None:
        unsaved, is_last = _Unsaved(), False
        while not is_last:
            self._has_news.wait(_QUIET_SECONDS)
            self._has_news.clear()
            is_last = self._is_closing.is_set()
            with self._lock:
                latest, self._unsaved = self._unsaved, _Unsaved()
            unsaved.absorb(latest)
            try:
                self._save(unsaved)
                if self.error:
                    log.warning("Totals are saved again")
                unsaved, self.error = _Unsaved(), None
            except (OSError, sqlite3.Error, AfssError) as error:
                if not self.error:
                    log.error("Counting goes on in memory: %s", self._describe(error))
                self.error = self._describe(error)
            self.unsaved_counts = sum(amount.number for amount in unsaved.totals.values())
            self._is_closing.wait(_REST_SECONDS)

    def _save(self, unsaved: _Unsaved) -> None:
        if not (self._place and (unsaved != _Unsaved() or self._outboxes)):
            return
        store, saved_ids = self._store or self._connect(self._place), {}
        limit = self._pruned_before
        if self._keep_days:
            oldest = self._clock.cautious_now() - self._keep_days * 86400
            limit = max(limit, int(oldest // 3600 * 3600))
        with store.connection:
            store.forget(unsaved.forgotten)
            store.register(unsaved.records.values())
            store.add(unsaved.totals, unsaved.counts)
            store.extend(unsaved.ends, self._pruned_before)
            store.widen(unsaved.extents)
            for name, outbox in self._outboxes.items():
                waiting, saved = outbox.waiting(), self._saved_ids[name]
                saved_ids[name] = {message.id for message in waiting}
                added = [message for message in waiting if message.id not in saved]
                store.mirror(name, added, saved - saved_ids[name])
            if limit > self._pruned_before:
                store.forget_before(limit)
        self._saved_ids, self._pruned_before = saved_ids, limit

    def _describe(self, error: Exception) -> str:
        cause = getattr(error, "strerror", None) or error
        folder = self._place.folder if self._place else ""
        return f"cannot keep totals in {Path(folder, STORE_FILE)}: {cause}"
