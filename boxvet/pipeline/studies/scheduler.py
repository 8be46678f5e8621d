"""Works through a study's cells. It alone writes the ledger."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.sync.in_hand import count_in_hand
from boxvet.models.runtime.process import cause_of
from boxvet.models.yolo.jobs import CHECKPOINT, Epoch, Trained
from boxvet.pipeline.studies.board import Board
from boxvet.pipeline.studies.designs import Cell, Design
from boxvet.pipeline.studies.executors.protocol import Executor, Interrupted, News
from boxvet.pipeline.studies.mixes import Mixer
from boxvet.pipeline.studies.results import write_results
from boxvet.pipeline.studies.runs import Run, Runs

_TICK, _SECONDS_BETWEEN_LOOKS = 0.5, 2


@dataclass(frozen=True)
class Failure:
    run: str
    """Its title."""
    cause: str
    log: str


class Scheduler:
    def __init__(self, runs: Runs, design: Design, generators: list[str], is_pulling: bool) -> None:
        self._is_pulling = is_pulling
        self._runs, self._design, self._workspace = runs, design, runs.workspace
        self._unexpanded = list(generators)
        self._waiting: list[Cell] = []
        self._running: dict[str, tuple[Run, ExitStack]] = {}
        self._failed_runs: set[str] = set()
        self._elsewhere: set[str] = set()
        self.failures: list[Failure] = []
        self.entered: set[int] = set()
        """The numbers of the finished cells."""

    def is_finished(self) -> bool:
        """Also enters the cells whose runs were done before."""
        self._expand_audited()
        return not (self._unexpanded or self._waiting or self._running)

    def run(self, executor: Executor, board: Board, on_open_audit: Callable[[], None]) -> None:
        """`on_open_audit` is called when nothing can be done until an audit ends. It may raise."""
        next_look = 0.0
        try:
            while self._unexpanded or self._waiting or self._running:
                if time.monotonic() >= next_look and executor.has_room():
                    self._expand_audited()
                    self._start_what_fits(executor, board)
                    if not self._running and self._open_pools():
                        on_open_audit()
                    next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
                    continue
                for name, news in executor.wait(_TICK):
                    self._take_news(name, news, board)
                    if not isinstance(news, Epoch):
                        # A run has ended, so another may start at once.
                        next_look = 0.0
                sizes = [cell.stages[-1].real + cell.stages[-1].added for cell in self._waiting]
                board.show(len(self.entered), len(self.failures), sizes)
        finally:
            # First, so that no other command takes over a folder that is still being written.
            executor.close()
            for _, lock in self._running.values():
                lock.close()

    def _is_open(self, pool: str) -> bool:
        if images_left(self._workspace, pool):
            return True
        # A bound can end an audit while people still have a task open. Their answers would outdate a run at once.
        return self._is_pulling and bool(count_in_hand(self._workspace, pool))

    def _open_pools(self) -> set[str]:
        wanted = {*self._unexpanded, *(cell.generator for cell in self._waiting)}
        return {pool for pool in wanted if self._is_open(pool)}

    def _expand_audited(self) -> None:
        for generator in list(self._unexpanded):
            if self._is_open(generator):
                continue
            # A pull that is under way may yet reopen the audit.
            with self._workspace.lock_pool(generator):
                if not self._is_open(generator):
                    mixer = Mixer(self._workspace)
                    for cell in self._design.cells(generator, mixer.available(generator)):
                        if (run := self._runs.resolve(cell, mixer)) and run.is_done:
                            self.entered.add(self._runs.enter_cell(run))
                        else:
                            self._waiting.append(cell)
                    self._unexpanded.remove(generator)
                    self._waiting.sort(key=self._design.priority)

    def _start_what_fits(self, executor: Executor, board: Board) -> None:
        open_pools, mixer = self._open_pools(), Mixer(self._workspace)
        for cell in list(self._waiting):
            if not executor.has_room():
                return
            if cell.generator not in open_pools and self._try(cell, mixer, executor, board):
                self._waiting.remove(cell)

    def _try(self, cell: Cell, mixer: Mixer, executor: Executor, board: Board) -> bool:
        """Whether the cell has stopped waiting."""
        with self._workspace.lock_pool(cell.generator):
            if self._is_open(cell.generator):
                return False
            run = self._runs.resolve(cell, mixer)
        if run is None:
            # A pool that came out too small still trains the ratios that it can. It is refused at the end.
            return True
        if run.is_done:
            self.entered.add(self._runs.enter_cell(run))
            return True
        if (earlier := cell.earlier()) and (before := self._runs.resolve(earlier, mixer)) and not before.is_done:
            if before.id in self._failed_runs:
                self._fail(run, "The run that it starts from failed.", before)
                return True
            if before.id not in self._running and earlier not in self._waiting:
                # A label changed after that one was trained.
                self._waiting.append(earlier)
            return False
        if run.id in self._failed_runs:
            return True
        lock = ExitStack()
        if run.id in self._running:
            return False
        if not lock.enter_context(self._workspace.try_lock(f"run-{run.id}")):
            if run.id not in self._elsewhere:
                self._elsewhere.add(run.id)
                note(f"Another boxvet command is training {cell.title}; its result will be used.")
            return False
        # Another command may have finished it between the look at the ledger and the lock.
        if self._workspace.ledger.runs.find(run.id):
            lock.close()
            return False
        folder, images = self._runs.folder(run), len(run.training.splits["train"])
        verb = "Resuming" if (folder / CHECKPOINT).exists() else "Training"
        note(f"{verb} {cell.title}, on {images} images; the log is {folder / 'log.txt'}")
        try:
            place = executor.start(run.id, run.training, folder)
        except (OSError, BoxvetError) as error:
            with lock:
                self._fail(run, str(error), run)
            return True
        self._running[run.id] = (run, lock)
        board.begin(run.id, cell.title, place, images)
        return True

    def _take_news(self, name: str, news: News, board: Board) -> None:
        if isinstance(news, Epoch):
            board.advance(name, news)
            return
        board.end(name)
        run, lock = self._running.pop(name)
        with lock:
            if isinstance(news, Trained):
                try:
                    self._runs.finish(run, news)
                    self.entered.add(self._runs.enter_cell(run))
                except (OSError, sqlite3.Error) as error:
                    self._fail(run, f"Its results could not be saved: {error}", run)
                # It is written once more at the end, where a failure stops no run.
                with suppress(OSError):
                    write_results(self._workspace)
            elif isinstance(news, Interrupted):
                note(f"{run.cell.title} will be started again: {news.cause}.")
                self._waiting.insert(0, run.cell)
            else:
                self._fail(run, cause_of(news), run)

    def _fail(self, run: Run, cause: str, logged_by: Run) -> None:
        self._failed_runs.add(run.id)
        self.failures.append(Failure(run.cell.title, cause, str(self._runs.folder(logged_by) / "log.txt")))
        note(f"{run.cell.title} failed: {cause}")
