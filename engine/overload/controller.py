"""The node's side of overload control. It lives in the scheduler, which all cameras share."""

from statistics import fmean, median

from afss.engine.overload.budget import Budget
from afss.engine.overload.load import Allowance, LoadReport
from afss.engine.overload.shedding import Shedder

REVIEW_SECONDS = 0.5
# A camera that no report has named for this long no longer counts.
_FORGET_SECONDS = 3.0


class LoadController:
    def __init__(self) -> None:
        self._budget, self._shedder = Budget(), Shedder()
        self._cameras: dict[str, tuple[float, float]] = {}
        """The priority of each, and when it was last named."""
        self._reports: list[LoadReport] = []
        self._reviewed_at: float | None = None
        self._allowance = Allowance()

    def answer(self, report: LoadReport, now: float) -> Allowance:
        self._cameras |= {name: (priority, now) for name, priority in report.priorities.items()}
        self._reports.append(report)
        if self._reviewed_at is None:
            self._reviewed_at = now
        elif now - self._reviewed_at >= 0.9 * REVIEW_SECONDS:
            self._review(now, now - self._reviewed_at)
            self._reviewed_at, self._reports = now, []
        return self._allowance

    def _review(self, now: float, elapsed: float) -> None:
        reports = self._reports
        self._cameras = {
            name: camera
            for name, camera in self._cameras.items()
            if now - camera[1] < _FORGET_SECONDS
        }
        priorities = {name: priority for name, (priority, _) in self._cameras.items()}
        lags = [lag for report in reports for lag in report.lags]
        passes = sum(report.passes for report in reports)
        spent = sum(report.detector_seconds for report in reports)
        # Giving up cameras would not make a slow model faster.
        own_lag = max(fmean(lags) - spent / len(lags), 0) if lags else None
        order = self._shedder.review(priorities, own_lag, now)
        running = [priority for name, priority in priorities.items() if name not in order.paused]
        self._budget.note_passes(passes, spent)
        tariff = self._budget.review(
            running, median(lags or [0]), elapsed, reports[-1].detector_cores
        )
        self._allowance = Allowance(tariff, order)
