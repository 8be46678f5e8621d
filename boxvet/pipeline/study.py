"""The ratios design: the real-only baseline, then every pool at every ratio."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from boxvet.console import note
from boxvet.errors import StudioUnavailable
from boxvet.labeling.pools import REAL, REPEATED_REAL, images_left
from boxvet.labeling.steering import steer_pools
from boxvet.labeling.training import resolve_init
from boxvet.pipeline.audit import pull_reviewed, watch
from boxvet.pipeline.mixes import Mixer, check_audited
from boxvet.pipeline.results import Row, results, write_results
from boxvet.pipeline.runs import Run, execute
from boxvet.workspace import Workspace


def train(
    workspace: Workspace,
    *,
    pools: Sequence[str] = (),
    ratios: Sequence[float] | None = None,
    inits: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    epochs: int | None = None,
    imgsz: int | None = None,
    batch: int | None = None,
    control: bool | None = None,
    when_audited: bool = False,
) -> list[Row]:
    """Train and score the runs that are not done yet, and return the rows of all that were asked for.

    With `when_audited`, keep pulling answers and start each pool's runs as its audit finishes.
    """
    settings = workspace.config.train.overridden(
        inits=inits, seeds=seeds, epochs=epochs, imgsz=imgsz, batch=batch, control=control
    )
    ratios = sorted(set(workspace.config.mix.overridden(ratios=ratios).ratios))
    pools = workspace.pools(pools)
    steer_pools(workspace, pools, reorder=False)
    if not when_audited:
        check_audited(workspace, pools)
    elif pools:
        with suppress(StudioUnavailable):
            pull_reviewed(workspace, pools=pools)
    Mixer(workspace).check_sizes(pools, ratios)
    starts = {init: resolve_init(workspace, init, settings.model, inits is None) for init in settings.inits}
    held_out = {split: workspace.real_images(split) for split in ("val", "test")}

    generators = [*pools, *[REPEATED_REAL] * settings.control]
    mixes = [(REAL, 0.0), *itertools.product(generators, ratios)]
    waiting = list(itertools.product(mixes, starts, dict.fromkeys(settings.seeds)))
    asked_for = set()
    with _pulling(workspace.root, pools) if when_audited and pools else nullcontext(None) as raise_pull_error:
        while waiting:
            open_pools = {pool for pool in pools if images_left(workspace, pool)}
            ready = next((cell for cell in waiting if cell[0][0] not in open_pools), None)
            if ready is None:
                if raise_pull_error is None:
                    check_audited(workspace, pools)
                else:
                    raise_pull_error()
                time.sleep(0.5)
                continue
            (generator, ratio), init, seed = ready
            # A pull that is under way may yet reopen the audit.
            with workspace.lock_pool(generator):
                if images_left(workspace, generator):
                    continue
                drawn = Mixer(workspace).draw(generator, ratio)
            waiting.remove(ready)
            # A pool that came out too small still trains the ratios it can; it is refused below.
            if drawn:
                run = Run(drawn, held_out, Path(init).name, starts[init], settings, workspace.config.precision, seed)
                execute(workspace, run)
                write_results(workspace)
                asked_for.add(f"runs/{run.id}")
    Mixer(workspace).check_sizes(pools, ratios)
    rows = results(workspace)
    if outdated := len(asked_for - {row["run"] for row in rows}):
        note(f"Labels changed meanwhile and outdated {outdated} of these runs. Run this again to renew them.")
    return [row for row in rows if row["run"] in asked_for]


@contextmanager
def _pulling(root: Path, pools: Sequence[str]) -> Iterator[Callable[[], None]]:
    """Pull in the background, also while a run trains. Yields a function that raises what ended the pulling."""
    stop = threading.Event()
    errors: list[Exception] = []

    def keep_pulling() -> None:
        try:
            with closing(Workspace(root)) as own:
                watch(own, pools=pools, stop=stop)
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
