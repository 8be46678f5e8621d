"""The commands that move answers, which also keep the results table in step with the labels."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from boxvet.arguments import as_list
from boxvet.console import note
from boxvet.errors import BoxvetError, StudioUnavailable
from boxvet.labeling.cycle import update_pool
from boxvet.labeling.improve import fit_weights_if_due
from boxvet.labeling.pool.contents import describe_left, images_left
from boxvet.labeling.pull import Pulled, pull, pull_export
from boxvet.labeling.review.requeue import request_second_review
from boxvet.labeling.review.restore import restore_deleted
from boxvet.labeling.studio.client import NotFound
from boxvet.pipeline.audit.background import BackgroundImprover
from boxvet.pipeline.studies.results import write_results
from boxvet.workspace import Workspace


def pull_reviewed(
    workspace: Workspace, *, pools: Sequence[str] = (), export: Path | str | None = None, full: bool = False
) -> Pulled:
    """Bring answers into the ledger and the pools, from the server or, with no server, from a JSON export.

    `full` looks at every task rather than at those that changed lately.
    """
    pools = workspace.pools(pools)
    if not pools:
        raise BoxvetError("There is no pool yet. Make one with `boxvet prelabel IMAGES --pool NAME`.")
    try:
        if export is not None:
            return pull_export(workspace, pools, Path(export).expanduser())
        return _pull_and_fit(workspace, pools, full)
    finally:
        write_results(workspace)


def _pull_and_fit(workspace: Workspace, pools: list[str], full: bool) -> Pulled:
    pulled = pull(workspace, pools, full)
    renewed = [pool for pool in pools if fit_weights_if_due(workspace, pool)]
    if not renewed:
        return pulled
    # This one tells the server of the new boxes.
    again = pull(workspace, pools, full)
    again.answers += pulled.answers
    again.withdrawn += pulled.withdrawn
    again.queued += pulled.queued
    again.warnings |= pulled.warnings
    return again


def pull_if_possible(workspace: Workspace, pools: list[str], full: bool = False) -> None:
    try:
        pull(workspace, pools, full)
    except StudioUnavailable as error:
        note(f"Going on with the answers pulled so far; `boxvet pull-reviewed --full` will catch up. {error}")
    write_results(workspace)


def watch(
    workspace: Workspace,
    *,
    pools: Sequence[str] = (),
    on_pull: Callable[[Pulled], None] = lambda _: None,
    stop: threading.Event | None = None,
) -> None:
    """Pull again and again, through outages, until the audit is finished or, if given, `stop` is set.

    People who have a task open when the audit ends are waited for, unless they show no sign of work for five minutes.
    Meanwhile `improve` runs in the background, where there is enough correcting left for it to matter.
    """
    with BackgroundImprover(workspace, pools) as improver:
        _keep_pulling(workspace, pools, on_pull, stop, improver)


def _keep_pulling(
    workspace: Workspace,
    pools: Sequence[str],
    on_pull: Callable[[Pulled], None],
    stop: threading.Event | None,
    improver: BackgroundImprover,
) -> None:
    last_notice = ""
    waiter = stop or threading.Event()
    while True:
        try:
            pulled = pull_reviewed(workspace, pools=pools)
            on_pull(pulled)
            if stop is None and not pulled.unfinished and not pulled.in_hand:
                return
            improver.tend()
            notice = _describe_wait(workspace, pulled)
        except (StudioUnavailable, NotFound) as error:
            notice = f"{error} Still watching."
        if notice and notice != last_notice:
            note(notice)
        last_notice = notice
        if waiter.wait(workspace.config.review.poll_seconds):
            return


def _describe_wait(workspace: Workspace, pulled: Pulled) -> str:
    lines = []
    for pool in pulled.unfinished:
        line = f"Waiting for {pool}: {describe_left(images_left(workspace, pool))}."
        if pool in pulled.without_project:
            line += f" It has no project; run `boxvet prelabel --pool {pool}`."
        lines.append(line)
    for pool, count in pulled.in_hand.items():
        lines.append(f"The audit of {pool} has ended. Waiting for the {count} tasks that people still have open.")
    return "\n".join(lines)


def requeue(
    workspace: Workspace,
    sources: Sequence[str] = (),
    *,
    pool: str,
    states: Sequence[str] = (),
    annotator: str | None = None,
    share: float = 1.0,
    push: bool = True,
) -> int:
    """Send reviewed images for a second review, which starts from the first answer and replaces it.

    The images are those that pass every filter given, or a seeded `share` of them. Returns how many.
    """
    workspace.check_pool(pool)
    if push:
        # An answer that is already waiting on the server must not pass for the second review.
        pull_reviewed(workspace, pools=[pool])
    with workspace.lock_pool(pool) as lock:
        count = request_second_review(lock, as_list(sources), as_list(states), annotator, share)
        update_pool(lock, reorder=False)
    write_results(workspace)
    if push and count and pull_reviewed(workspace, pools=[pool]).without_project:
        note(f"{pool} has no project on this server. Send its tasks with `boxvet prelabel --pool {pool}`.")
    return count


def restore(workspace: Workspace, *, pool: str) -> int:
    """Let answers that were deleted in Label Studio count again, for the images that this left open.

    Returns how many. Only answers that had been pulled are known. The next pull takes their tasks out of the queue.
    """
    workspace.check_pool(pool)
    with workspace.lock_pool(pool) as lock:
        count = restore_deleted(lock)
        update_pool(lock, reorder=False)
    write_results(workspace)
    return count
