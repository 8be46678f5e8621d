"""Class names for formats whose labels hold only numbers."""

import re
from collections import Counter
from pathlib import Path

from boxvet.errors import BoxvetError
from boxvet.formats.dataset import clean_name
from boxvet.formats.documents import MALFORMED, explain, first_bytes, load_json, load_lines, mentions
from boxvet.formats.tree import Tree

MOST_CLASSES = 10_000
USUAL_LISTS = (".names", "classes.txt", "_darknet.labels")
_OTHER_LISTS = ("labels.txt", "label_list.txt", "names.txt", "class_names.txt", "class_list.txt", "categories.txt")
_LABEL_START = re.compile(rb"\s*(\d[\d.]*[ \t,;]+[-\d.]|$)")


def find_class_lists(tree: Tree) -> list[Path]:
    """The lists nearest to the top of the dataset, under the usual names if there are any."""
    files = list(map(Path, tree.all_files(*USUAL_LISTS)))
    if not files:
        others = [file for file in map(Path, tree.all_files(*_OTHER_LISTS)) if file.name.lower() in _OTHER_LISTS]
        files = [file for file in others if not starts_like_labels(file)]
    if not files:
        # Label Studio writes this beside classes.txt.
        files = [file for file in map(Path, tree.all_files("notes.json")) if mentions(file, b'"categories"')]
    return shallowest(files)


def listed_names(tree: Tree) -> list[str] | None:
    """The names in the dataset's class lists. Tools repeat one in each split's folder, and labelImg lets it grow."""
    lists = {file: read_class_list(file) for file in find_class_lists(tree)}
    if not lists:
        return None
    longest = max(lists, key=lambda file: len(lists[file]))
    names = lists[longest]
    for file, own in lists.items():
        if own != names[: len(own)]:
            raise BoxvetError(
                f"{tree.root} has several descriptions of its classes that differ: {tree.source(longest)} and "
                f"{tree.source(file)}. Keep the right one, or name a folder that holds only one."
            )
    return checked_names(names, longest)


def read_class_list(file: Path) -> list[str]:
    if file.suffix.lower() != ".json":
        return load_lines(file)
    try:
        name_of = {str(category["id"]): category["name"] for category in load_json(file)["categories"]}
    except MALFORMED as error:
        raise BoxvetError(f"{file}: {explain(error)}.") from None
    return checked_names(name_of, file)


def checked_names(names: object, file: Path) -> list[str]:
    """From a list, or from a mapping whose keys are the ids as text."""
    if isinstance(names, dict):
        if set(names) != {str(index) for index in range(len(names))}:
            raise BoxvetError(f"The ids under `names` in {file} must run from 0 to {len(names) - 1} with no gap.")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not 0 < len(names) <= MOST_CLASSES:
        raise BoxvetError(f"{file} needs `names`: a list of 1 to {MOST_CLASSES:,} classes, such as [cat, dog].")
    if not all(isinstance(name, str) and clean_name(name) for name in names):
        raise BoxvetError(f"Each entry under `names` in {file} must be a name. Quote one that holds a colon.")
    names = [clean_name(name) for name in names]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise BoxvetError(f"{file} lists the class {repeated[0]} twice. Rename one; --merge can join them.")
    return names


def numbered_names(count: int) -> list[str]:
    return [f"class_{index}" for index in range(count)]


def starts_like_labels(file: Path | str) -> bool:
    """Whether a text file is empty or starts like a YOLO row, unlike lists and notes."""
    return bool(_LABEL_START.match(first_bytes(file)))


def shallowest(files: list[Path]) -> list[Path]:
    depth = min((len(file.parts) for file in files), default=0)
    return [file for file in files if len(file.parts) == depth]
