"""The list of classes that lies with a detector's output."""

from pathlib import Path

from boxvet.formats.readers.yolo.description import (
    Description,
    class_names,
    find_class_list,
    find_description,
    read_description,
)
from boxvet.formats.tree import Tree

_USUAL_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")


def classes_beside(tree: Tree) -> tuple[list[str] | None, Description | None]:
    """The names, if any file gives them, and that file."""
    file = _class_file(tree)
    if file is None:
        return None, None
    only_that_file = Tree(file.parent, tree.scratch, only=file)
    description = read_description(only_that_file, file)
    return class_names(only_that_file, description), description


def _class_file(tree: Tree) -> Path | None:
    if not tree.only and (within := find_description(tree) or find_class_list(tree)):
        return within
    folder = tree.only.parent if tree.only else tree.root
    folders = [folder]
    # A dataset's description lies above labels/, labels/train/ or train/labels/.
    if "labels" in (folder.name.lower(), folder.parent.name.lower()):
        folders.append(folder.parent)
        if {folder.name.lower(), folder.parent.name.lower()} & {"train", "val", "valid", "test"}:
            folders.append(folder.parent.parent)
    files = (folder / name for folder in folders for name in _USUAL_NAMES)
    return next(filter(Path.is_file, files), None)
