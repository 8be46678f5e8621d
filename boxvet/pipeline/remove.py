"""Takes images out of a pool again, as long as nobody has worked on them."""

import shutil

from boxvet.labeling.pools import state_counts
from boxvet.labeling.proposals import UNTOUCHED
from boxvet.labeling.pull import pull
from boxvet.labeling.studio.pictures import shared_folder
from boxvet.labeling.studio.server import EmbeddedServer
from boxvet.pipeline.results import write_results
from boxvet.workspace import Workspace
from boxvet.workspace.findings import write_findings


def remove(workspace: Workspace, *, pool: str, provided: bool = False) -> int:
    """Remove the pool's images that have never had an answer, and their tasks. Returns how many.

    Images whose labels were provided go only with `provided`. A pool that is left empty goes too.
    """
    workspace.pools([pool])
    pull(workspace, [pool], everything=True)
    with workspace.lock_pool(pool), workspace.transaction():
        unanswered = workspace.db.execute(
            """SELECT pool, image FROM members WHERE pool = ?
            AND (state IN ('pending', 'spare') OR (state = 'provided' AND ?))
            AND NOT EXISTS (SELECT 1 FROM review_events WHERE pool = members.pool AND image = members.image)""",
            [pool, provided],
        ).fetchall()
        for table in ("requests", "members"):
            workspace.db.executemany(f"DELETE FROM {table} WHERE pool = ? AND image = ?", unanswered)
        # What is left of those served as checks, whose answers must stay.
        removed = (
            len(unanswered)
            + workspace.db.execute(
                f"""UPDATE members SET state = 'skipped', reason = 'removed'
            WHERE pool = ? AND state != 'certified' AND {UNTOUCHED}""",
                [pool],
            ).rowcount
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
