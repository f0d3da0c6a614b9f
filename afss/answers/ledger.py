"""Keeps totals in memory, and copies them and the outboxes to the store from its own thread."""

import logging
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from afss.answers.outbox import Outbox
from afss.answers.store import LIVE_BUCKET_SECONDS, STORE_FILE, Amount, Key, Span, Store
from afss.engine.errors import AfssError, UsageError, WriteError

_REST_SECONDS, _QUIET_SECONDS = 0.25, 10.0
_MAX_UNSAVED_ROWS = 100_000
_FULL_DISK = ("SQLITE_FULL", "SQLITE_IOERR", "No space", "Disk quota")

log = logging.getLogger("afss")


@dataclass
class _Unsaved:
    totals: defaultdict[Key, Amount] = field(default_factory=lambda: defaultdict(Amount))
    counts: defaultdict[tuple[Key, int], Amount] = field(
        default_factory=lambda: defaultdict(Amount)
    )
    ends: dict[Span, float] = field(default_factory=dict)

    def absorb(self, later: "_Unsaved") -> None:
        for key, amount in later.totals.items():
            self.totals[key] = self.totals[key].plus(amount)
        # Past the limit, that time reads as unwatched. The totals stay right.
        if len(self.counts) + len(self.ends) < _MAX_UNSAVED_ROWS:
            for moment, amount in later.counts.items():
                self.counts[moment] = self.counts[moment].plus(amount)
            self.ends |= later.ends


class Ledger:
    """No call waits for the disk, but `open` and `close`. With no folder, nothing is stored."""

    def __init__(
        self,
        folder: Path | None,
        recordings: Sequence[str],
        outboxes: Mapping[str, Outbox],
        keep_days: float | None,
    ) -> None:
        self._folder, self._recordings = folder, recordings
        self._outboxes, self._keep_days = outboxes, keep_days
        self._totals: defaultdict[tuple[str, bool], dict[Key, Amount]] = defaultdict(dict)
        self._unsaved = _Unsaved()
        self._saved_ids: dict[str, set[str]] = {name: set() for name in outboxes}
        self._lock = threading.Lock()
        self._has_news, self._is_closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_saving, name="ledger", daemon=True)
        self._store: Store | None = None
        self._held = ExitStack()
        self._pruned_before = 0
        self.error: str | None = None

    def open(self, is_needed: bool) -> None:
        """A store that is not needed yet is made when there is something to put in it."""
        if not self._folder:
            return
        try:
            if is_needed or (self._folder / STORE_FILE).exists():
                self._connect(self._folder)
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "sqlite_errorname", None) or getattr(error, "strerror", "")
            if self._recordings or not str(cause).startswith(_FULL_DISK):
                raise WriteError(self._describe(error)) from None
        self._thread.start()

    def count(self, key: Key, when: float, amount: Amount) -> None:
        bucket = LIVE_BUCKET_SECONDS if key.is_live else 1
        moment = key, int(when // bucket * bucket)
        with self._lock:
            self._add_to_total(key, amount)
            if self._folder:
                unsaved = self._unsaved
                unsaved.totals[key] = unsaved.totals[key].plus(amount)
                unsaved.counts[moment] = unsaved.counts[moment].plus(amount)

    def extend(self, span: Span, end: float) -> None:
        if self._folder:
            with self._lock:
                self._unsaved.ends[span] = end

    def totals(self, camera: str, is_live: bool) -> dict[Key, Amount]:
        with self._lock:
            return dict(self._totals[camera, is_live])

    def save_soon(self) -> None:
        self._has_news.set()

    def close(self) -> None:
        self._is_closing.set()
        self._has_news.set()
        if self._thread.is_alive():
            self._thread.join()
        self._held.close()

    def _add_to_total(self, key: Key, amount: Amount) -> None:
        totals = self._totals[key.camera, key.is_live]
        totals[key] = totals.get(key, Amount()).plus(amount)

    def _connect(self, folder: Path) -> Store:
        with ExitStack() as held:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(FileLock(folder / ".answers.lock", 0, thread_local=False))
            except Timeout:
                raise UsageError(
                    f"another run keeps its totals in {folder}; give this one its own events.dir"
                ) from None
            store = Store(folder / STORE_FILE)
            held.callback(store.close)
            with store.connection:
                store.forget_recordings(self._recordings)
            totals, parcels = store.live_totals(), {n: store.parcels(n) for n in self._outboxes}
            self._store, self._held = store, held.pop_all()
        with self._lock:
            for key, amount in totals.items():
                self._add_to_total(key, amount)
        for name, outbox in self._outboxes.items():
            self._saved_ids[name] = {parcel.id for parcel in parcels[name]}
            outbox.put(parcels[name], are_older=True)
        return store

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
                unsaved, self.error = _Unsaved(), None
            except (OSError, sqlite3.Error, AfssError) as error:
                if not self.error:
                    log.error("Counting goes on in memory: %s", self._describe(error))
                self.error = self._describe(error)
            self._is_closing.wait(_REST_SECONDS)

    def _save(self, unsaved: _Unsaved) -> None:
        if not (self._folder and (unsaved.totals or unsaved.ends or self._outboxes)):
            return
        store, saved_ids = self._store or self._connect(self._folder), {}
        limit = self._pruned_before
        if self._keep_days:
            limit = max(limit, int((time.time() - self._keep_days * 86400) // 3600 * 3600))
        with store.connection:
            store.add(unsaved.totals, unsaved.counts)
            store.extend(unsaved.ends, self._pruned_before)
            for name, outbox in self._outboxes.items():
                waiting, saved = outbox.waiting(), self._saved_ids[name]
                saved_ids[name] = {parcel.id for parcel in waiting}
                added = [parcel for parcel in waiting if parcel.id not in saved]
                store.mirror(name, added, saved - saved_ids[name])
            if limit > self._pruned_before:
                store.forget_before(limit)
        self._saved_ids, self._pruned_before = saved_ids, limit

    def _describe(self, error: Exception) -> str:
        cause = getattr(error, "strerror", None) or error
        return f"cannot keep totals in {Path(self._folder or '', STORE_FILE)}: {cause}"
