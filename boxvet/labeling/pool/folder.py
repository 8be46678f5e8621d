"""Writes `pools/NAME`, the YOLO dataset of a pool's usable images that users read."""

from boxvet.console import note
from boxvet.files import write_csv
from boxvet.formats.writers.yolo import write_description
from boxvet.labeling.pool.contents import usable_images, usable_states
from boxvet.labeling.pool.label_files import LabelFiles
from boxvet.workspace.copies import Copier
from boxvet.workspace.dataset_folder import write_labels
from boxvet.workspace.ledger.tables.members import MANIFEST_COLUMNS
from boxvet.workspace.locks import PoolLock
from boxvet.workspace.store import describe_damage


def write_pool_folder(lock: PoolLock, label_files: LabelFiles) -> None:
    """It overwrites the label files, so take in those that were corrected by hand first."""
    workspace, pool = lock.workspace, lock.pool
    folder = workspace.pool_folder(pool)
    usable = usable_images(workspace, pool)
    with label_files.being_replaced({f"{image.id}.txt": image.labels for image in usable}):
        image_folder = write_labels(folder, "", {image.name: image.labels for image in usable})
        lacking = Copier(workspace.store).mirror(image_folder, {image.name: image.name for image in usable})
    if lacking:
        # This is no error, since a damaged picture must not hold up the other answers.
        note(f"{folder} is incomplete. {describe_damage(lacking)}")
    # Ultralytics insists on a `val` key. Mixes validate on real images; a pool alone has none.
    write_description(folder / "data.yaml", workspace.classes, {"train": "images", "val": "images"})
    manifest = workspace.ledger.members.manifest(pool, with_file=usable_states(workspace))
    write_csv(folder / "manifest.csv", MANIFEST_COLUMNS, manifest)
