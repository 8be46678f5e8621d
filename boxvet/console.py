"""Notes and progress, always on stderr."""

import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from boxvet.suggestions import with_pasteable_commands

_SECONDS_BETWEEN_LOG_LINES = 20
_FEW_ITEMS = 2000
LIVE_DISPLAY = threading.Lock()
"""Held while a progress bar or live table is on the terminal. Only one fits, so others log plain lines meanwhile."""


def note(text: str) -> None:
    print(with_pasteable_commands(text), file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount done: a bar at a terminal, sparse lines in a log."""
    if total and sys.stderr.isatty() and LIVE_DISPLAY.acquire(blocking=False):
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        try:
            with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
                task = bar.add_task(escape(description), total=total)
                yield lambda amount: bar.advance(task, amount)
        finally:
            LIVE_DISPLAY.release()
        return

    done = 0
    logged_at = time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, logged_at
        done += amount
        if time.monotonic() - logged_at > _SECONDS_BETWEEN_LOG_LINES:
            note(f"{description}: {done} of {total}")
            logged_at = time.monotonic()

    yield advance


def tracked[Item](description: str, items: Collection[Item]) -> Iterator[Item]:
    """The items, with progress if they are many."""
    if len(items) < _FEW_ITEMS:
        yield from items
        return
    with progress(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


def duration(seconds: float) -> str:
    if seconds >= 90 * 60:
        return f"{seconds / 3600:.1f} h"
    return f"{max(1, round(seconds / 60))} min"


def machine_time(seconds: float) -> str:
    """Like `duration`, for what was measured and may be short."""
    return f"{seconds:.0f} s" if seconds < 90 else duration(seconds)
