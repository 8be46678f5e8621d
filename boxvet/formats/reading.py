"""Recognises a dataset's format from a folder, a file or a zip, and reads it."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from boxvet.errors import BoxvetError, refuse_all
from boxvet.formats import citypersons, cityscapes, coco, cvat, label_studio, synscapes, voc, yolo
from boxvet.formats.archives import unpack
from boxvet.formats.dataset import Annotations
from boxvet.formats.documents import MALFORMED, explain, load_json, load_xml
from boxvet.formats.tree import ABSENT, Tree

READERS = {
    "yolo": yolo,
    "coco": coco,
    "voc": voc,
    "cvat": cvat,
    "label-studio": label_studio,
    "cityscapes": cityscapes,
    "citypersons": citypersons,
    "synscapes": synscapes,
}


def read_annotations(
    dataset: Path, scratch: Path, *, format: str | None = None, images: Path | None = None
) -> tuple[str, Annotations]:
    """The dataset's name and annotations. A zip is unpacked into `scratch`."""
    if format is not None and format not in READERS:
        raise BoxvetError(f"--format takes {', '.join(READERS)}, and not {format}.")
    for path in filter(None, (dataset, images)):
        if not path.exists():
            raise BoxvetError(f"{path} does not exist. Name a dataset's folder, its zip or its annotation file.")
    if images and images.is_file():
        images = unpack(images, scratch / "images")
    name, tree = _open(Path(os.path.abspath(dataset)), scratch, images and images.resolve())

    found = {key: files for key in ([format] if format else READERS) if (files := READERS[key].find(tree))}
    if len(found) > 1:
        choices = [f"--format {key} reads {tree.source(files[0])}" for key, files in found.items()]
        raise refuse_all(f"{dataset} holds annotations in several formats. Choose one:", choices)
    if not found:
        raise _unrecognised(dataset, tree, format)
    ((key, files),) = found.items()
    annotations: Annotations = READERS[key].read(tree, files)
    annotations.problems += _damaged(tree, _passed_over(tree, files))
    if annotations.problems:
        raise refuse_all(f"Correct these {annotations.format} annotations in {dataset}:", annotations.problems)
    if not annotations.entries:
        absent = next((finding.source for finding in annotations.findings if finding.what == ABSENT), None)
        cause = f"none of its images, such as {absent}, is in {images or dataset}" if absent else "it labels no image"
        raise BoxvetError(f"{dataset} is {annotations.format}, but {cause}. Name their folder with --images DIR.")
    return name, annotations


def _open(dataset: Path, scratch: Path, images: Path | None) -> tuple[str, Tree]:
    if dataset.is_dir():
        return dataset.resolve().name, Tree(dataset.resolve(), images)
    if dataset.suffix.lower() == ".zip":
        return dataset.stem, Tree(unpack(dataset, scratch / "dataset"), images)
    folder = dataset.parent.resolve()
    # The images of annotations/instances.json lie beside that folder, not in it.
    root = folder.parent if folder.name.lower() in ("annotations", "meta") else folder
    return root.name, Tree(root, images, only=folder / dataset.name)


def _passed_over(tree: Tree, files: list[Path]) -> list[Path]:
    """Files like those that were read. One that is cut short is not recognised, and its split would go missing."""
    suffixes = {file.suffix.lower() for file in files} & {".json", ".xml"}
    folders, names = {file.parent for file in files}, {file.name for file in files}
    others = set(tree.files(*suffixes)) - set(files)
    return sorted(file for file in others if file.parent in folders or file.name in names)


def _damaged(tree: Tree, files: Iterable[Path]) -> list[str]:
    problems = []
    for file in files:
        try:
            load_json(file, msgspec.Raw) if file.suffix.lower() == ".json" else load_xml(file)
        except MALFORMED as error:
            problems.append(f"{tree.source(file)}: {explain(error)}")
    return problems


def _unrecognised(dataset: Path, tree: Tree, format: str | None) -> BoxvetError:
    """A damaged annotation file is the likeliest cause, so the first few are tried."""
    damaged = _damaged(tree, tree.files(".json", ".xml")[:10])
    expected = f"the format {format}" if format else f"a known format ({', '.join(READERS)})"
    return refuse_all(
        f"{dataset} is not a dataset in {expected}. "
        "YOLO labels need a data.yaml or classes.txt with the class names; COCO needs `images` with a `file_name` "
        "each, `annotations` and `categories`. Archives other than zip must be unpacked first.",
        damaged,
    )
