"""A run as the terminal shows it: progress, notices and a closing summary."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from afss.api import open_session
from afss.config.settings import Config
from afss.engine.errors import SourceError
from afss.engine.records import Action
from afss.engine.system.files import unused_path
from afss.engine.video.state import State
from afss.run.session import Session
from afss.run.site import OPENING_FILES

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_MAX_TABLE_ROWS = 40
# A log gets a line of progress now and then, where a terminal gets a bar.
_REFRESH_SECONDS, _LOG_LINE_SECONDS = 0.5, 60.0

errors = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_error = record.levelno >= logging.ERROR
        prefix, style = ("Error: ", "red") if is_error else ("", "yellow")
        errors.print(f"{prefix}{record.getMessage()}", style=style)


def run_in_terminal(config: Config) -> int:
    """Returns the exit status."""
    log = logging.getLogger("afss")
    log.handlers, log.propagate = [_Notices()], False
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        session = _prepared(config)
    except KeyboardInterrupt:
        return 0
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: session.stop())
    try:
        with _progress_of(session):
            for _ in session.events():
                pass
    except SourceError:
        # Each was shown when it happened.
        return 1
    finally:
        if any(status.state is not State.WAITING for status in session.cameras.values()):
            _print_summary(session)
    return 0


def _bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=errors,
        transient=True,
        refresh_per_second=1 / _REFRESH_SECONDS,
        disable=not errors.is_terminal,
    )


def _prepared(config: Config) -> Session:
    with _bar() as bar:
        task = bar.add_task("Starting", total=1, visible=False)
        unlogged = {OPENING_FILES, "Preparing the model"}

        def show(step: str, done: float) -> None:
            bar.update(task, description=step, completed=done, visible=True)
            if not errors.is_terminal and step not in unlogged:
                errors.print(f"{step} (first use of this model)")
            unlogged.add(step)

        return open_session(config, show, folder_for_files=unused_path("results"))


@contextmanager
def _progress_of(session: Session) -> Iterator[None]:
    done = threading.Event()
    expected = [
        status.expected_frames for status in session.cameras.values() if not status.has_failed
    ]
    total = sum(filter(None, expected)) if all(expected) else None

    def refresh() -> None:
        while not done.wait(_REFRESH_SECONDS if errors.is_terminal else _LOG_LINE_SECONDS):
            statuses = list(session.cameras.values())
            frames, drops = sum(s.frames for s in statuses), sum(s.drops for s in statuses)
            states = [status.state for status in statuses]
            parts = [f"{states.count(state)} {state}" for state in State if state in states]
            text = f"{', '.join(parts)}; {frames} frames" + (f", {drops} dropped" if drops else "")
            bar.update(task, description=text, completed=frames)
            if not errors.is_terminal:
                errors.print(text)

    with _bar() as bar:
        task = bar.add_task("Starting", total=total)
        threading.Thread(target=refresh, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def _print_summary(session: Session) -> None:
    table = Table("Camera", "State", box=None, pad_edge=False)
    for heading in ("Frames", *Action, "Dropped"):
        table.add_column(heading, justify="right")
    statuses = sorted(session.cameras.values(), key=lambda status: not status.has_failed)
    for status in statuses[:_MAX_TABLE_ROWS]:
        shares = (f"{status.actions[action] / (status.frames or 1):.0%}" for action in Action)
        table.add_row(
            Text(status.name), status.state, str(status.frames), *shares, str(status.drops)
        )
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(table)
    if len(statuses) > _MAX_TABLE_ROWS:
        console.print(f"and {len(statuses) - _MAX_TABLE_ROWS} more cameras")
    video, model = sum(status.video_seconds for status in statuses), session.model
    lines = [
        f"{video:.0f} s of video in {session.summary['seconds']:.1f} s, "
        f"with {model.name} ({model.precision}).",
        f"Results: {session.site.folder.path}"
        if session.site.folder
        else "Nothing was recorded; add --out DIR.",
    ]
    for status in statuses[:_MAX_TABLE_ROWS]:
        if (unwatched := status.video_seconds - status.health.watched_seconds) >= 1:
            lines.append(f"{unwatched:.0f} s of {status.name} were not watched.")
    console.print("\n".join(lines), soft_wrap=True)
