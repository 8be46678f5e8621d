"""CityPersons' full-body boxes: Cityscapes' gtBboxCityPersons JSON, or the authors' anno_*.mat."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from boxvet.formats.dataset import ANY_CLASS, Annotations, Entry, declared_size, number, split_named
from boxvet.formats.documents import load_json, noting_problem
from boxvet.formats.readers.cityscapes import add_frame
from boxvet.formats.tree import Tree

# In the order of their numbers in the .mat files.
_LABELS = ("ignore", "pedestrian", "rider", "sitting person", "person (other)", "person group")
_CROWDS = ("ignore", "person group")


def find(tree: Tree) -> list[Path]:
    return tree.files("_gtbboxcitypersons.json") or tree.files("anno_train.mat", "anno_val.mat")


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("CityPersons", in_pixels=True)
    for label in _LABELS:
        if label not in _CROWDS:
            annotations.class_id(label)
    for file in files:
        read_file = _read_matlab if file.suffix == ".mat" else _read_json
        with noting_problem(annotations.problems, tree.source(file)):
            read_file(tree, file, annotations)
    return annotations


def _read_json(tree: Tree, file: Path, annotations: Annotations) -> None:
    content = load_json(file)
    entry = add_frame(tree, annotations, file.name, split_named(file.parent.parent.name))
    entry.declared_size = declared_size(content.get("imgWidth"), content.get("imgHeight"))
    for item in content["objects"]:
        _add_box(entry, item["label"], item["bbox"], annotations)


def _read_matlab(tree: Tree, file: Path, annotations: Annotations) -> None:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        frames = loadmat(file, simplify_cells=True)[f"{file.stem}_aligned"]
    except (MatReadError, OSError) as error:
        raise ValueError(f"it is damaged ({error}); download it again") from None
    for frame in frames if isinstance(frames, list) else [frames]:
        entry = add_frame(tree, annotations, frame["im_name"], split_named(file.stem))
        entry.declared_size = (2048, 1024)
        for label_number, left, top, width, height, *_ in np.reshape(frame["bbs"], (-1, 10)).tolist():
            _add_box(entry, _LABELS[int(label_number)], (left, top, width, height), annotations)


def _add_box(entry: Entry, label: str, xywh: Iterable[object], annotations: Annotations) -> None:
    left, top, width, height = map(number, xywh)
    if label in _CROWDS:
        entry.crowds.append((ANY_CLASS, left, top, left + width, top + height))
    else:
        entry.rows.append((annotations.class_id(label), left, top, left + width, top + height))
