"""Lays out stored images as a YOLO dataset, for a pool, a mix or a training."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from boxvet.console import tracked
from boxvet.files import prune, write_file
from boxvet.formats.writers.yolo import write_description
from boxvet.workspace.ledger.tables.images import LabelledImage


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


def write_dataset(
    folder: Path, classes: Sequence[str], splits: Mapping[str, Sequence[LabelledImage]], locate: Callable[[str], str]
) -> None:
    """A YOLO dataset with pictures of its own. `locate` gives the file of an image's name."""

    def copy_pictures(image_folder: Path, pictures: Mapping[str, str]) -> None:
        for file, name in pictures.items():
            shutil.copyfile(locate(name), f"{image_folder}/{file}")

    lay_out_dataset(folder, classes, splits, copy_pictures)


def lay_out_dataset(
    folder: Path,
    classes: Sequence[str],
    splits: Mapping[str, Sequence[LabelledImage]],
    place_pictures: Callable[[Path, Mapping[str, str]], None],
) -> None:
    """A YOLO dataset whose data.yaml has no test split, so that nothing can pick a checkpoint on it.

    `place_pictures` gets each split's folder of images, and the stored name for each of its file names.
    """
    for split, images in splits.items():
        by_file: dict[str, LabelledImage] = {}
        for index, image in enumerate(images):
            is_repeat = image.name in by_file
            by_file[f"{index}-{image.name}" if is_repeat else image.name] = image
        image_folder = write_labels(folder, split, {file: image.labels for file, image in by_file.items()})
        place_pictures(image_folder, {file: image.name for file, image in by_file.items()})
    write_description(folder / "data.yaml", classes, {"train": "images/train", "val": "images/val"})
    if "test" in splits:
        write_description(folder / "test.yaml", classes, {"train": "images/train", "val": "images/test"})
