"""Cuts time into the intervals of an export."""

import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from afss.engine.errors import UsageError

DAY = 86400
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": DAY}


def parse_interval(text: str) -> int:
    match = re.fullmatch(r"(\d{1,6})\s*([smhd])", text.strip().lower())
    seconds = int(match[1]) * _SECONDS_IN[match[2]] if match else 0
    if not seconds or DAY % seconds:
        raise UsageError(f"the interval must divide a day, like 10s, 15m, 1h or 1d, not {text!r}")
    return seconds


def parse_zone(name: str | None) -> tzinfo | None:
    """None stands for this machine's zone."""
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"{name!r} is not a time zone, such as UTC or Europe/Paris") from None


def parse_time(text: str, zone: tzinfo | None) -> float:
    try:
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is not a time, such as 2026-03-01 or 2026-03-01T08:00"
        ) from None


def clock_marks(start: float, interval: int, zone: tzinfo | None) -> Iterator[float]:
    """The Unix times, from the midnight before `start`, at which the local clock is on a mark.

    A mark that daylight saving skips is left out. One that it repeats comes twice, if a whole
    interval lies between the two.
    """
    midnight = datetime.combine(datetime.fromtimestamp(start, zone), time())
    while True:
        # Where the clock skips midnight, the day begins all the same.
        marks = {midnight.replace(tzinfo=zone).timestamp()}
        for offset in range(0, DAY, interval):
            wall = midnight + timedelta(seconds=offset)
            first, second = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
            for mark in (first, second) if second - first >= interval else (first,):
                if datetime.fromtimestamp(mark, zone).replace(tzinfo=None) == wall:
                    marks.add(mark)
        yield from sorted(marks)
        midnight += timedelta(days=1)
