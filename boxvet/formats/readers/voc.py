"""Pascal VOC: one XML file for each image.

The devkit counts whole pixels from 1 and includes both ends. CVAT writes decimals from 0.
"""

import os
from pathlib import Path
from xml.etree.ElementTree import Element

from boxvet.boxes import turned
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
    number,
    split_named,
)
from boxvet.formats.documents import MALFORMED, explain, load_lines, load_xml, mentions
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
        try:
            root = load_xml(file)
            if root.tag != "annotation":
                continue
            if (split := _split_of(tree, name, lists)) is None:
                annotations.findings.append(Finding("image in no list of ImageSets/Main left out", name))
                continue
            _read_image(tree, name, root, split, annotations)
        except MALFORMED as error:
            annotations.problems.append(f"{name}: {explain(error)}")
    if any(lists.values()):
        annotations.split_lists = {}  # The format's own lists have decided.
    if not has_order:
        annotations.sort_classes()
    return annotations


def _split_of(tree: Tree, name: str, lists: dict[str, dict[str, str]]) -> str | None:
    """By the lists beside the Annotations folder if there are any, else by the names of the folders."""
    base, found, own = f"/{name}".partition("/Annotations/")
    if found and base not in lists:
        lists[base] = {}
        # Later lists win, so an image that is also held out is never trained on.
        for listed in ("default", "trainval", "train", "training", "val", "valid", "validation", "test"):
            for file in (tree.root / base.lstrip("/") / "ImageSets" / "Main").glob("*.txt"):
                if file.stem.lower() == listed:
                    lists[base] |= {_without_suffix(line): split_named(listed) for line in load_lines(file)}
    if found and lists[base]:
        return lists[base].get(own[:-4])
    return split_named(*reversed(name.split("/")[:-1]))


def _without_suffix(line: str) -> str:
    stem, suffix = os.path.splitext(line)
    return stem if suffix.lower() in (*IMAGE_SUFFIXES, ".xml") else line


def _read_image(tree: Tree, name: str, root: Element, split: str, annotations: Annotations) -> None:
    # The file's own name comes first: <filename> and <path> go stale when files are renamed.
    reference = name[:-4].replace("Annotations/", "JPEGImages/")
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
            (entry.crowds if difficult else entry.rows).append(row)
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
        (left, right), (top, bottom) = sorted((left, right)), sorted((top, bottom))
    # Equal ends are a stray click, not a box one pixel wide.
    if left < right and top < bottom and not all("." in str(text) for text in texts):
        left, top = left - (left >= 1), top - (top >= 1)
    for attribute in item.iter("attribute"):
        if attribute.findtext("name") == "rotation" and (angle := number(attribute.findtext("value"))):
            annotations.findings.append(Finding(ENCLOSED, entry.source))
            return class_id, *turned(left, top, right, bottom, angle, (left + right) / 2, (top + bottom) / 2)
    return class_id, left, top, right, bottom
