"""YOLO datasets, as Ultralytics, Roboflow and Darknet lay them out."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from boxvet.errors import BoxvetError
from boxvet.files import mirror, prune, write_file
from boxvet.formats.dataset import ENCLOSED, Annotations, Entry, Exported, Finding
from boxvet.formats.documents import load_text
from boxvet.formats.tree import Tree
from boxvet.formats.yolo_labels import format_labels, parse_labels
from boxvet.formats.yolo_layout import class_names, find_descriptions, read_description, split_images

find = find_descriptions


def read(tree: Tree, files: list[Path]) -> Annotations:
    description = read_description(files[0])
    folder = files[0].parent
    if not description.keys() & {"train", "val", "test"} and files[0].suffix.lower() not in (".yaml", ".yml"):
        folder = tree.root  # A bare list of names may lie anywhere in the dataset.
    annotations = Annotations("YOLO", in_pixels=False, classes=class_names(description, files[0]))
    splits, annotations.findings = split_images(description, files[0], folder, tree)
    elsewhere = _labels_by_image(tree) if tree.images_root else None

    for split, images in splits.items():
        if elsewhere is None:
            label_files = [next(filter(os.path.isfile, _label_places(image)), None) for image in images]
        else:
            label_files = [elsewhere.get(image) for image in images]
        if split == "train" and not any(label_files):
            looked = " and ".join(_label_places(images[0])) if elsewhere is None else f"its name in {tree.root}"
            raise BoxvetError(f"No training image has a label file. For {images[0]}, boxvet tried {looked}.")
        users = Counter(label_files)
        for image, label_file in zip(images, label_files, strict=True):
            entry = Entry(image, tree.source(image), split, has_labels=label_file is not None)
            annotations.entries.append(entry)
            if label_file:
                problems = _read_labels(label_file, entry, annotations, "kpt_shape" in description)
                annotations.problems += [f"{tree.source(label_file)}, {problem}" for problem in problems]
                if users[label_file] > 1:
                    annotations.findings.append(
                        Finding("label file shared with an image of the same stem", entry.source)
                    )
    return annotations


def _label_places(image: str) -> list[str]:
    """Under `labels` in place of an `images` folder, the last one first; else beside the image."""
    parts = f"{image.rpartition('.')[0]}.txt".split(os.sep)
    swaps = [index for index in reversed(range(len(parts))) if parts[index].lower() in ("images", "jpegimages")]
    swapped = [[*parts[:i], "Labels" if parts[i] == "Images" else "labels", *parts[i + 1 :]] for i in swaps]
    return [os.sep.join(place) for place in (*swapped, parts)]


def _labels_by_image(tree: Tree) -> dict[str | None, str]:
    try:
        return {tree.find_image(tree.source(file)[:-4]): str(file) for file in Tree(tree.root).files(".txt")}
    except ValueError as error:
        raise BoxvetError(f"{error}.") from None


def _read_labels(path: str, entry: Entry, annotations: Annotations, has_keypoints: bool) -> list[str]:
    try:
        entry.rows, problems, polygons = parse_labels(load_text(path), len(annotations.classes), has_keypoints)
    except ValueError as error:
        return [str(error)]
    if polygons:
        annotations.findings.append(Finding(ENCLOSED, entry.source, f"{polygons} in this image"))
    return problems


def write(folder: Path, classes: Sequence[str], splits: Mapping[str, Sequence[Exported]]) -> None:
    """Ultralytics' layout. The format has no crowd regions."""
    for split, images in splits.items():
        for image in images:
            image.copy_to(folder / "images" / split)
            write_file(folder / "labels" / split / f"{image.stem}.txt", format_labels(image.boxes))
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
    for name, rows in labels.items():
        if name in present:
            with open(f"{label_folder}/{name}", "rb") as file:
                if file.read() == rows.encode():
                    continue
        write_file(label_folder / name, rows)
    mirror(image_folder, {name: stored for name, (stored, _) in images.items()})


def write_description(path: Path, classes: Sequence[str], splits: Mapping[str, str]) -> None:
    """With no `path:` key, Ultralytics looks beside the file, so the folder can be moved."""
    content = {**splits, "names": dict(enumerate(classes))}
    write_file(path, yaml.safe_dump(content, allow_unicode=True, sort_keys=False))
