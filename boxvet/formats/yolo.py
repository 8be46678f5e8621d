"""YOLO datasets, as Roboflow and Ultralytics lay them out."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from boxvet.boxes import Boxes
from boxvet.errors import BoxvetError, refuse_all
from boxvet.files import display_path, mirror, prune, write_file
from boxvet.formats.dataset import Dataset, Finding, Sample
from boxvet.formats.yolo_labels import parse_labels
from boxvet.formats.yolo_layout import class_names, find_description, read_description, split_images

_MOST_LABEL_BYTES = 50_000_000


def read_yolo(dataset: Path) -> Dataset:
    """Read a folder or its YAML file. Every bad label line is refused at once."""
    description_path = find_description(Path(os.path.abspath(dataset)))  # noqa: PTH100 (keeps a linked file's folder)
    folder = description_path.parent.resolve()
    description = read_description(description_path)
    classes = class_names(description, description_path)
    splits, findings = split_images(description, folder / description_path.name)

    samples, problems = [], []
    for split, images in splits.items():
        label_files = [next(filter(Path.is_file, _label_places(image)), None) for image in images]
        if not any(label_files):
            if split == "train":
                looked = " and ".join(map(str, _label_places(images[0])))
                raise BoxvetError(f"No training image has a label file. For {images[0]}, boxvet tried {looked}.")
            findings.append(Finding(f"{split} split has no labels, so it is drawn anew", description_path.name))
            continue
        users = Counter(label_files)
        for image, label_file in zip(images, label_files, strict=True):
            source, boxes = display_path(image, folder), Boxes.from_rows()
            if label_file is None:
                findings.append(Finding("no label file, taken as background", source))
            else:
                boxes, bad_lines, repairs = _read_labels(label_file, len(classes), "kpt_shape" in description)
                problems += [f"{display_path(label_file, folder)}, {problem}" for problem in bad_lines]
                findings += [Finding(what, source, f"{count} in this image") for what, count in repairs.items()]
                if users[label_file] > 1:
                    findings.append(Finding("label file shared with an image of the same stem", source))
            samples.append(Sample(image, source, split, boxes))
    if problems:
        raise refuse_all(f"Correct these labels in {folder}:", problems)
    return Dataset(folder.name, classes, samples, findings)


def _label_places(image: Path) -> list[Path]:
    """Under `labels` in place of the last `images` folder, else beside the image."""
    beside = image.with_suffix(".txt")
    parts = beside.parts
    swaps = [index for index, part in enumerate(parts) if part.lower() == "images"][::-1]
    return [Path(*parts[:i], "Labels" if parts[i].istitle() else "labels", *parts[i + 1 :]) for i in swaps] + [beside]


def _read_labels(path: Path, class_count: int, has_keypoints: bool) -> tuple[Boxes, list[str], Counter[str]]:
    if path.stat().st_size > _MOST_LABEL_BYTES:
        return Boxes.from_rows(), [f"over the limit of {_MOST_LABEL_BYTES // 10**6} MB"], Counter()
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        return Boxes.from_rows(), ["not UTF-8 text; save it as UTF-8"], Counter()
    boxes, problems, polygons = parse_labels(text, class_count, has_keypoints)
    boxes, repairs = boxes.tidied()
    return boxes, problems, repairs + Counter({"polygon turned into its enclosing box": polygons})


def write_split(folder: Path, split: str, images: Mapping[str, tuple[str, str]]) -> None:
    """Make `images/<split>` and `labels/<split>` hold exactly these: file name to (stored file, YOLO rows)."""
    label_folder = folder / "labels" / split
    labels = {f"{name.rpartition('.')[0]}.txt": rows for name, (_, rows) in images.items()}
    image_folder = folder / "images" / split
    # An image with no label file would pass for background, so it goes first and comes last.
    prune(image_folder, images)
    present = prune(label_folder, labels)
    for name, rows in labels.items():
        if name in present:
            with open(f"{label_folder}/{name}", "rb") as file:  # noqa: PTH123 (several times faster)
                if file.read() == rows.encode():
                    continue
        write_file(label_folder / name, rows)
    mirror(image_folder, {name: stored for name, (stored, _) in images.items()})


def write_description(path: Path, classes: Sequence[str], splits: Mapping[str, str]) -> None:
    """With no `path:` key, Ultralytics looks beside the file, so the folder can be moved."""
    content = {**splits, "names": dict(enumerate(classes))}
    write_file(path, yaml.safe_dump(content, allow_unicode=True, sort_keys=False))
