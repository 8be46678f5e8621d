"""KITTI's object labels: a text file for each image, with 15 values for each object and a 16th in predictions."""

import re
from itertools import takewhile
from pathlib import Path

from boxvet.console import tracked
from boxvet.formats.dataset import ANY_CLASS, Annotations, Entry, number, split_named
from boxvet.formats.documents import first_bytes, load_text, noting_problem
from boxvet.formats.sources import without_predictions
from boxvet.formats.tree import Tree, grouped

_VALUES_IN_A_LABEL = 14
_VALUE_COUNTS = (_VALUES_IN_A_LABEL, _VALUES_IN_A_LABEL + 1)
# Of the values after the class: left, top, right and bottom.
_CORNERS = slice(3, 7)
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)
_IGNORED_REGION = "dontcare"
_LABEL_FOLDER = re.compile(r"label(?=s?(_\d+)?$)", re.IGNORECASE)


def find(tree: Tree) -> list[Path]:
    return tree.files_of_folders_with(".txt", lambda file: bool(_first_values(file)))


def _first_values(file: Path) -> list[str]:
    """The values of the first row, if that is a KITTI row."""
    lines = first_bytes(file).decode(errors="replace").strip().splitlines()
    label, values = _split_row(lines[0] if lines else "")
    is_kitti = bool(label) and len(values) in _VALUE_COUNTS and all(map(_NUMBER.fullmatch, values[_CORNERS]))
    return values if is_kitti else []


def _split_row(line: str) -> tuple[str, list[str]]:
    """The class, which may hold spaces, and the values from the first number on."""
    fields = line.split()
    words = list(takewhile(lambda field: not _NUMBER.fullmatch(field), fields))
    return " ".join(words), fields[len(words) :]


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("KITTI", in_pixels=True)
    folders = grouped(files, lambda file: file.parent)
    kept = without_predictions(tree, list(folders), lambda folder: _has_scores(folders[folder]), annotations)
    label_files = [file for folder in kept for file in folders[folder]]
    for file in tracked("Reading labels", label_files):
        name = tree.source(file)
        with noting_problem(annotations.problems, name):
            entry = _add_entry(tree, file, annotations)
            # Lists and notes may lie among the labels, and belong to no image.
            if entry.path:
                _add_rows(load_text(file), entry, name, annotations)
    annotations.sort_classes()
    return annotations


def _has_scores(files: list[Path]) -> bool:
    """Judged by the first row. Some tools give every label a score of 1."""
    values = next(filter(None, map(_first_values, files)), [])
    if len(values) <= _VALUES_IN_A_LABEL:
        return False
    score = values[-1].rstrip("0").rstrip(".")
    return score != "1"


def _add_entry(tree: Tree, file: Path, annotations: Annotations) -> Entry:
    """label_2 belongs to image_2 and labels to images. Replicator writes object_detection beside rgb."""
    name = tree.source(file)
    folders = file.parent.relative_to(tree.root).parts
    split = split_named(*reversed(folders))
    origin = tree.source(file.parent)
    image_folder = tree.root.joinpath(
        *("rgb" if folder == "object_detection" else _LABEL_FOLDER.sub("image", folder) for folder in folders)
    )
    # KITTI's test frames have the same names as the labelled ones, so a search by name could find the wrong image.
    if image_folder != file.parent and image_folder.is_dir():
        return tree.add_entry_at(annotations, image_folder / file.stem, split, origin)
    return tree.add_entry(annotations, tree.source(image_folder / file.stem), split, name, origin)


def _add_rows(text: str, entry: Entry, name: str, annotations: Annotations) -> None:
    for line_number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        with noting_problem(annotations.problems, f"{name}, line {line_number}"):
            label, values = _split_row(line)
            if len(values) not in _VALUE_COUNTS:
                raise ValueError("a row must be a class and 14 numbers, separated by spaces and with decimal points")
            left, top, right, bottom = map(number, values[_CORNERS])
            if left > right or top > bottom:
                raise ValueError("the 5th to 8th values must be left, top, right and bottom")
            if label.lower() == _IGNORED_REGION:
                entry.crowds.append((ANY_CLASS, left, top, right, bottom))
            else:
                entry.rows.append((annotations.class_id(label), left, top, right, bottom))
                if len(values) > _VALUES_IN_A_LABEL:
                    entry.scores.append(values[-1])
