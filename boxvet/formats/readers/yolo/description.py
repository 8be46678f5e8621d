"""The file that describes a YOLO dataset: Ultralytics' YAML, Darknet's .data, or a bare list of classes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from boxvet.errors import BoxvetError
from boxvet.formats.class_lists import (
    MOST_CLASSES,
    USUAL_LISTS,
    checked_names,
    find_class_lists,
    listed_names,
    numbered_names,
    read_class_list,
    shallowest,
)
from boxvet.formats.documents import load_lines, load_yaml, mentions
from boxvet.formats.readers.yolo.places import locate
from boxvet.formats.tree import Tree

YAML_SUFFIXES = (".yaml", ".yml")
_NOTHING = ("", "null", "~", "None")


@dataclass
class Description:
    file: Path
    folder: Path
    """What its paths are relative to."""
    keys: dict[str, Any] = field(default_factory=dict)
    """Those of Ultralytics' YAML, whichever kind of file it is."""


def find_description(tree: Tree) -> Path | None:
    """The YAML or .data file nearest to the top of the dataset."""
    yamls = [file for file in tree.files(*YAML_SUFFIXES) if tree.only or _describes_data(file)]
    darknet = [file for file in tree.files(".data") if mentions(file, b"names")]
    files = shallowest(yamls or darknet)
    if not files:
        return None
    files = [file for file in files if file.stem.lower() == "data"] or files
    # A list of classes in a folder above the description belongs to other labels, so the user must choose.
    files += [file for file in tree.files(*USUAL_LISTS) if len(file.parts) < len(files[0].parts)]
    if len(files) > 1:
        raise BoxvetError(f"{tree.root} has several descriptions ({', '.join(map(tree.source, files))}). Name one.")
    return files[0]


def _describes_data(file: Path) -> bool:
    return file.stem.lower() in ("data", "dataset") or mentions(file, b"names", b"train")


def read_description(tree: Tree, file: Path) -> Description:
    if file.suffix.lower() == ".data":
        pairs = (line.partition("=") for line in load_lines(file) if not line.startswith("#"))
        keys = {key.strip().lower(): value.strip() for key, _, value in pairs}
        keys |= {"names": keys.get("names") or "obj.names", "nc": keys.get("classes", "")}
        has_splits = bool(keys.keys() & {"train", "valid", "val", "test"})
        return Description(file, file.parent if has_splits else tree.root, keys)
    if file.suffix.lower() in YAML_SUFFIXES:
        return Description(file, file.parent, _read_yaml(file))
    # A bare list of classes may lie anywhere in the dataset.
    return Description(file, tree.root)


def _read_yaml(file: Path) -> dict[str, Any]:
    try:
        content = load_yaml(file)
    except ValueError as error:
        raise BoxvetError(f"{file}: {error}.") from None
    if not isinstance(content, dict):
        raise BoxvetError(f"{file} must hold keys such as `train:` and `names:`.")
    keys = {key.lower(): value for key, value in content.items() if value not in _NOTHING}
    for key in ("nc", "path"):
        if not isinstance(keys.get(key, ""), str):
            raise BoxvetError(f"`{key}` in {file} must be a single value, and not a list or a mapping.")
    return keys


def class_names(tree: Tree, description: Description) -> list[str] | None:
    """None if nothing says which classes there are."""
    count = description.keys.get("nc", "")
    names = _given_names(tree, description)
    if names is None and count:
        is_count = count.isdecimal() and len(count) < 10 and 0 < int(count) <= MOST_CLASSES
        if not is_count:
            raise BoxvetError(f"`nc` in {description.file} must be a whole number from 1 to {MOST_CLASSES:,}.")
        return numbered_names(int(count))
    if names and count and count != str(len(names)):
        raise BoxvetError(f"{description.file} says `nc: {count}` but there are {len(names)} names. Correct one.")
    return names


def _given_names(tree: Tree, description: Description) -> list[str] | None:
    file = description.file
    names = description.keys.get("names")
    if isinstance(names, str):
        list_file = locate(names, "", file.parent)
        if list_file is None or not list_file.is_file():
            raise BoxvetError(
                f"{file} gives {names[:80]!r} as `names`, which is not a file in {file.parent}. Correct that, or "
                "write a list such as [cat, dog]."
            )
        return checked_names(read_class_list(list_file), list_file)
    if names is not None:
        return checked_names(names, file)
    if file == tree.only and file.suffix.lower() not in YAML_SUFFIXES:
        return checked_names(read_class_list(file), file)
    return listed_names(tree) or _names_in_other_yaml(tree)


def _names_in_other_yaml(tree: Tree) -> list[str] | None:
    """A file such as classes.yaml may hold the names and no splits."""
    files = shallowest([file for file in tree.files(*YAML_SUFFIXES) if mentions(file, b"names:")])
    names = _read_yaml(files[0]).get("names") if len(files) == 1 else None
    return None if names is None else checked_names(names, files[0])


def find_class_list(tree: Tree) -> Path | None:
    lists = tree.files(*USUAL_LISTS, "labels.txt") if tree.only else find_class_lists(tree)
    return lists[0] if lists else None
