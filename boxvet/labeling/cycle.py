"""The two operations on a pool. Commands are made of these, and do not order their steps themselves.

- `update_pool`, offline: apply the policy, then write the pool's folder.
- `sync_pool`, online: fetch and record the answers, apply the policy, make the server match, then write the folder.
"""

from collections.abc import Iterable

from boxvet.labeling.policy.apply import apply_policy
from boxvet.labeling.policy.certificate import current_bound, is_judged_by_old_rules
from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.pool.folder import write_pool_folder
from boxvet.labeling.pool.hand_edits import take_in_hand_edits
from boxvet.labeling.pool.label_files import LabelFiles
from boxvet.labeling.pool.old_leaks import recheck_real
from boxvet.labeling.review.recording import UNSENT_EDIT, Changes
from boxvet.labeling.studio.pictures import PictureUrls, serve_pool
from boxvet.labeling.studio.projects import LockedProject, ensure_prefill
from boxvet.labeling.sync.fetch import fetch_answers
from boxvet.labeling.sync.in_hand import note_tasks_in_hand, offer_abandoned_tasks
from boxvet.labeling.sync.revise import FEWEST_REVISED, MOST_REVISED, revise_tasks, tasks_cheaper_to_replace
from boxvet.labeling.sync.send import send_tasks
from boxvet.labeling.sync.withdraw import withdraw_needless_tasks, withdraw_tasks
from boxvet.workspace import Workspace
from boxvet.workspace.locks import PoolLock

_UNREAD = (
    "the server has answers about images that this ledger lacks, as after a backup was restored; "
    "they count once you give the same images to `boxvet prelabel IMAGES --pool {pool}`"
)


def update_pool(lock: PoolLock, *, afresh: bool = False, reorder: bool = True) -> None:
    """The options are those of `apply_policy`."""
    apply_policy(lock, afresh=afresh, reorder=reorder)
    write_pool(lock)


def sync_pool(
    project: LockedProject,
    changes: Changes,
    *,
    full: bool = False,
    afresh: bool = False,
    pictures: PictureUrls | None = None,
) -> int:
    """Returns how many new tasks were sent, and adds what it found to `changes`.

    `full` reads and revises every task. `afresh` plans the queue anew, for when proposals or the policy have changed.
    """
    try:
        return _exchange(project, changes, full, afresh, pictures or PictureUrls(project))
    finally:
        # Even if the server failed half-way, the answers that were recorded reach the folder.
        write_pool(project.lock)


def write_pool(lock: PoolLock) -> None:
    """Bring `pools/NAME` in step with the ledger. Labels that were corrected there by hand first become answers."""
    if lock.workspace.is_in_memory:
        return
    label_files = LabelFiles(lock)
    if take_in_hand_edits(lock, label_files):
        apply_policy(lock, reorder=False)
    write_pool_folder(lock, label_files)


def update_pools(workspace: Workspace, pools: Iterable[str], *, afresh: bool = False, reorder: bool = True) -> None:
    recheck_real(workspace)
    for pool in pools:
        with workspace.lock_pool(pool) as lock:
            update_pool(lock, afresh=afresh, reorder=reorder)


def write_pools(workspace: Workspace, pools: Iterable[str]) -> None:
    for pool in pools:
        with workspace.lock_pool(pool) as lock:
            write_pool(lock)


def update_pools_under_old_rules(workspace: Workspace) -> None:
    """For commands that change no pool, but must not show what an earlier release let in or certified."""
    behind = [
        pool
        for pool in workspace.pools()
        if is_judged_by_old_rules(workspace, pool) or workspace.ledger.findings.is_unchecked(pool)
    ]
    update_pools(workspace, behind, reorder=False)


def _exchange(project: LockedProject, changes: Changes, full: bool, afresh: bool, pictures: PictureUrls) -> int:
    workspace, pool = project.workspace, project.pool
    was_open, answers_before = bool(images_left(workspace, pool)), changes.answers
    fetch_answers(project, changes, full)
    apply_policy(project.lock, afresh=afresh)
    if was_open and not full and not images_left(workspace, pool):
        # Training starts once an audit is finished, so that must not rest on the server's clock alone.
        fetch_answers(project, changes, full=True)
        apply_policy(project.lock)

    sent = 0
    while True:
        ahead = MOST_REVISED if afresh else _tasks_to_revise(project, changes.answers - answers_before)
        sent += _make_server_match(project, pictures, None if full else ahead)
        unsent_edits = note_tasks_in_hand(project)
        if images_left(workspace, pool):
            offer_abandoned_tasks(project)
            break
        # Whoever submitted since the answers were read has no task in hand, and nothing would wait for that answer.
        if not _fetch_late_answers(project, changes):
            break
        apply_policy(project.lock)

    if unsent_edits:
        changes.warnings[UNSENT_EDIT] += unsent_edits
    if unread := workspace.ledger.tasks.count_unread_answers(project.row):
        changes.warnings[_UNREAD.format(pool=pool)] += unread
    return sent


def _make_server_match(project: LockedProject, pictures: PictureUrls, ahead: int | None) -> int:
    """Withdraw, send and revise tasks: the first `ahead` of the queue, or all. Returns how many new ones were sent."""
    withdraw_needless_tasks(project)
    if not images_left(project.workspace, project.pool):
        return 0
    serve_pool(project)
    replaced = withdraw_tasks(project, tasks_cheaper_to_replace(project)) if ahead is None else 0
    sent = send_tasks(project, pictures)
    revise_tasks(project, ahead)
    ensure_prefill(project)
    return sent - replaced


def _fetch_late_answers(project: LockedProject, changes: Changes) -> bool:
    """Returns whether there were any."""
    news_before = changes.answers + changes.withdrawn
    fetch_answers(project, changes)
    return changes.answers + changes.withdrawn > news_before


def _tasks_to_revise(project: LockedProject, new_answers: int) -> int:
    """Enough to last until the next pull, if that comes as soon as this one did, and to reach a certificate."""
    bound = current_bound(project.workspace, project.pool)
    to_certificate = bound.reviews_left if bound and not bound.too_weak else 0
    return min(max(2 * new_answers, 2 * to_certificate, FEWEST_REVISED), MOST_REVISED)
