"""Writes YOLO datasets in Ultralytics' layout."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from boxvet.files import write_file
from boxvet.formats.writers.exported import Exported, copied
from boxvet.formats.yolo_labels import format_labels


def write(folder: Path, classes: Sequence[str], splits: Mapping[str, Sequence[Exported]]) -> None:
    """Ultralytics' layout. The format has no crowd regions."""
    for split, images in splits.items():
        for image in copied(split, images, folder / "images" / split):
            write_file(f"{folder}/labels/{split}/{image.stem}.txt", format_labels(image.boxes))
    places = {split: f"images/{split}" for split in splits}
    # Ultralytics insists on `train` and `val`, so one that is missing points at the first split.
    first_place = next(iter(places.values()))
    write_description(folder / "data.yaml", classes, {"train": first_place, "val": first_place} | places)


def write_description(path: Path, classes: Sequence[str], splits: Mapping[str, str]) -> None:
    """With no `path:` key, Ultralytics looks beside the file, so the folder can be moved."""
    content = {**splits, "names": dict(enumerate(classes))}
    write_file(path, yaml.safe_dump(content, allow_unicode=True, sort_keys=False))
