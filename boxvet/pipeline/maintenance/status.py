"""Where a workspace stands, from the ledger alone."""

import shutil
from typing import Any

from boxvet.labeling.cycle import write_pool
from boxvet.labeling.pool.contents import REAL
from boxvet.pipeline.maintenance.next_command import mix_commands, next_command
from boxvet.pipeline.maintenance.pool_status import pool_status
from boxvet.pipeline.studies.mixes import outdated_mixes
from boxvet.pipeline.studies.results import Row, results, write_results
from boxvet.pipeline.up_to_date import up_to_date
from boxvet.suggestions import pasteable
from boxvet.workspace import SPLITS, Workspace
from boxvet.workspace.findings_file import FINDINGS_FILE, write_findings
from boxvet.workspace.full_disk import if_the_disk_allows

_TEACHER_FIELDS = ("id", "origin", "imgsz", "val_map", "val_map50")


def status(workspace: Workspace) -> dict[str, Any]:
    """What `boxvet status --json` prints. Views of the ledger are written again if they are gone."""
    with up_to_date(workspace) as current:
        if not current.is_in_memory:
            with if_the_disk_allows("Pools and tables are not written again"):
                _restore_views(current)
                return _summary(current, write_results(current))
        return _summary(current, results(current))


def _summary(workspace: Workspace, runs: list[Row]) -> dict[str, Any]:
    real = {split: workspace.real_labels(split) for split in SPLITS}
    teacher = workspace.ledger.teachers.latest()
    pools = {pool: pool_status(workspace, pool) for pool in workspace.pools()}
    command = next_command(workspace)
    return {
        "workspace": str(workspace.root),
        "dataset": workspace.dataset_name,
        "format": workspace.ledger.real.description().format,
        "classes": workspace.classes,
        "real": {
            split: {"images": len(labels), "boxes": sum(rows.count("\n") for rows in labels)}
            for split, labels in real.items()
        },
        "findings": dict(workspace.ledger.findings.counts(REAL)),
        "teacher": {name: getattr(teacher, name) for name in _TEACHER_FIELDS} if teacher else None,
        "pools": pools,
        "runs": {
            "current": len(runs),
            "outdated": workspace.ledger.runs.count_cells() - len(runs),
        },
        "outdated_mixes": outdated_mixes(workspace),
        "mix_commands": [pasteable(own) for own in mix_commands(workspace)],
        "next": pasteable(command) if command else None,
    }


def _restore_views(workspace: Workspace) -> None:
    if not (workspace.root / FINDINGS_FILE).exists():
        write_findings(workspace)
    if not (workspace.root / "first-look").exists():
        from boxvet.pipeline.datasets.first_look import write_contact_sheets

        write_contact_sheets(workspace)
    for pool in workspace.pools():
        if not (workspace.pool_folder(pool) / "manifest.csv").exists():
            _restore_pool(workspace, pool)


def _restore_pool(workspace: Workspace, pool: str) -> None:
    folder = workspace.pool_folder(pool)
    with workspace.lock_pool(pool) as lock:
        was_gone = not folder.exists()
        try:
            write_pool(lock)
        except OSError:
            # It may have been deleted to free the very space that half of it would take up again.
            if was_gone:
                shutil.rmtree(folder, ignore_errors=True)
            raise
