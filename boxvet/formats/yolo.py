"""YOLO datasets, as Ultralytics, Roboflow and Darknet lay them out."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import yaml

from boxvet.console import tracked
from boxvet.errors import BoxvetError
from boxvet.files import mirror, prune, write_file
from boxvet.formats.dataset import ENCLOSED, Annotations, Entry, Finding, split_named
from boxvet.formats.documents import load_text
from boxvet.formats.exported import Exported, copied
from boxvet.formats.tree import Tree
from boxvet.formats.yolo_labels import format_labels, parse_labels
from boxvet.formats.yolo_layout import class_names, find_descriptions, listed_splits, read_description, split_images

find = find_descriptions
_LABEL_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\d[\d.]*[ \t,;]+[-\d.]|$)")


def read(tree: Tree, files: list[Path]) -> Annotations:
    description = read_description(files[0])
    folder = files[0].parent
    if not description.keys() & {"train", "val", "test"} and files[0].suffix.lower() not in (".yaml", ".yml"):
        folder = tree.root  # A bare list of names may lie anywhere in the dataset.
    annotations = Annotations("YOLO", in_pixels=False, classes=class_names(description, files[0]))
    if tree.images_root:
        label_files = _pair_by_name(tree, listed_splits(description, folder), annotations)
    else:
        splits, annotations.findings = split_images(description, files[0], folder, tree)
        label_files = _pair_by_place(tree, splits, annotations)

    users = Counter(label_files)
    for entry, label_file in zip(tracked("Reading labels", annotations.entries), label_files, strict=True):
        entry.has_labels = label_file is not None
        if label_file:
            problems = _read_labels(label_file, entry, annotations, "kpt_shape" in description)
            annotations.problems += [f"{tree.source(label_file)}, {problem}" for problem in problems]
            if users[label_file] > 1:
                annotations.findings.append(Finding("label file shared with an image of the same stem", entry.source))
    if not tree.images_root:
        unused = _label_files(file for file in tree.texts if file not in users)
        annotations.findings += [Finding("label file of no image in any split", tree.source(file)) for file in unused]
    return annotations


def _pair_by_place(tree: Tree, splits: Mapping[str, list[str]], annotations: Annotations) -> list[str | None]:
    """Adds an entry for each image, and returns their label files."""
    label_files = []
    for split, images in splits.items():
        found = [next(filter(os.path.isfile, _label_places(image)), None) for image in images]
        if split == "train" and not any(found):
            looked = " and ".join(_label_places(images[0]))
            raise BoxvetError(f"No training image has a label file. For {images[0]}, boxvet tried {looked}.")
        annotations.entries += [Entry(image, tree.source(image), split) for image in images]
        label_files += found
    return label_files


def _pair_by_name(tree: Tree, listed: Mapping[str, str], annotations: Annotations) -> list[str | None]:
    """Likewise, for images that lie apart from the labels."""
    added = []
    for file in _label_files(tree.texts):
        name = tree.source(file)
        try:
            image = tree.source(tree.find_image(name[:-4]) or "")
            folders = [
                *reversed(name.split("/")[:-1]),
                listed.get(Path(name).stem, ""),
                *reversed(image.split("/")[:-1]),
            ]
            added.append((tree.add_entry(annotations, name[:-4], split_named(*folders)), file))
        except ValueError as error:
            annotations.problems.append(f"{name}: {error}")
    label_of = {id(entry): file for entry, file in added}
    label_files: list[str | None] = [label_of[id(entry)] for entry in annotations.entries]
    if label_files:
        for image in sorted(set(tree.images) - {entry.path for entry in annotations.entries}):
            annotations.findings.append(Finding("no label file, left out", tree.source(image)))
    return label_files


def _label_files(texts: Iterable[str]) -> Iterator[str]:
    """Those that are empty or start like a label row, unlike lists and notes."""
    for text in texts:
        with open(text, "rb") as file:
            if _LABEL_START.match(file.read(64)):
                yield text


def _label_places(image: str) -> list[str]:
    """Under `labels` in place of an `images` folder, the last one first; else beside the image."""
    parts = f"{image.rpartition('.')[0]}.txt".split(os.sep)
    swaps = [index for index in reversed(range(len(parts))) if parts[index].lower() in ("images", "jpegimages")]
    swapped = [[*parts[:i], "Labels" if parts[i] == "Images" else "labels", *parts[i + 1 :]] for i in swaps]
    return [os.sep.join(place) for place in (*swapped, parts)]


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
