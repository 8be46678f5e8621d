"""NVIDIA Omniverse Replicator's BasicWriter: for each rgb_N.png, an array of boxes and a JSON file of their classes."""

import re
from pathlib import Path

import numpy as np

from boxvet.console import tracked
from boxvet.formats.dataset import (
    HIDDEN,
    MOST_OCCLUSION,
    Annotations,
    Entry,
    Finding,
    folders_upwards,
    number,
    split_named,
)
from boxvet.formats.documents import MALFORMED, explain, load_json, noting_problem
from boxvet.formats.tree import Tree

# With several cameras, each has a folder for each annotator, or else its name comes first in the file's.
_BOX_FILE = re.compile(r"(?P<camera>.*)(?P<annotator>bounding_box_2d_(tight|loose)(_fast)?)_(?P<frame>[\d_]+)\.npy")
_FIELDS = ("semanticId", "x_min", "y_min", "x_max", "y_max")


def find(tree: Tree) -> list[Path]:
    """Tight boxes hold what is seen of an object. Loose ones, with its hidden parts, count if there are none."""
    files = [file for file in tree.files(".npy") if _BOX_FILE.fullmatch(file.name)]
    # Tight files sort last, and so replace the loose ones of the same picture.
    of_picture = {_picture_of(file): file for file in sorted(files, key=_is_tight)}
    return sorted(of_picture.values())


def _is_tight(file: Path) -> bool:
    return "bounding_box_2d_tight" in file.name


def _picture_of(file: Path) -> Path:
    """Without its suffix, which the writer lets one choose."""
    folder = file.parent.with_name("rgb") if file.parent.name.startswith("bounding_box_2d_") else file.parent
    return folder / _BOX_FILE.sub(r"\g<camera>rgb_\g<frame>", file.name)


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("NVIDIA Replicator", in_pixels=True)
    for file in tracked("Reading labels", files):
        name = tree.source(file)
        with noting_problem(annotations.problems, name):
            entry = tree.add_entry_at(annotations, _picture_of(file), split_named(*folders_upwards(name)))
            if entry.path:
                _add_boxes(file, entry, annotations)
    annotations.sort_classes()
    return annotations


def _add_boxes(file: Path, entry: Entry, annotations: Annotations) -> None:
    boxes = _load_boxes(file)
    class_of = _load_classes(file) if boxes else {}
    for box in boxes:
        semantic_id, left, top, right, bottom = (number(box[field]) for field in _FIELDS)
        # The ratio of a tight box cannot be trusted: objects in full view are given 1.
        is_hidden = not _is_tight(file) and box.get("occlusionRatio", 0) > MOST_OCCLUSION
        # An object outside the view has its corners the wrong way round.
        if is_hidden or left > right or top > bottom:
            annotations.findings.append(Finding(HIDDEN, entry.source))
        elif semantic_id not in class_of:
            raise ValueError(f"its file of labels lacks the semanticId {semantic_id:g}")
        elif not class_of[semantic_id]:
            annotations.findings.append(Finding("box of an object with no class left out", entry.source))
        else:
            # The corners are whole pixels inside the object, so the box ends one pixel further.
            entry.rows.append((annotations.class_id(class_of[semantic_id]), left, top, right + 1, bottom + 1))


def _load_boxes(file: Path) -> list[dict[str, float]]:
    try:
        with file.open("rb") as content:
            table = np.lib.format.read_array(content, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise ValueError(f"it is damaged or cut short ({error}); render that frame again, or delete it") from None
    fields = table.dtype.names or ()
    if table.size and not set(_FIELDS) <= set(fields):
        raise ValueError(f"its array must have the fields {', '.join(_FIELDS)}")
    return [dict(zip(fields, row, strict=True)) for row in table.ravel().tolist()]


def _load_classes(box_file: Path) -> dict[float, str]:
    """The ids hold for one frame only."""
    file = box_file.with_name(_BOX_FILE.sub(r"\g<camera>\g<annotator>_labels_\g<frame>.json", box_file.name))
    if not file.is_file():
        raise ValueError(f"{file.name}, which names its classes, is missing")
    try:
        # An object's several classes are joined by commas, which --map and --merge would take for separators.
        return {number(key): _class_in(labels).replace(",", "+") for key, labels in load_json(file).items()}
    except MALFORMED as error:
        raise ValueError(f"in {file.name}, {explain(error)}") from None


def _class_in(labels: dict[str, str] | str) -> str:
    """Labels come by their type, which is usually `class`. A lone label counts whatever its type."""
    if isinstance(labels, str):
        return labels
    return next(iter(labels.values())) if len(labels) == 1 else labels.get("class", "")
