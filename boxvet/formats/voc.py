"""Pascal VOC: one XML file for each image.

The devkit counts whole pixels from 1 and includes both ends. CVAT writes decimals from 0.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from boxvet.boxes import turned
from boxvet.console import tracked
from boxvet.files import write_file
from boxvet.formats.dataset import ENCLOSED, Annotations, Entry, Finding, Row, number, split_named
from boxvet.formats.documents import MALFORMED, explain, load_lines, load_xml, mentions
from boxvet.formats.exported import Exported, copied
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
    return line.removesuffix(".jpg").removesuffix(".png").removesuffix(".xml")


def _read_image(tree: Tree, name: str, root: Element, split: str, annotations: Annotations) -> None:
    # The file's own name comes first: <filename> and <path> go stale when files are renamed.
    reference = name[:-4].replace("Annotations/", "JPEGImages/")
    if not tree.find_image(reference, name):
        reference = (root.findtext("filename") or "").strip() or reference
    entry = tree.add_entry(annotations, reference, split, name)
    entry.declared_size = (_side(root, "width"), _side(root, "height"))
    for index, item in enumerate(root.findall("object"), start=1):
        try:
            row = _read_box(item, entry, annotations)
            difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
            (entry.crowds if difficult else entry.rows).append(row)
        except MALFORMED as error:
            annotations.problems.append(f"{name}, object {index}: {explain(error)}")


def _side(root: Element, side: str) -> float:
    try:
        return number(root.findtext(f"size/{side}"))
    except ValueError:
        return 0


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


def write(folder: Path, classes: Sequence[str], splits: Mapping[str, Sequence[Exported]]) -> None:
    """The devkit's layout. Crowd regions become difficult objects."""
    labelmap = ["# label:color_rgb:parts:actions", *(f"{name}:::" for name in classes)]
    write_file(folder / "labelmap.txt", "\n".join(labelmap) + "\n")
    for split, images in splits.items():
        write_file(folder / "ImageSets" / "Main" / f"{split}.txt", "".join(f"{image.stem}\n" for image in images))
        for image in copied(split, images, folder / "JPEGImages"):
            write_file(folder / "Annotations" / f"{image.stem}.xml", _document(image, classes))


def _document(image: Exported, classes: Sequence[str]) -> str:
    root = Element("annotation")
    _add(root, folder="JPEGImages", filename=image.name)
    _add(SubElement(root, "size"), width=image.width, height=image.height, depth=3)
    for is_crowd, (class_id, left, top, right, bottom) in image.pixel_rows():
        item = SubElement(root, "object")
        _add(item, name=classes[class_id], pose="Unspecified", truncated=0, difficult=int(is_crowd))
        (xmin, xmax), (ymin, ymax) = _whole_pixels(left, right, image.width), _whole_pixels(top, bottom, image.height)
        _add(SubElement(item, "bndbox"), xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
    indent(root)
    return tostring(root, encoding="unicode") + "\n"


def _whole_pixels(start: float, end: float, side: int) -> tuple[int, int]:
    """At least two pixels, since equal ends read as a stray click."""
    first = min(round(start) + 1, side - 1)
    return first, max(round(end), first + 1)


def _add(parent: Element, **children: object) -> None:
    for tag, text in children.items():
        SubElement(parent, tag).text = str(text)
