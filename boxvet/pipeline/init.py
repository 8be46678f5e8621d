"""Makes a workspace from the real dataset."""

import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from boxvet.errors import BoxvetError
from boxvet.files import write_file
from boxvet.formats.dataset import Dataset, Finding, Sample
from boxvet.formats.yolo import read_yolo
from boxvet.formats.yolo_labels import format_labels
from boxvet.pipeline.curation import draw_missing_splits, plan_classes
from boxvet.workspace import SPLITS, Workspace
from boxvet.workspace.config import Config, render_config
from boxvet.workspace.findings import FINDINGS_FILE, record_findings, write_findings
from boxvet.workspace.folder import CONFIG_FILE, LEDGER_FILE, OWN_FOLDERS, STORE_FOLDER
from boxvet.workspace.store import StoredImage

# boxvet replaces and deletes what stands under these names.
_OWN_NAMES = sorted({*OWN_FOLDERS, "results.csv", "results-outdated.csv", FINDINGS_FILE} - {STORE_FOLDER})
_UNFINISHED_LEDGER = ".ledger-unfinished.sqlite"


def init(
    dataset: Path | str, folder: Path | str = ".", *, merge: Sequence[str] = (), keep: Sequence[str] = ()
) -> Workspace:
    """Make a workspace in `folder` from a YOLO dataset's folder or YAML file.

    `merge` holds rules such as "person,rider=person"; `keep` then names the classes that stay.
    """
    root = Path(folder).expanduser().resolve()
    _check_free(root)
    merge, keep = ([value] if isinstance(value, str) else value for value in (merge, keep))
    return create_workspace(root, read_yolo(Path(dataset).expanduser()), merge, keep)


def _check_free(root: Path) -> None:
    if (root / LEDGER_FILE).exists():
        raise BoxvetError(f"{root} is a workspace already. Name a new folder with -w DIR.")
    if taken := [name for name in _OWN_NAMES if (root / name).exists()]:
        raise BoxvetError(f"{root} has {', '.join(taken)}, which boxvet would write to. Name a new folder with -w DIR.")


def create_workspace(
    root: Path,
    dataset: Dataset,
    merge: Sequence[str] = (),
    keep: Sequence[str] = (),
    config: Config | None = None,
) -> Workspace:
    classes, new_class_of = plan_classes(dataset.classes, merge, keep)
    made_root = not root.exists()
    root.mkdir(parents=True, exist_ok=True)
    lock = root / ".init.lock"
    with FileLock(lock):
        _check_free(root)
        made_store = not (root / STORE_FOLDER).exists()
        try:
            _build_ledger(root, dataset, classes, new_class_of)
        except BaseException:
            if made_root or made_store:
                shutil.rmtree(root if made_root else root / STORE_FOLDER, ignore_errors=True)
            _discard_unfinished_ledger(root)
            raise
        finally:
            lock.unlink(missing_ok=True)
        if not (root / CONFIG_FILE).exists():
            write_file(root / CONFIG_FILE, render_config(config or Config()))
        (root / _UNFINISHED_LEDGER).replace(root / LEDGER_FILE)
    workspace = Workspace(root)
    write_findings(workspace)
    return workspace


def _discard_unfinished_ledger(root: Path) -> None:
    for leftover in root.glob(f"{_UNFINISHED_LEDGER}*"):
        leftover.unlink()


def _build_ledger(root: Path, dataset: Dataset, classes: list[str], new_class_of: list[int]) -> None:
    _discard_unfinished_ledger(root)
    (root / _UNFINISHED_LEDGER).touch()
    workspace = Workspace(root, _UNFINISHED_LEDGER)
    try:
        samples, findings = _store_once(workspace, dataset.samples)
        drawn = draw_missing_splits({image: sample.split for image, sample in samples.items()})
        rows = []
        for image, sample in samples.items():
            boxes, repairs = sample.boxes.remapped(new_class_of).tidied()
            findings += [Finding(what, sample.source, "after --merge") for what in repairs]
            if image in drawn:
                findings.append(Finding(f"drawn from train for the missing {drawn[image]} split", sample.source))
            rows.append((image, drawn.get(image, sample.split), sample.source, format_labels(boxes)))
        for split in SPLITS:
            if not any(labels for _, own_split, _, labels in rows if own_split == split):
                raise BoxvetError(f"The {split} split has no box of {', '.join(classes)}. Each split needs some.")
        aliases = [(name, new) for name, new in zip(dataset.classes, new_class_of, strict=True) if new >= 0]
        with workspace.transaction():
            workspace.db.execute("INSERT INTO workspace VALUES (?, ?)", [secrets.token_hex(8), dataset.name])
            workspace.db.executemany("INSERT INTO classes VALUES (?, ?)", enumerate(classes))
            workspace.db.executemany("INSERT INTO class_aliases VALUES (?, ?)", aliases)
            workspace.db.executemany("INSERT INTO real_images VALUES (?, ?, ?, ?)", rows)
            record_findings(workspace, "real", dataset.findings + findings)
    finally:
        workspace.close()


def _store_once(workspace: Workspace, samples: list[Sample]) -> tuple[dict[str, Sample], list[Finding]]:
    """Each picture's one sample, by image id. Of copies, the one in test or else in validation stays."""
    samples = sorted(samples, key=lambda sample: -SPLITS.index(sample.split))
    kept: dict[str, Sample] = {}
    findings = []
    for sample, stored in zip(samples, workspace.store.add([sample.path for sample in samples]), strict=True):
        if not isinstance(stored, StoredImage):
            findings.append(Finding("unreadable image left out", sample.source, str(stored)))
        elif (first := kept.setdefault(stored.id, sample)) is not sample:
            what = "duplicate" if first.split == sample.split else f"copy of a {first.split} image"
            findings.append(Finding(f"{what} left out of {sample.split}", sample.source, first.source))
    return kept, findings
