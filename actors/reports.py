"""What a capture actor tells the driver of its cameras."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field, replace

from afss.engine.capture.feed import FeedStatus
from afss.engine.pipeline import BatchOutcome

_MAX_UNCOLLECTED = 32
_COLLECT_SECONDS = 0.25


@dataclass(slots=True)
class Report:
    camera: str
    status: FeedStatus
    outcome: BatchOutcome | None = None
    cpu_seconds: dict[str, float] = field(default_factory=dict)


class ReportQueue:
    """Reports wait here for the driver. A camera with too many waits too."""

    def __init__(self) -> None:
        self._reports: list[Report] = []
        self._counts: Counter[str] = Counter()
        self._due = 0.0
        self._changed = threading.Condition()

    def put(self, report: Report, may_wait: float) -> None:
        """Reports that may wait travel together, which saves calls."""
        with self._changed:
            self._changed.wait_for(lambda: self._counts[report.camera] < _MAX_UNCOLLECTED)
            self._counts[report.camera] += 1
            is_full = self._counts[report.camera] == _MAX_UNCOLLECTED
            due = time.monotonic() + (0 if is_full else may_wait)
            self._reports.append(report)
            if due < self._due or len(self._reports) == 1:
                self._due = due
                self._changed.notify_all()

    def take(self) -> list[Report]:
        with self._changed:
            self._changed.wait_for(lambda: self._reports, _COLLECT_SECONDS)
            while self._reports and (wait := self._due - time.monotonic()) > 0:
                self._changed.wait(wait)
            reports, self._reports = self._reports, []
            self._counts.clear()
            self._changed.notify_all()
        # Only a camera's latest checkpoint is of use, and they are most of the bytes.
        latest = {report.camera: report.outcome for report in reports if report.outcome}
        for report in reports:
            if report.outcome and report.outcome is not latest[report.camera]:
                report.outcome = replace(
                    report.outcome, checkpoint=latest[report.camera].checkpoint
                )
        return reports
