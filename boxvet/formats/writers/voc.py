"""Writes Pascal VOC, whose corners count whole pixels from 1 and include both ends."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from boxvet.files import write_file
from boxvet.formats.writers.exported import Exported, copied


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
        xmin, xmax = _whole_pixels(left, right, image.width)
        ymin, ymax = _whole_pixels(top, bottom, image.height)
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
