"""Brings the answers of several pools into the ledger and their folders, from the server or from an export."""

from dataclasses import dataclass, field
from pathlib import Path

from boxvet.console import tracked
from boxvet.errors import BoxvetError
from boxvet.labeling.cycle import sync_pool, update_pools
from boxvet.labeling.policy.certificate import Bound, current_bound
from boxvet.labeling.pool.contents import images_left, state_counts
from boxvet.labeling.review.recording import Changes, record_tasks
from boxvet.labeling.studio.answer_json import read_export
from boxvet.labeling.studio.connection import external_server
from boxvet.labeling.studio.embedded.server import EmbeddedServer
from boxvet.labeling.studio.projects import check_not_elsewhere, connect_for, open_project
from boxvet.labeling.sync.in_hand import count_in_hand
from boxvet.terms import DECIDED, OPEN
from boxvet.workspace import Workspace

_ABSENT = (
    "an answered image is not in the export and keeps its answer; to see deleted answers, "
    "pull from the server or export with download_all_tasks=true"
)


@dataclass
class Pulled(Changes):
    queued: int = 0
    """Tasks sent for images whose answers conflict or are suspect, or whose task was deleted."""
    states: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each pool's count of images by state, after the pull."""
    unfinished: list[str] = field(default_factory=list)
    in_hand: dict[str, int] = field(default_factory=dict)
    """For pools whose audit has ended, how many tasks people are still working on. Their answers will count."""
    without_project: list[str] = field(default_factory=list)
    """Pools that await answers but have no project on this server."""
    bounds: dict[str, Bound] = field(default_factory=dict)
    """For the pools that asked for one."""


def pull(workspace: Workspace, pools: list[str], full: bool = False) -> Pulled:
    pulled = Pulled()
    pushed = [pool for pool in pools if workspace.ledger.projects.last(pool)]
    wanted = [pool for pool in pools if pool in pushed or (full and _may_be_on_server(workspace, pool))]
    synced = _sync_pools(workspace, wanted, pulled, full) if wanted else []
    for pool in pools:
        if pool not in synced:
            # If its project is on a server that we cannot tell, its queue must keep the order that it has there.
            update_pools(workspace, [pool], reorder=pool not in pushed)
    _sum_up(workspace, pools, pulled)
    pulled.without_project = [pool for pool in pulled.unfinished if pool not in synced]
    return pulled


def pull_export(workspace: Workspace, pools: list[str], export: Path) -> Pulled:
    tasks = read_export(export)
    other_pools = set(workspace.pools()) - set(pools)
    wanted = [task for task in tasks if task.key is None or task.key.pool not in other_pools]
    pulled = Pulled()
    with workspace.transaction() as transaction:
        recorded = record_tasks(workspace, transaction, tracked("Reading the export", wanted), pulled, live=False)
    if tasks and not recorded:
        raise BoxvetError(
            f"No task in {export} is about an image of {', '.join(pools) or 'this workspace'}. "
            "Export the project that `boxvet prelabel` made."
        )
    for pool in {key.pool for key in recorded}:
        exported = {key.image for key in recorded if key.pool == pool}
        if absent := workspace.ledger.members.ids(pool, DECIDED) - exported:
            pulled.warnings[_ABSENT] += len(absent)
    update_pools(workspace, pools, reorder=False)
    _sum_up(workspace, pools, pulled)
    return pulled


def _sync_pools(workspace: Workspace, pools: list[str], pulled: Pulled, full: bool) -> list[str]:
    """Returns those that have a project on the server."""
    synced = []
    with connect_for(workspace, pools) as studio:
        for pool in pools:
            with workspace.lock_pool(pool) as lock:
                if project := open_project(lock, studio):
                    pulled.queued += sync_pool(project, pulled, full=full)
                    synced.append(pool)
                else:
                    check_not_elsewhere(workspace, studio, pool)
    return synced


def _may_be_on_server(workspace: Workspace, pool: str) -> bool:
    """A restored ledger can be older than the pool's first push."""
    has_server = external_server(workspace) or EmbeddedServer(workspace).credentials_file.exists()
    return bool(has_server and images_left(workspace, pool))


def _sum_up(workspace: Workspace, pools: list[str], pulled: Pulled) -> None:
    for pool in pools:
        pulled.states[pool] = dict(state_counts(workspace, pool))
        if bound := current_bound(workspace, pool):
            pulled.bounds[pool] = bound
        if any(state in pulled.states[pool] for state in OPEN):
            pulled.unfinished.append(pool)
        elif in_hand := count_in_hand(workspace, pool):
            pulled.in_hand[pool] = in_hand
