"""Improves the boxes in a process of its own, at the lowest priority, so that neither pulls nor annotators wait."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence

from boxvet.console import note
from boxvet.cores import core_count
from boxvet.labeling.improve import describe_trial, improve_pool, is_worth_improving
from boxvet.workspace import Workspace

_NICENESS = 19  # The lowest priority.


class BackgroundImprover:
    """The process ends with the block, or with this one. What it had finished is kept."""

    def __init__(self, workspace: Workspace, pools: Sequence[str]) -> None:
        self._workspace = workspace
        self._pools = pools
        self._log = workspace.root / "teachers" / "improving.txt"
        self._process: subprocess.Popen[bytes] | None = None
        self._is_on = workspace.config.improve.in_background
        self._trials_told = {pool: len(workspace.ledger.trials.of_pool(pool)) for pool in workspace.pools(pools)}
        self._counts_when_asked: object = None

    def __enter__(self) -> BackgroundImprover:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.communicate()

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def tend(self) -> None:
        """Call after each pull. It tells of the trials that have ended, and starts those that are due."""
        pools = self._workspace.pools(self._pools)
        self._tell_of_trials(pools)
        if self._process and not self.is_running:
            self._process.communicate()
            if self._process.returncode:
                note(f"Improving the boxes has stopped, and the audit goes on. The log is {self._log}")
                self._is_on = False
            self._process = None
        counts = [self._workspace.ledger.members.state_counts(pool) for pool in pools]
        if self._is_on and self._process is None and counts != self._counts_when_asked:
            self._counts_when_asked = counts
            if worthwhile := [pool for pool in pools if is_worth_improving(self._workspace, pool)]:
                self._start(worthwhile)

    def _tell_of_trials(self, pools: Sequence[str]) -> None:
        for pool in pools:
            trials = self._workspace.ledger.trials.of_pool(pool)
            for trial in trials[self._trials_told.get(pool, 0) :]:
                if trial.adopted or trial.failure:
                    note(f"{pool}: {describe_trial(trial._asdict())}")
            self._trials_told[pool] = len(trials)

    def _start(self, pools: Sequence[str]) -> None:
        if not self._log.exists():
            note(
                f"Looking for better boxes in the background. That may download {_models(self._workspace)}. "
                f"The log is {self._log}"
            )
        self._log.parent.mkdir(exist_ok=True)
        # One core stays free for the server, since threads that wait for a busy core slow each other many times over.
        threads = {"OMP_NUM_THREADS": str(max(1, core_count() - 1))}
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(_NICENESS), str(self._workspace.root), *pools],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=threads | os.environ,
            )


def _models(workspace: Workspace) -> str:
    return f"{workspace.config.improve.encoder} and {workspace.config.improve.segmenter}"


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Blocks until the parent closes the pipe or dies.
    os._exit(0)


def _main(niceness: str, root: str, *pools: str) -> None:
    os.nice(int(niceness))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with Workspace(root) as workspace:
        # The pools take turns, so that a slow trial in one does not hold up the quick ones in another.
        running = {pool: improve_pool(workspace, pool) for pool in pools}
        while running:
            for pool, trials in list(running.items()):
                if trial := next(trials, None):
                    note(f"{pool}: {describe_trial(trial._asdict())}")
                else:
                    del running[pool]


if __name__ == "__main__":
    _main(*sys.argv[1:])
