"""How a study is going: a live table at a terminal, and a line now and then in a log."""

import sys
import time
from dataclasses import dataclass

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from boxvet.console import LIVE_DISPLAY, duration, note
from boxvet.models.yolo.jobs import Epoch

_SECONDS_BETWEEN_LOG_LINES = 60
_SECONDS_FOR_A_BAR_TO_END = 10


@dataclass
class _Line:
    title: str
    place: str
    images: int
    epoch: Epoch | None = None


class Board:
    """The times left are upper bounds: they assume that no run stops early."""

    def __init__(self, epochs: int) -> None:
        self._epochs = epochs
        self._logged_at = time.monotonic()
        self._lines: dict[str, _Line] = {}
        self._seconds_per_image: float | None = None
        self._live = Live(console=Console(stderr=True), transient=True, redirect_stdout=False, auto_refresh=False)

    def __enter__(self) -> Board:
        if sys.stderr.isatty() and LIVE_DISPLAY.acquire(timeout=_SECONDS_FOR_A_BAR_TO_END):
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live.is_started:
            self._live.stop()
            LIVE_DISPLAY.release()

    def begin(self, name: str, title: str, place: str, images: int) -> None:
        self._lines[name] = _Line(title, place, images)

    def advance(self, name: str, epoch: Epoch) -> None:
        self._lines[name].epoch = epoch
        self._seconds_per_image = epoch.seconds / self._lines[name].images

    def end(self, name: str) -> None:
        del self._lines[name]

    def _seconds_left(self, line: _Line) -> float:
        if line.epoch:
            return line.epoch.seconds * (self._epochs - line.epoch.number)
        return self._epochs * line.images * (self._seconds_per_image or 0)

    def show(self, done: int, failed: int, waiting_images: list[int]) -> None:
        """`waiting_images` has the size of each run that has not begun."""
        total = done + failed + len(self._lines) + len(waiting_images)
        summary = f"{done} of {total} runs done"
        if failed:
            summary += f", {failed} failed"
        if self._seconds_per_image and self._lines:
            running = [self._seconds_left(line) for line in self._lines.values()]
            waiting = self._epochs * self._seconds_per_image * sum(waiting_images)
            evenly_shared = (sum(running) + waiting) / len(running)
            seconds_left = max(*running, evenly_shared)
            summary += f"; up to about {duration(seconds_left)} left"
        epochs = [f"{line.epoch.number if line.epoch else 0} of {self._epochs}" for line in self._lines.values()]
        if self._live.is_started:
            table = Table("run", "on", "epoch", "val mAP", "left", box=None, caption=summary, caption_justify="left")
            for line, count in zip(self._lines.values(), epochs, strict=True):
                state = (f"{line.epoch.val_map:.3f}", duration(self._seconds_left(line))) if line.epoch else ()
                table.add_row(Text(line.title), line.place, count, *state)
            self._live.update(table, refresh=True)
        elif self._lines and time.monotonic() - self._logged_at > _SECONDS_BETWEEN_LOG_LINES:
            note(f"{summary}. Epochs of those running: {', '.join(epochs)}.")
            self._logged_at = time.monotonic()
