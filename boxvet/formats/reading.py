"""Recognises a dataset's format from a folder, a file or a zip, and reads it."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import msgspec

from boxvet.errors import BoxvetError, refuse_all
from boxvet.formats.archives import unpack
from boxvet.formats.dataset import ABSENT, Annotations, Finding
from boxvet.formats.documents import load_json, load_text, load_xml, noting_problem
from boxvet.formats.readers import (
    box_csv,
    citypersons,
    cityscapes,
    coco,
    cvat,
    imagefolder,
    kitti,
    label_studio,
    labelme,
    replicator,
    solo,
    synscapes,
    voc,
    yolo,
)
from boxvet.formats.sources import settle_sources
from boxvet.formats.split_lists import apply_split_lists, find_split_lists
from boxvet.formats.tree import Tree

READERS = {
    "yolo": yolo,
    "coco": coco,
    "voc": voc,
    "cvat": cvat,
    "label-studio": label_studio,
    "labelme": labelme,
    "csv": box_csv,
    "kitti": kitti,
    "imagefolder": imagefolder,
    "solo": solo,
    "replicator": replicator,
    "cityscapes": cityscapes,
    "citypersons": citypersons,
    "synscapes": synscapes,
}
# The images of annotations/instances.json or labels/train/classes.txt lie beside that folder, not in it.
_ANNOTATION_FOLDERS = ("annotations", "meta", "labels")
_LOADERS: dict[str, Callable[[Path], object]] = {".json": partial(load_json, shape=msgspec.Raw), ".xml": load_xml}


class ImagesAbsent(BoxvetError):
    """None of the images that a dataset names was found."""

    def __init__(self, message: str, names: list[str]) -> None:
        super().__init__(message)
        self.names = names


def read_annotations(
    dataset: Path, scratch: Path, *, format: str | None = None, images: Path | None = None, split_lists: bool = True
) -> tuple[str, Annotations]:
    """The dataset's name and annotations. A zip is unpacked into `scratch`.

    Without `split_lists`, files such as val.txt are not looked for, since the caller has no use for the splits.
    """
    if format is not None and format not in READERS:
        raise BoxvetError(f"--format takes {', '.join(READERS)}, and not {format}.")
    for path in filter(None, (dataset, images)):
        if not path.exists():
            raise BoxvetError(f"{path} does not exist. Name a dataset's folder, its zip or its annotation file.")
    if images and images.is_file():
        images = unpack(images, scratch / "images")
    name, tree = open_tree(Path(os.path.abspath(dataset)), scratch, images and images.resolve())

    key, files, findings = _recognise(dataset, tree, format)
    annotations: Annotations = READERS[key].read(tree, files)
    annotations.problems += _damaged(tree, _passed_over(tree, files))
    if annotations.problems:
        raise refuse_all(f"Correct these {annotations.format} annotations in {dataset}:", annotations.problems)
    if not annotations.entries:
        raise _without_images(dataset, tree, annotations)
    annotations.findings += findings
    annotations.findings += [
        Finding("picture of a kind that is not read left out", tree.source(file)) for file in tree.unread_pictures()
    ]
    settle_sources(tree, annotations)
    if split_lists:
        given = annotations.split_lists
        apply_split_lists(tree, find_split_lists(tree) if given is None else given, annotations)
    return name, annotations


def open_tree(dataset: Path, scratch: Path, images: Path | None) -> tuple[str, Tree]:
    if dataset.is_dir():
        return dataset.resolve().name, Tree(dataset.resolve(), scratch, images)
    if dataset.suffix.lower() == ".zip":
        return dataset.stem, Tree(unpack(dataset, scratch / "dataset"), scratch, images)
    root = folder = dataset.parent.resolve()
    if folder.name.lower() in _ANNOTATION_FOLDERS:
        root = folder.parent
    elif folder.parent.name.lower() == "labels" and dataset.suffix == ".txt":
        root = folder.parent.parent
    return root.name, Tree(root, scratch, images, only=folder / dataset.name)


def _recognise(dataset: Path, tree: Tree, format: str | None) -> tuple[str, list[Path], list[Finding]]:
    """The format, its files, and a finding for each by-product in another format."""
    found = {key: READERS[key].find(tree) for key in ([format] if format else READERS)}
    found = {key: files for key, files in found.items() if files}
    if not found:
        raise _unrecognised(dataset, tree, format)
    # Conversion scripts leave tables and bare YOLO labels beside the annotations that they were made from.
    by_products = [key for key, files in found.items() if key == "csv" or (key == "yolo" and yolo.is_bare(files))]
    originals = [key for key in found if key not in by_products] or by_products
    if len(originals) > 1:
        choices = [f"--format {key} reads {tree.source(files[0])}" for key, files in found.items()]
        raise refuse_all(f"{dataset} holds annotations in several formats. Choose one:", choices)
    (chosen,) = originals
    findings = [
        Finding("annotations in another format left out", tree.source(files[0]), f"--format {key} reads them")
        for key, files in found.items()
        if key != chosen
    ]
    return chosen, found[chosen], findings


def _without_images(dataset: Path, tree: Tree, annotations: Annotations) -> BoxvetError:
    absent = [finding.source for finding in annotations.findings if finding.what == ABSENT]
    if unread := tree.unread_pictures():
        cause = f"its pictures, such as {tree.source(unread[0])}, are of a kind that is not read. Save them as PNG"
    elif absent:
        folder = tree.images_root or dataset
        cause = f"none of its images, such as {absent[0]}, is in {folder}. Name their folder with --images DIR"
        return ImagesAbsent(f"{dataset} is {annotations.format}, but {cause}.", absent)
    else:
        reason = f" ({annotations.findings[0].what})" if annotations.findings else ""
        cause = f"it labels no image{reason}"
    return BoxvetError(f"{dataset} is {annotations.format}, but {cause}.")


def _passed_over(tree: Tree, files: list[Path]) -> list[Path]:
    """Unrecognised files that lie beside those that were read, or share a name with one.

    A file that is cut short is not recognised, and without a check its split would go missing unnoticed.
    """
    suffixes = {file.suffix.lower() for file in files} & {".json", ".xml"}
    folders = {file.parent for file in files}
    names = {file.name for file in files}
    others = set(tree.files(*suffixes)) - set(files)
    return sorted(file for file in others if file.parent in folders or file.name in names)


def _damaged(tree: Tree, files: Iterable[Path]) -> list[str]:
    problems: list[str] = []
    for file in files:
        with noting_problem(problems, tree.source(file)):
            if not file.stat().st_size and file.suffix.lower() not in (".json", ".xml"):
                raise ValueError("it is empty")
            load = _LOADERS.get(file.suffix.lower(), load_text)
            load(file)
    return problems


def _unrecognised(dataset: Path, tree: Tree, format: str | None) -> BoxvetError:
    """A damaged annotation file is the likeliest cause, so the first few are tried."""
    damaged = _damaged(tree, tree.files(".json", ".xml")[:10] + tree.files(".csv", ".jsonl", ".txt")[:10])
    expected = f"the format {format}" if format else f"a known format ({', '.join(READERS)})"
    return refuse_all(
        f"{dataset} is not a dataset in {expected}. "
        "A YOLO row is a class's number and four shares of the image. "
        "COCO needs `images` with a `file_name` each, `annotations` and `categories`. A CSV file must be UTF-8, with "
        "columns such as filename, class, xmin, ymin, xmax and ymax. Archives other than zip must be unpacked first.",
        damaged,
    )
