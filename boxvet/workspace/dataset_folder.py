"""One split of a YOLO dataset that boxvet keeps up to date, in a pool, a mix or a training."""

from collections.abc import Mapping
from pathlib import Path

from boxvet.console import note, tracked
from boxvet.files import prune, write_file
from boxvet.workspace.copies import Copier
from boxvet.workspace.store import ImageStore, describe_damage


def write_labels(folder: Path, split: str, rows_by_picture: Mapping[str, str]) -> Path:
    """Make `labels/<split>` hold exactly these YOLO rows. Returns `images/<split>`, for the caller to fill."""
    label_folder, image_folder = folder / "labels" / split, folder / "images" / split
    labels = {f"{name.rpartition('.')[0]}.txt": rows for name, rows in rows_by_picture.items()}
    # An image with no label file would pass for background, so it goes first and comes last.
    prune(image_folder, rows_by_picture)
    present = prune(label_folder, labels)
    for name, rows in tracked(f"Writing {folder.name}", labels.items()):
        path = f"{label_folder}/{name}"
        if name in present:
            with open(path, "rb", buffering=0) as file:
                if file.readall() == rows.encode():
                    continue
        write_file(path, rows)
    return image_folder


def write_pool_files(folder: Path, store: ImageStore, rows_by_picture: Mapping[str, str]) -> None:
    """A pool's labels and pictures. A damaged picture is left out, since it must not hold up the other answers."""
    image_folder = write_labels(folder, "", rows_by_picture)
    if lacking := Copier(store).mirror(image_folder, {name: name for name in rows_by_picture}):
        note(f"{folder} is incomplete. {describe_damage(lacking)}")
