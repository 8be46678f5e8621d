"""Writes YOLO datasets in Ultralytics' layout."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from boxvet.console import tracked
from boxvet.files import mirror, prune, write_file
from boxvet.formats.exported import Exported, copied
from boxvet.formats.yolo_labels import format_labels


def write(folder: Path, classes: Sequence[str], splits: Mapping[str, Sequence[Exported]]) -> None:
    """Ultralytics' layout. The format has no crowd regions."""
    for split, images in splits.items():
        for image in copied(split, images, folder / "images" / split):
            write_file(f"{folder}/labels/{split}/{image.stem}.txt", format_labels(image.boxes))
    places = {split: f"images/{split}" for split in splits}
    # Ultralytics insists on these two keys.
    write_description(
        folder / "data.yaml", classes, dict.fromkeys(("train", "val"), next(iter(places.values()))) | places
    )


def write_split(folder: Path, split: str, images: Mapping[str, tuple[str, str]]) -> None:
    """Make `images/<split>` and `labels/<split>` hold exactly these: file name to (stored file, YOLO rows)."""
    label_folder = folder / "labels" / split
    labels = {f"{name.rpartition('.')[0]}.txt": rows for name, (_, rows) in images.items()}
    image_folder = folder / "images" / split
    # An image with no label file would pass for background, so it goes first and comes last.
    prune(image_folder, images)
    present = prune(label_folder, labels)
    for name, rows in tracked(f"Writing {folder.name}", labels.items()):
        if name in present:
            with open(f"{label_folder}/{name}", "rb", buffering=0) as file:
                if file.readall() == rows.encode():
                    continue
        write_file(label_folder / name, rows)
    mirror(image_folder, {name: stored for name, (stored, _) in images.items()})


def write_description(path: Path, classes: Sequence[str], splits: Mapping[str, str]) -> None:
    """With no `path:` key, Ultralytics looks beside the file, so the folder can be moved."""
    content = {**splits, "names": dict(enumerate(classes))}
    write_file(path, yaml.safe_dump(content, allow_unicode=True, sort_keys=False))
