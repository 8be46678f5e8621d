"""Trains a study, waiting for its audits if asked."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from boxvet.console import note
from boxvet.errors import BoxvetError, StudioUnavailable
from boxvet.pipeline.audit.answers import pull_reviewed, watch
from boxvet.pipeline.studies.board import Board
from boxvet.pipeline.studies.mixes import check_audited
from boxvet.pipeline.studies.results import Row, rows_of_cells, write_results
from boxvet.pipeline.studies.scheduler import Failure, Scheduler
from boxvet.pipeline.studies.study import Study
from boxvet.workspace import Workspace


class RunsFailed(BoxvetError):
    """Raised once all other runs are done. `rows` has their results."""

    def __init__(self, rows: list[Row], failures: list[Failure]) -> None:
        lines = [f"{failure.run}: {failure.cause}\n    Its log is {failure.log}" for failure in failures]
        headline = f"{len(failures)} runs failed and {len(rows)} are done. The same command tries these again:"
        super().__init__("\n  ".join([headline, *lines]))
        self.rows = rows
        self.failures = failures


def train(
    workspace: Workspace,
    *,
    design: str | None = None,
    preset: str | None = None,
    pools: Sequence[str] = (),
    ratios: Sequence[float] | None = None,
    shares: Sequence[float] | None = None,
    sizes: int | None = None,
    inits: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    model: str | None = None,
    epochs: int | None = None,
    imgsz: int | None = None,
    batch: int | None = None,
    patience: int | None = None,
    nbs: int | None = None,
    lr0: float | None = None,
    momentum: float | None = None,
    weight_decay: float | None = None,
    precision: str | None = None,
    control: bool | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    when_audited: bool = False,
) -> list[Row]:
    """Train and score the runs that are not done yet, and return the rows of all that were asked for.

    With `when_audited`, keep pulling answers and start each pool's runs as its audit finishes.
    """
    grid = {"design": design, "ratios": ratios, "shares": shares, "sizes": sizes, "control": control}
    recipe = {"inits": inits, "seeds": seeds, "model": model, "epochs": epochs, "imgsz": imgsz, "batch": batch}
    optimiser = {"patience": patience, "nbs": nbs, "lr0": lr0, "momentum": momentum, "weight_decay": weight_decay}
    study = Study.of(workspace, pools, preset, ray, **grid, **recipe, **optimiser, precision=precision, jobs=jobs)
    refuse_open_audits: Callable[[], None] = partial(check_audited, workspace, study.pools)
    if not when_audited:
        refuse_open_audits()
    elif study.pools:
        with suppress(StudioUnavailable):
            pull_reviewed(workspace, pools=study.pools)
    study.check_sizes()
    waits = when_audited and bool(study.pools)
    scheduler = Scheduler(study.runs(), study.design, study.generators, is_pulling=waits)
    if not scheduler.is_finished():
        audit_guard = _pulling(workspace.root, study.pools) if waits else nullcontext(refuse_open_audits)
        with audit_guard as on_open_audit, Board(study.settings.epochs) as board:
            scheduler.run(study.executor(), board, on_open_audit)
    write_results(workspace)
    rows = rows_of_cells(workspace, scheduler.entered)
    outdated = len(scheduler.entered) - len(rows)
    if outdated:
        note(f"Labels changed meanwhile and outdated {outdated} of these runs. Run this again to renew them.")
    if scheduler.failures:
        raise RunsFailed(rows, scheduler.failures)
    study.check_sizes()
    return rows


@contextmanager
def _pulling(root: Path, pools: Sequence[str]) -> Iterator[Callable[[], None]]:
    """Pull in the background, also while a run trains. Yields a function that raises what ended the pulling."""
    stop = threading.Event()
    errors: list[Exception] = []

    def keep_pulling() -> None:
        try:
            with Workspace(root) as workspace:
                watch(workspace, pools=pools, stop=stop)
        except Exception as error:
            note(f"Pulling has stopped: {error}")
            errors.append(error)

    def raise_error() -> None:
        if errors:
            raise errors[0]

    thread = threading.Thread(target=keep_pulling, daemon=True)
    thread.start()
    try:
        yield raise_error
    finally:
        stop.set()
    thread.join()
