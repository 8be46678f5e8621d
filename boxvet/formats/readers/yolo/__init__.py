"""YOLO datasets, as Ultralytics, Roboflow, Darknet and labelling tools lay them out."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from boxvet.console import tracked
from boxvet.errors import BoxvetError
from boxvet.formats.class_lists import MOST_CLASSES, numbered_names, starts_like_labels
from boxvet.formats.dataset import ENCLOSED, Annotations, Entry, Finding, folders_upwards, split_named
from boxvet.formats.documents import first_bytes, load_text, noting_problem
from boxvet.formats.readers.yolo.description import class_names, find_class_list, find_description, read_description
from boxvet.formats.readers.yolo.layout import named_lists, named_splits, split_images
from boxvet.formats.readers.yolo.places import label_places
from boxvet.formats.sources import without_predictions
from boxvet.formats.tree import Tree, grouped
from boxvet.formats.yolo_labels import parse_labels

_ROW_START = re.compile(rb"\s*\d+(\.0*)?([ \t]+(0?\.\d+|[01]\.?0*|[\d.]+e[-+]\d+)){4}(\s|$)")

type Paired = list[tuple[Entry, str]]
"""Entries with their label files."""


def find(tree: Tree) -> list[Path]:
    """The description, else the list of classes, else one label file."""
    if description := find_description(tree):
        return [description]
    class_list = find_class_list(tree)
    if tree.only:
        return [class_list] if class_list else []
    texts = tree.all_files(".txt")
    if class_list:
        # Other formats come with class lists too.
        has_labels = any(os.path.getsize(text) and starts_like_labels(text) for text in texts)
        return [class_list] if has_labels else []
    for text in texts:
        if _ROW_START.match(first_bytes(text)):
            return [Path(text)]
    return []


def is_bare(files: list[Path]) -> bool:
    """Whether `find` found labels, and nothing that describes them."""
    return files[0].suffix.lower() == ".txt" and starts_like_labels(files[0])


def read(tree: Tree, files: list[Path]) -> Annotations:
    description = read_description(tree, files[0])
    names = class_names(tree, description)
    annotations = Annotations("YOLO", in_pixels=False)
    if tree.images_root:
        paired = _pair_by_name(tree, annotations, {})
        annotations.split_lists = named_lists(description) or None
    else:
        splits = split_images(tree, description, annotations.findings)
        if not splits:
            raise BoxvetError(f"{files[0]} comes with no image. Give their folder with --images DIR.")
        paired = _pair(tree, annotations, splits)
        if len(splits.keys() & named_splits(description)) > 1 or named_lists(description):
            annotations.split_lists = {}  # The description has decided.

    class_count = len(names) if names else MOST_CLASSES
    has_keypoints = "kpt_shape" in description.keys
    images_served = Counter(label_file for _, label_file in paired)
    for entry, label_file in tracked("Reading labels", paired):
        problems = _read_labels(label_file, entry, annotations, class_count, has_keypoints)
        annotations.problems += [f"{tree.source(label_file)}, {problem}" for problem in problems]
        if images_served[label_file] > 1:
            annotations.findings.append(Finding("label file shared with an image of the same stem", entry.source))
    used_ids = (row[0] for entry, _ in paired for row in entry.rows)
    annotations.classes = names or numbered_names(max(used_ids, default=0) + 1)
    return annotations


def _pair(tree: Tree, annotations: Annotations, splits: Mapping[str, list[str]]) -> Paired:
    """By place, as Ultralytics does; and by name if no label file lies where it would look."""
    texts = set(tree.all_files(".txt"))
    label_files = {image: _label_files_of(image, texts) for image in chain(*splits.values())}
    if not any(label_files.values()):
        split_of = {image: split for split, images in splits.items() for image in images}
        if paired := _pair_by_name(tree, annotations, split_of):
            return paired
    if "train" in splits and not any(label_files[image] for image in splits["train"]):
        image = splits["train"][0]
        looked = " and ".join(label_places(image))
        raise BoxvetError(f"No training image has a label file. For {image}, boxvet tried {looked}.")

    paired = []
    for split, images in splits.items():
        for image in images:
            source = tree.source(image)
            if not label_files[image]:
                annotations.entries.append(Entry(image, source, split, has_labels=False))
            for label_file in label_files[image]:
                entry = Entry(image, source, split, origin=tree.source(label_file.rpartition(os.sep)[0]))
                annotations.entries.append(entry)
                paired.append((entry, label_file))
    unused = filter(starts_like_labels, sorted(texts.difference(*label_files.values())))
    annotations.findings += [Finding("label file of no image in any split", tree.source(file)) for file in unused]
    return paired


def _label_files_of(image: str, texts: set[str]) -> list[str]:
    """The first of an image's `label_places` that exists, and any later one that holds labels and not a caption."""
    places = label_places(image)
    for index, place in enumerate(places):
        if place in texts or os.path.isfile(place):
            later = [other for other in places[index + 1 :] if other in texts]
            return [place, *(other for other in later if _ROW_START.match(first_bytes(other)))]
    return []


def _pair_by_name(tree: Tree, annotations: Annotations, split_of: Mapping[str, str]) -> Paired:
    """For images that lie apart from their labels, or under other names. Those with no label file are left out."""
    folders = grouped(filter(starts_like_labels, tree.all_files(".txt")), lambda file: Path(os.path.dirname(file)))
    paired = []
    for folder in without_predictions(tree, list(folders), lambda folder: _has_scores(folders[folder]), annotations):
        for label_file in folders[folder]:
            name = tree.source(label_file)
            with noting_problem(annotations.problems, name):
                reference = name[: -len(".txt")]
                entry = tree.add_entry(annotations, reference, "train", hints="", origin=os.path.dirname(name) or ".")
                if entry.path:
                    image_split = split_of.get(entry.path, "")
                    entry.split = split_named(*folders_upwards(name), image_split, *folders_upwards(entry.source))
                    paired.append((entry, label_file))
    if paired:
        unlabelled = set(tree.images) - {entry.path for entry, _ in paired}
        annotations.findings += [Finding("no label file, left out", tree.source(image)) for image in sorted(unlabelled)]
    return paired


def _has_scores(label_files: list[str]) -> bool:
    """A predicted row ends in a sixth value."""
    for file in label_files:
        first_line, _, _ = first_bytes(file).partition(b"\n")
        if values := first_line.split():
            return len(values) == 6
    return False


def _read_labels(path: str, entry: Entry, annotations: Annotations, class_count: int, has_keypoints: bool) -> list[str]:
    try:
        entry.rows, problems, polygons = parse_labels(load_text(path), class_count, has_keypoints)
    except ValueError as error:
        return [str(error)]
    if polygons:
        annotations.findings.append(Finding(ENCLOSED, entry.source, f"{polygons} in this image"))
    return problems
