"""Recognises the format of predictions from a folder, a file or a zip, and reads them."""

import os
from collections.abc import Mapping
from pathlib import Path

from boxvet.errors import BoxvetError
from boxvet.files import some_of
from boxvet.formats.predictions import coco_results, datasets, layouts, yolo_rows
from boxvet.formats.predictions.records import Predictions
from boxvet.formats.reading import READERS, open_tree
from boxvet.formats.tree import Tree


def read_predictions(path: Path, scratch: Path, pictures: Mapping[str, Path], own_class_count: int) -> Predictions:
    """`pictures` holds the files that the predictions should be about, by their names.

    `own_class_count` is how many classes there are if no file lists them.
    """
    if not path.exists():
        raise BoxvetError(f"{path} does not exist. Name the file, folder or zip that holds the predictions.")
    _, tree = open_tree(Path(os.path.abspath(path)), scratch, None)
    row_files = yolo_rows.find(tree, pictures)
    # A validation run may write both rows and COCO results. The rows leave no doubt about the classes' numbers.
    if row_files and yolo_rows.ends_in_confidence(row_files):
        return yolo_rows.read(path, tree, row_files)
    if result_files := coco_results.find(tree):
        if len(result_files) > 1:
            names = some_of(list(map(tree.source, result_files)))
            raise BoxvetError(f"{path} holds several files of COCO results ({names}). Name one.")
        return coco_results.read(tree, result_files[0], own_class_count)
    if layout_files := layouts.find(tree):
        return layouts.read(path, tree, layout_files)
    if row_files and not _holds_another_format(tree):
        return yolo_rows.read(path, tree, row_files)
    return datasets.read(path, tree.only or tree.root, scratch, pictures)


def _holds_another_format(tree: Tree) -> bool:
    return any(reader.find(tree) for key, reader in READERS.items() if key not in ("yolo", "csv"))
