"""Brings the ledger up to date for a command that only reads it, and so has to work on a full or read-only disk."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from boxvet.labeling.cycle import update_pools, update_pools_under_old_rules
from boxvet.workspace import Workspace
from boxvet.workspace.full_disk import if_the_disk_allows


@contextmanager
def up_to_date(workspace: Workspace, pools: Sequence[str] = ()) -> Iterator[Workspace]:
    """The workspace under today's rules, and with the policy applied to these `pools`.

    If its disk takes no change, this is a copy in memory.
    """

    def update(changed: Workspace) -> None:
        update_pools_under_old_rules(changed)
        update_pools(changed, pools, reorder=False)

    is_saved = False
    with if_the_disk_allows("The pools' folders are not brought up to date"):
        update(workspace)
        is_saved = True
    if is_saved:
        yield workspace
    else:
        with workspace.in_memory() as unsaved:
            update(unsaved)
            yield unsaved
