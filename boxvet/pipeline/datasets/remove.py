"""Takes images out of a pool again, as long as nobody has worked on them."""

import shutil

from boxvet.console import note
from boxvet.labeling.pool.contents import state_counts
from boxvet.labeling.proposals.proposals import UNTOUCHED
from boxvet.labeling.pull import pull
from boxvet.labeling.review.recording import Changes
from boxvet.labeling.studio.embedded.server import EmbeddedServer
from boxvet.labeling.studio.pictures import shared_folder
from boxvet.labeling.studio.projects import connect_for, find_project, last_project
from boxvet.labeling.sync.fetch import refresh
from boxvet.labeling.sync.in_hand import abandoned_tasks
from boxvet.labeling.sync.revise import delete_tasks
from boxvet.pipeline.studies.results import write_results
from boxvet.workspace import Workspace
from boxvet.workspace.findings import write_findings

_UNANSWERED = """members.state IN ('pending', 'spare')
    AND NOT EXISTS (SELECT 1 FROM review_events WHERE pool = members.pool AND image = members.image AND round >= 0)"""


def remove(workspace: Workspace, *, pool: str, provided: bool = False) -> int:
    """Remove the pool's images that nobody has answered, begun or open, and their tasks. Returns how many.

    Images whose labels were provided go only with `provided`. A pool that is left empty goes too.
    """
    workspace.pools([pool])
    pull(workspace, [pool], everything=True)
    with workspace.lock_pool(pool):
        # The tasks go first, since only the server knows at that very moment whether someone is at one.
        in_hand = _withdraw_tasks(workspace, pool)
        with workspace.transaction():
            removed = _remove_members(workspace, pool, provided, in_hand)
    if in_hand:
        note(
            f"{len(in_hand)} images stay in {pool}, because someone has their tasks open or has begun them. "
            "A task that is only open can be removed in five minutes."
        )
    pull(workspace, [pool])
    if not state_counts(workspace, pool):
        with workspace.lock_pool(pool), workspace.transaction():
            for table, column in (("projects", "pool"), ("findings", "scope"), ("pools", "name")):
                workspace.db.execute(f"DELETE FROM {table} WHERE {column} = ?", [pool])
            served = (EmbeddedServer(workspace).served / pool, shared_folder(workspace, pool))
            for folder in filter(None, (workspace.root / "pools" / pool, *served)):
                shutil.rmtree(folder, ignore_errors=True)
        write_findings(workspace)
    write_results(workspace)
    return removed


def _withdraw_tasks(workspace: Workspace, pool: str) -> set[str]:
    """Delete the tasks of the unanswered images. Returns the images whose tasks stay because someone is at them."""
    if not last_project(workspace, pool):
        return set()
    with connect_for(workspace, [pool]) as studio:
        if (project := find_project(workspace, studio, pool)) is None:
            return set()
        query = f"""SELECT task_id, tasks.image FROM tasks JOIN members ON members.image = tasks.image AND pool = ?
            WHERE project = ? AND answers + skips = 0 AND {_UNANSWERED}"""
        task_ids = {task_id for task_id, _ in workspace.db.execute(query, [pool, project.row])}
        abandoned = task_ids & abandoned_tasks(project)
        delete_tasks(project, task_ids - abandoned)
        delete_tasks(project, abandoned, abandoned=True)
        refresh(project, Changes())
        return {image for _, image in workspace.db.execute(query, [pool, project.row])}


def _remove_members(workspace: Workspace, pool: str, provided: bool, kept: set[str]) -> int:
    db = workspace.db
    unanswered = db.execute(
        f"""SELECT image, EXISTS (SELECT 1 FROM review_events WHERE pool = members.pool AND image = members.image)
        FROM members WHERE pool = ? AND (({_UNANSWERED}) OR (state = 'provided' AND ?))""",
        [pool, provided],
    ).fetchall()
    unseen = [(pool, image) for image, was_check in unanswered if not was_check and image not in kept]
    for table in ("requests", "members"):
        db.executemany(f"DELETE FROM {table} WHERE pool = ? AND image = ?", unseen)
    # The answers to an image's check task must stay, so the image is only left out.
    checked = [(pool, image) for image, was_check in unanswered if was_check and image not in kept]
    change = f"UPDATE members SET state = 'skipped', reason = 'removed' WHERE pool = ? AND image = ? AND {UNTOUCHED}"
    return len(unseen) + db.executemany(change, checked).rowcount
