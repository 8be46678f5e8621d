"""Pascal VOC: one XML file for each image.

The devkit counts whole pixels from 1 and includes both ends. CVAT writes decimals from 0.
"""

import os
from pathlib import Path
from xml.etree.ElementTree import Element

from boxvet.console import tracked
from boxvet.files import IMAGE_SUFFIXES
from boxvet.formats.dataset import (
    ENCLOSED,
    NO_AREA,
    Annotations,
    Entry,
    Finding,
    Row,
    declared_size,
    folders_upwards,
    number,
    split_named,
    turned_row,
)
from boxvet.formats.documents import MALFORMED, explain, load_lines, load_xml, mentions, noting_problem
from boxvet.formats.tree import Tree

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FILES_SNIFFED = 20


def find(tree: Tree) -> list[Path]:
    files = tree.files(".xml")
    is_voc = any(mentions(file, b"</annotation>") for file in files[:_FILES_SNIFFED])
    return files if is_voc else []


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("Pascal VOC", in_pixels=True)
    for labelmap in tree.files("labelmap.txt"):
        for line in load_lines(labelmap):
            if not line.startswith(("# label:", "background:0,0,0:")):
                annotations.class_id(line.rsplit(":", 3)[0])
    has_order = bool(annotations.classes)
    lists: dict[str, dict[str, str]] = {}
    for file in tracked("Reading labels", files):
        name = tree.source(file)
        with noting_problem(annotations.problems, name):
            root = load_xml(file)
            if root.tag != "annotation":
                continue
            if (split := _split_of(tree, name, lists)) is None:
                annotations.findings.append(Finding("image in no list of ImageSets/Main left out", name))
                continue
            _read_image(tree, name, root, split, annotations)
    if any(lists.values()):
        annotations.split_lists = {}  # The format's own lists have decided.
    if not has_order:
        annotations.sort_classes()
    return annotations


def _split_of(tree: Tree, name: str, lists: dict[str, dict[str, str]]) -> str | None:
    """By the lists beside the Annotations folder if there are any, else by the names of the folders.

    None if the lists pass over the image. `lists` keeps those that were read, by the folder that holds Annotations.
    """
    base, has_annotations_folder, file_name = f"/{name}".partition("/Annotations/")
    if has_annotations_folder:
        if base not in lists:
            lists[base] = {}
            _read_lists(tree.root / base.lstrip("/") / "ImageSets" / "Main", lists[base])
        if lists[base]:
            return lists[base].get(file_name[: -len(".xml")])
    return split_named(*folders_upwards(name))


def _read_lists(folder: Path, split_of: dict[str, str]) -> None:
    # Later lists win, so an image that is also held out is never trained on.
    for listed in ("default", "trainval", "train", "training", "val", "valid", "validation", "test"):
        for file in folder.glob("*.txt"):
            if file.stem.lower() == listed:
                split_of |= {_without_suffix(line): split_named(listed) for line in load_lines(file)}


def _without_suffix(line: str) -> str:
    stem, suffix = os.path.splitext(line)
    return stem if suffix.lower() in (*IMAGE_SUFFIXES, ".xml") else line


def _read_image(tree: Tree, name: str, root: Element, split: str, annotations: Annotations) -> None:
    # The file's own name comes first: <filename> and <path> go stale when files are renamed.
    reference = name[: -len(".xml")].replace("Annotations/", "JPEGImages/")
    if image := tree.index.find(reference, name):
        reference += os.path.splitext(image)[1]
    else:
        reference = (root.findtext("filename") or "").strip() or reference
    entry = tree.add_entry(annotations, reference, split, name, origin=os.path.dirname(name) or ".")
    entry.declared_size = declared_size(root.findtext("size/width"), root.findtext("size/height"))
    for index, item in enumerate(root.findall("object"), start=1):
        # Some tools write an empty object for an image that has none, or for a tag of the whole image.
        if not any(len(child) for child in item):
            annotations.findings.append(Finding(NO_AREA, entry.source, item.findtext("name") or ""))
            continue
        try:
            row = _read_box(item, entry, annotations)
            difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
            if difficult:
                entry.crowds.append(row)
            else:
                entry.rows.append(row)
        except MALFORMED as error:
            annotations.problems.append(f"{name}, object {index}: {explain(error)}")


def _read_box(item: Element, entry: Entry, annotations: Annotations) -> Row:
    box = item.find("bndbox")
    if box is None:
        raise ValueError("it has no <bndbox>")
    class_id = annotations.class_id(item.findtext("name"))
    texts = [box.findtext(corner) for corner in _CORNERS]
    left, top, right, bottom = map(number, texts)
    if left > right or top > bottom:
        annotations.findings.append(Finding("corners put in order", entry.source))
        left, right = sorted((left, right))
        top, bottom = sorted((top, bottom))
    # Whole numbers count from 1 and include both ends. Equal ends are a stray click, not a box one pixel wide.
    if left < right and top < bottom and not all("." in str(text) for text in texts):
        if left >= 1:
            left -= 1
        if top >= 1:
            top -= 1
    for attribute in item.iter("attribute"):
        if attribute.findtext("name") == "rotation" and (angle := number(attribute.findtext("value"))):
            annotations.findings.append(Finding(ENCLOSED, entry.source))
            return turned_row((class_id, left, top, right, bottom), angle)
    return class_id, left, top, right, bottom
