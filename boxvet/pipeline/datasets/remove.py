"""Takes images out of a pool again, as long as nobody has worked on them."""

import shutil
from collections.abc import Container

from boxvet.console import note
from boxvet.labeling.improve import improvements_folder
from boxvet.labeling.pull import pull
from boxvet.labeling.studio.embedded.server import EmbeddedServer
from boxvet.labeling.studio.pictures import shared_folder
from boxvet.labeling.studio.projects import connect_for, open_project
from boxvet.labeling.sync.withdraw import withdraw_tasks_of
from boxvet.pipeline.studies.results import write_results
from boxvet.terms import Handling, State
from boxvet.workspace import Workspace
from boxvet.workspace.findings_file import write_findings
from boxvet.workspace.locks import PoolLock

_REMOVABLE = (State.PENDING, State.SPARE)


def remove(workspace: Workspace, *, pool: str, provided: bool = False) -> int:
    """Remove the pool's images that nobody has answered, begun or open, and their tasks. Returns how many.

    Images whose labels were provided go only with `provided`. A pool that is left empty goes too.
    """
    workspace.check_pool(pool)
    pull(workspace, [pool], full=True)
    with workspace.lock_pool(pool) as lock:
        # The tasks go first, since only the server knows at that very moment whether someone is at one.
        in_hand = _withdraw_tasks(lock)
        removed = _remove_members(lock, (*_REMOVABLE, State.PROVIDED) if provided else _REMOVABLE, kept=in_hand)
    if in_hand:
        note(
            f"{len(in_hand)} images stay in {pool}, because someone has their tasks open or has begun them. "
            "A task that is only open can be removed in five minutes."
        )
    pull(workspace, [pool])
    if not workspace.ledger.members.count(pool):
        _delete_pool(workspace, pool)
    write_results(workspace)
    return removed


def _withdraw_tasks(lock: PoolLock) -> set[str]:
    """Returns the images whose tasks stay because someone is at them."""
    workspace, pool = lock.workspace, lock.pool
    if not workspace.ledger.projects.last(pool):
        return set()
    with connect_for(workspace, [pool]) as studio:
        if (project := open_project(lock, studio)) is None:
            return set()
        unanswered = workspace.ledger.members.unanswered(pool)
        return withdraw_tasks_of(project, {member.image for member in unanswered if member.state in _REMOVABLE})


def _remove_members(lock: PoolLock, states: Container[State], kept: Container[str]) -> int:
    pool = lock.pool
    with lock.workspace.transaction() as transaction:
        members = transaction.members
        leaving = [member for member in members.unanswered(pool) if member.state in states and member.image not in kept]
        deleted = [member.image for member in leaving if not member.has_answered_check]
        members.delete(pool, deleted)
        # The answers to an image's check task must stay, so such an image is only left out.
        left_out = {member.image for member in leaving} & {member.image for member in members.untouched(pool)}
        members.set_handling(pool, left_out, Handling.REMOVED, reason="removed")
    return len(deleted) + len(left_out)


def _delete_pool(workspace: Workspace, pool: str) -> None:
    with workspace.lock_pool(pool), workspace.transaction() as transaction:
        transaction.pools.delete(pool)
        folders = [workspace.pool_folder(pool), EmbeddedServer(workspace).served / pool, shared_folder(workspace, pool)]
        folders.append(improvements_folder(workspace, pool))
        for folder in filter(None, folders):
            shutil.rmtree(folder, ignore_errors=True)
    write_findings(workspace)
