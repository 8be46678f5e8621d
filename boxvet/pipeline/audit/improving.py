"""`improve`: pull, try the improvements that are due, and renew the tasks that nobody has touched."""

from collections.abc import Callable, Sequence
from typing import Any

from boxvet.errors import BoxvetError
from boxvet.labeling.improve import improve_pool
from boxvet.pipeline.audit.answers import pull_if_possible
from boxvet.workspace import Workspace


def improve(
    workspace: Workspace,
    *,
    pools: Sequence[str] = (),
    on_trial: Callable[[dict[str, Any]], None] = lambda _: None,
) -> list[dict[str, Any]]:
    """Try to get better boxes for the images that await review, and keep what held-out images show to save time.

    Returns the trials that were due, each with its `pool` and the fields of an `improvements` entry in `status`.
    """
    pools = workspace.pools(pools)
    if not pools:
        raise BoxvetError("There is no pool yet. Make one with `boxvet prelabel IMAGES --pool NAME`.")
    pull_if_possible(workspace, pools)
    trials = []
    for pool in pools:
        for trial in improve_pool(workspace, pool, retry_failed=True):
            trials.append({"pool": pool, **trial._asdict()})
            on_trial(trials[-1])
            if trial.adopted:
                pull_if_possible(workspace, [pool])
    # With no --watch, nothing may pull again before the annotators are past the head of the queue.
    pull_if_possible(workspace, pools, full=True)
    return trials
