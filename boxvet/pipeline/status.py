"""Where a workspace stands, from the ledger alone."""

import shlex
from typing import Any

from boxvet.labeling.pools import write_pools
from boxvet.labeling.push import awaits_proposals, tasks_to_send
from boxvet.labeling.statistics import pool_status
from boxvet.pipeline.mixes import outdated_mixes
from boxvet.pipeline.results import Row, write_results
from boxvet.workspace import SPLITS, Workspace
from boxvet.workspace.findings import FINDINGS_FILE, count_findings, write_findings


def status(workspace: Workspace) -> dict[str, Any]:
    """What `boxvet status --json` prints. Views of the ledger are written again if they are gone."""
    pool_folders = workspace.root / "pools"
    write_pools(workspace, [p for p in workspace.pools() if not (pool_folders / p / "manifest.csv").exists()])
    if not (workspace.root / FINDINGS_FILE).exists():
        write_findings(workspace)
    if not (workspace.root / "first-look").exists():
        from boxvet.pipeline.first_look import write_contact_sheets

        write_contact_sheets(workspace)

    real = {split: workspace.real_labels(split) for split in SPLITS}
    teacher = workspace.db.execute(
        "SELECT id, origin, imgsz, val_map, val_map50 FROM teachers ORDER BY id DESC LIMIT 1"
    ).fetchone()
    pools = {pool: pool_status(workspace, pool) for pool in workspace.pools()}
    current = write_results(workspace)
    return {
        "workspace": str(workspace.root),
        "dataset": workspace.dataset_name,
        "format": workspace.db.execute("SELECT format FROM workspace").fetchone()[0],
        "classes": workspace.classes,
        "real": {
            split: {"images": len(labels), "boxes": sum(rows.count("\n") for rows in labels)}
            for split, labels in real.items()
        },
        "findings": dict(count_findings(workspace, "real")),
        "teacher": dict(teacher) if teacher else None,
        "pools": pools,
        "runs": {
            "current": len(current),
            "outdated": workspace.db.execute("SELECT count(*) FROM cells").fetchone()[0] - len(current),
        },
        "outdated_mixes": outdated_mixes(workspace),
        "next": _next_command(workspace, teacher is not None, pools, current),
    }


def _next_command(workspace: Workspace, has_teacher: bool, pools: dict[str, Any], current: list[Row]) -> str | None:
    needs_teacher = not pools or any(awaits_proposals(workspace, pool) for pool in pools)
    if needs_teacher and not has_teacher:
        return "boxvet teacher"
    if not pools:
        return "boxvet prelabel IMAGES --pool NAME"
    for pool in pools:
        if tasks_to_send(workspace, pool):
            return f"boxvet prelabel --pool {shlex.quote(pool)}"
    if not all(pool["finished"] for pool in pools.values()):
        return "boxvet pull-reviewed"
    trained = {(row["generator"], row["ratio"]) for row in current}
    once_trained = {
        tuple(row) for row in workspace.db.execute("SELECT generator, ratio FROM cells WHERE design = 'ratios'")
    }
    untrained = set(pools) - {generator for generator, _ in trained}
    return "boxvet train" if untrained or once_trained - trained else None
