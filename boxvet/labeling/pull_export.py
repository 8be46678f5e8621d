"""Brings answers into the ledger and the pools from a downloaded export."""

import json
import marshal
from collections.abc import Iterator
from pathlib import Path

from boxvet.console import tracked
from boxvet.errors import BoxvetError
from boxvet.formats.documents import MOST_JSON_BYTES
from boxvet.labeling.policy.apply import steer_pools
from boxvet.labeling.pull import Pulled, sum_up
from boxvet.labeling.review.recording import identify, record_tasks
from boxvet.labeling.studio.client import Json
from boxvet.workspace import Workspace

_REMEDY = "In Label Studio, choose Export and then JSON, not JSON-MIN."
_ABSENT = (
    "an answered image is not in the export and keeps its answer; to see deleted answers, "
    "pull from the server or export with download_all_tasks=true"
)


def pull_export(workspace: Workspace, pools: list[str], export: Path) -> Pulled:
    tasks = _read_packed(export)
    others, pulled = set(workspace.pools()) - set(pools), Pulled()
    exported: set[tuple[str, str]] = set()

    def wanted() -> Iterator[Json]:
        for task in map(marshal.loads, tracked("Reading the export", tasks)):
            if str(task["data"].get("pool")) not in others:
                if identity := identify(workspace, task):
                    exported.add(identity[:2])
                yield task

    with workspace.transaction():
        try:
            record_tasks(workspace, wanted(), pulled, {}, live=False)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise BoxvetError(
                f"{export} is not a whole JSON export of Label Studio ({type(error).__name__}: {error}). "
                "Nothing was changed. Export the project again and leave the file as it is."
            ) from error
    if tasks and not exported:
        raise BoxvetError(
            f"No task in {export} is about an image of {', '.join(pools) or 'this workspace'}. "
            "Export the project that `boxvet prelabel` made."
        )
    for pool in {pool for pool, _ in exported}:
        answered = workspace.db.execute("SELECT pool, image FROM members WHERE pool = ? AND answer IS NOT NULL", [pool])
        if absent := sum(tuple(member) not in exported for member in answered):
            pulled.warnings[_ABSENT] += absent
    steer_pools(workspace, pools, reorder=False)
    sum_up(workspace, pools, pulled)
    return pulled


def _read_packed(export: Path) -> list[bytes]:
    """Each task is packed as soon as it is read, since all of them as objects take six times the file's size."""
    if not export.is_file():
        raise BoxvetError(f"{export} is not a file. {_REMEDY}")
    if export.stat().st_size > MOST_JSON_BYTES:
        raise BoxvetError(f"{export} is over the limit of 2 GB. Pull from the server, or export in parts.")
    try:
        content = json.loads(export.read_bytes(), object_hook=_packed_if_task)
    except (ValueError, RecursionError) as error:
        raise BoxvetError(f"{export} is not valid JSON ({error}). {_REMEDY}") from error
    tasks = [content] if isinstance(content, bytes) else content.get("tasks") if isinstance(content, dict) else content
    if not isinstance(tasks, list) or not all(isinstance(task, bytes) for task in tasks):
        raise BoxvetError(f"{export} is not a list of tasks with their annotations. {_REMEDY}")
    return tasks


def _packed_if_task(item: Json) -> Json | bytes:
    is_task = isinstance(item.get("data"), dict) and isinstance(item.get("annotations"), list)
    return marshal.dumps(item) if is_task else item
