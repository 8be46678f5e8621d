"""Brings answers into the ledger and the pools, from a server or from a downloaded export."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from boxvet.errors import BoxvetError
from boxvet.labeling.certificate import Bound, current_bound
from boxvet.labeling.pools import images_left, state_counts, write_pool
from boxvet.labeling.reviews import UNSENT_EDIT, Changes, identify, record_tasks
from boxvet.labeling.steering import steer, steer_pools
from boxvet.labeling.studio.client import Studio
from boxvet.labeling.studio.projects import check_not_elsewhere, connect_for, find_project, last_project
from boxvet.labeling.sync import refresh
from boxvet.labeling.upkeep import FEWEST_REVISED, MOST_REVISED, keep_up
from boxvet.workspace import Workspace

_ABSENT = (
    "an answered image is not in the export and keeps its answer; to see deleted answers, "
    "pull from the server or export with download_all_tasks=true"
)
_MOST_EXPORT_BYTES = 2 * 10**9


@dataclass
class Pulled(Changes):
    queued: int = 0
    """Tasks sent for images whose answers conflict or are suspect, or whose task was deleted."""
    states: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each pool's count of images by state, after the pull."""
    unfinished: list[str] = field(default_factory=list)
    without_project: list[str] = field(default_factory=list)
    """Pools that await answers but have no project on this server."""
    bounds: dict[str, Bound] = field(default_factory=dict)
    """For the pools that asked for one."""


def pull(workspace: Workspace, pools: list[str], everything: bool = False) -> Pulled:
    pulled = Pulled()
    pushed_pools = [pool for pool in pools if last_project(workspace, pool)]
    with_project = []
    if pushed_pools:
        with connect_for(workspace, pushed_pools) as studio:
            with_project = [pool for pool in pushed_pools if _pull_pool(workspace, studio, pool, pulled, everything)]
    steer_pools(workspace, [pool for pool in pools if pool not in pushed_pools])
    _sum_up(workspace, pools, pulled)
    pulled.without_project = [pool for pool in pulled.unfinished if pool not in with_project]
    return pulled


def _sum_up(workspace: Workspace, pools: list[str], pulled: Pulled) -> None:
    pulled.states = {pool: dict(state_counts(workspace, pool)) for pool in pools}
    pulled.bounds = {pool: bound for pool in pools if (bound := current_bound(workspace, pool))}
    pulled.unfinished = [pool for pool in pools if images_left(workspace, pool)]


def _pull_pool(workspace: Workspace, studio: Studio, pool: str, pulled: Pulled, everything: bool) -> bool:
    with workspace.lock_pool(pool):
        try:
            project = find_project(workspace, studio, pool)
            if project is None:
                check_not_elsewhere(workspace, studio, pool)
                return False
            was_open, answers_before = bool(images_left(workspace, pool)), pulled.answers
            refresh(project, pulled, everything)
            steer(workspace, pool)
            if was_open and not everything and not images_left(workspace, pool):
                # Training starts on this, so it does not rest on the server's clock alone.
                refresh(project, pulled, everything=True)
                steer(workspace, pool)
            if unsent := sum(task["total_annotations"] > 0 for task in studio.list_tasks_with_drafts(project.id)):
                pulled.warnings[UNSENT_EDIT] += unsent
            # Far enough to last until the next pull, if that comes as soon as this one did, and to reach a certificate.
            bound = current_bound(workspace, pool)
            to_certificate = bound.reviews_left if bound and not bound.too_weak else 0
            ahead = min(max(2 * (pulled.answers - answers_before), 2 * to_certificate, FEWEST_REVISED), MOST_REVISED)
            pulled.queued += keep_up(project, None if everything else ahead)
            return True
        finally:
            write_pool(workspace, pool)


def pull_export(workspace: Workspace, pools: list[str], export: Path) -> Pulled:
    tasks = _read_export(export)
    others = set(workspace.pools()) - set(pools)
    wanted = [task for task in tasks if str(task["data"].get("pool")) not in others]
    pulled = Pulled()
    with workspace.transaction():
        try:
            record_tasks(workspace, wanted, pulled, {}, live=False)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise BoxvetError(
                f"{export} is not a whole JSON export of Label Studio ({type(error).__name__}: {error}). "
                "Nothing was changed. Export the project again and leave the file as it is."
            ) from error
    if tasks and pulled.foreign_tasks == len(wanted):
        raise BoxvetError(
            f"No task in {export} is about an image of {', '.join(pools) or 'this workspace'}. "
            "Export the project that `boxvet prelabel` made."
        )
    exported = {identity[:2] for task in wanted if (identity := identify(workspace, task))}
    for pool in {pool for pool, _ in exported}:
        answered = workspace.db.execute("SELECT pool, image FROM members WHERE pool = ? AND answer IS NOT NULL", [pool])
        if absent := sum(tuple(member) not in exported for member in answered):
            pulled.warnings[_ABSENT] += absent
    steer_pools(workspace, pools, reorder=False)
    _sum_up(workspace, pools, pulled)
    return pulled


def _read_export(export: Path) -> list[dict[str, Any]]:
    remedy = "In Label Studio, choose Export and then JSON, not JSON-MIN."
    if not export.is_file():
        raise BoxvetError(f"{export} is not a file. {remedy}")
    if export.stat().st_size > _MOST_EXPORT_BYTES:
        raise BoxvetError(f"{export} is over the limit of 2 GB. Pull from the server, or export in parts.")
    try:
        content = json.loads(export.read_bytes())
    except (ValueError, RecursionError) as error:
        raise BoxvetError(f"{export} is not valid JSON ({error}). {remedy}") from error
    tasks = content.get("tasks", [content]) if isinstance(content, dict) else content
    if not isinstance(tasks, list) or not all(
        isinstance(task, dict) and isinstance(task.get("data"), dict) and isinstance(task.get("annotations"), list)
        for task in tasks
    ):
        raise BoxvetError(f"{export} is not a list of tasks with their annotations. {remedy}")
    return tasks
