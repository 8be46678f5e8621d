"""Makes a workspace from the real dataset."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from boxvet.arguments import as_list
from boxvet.errors import BoxvetError
from boxvet.files import printable, write_file
from boxvet.formats.class_rules import plan_attachments, plan_classes
from boxvet.formats.dataset import Dataset
from boxvet.formats.measuring import measure
from boxvet.formats.reading import read_annotations
from boxvet.labeling.pool.contents import REAL
from boxvet.layout import CONFIG_FILE, LEDGER_FILE, OWN_FOLDERS, STORE_FOLDER, UNFINISHED_LEDGER
from boxvet.pipeline.datasets.curation import Curation, curate
from boxvet.pipeline.datasets.first_look import write_contact_sheets
from boxvet.pipeline.datasets.real import choose_splits, store_real
from boxvet.pipeline.studies.results import OUTDATED_FILE, RESULTS_FILE
from boxvet.workspace import Workspace
from boxvet.workspace.config import Config, render_config
from boxvet.workspace.findings_file import FINDINGS_FILE, write_findings
from boxvet.workspace.ledger.tables.real import DatasetDescription

# boxvet replaces and deletes what stands under these names.
_OWN_NAMES = sorted({*OWN_FOLDERS, RESULTS_FILE, OUTDATED_FILE, FINDINGS_FILE} - {STORE_FOLDER})


def init(
    dataset: Path | str,
    folder: Path | str = ".",
    *,
    merge: Sequence[str] = (),
    keep: Sequence[str] = (),
    curation: Curation | None = None,
    split: Sequence[str] = (),
    resplit: bool = False,
    format: str | None = None,
    images: Path | str | None = None,
    exif_frame: str | None = None,
) -> Workspace:
    """Make a workspace in `folder` from a dataset's folder, annotation file or zip.

    `merge` holds rules such as "person,rider=person"; `keep` then names the classes that stay. `split` holds rules
    such as "val=*/hamburg/*", and `resplit` draws all three splits anew.
    """
    if split and resplit:
        raise BoxvetError("--resplit draws every split anew, so it cannot be combined with --split.")
    root, curation = Path(folder).expanduser().resolve(), curation or Curation()
    with creating_workspace(root) as workspace, workspace.scratch() as scratch:
        real = read_dataset(dataset, scratch, curation, format, images, exif_frame, split_lists=not resplit)
        fill_workspace(workspace, real, as_list(merge), as_list(keep), curation, as_list(split), resplit)
    return Workspace(root)


def read_dataset(
    dataset: Path | str,
    scratch: Path,
    curation: Curation,
    format: str | None = None,
    images: Path | str | None = None,
    exif_frame: str | None = None,
    split_lists: bool = True,
) -> Dataset:
    images = Path(images).expanduser() if images else None
    read = read_annotations(Path(dataset).expanduser(), scratch, format=format, images=images, split_lists=split_lists)
    return measure(*read, sizes=curation.reshapes or bool(curation.attach), exif_frame=exif_frame)


def fill_workspace(
    workspace: Workspace,
    dataset: Dataset,
    merge: Sequence[str],
    keep: Sequence[str],
    curation: Curation,
    split: Sequence[str] = (),
    resplit: bool = False,
) -> None:
    vehicles_of = plan_attachments(dataset.classes, as_list(curation.attach))
    classes, new_class_of = plan_classes(dataset.classes, merge, keep, gone=vehicles_of)
    # A rider's name is no alias: in a pool, it has to be attached as well.
    aliases = [
        (name, new if new >= 0 else None)
        for old, (name, new) in enumerate(zip(dataset.classes, new_class_of, strict=True))
        if old not in vehicles_of
    ]
    description = DatasetDescription(secrets.token_hex(8), printable(dataset.name), dataset.format)
    with workspace.transaction() as transaction:
        transaction.real.describe(description, classes, aliases)
    findings = list(dataset.findings)
    samples = choose_splits(dataset.samples, split, findings)
    store_real(workspace, curate(samples, curation, vehicles_of, new_class_of, findings), resplit, findings)
    with workspace.transaction() as transaction:
        transaction.findings.record(REAL, findings)


@contextmanager
def creating_workspace(root: Path, config: Config | None = None) -> Iterator[Workspace]:
    """Yields an empty workspace, which comes to be only if the block succeeds."""
    _check_free(root)
    made_root = not root.exists()
    root.mkdir(parents=True, exist_ok=True)
    lock = root / ".init.lock"
    with FileLock(lock):
        try:
            _check_free(root)
            made = [root / name for name in (STORE_FOLDER, ".locks", ".scratch") if not (root / name).exists()]
            try:
                _discard_unfinished_ledger(root)
                (root / UNFINISHED_LEDGER).touch()
                with Workspace(root, UNFINISHED_LEDGER) as workspace:
                    yield workspace
            except BaseException:
                _discard_unfinished_ledger(root)
                for folder in [root] if made_root else made:
                    shutil.rmtree(folder, ignore_errors=True)
                raise
            if not (root / CONFIG_FILE).exists():
                write_file(root / CONFIG_FILE, render_config(config or Config()))
            (root / UNFINISHED_LEDGER).replace(root / LEDGER_FILE)
        finally:
            lock.unlink(missing_ok=True)
    with Workspace(root) as workspace:
        write_findings(workspace)
        write_contact_sheets(workspace)


def _check_free(root: Path) -> None:
    if (root / LEDGER_FILE).exists():
        raise BoxvetError(f"{root} is a workspace already. Name a new folder with -w DIR.")
    if taken := [name for name in _OWN_NAMES if (root / name).exists()]:
        raise BoxvetError(f"{root} has {', '.join(taken)}, which boxvet would write to. Name a new folder with -w DIR.")


def _discard_unfinished_ledger(root: Path) -> None:
    for leftover in root.glob(f"{UNFINISHED_LEDGER}*"):
        leftover.unlink()
