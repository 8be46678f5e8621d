"""Turns annotations into boxes, by the size that each image really has."""

from typing import NamedTuple

from PIL import Image

from boxvet import exif
from boxvet.boxes import Boxes
from boxvet.console import tracked
from boxvet.errors import BoxvetError, refuse_all
from boxvet.formats.dataset import UNREADABLE, Annotations, Dataset, Entry, Finding, Row, Sample
from boxvet.formats.resizing import fits, follow_resizing

FRAMES = ("upright", "stored")
_MOST_OVERHANGING = 0.3
# The EXIF orientations that swap width and height, that mirror left and right, and that mirror top and bottom.
_SIDEWAYS = (5, 6, 7, 8)
_MIRRORED_ACROSS = (2, 3, 6, 7)
_MIRRORED_DOWN = (3, 4, 7, 8)


class Header(NamedTuple):
    """An image's upright size, and its EXIF orientation."""

    width: int
    height: int
    orientation: int

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


def measure(name: str, annotations: Annotations, *, sizes: bool = False, exif_frame: str | None = None) -> Dataset:
    """Image headers are read if the coordinates are pixels or `sizes` asks for them."""
    if exif_frame not in (None, *FRAMES):
        raise BoxvetError(f"--exif-frame takes {' or '.join(FRAMES)}, and not {exif_frame}.")
    findings = list(annotations.findings)
    if not annotations.in_pixels and not sizes:
        samples = [to_sample(entry, None, findings) for entry in annotations.entries]
        return Dataset(name, annotations.format, annotations.classes, samples, findings)

    measured = []
    for entry in tracked("Measuring images", annotations.entries):
        if header := _read_header(entry.path):
            measured.append((entry, header))
        else:
            findings.append(Finding(UNREADABLE, entry.source, "empty, missing or not an image"))
    if annotations.in_pixels:
        _turn_upright(measured, exif_frame, findings)
        follow_resizing([(entry, header.size) for entry, header in measured], findings)
        _check_scale(annotations.format, measured)
    samples = [to_sample(entry, header.size, findings, annotations.in_pixels) for entry, header in measured]
    return Dataset(name, annotations.format, annotations.classes, samples, findings)


def to_sample(entry: Entry, size: tuple[int, int] | None, findings: list[Finding], in_pixels: bool = False) -> Sample:
    scale = size if size and in_pixels else (1, 1)
    boxes, repairs = Boxes.tidy(entry.rows, *scale)
    findings += [Finding(what, entry.source, f"{count} in this image") for what, count in repairs.items()]
    crowds, _ = Boxes.tidy(entry.crowds, *scale)
    return Sample(entry.path, entry.source, entry.split, boxes, crowds, size, entry.has_labels)


def _read_header(path: str) -> Header | None:
    try:
        with exif.open_picture(path) as image:
            orientation = exif.orientation(image)
            width, height = image.size
            if orientation in _SIDEWAYS:
                width, height = height, width
            return Header(width, height, orientation)
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return None


def _turn_upright(measured: list[tuple[Entry, Header]], frame: str | None, findings: list[Finding]) -> None:
    """Tools that declare a sideways JPEG's stored size disagree on which way up its boxes were drawn."""
    doubtful = [(entry, header) for entry, header in measured if _declares_stored_size(entry, header) and entry.rows]
    if doubtful and frame is None:
        frame = _frame_that_fits(doubtful)
    affected = measured if frame == "stored" else doubtful
    for entry, header in affected:
        if frame == "stored" and header.orientation in range(2, 9):
            entry.rows = [_upright_row(row, header) for row in entry.rows]
            entry.crowds = [_upright_row(row, header) for row in entry.crowds]
            findings.append(Finding("boxes turned upright with their image", entry.source))
        if entry.declared_size == (header.height, header.width):
            entry.declared_size = header.size


def _declares_stored_size(entry: Entry, header: Header) -> bool:
    width, height, orientation = header
    return orientation in _SIDEWAYS and width != height and entry.declared_size == (height, width)


def _frame_that_fits(doubtful: list[tuple[Entry, Header]]) -> str:
    """The one of `FRAMES` in which all boxes lie within their images. If both or neither do, the user must say."""
    fits_upright = all(fits(entry.rows, header.width, header.height, slack=0.01) for entry, header in doubtful)
    fits_stored = all(fits(entry.rows, header.height, header.width, slack=0.01) for entry, header in doubtful)
    if fits_upright == fits_stored:
        raise refuse_all(
            "These images are turned by their EXIF data, and their boxes could have been drawn on the upright "
            "picture or on the stored one. Say which with --exif-frame upright or --exif-frame stored, then "
            "check the contact sheet:",
            [entry.source for entry, _ in doubtful],
        )
    return "upright" if fits_upright else "stored"


def _upright_row(row: Row, header: Header) -> Row:
    class_id, left, top, right, bottom = row
    width, height, orientation = header
    if orientation in _SIDEWAYS:
        left, top, right, bottom = top, left, bottom, right
    if orientation in _MIRRORED_ACROSS:
        left, right = width - right, width - left
    if orientation in _MIRRORED_DOWN:
        top, bottom = height - bottom, height - top
    return class_id, left, top, right, bottom


def _check_scale(format: str, measured: list[tuple[Entry, Header]]) -> None:
    """Refuses coordinates that were not meant as pixels of these images."""
    overhanging = count = 0
    reach = 0.0
    for entry, (width, height, _) in measured:
        count += len(entry.rows)
        for _, _, _, right, bottom in entry.rows:
            reach = max(reach, right, bottom)
        overhanging += sum(not fits([row], width, height) for row in entry.rows)
    if count and reach <= 2:
        raise BoxvetError(f"Every box lies within 2 pixels of the corner. {format} takes pixels, not shares.")
    if overhanging > max(2, _MOST_OVERHANGING * count):
        has_sizes = format in ("COCO", "Hugging Face imagefolder")
        raise BoxvetError(
            f"{overhanging} of {count} boxes reach far outside their images. Check that the images are the ones that "
            "were labelled" + (", and that each bbox is [left, top, width, height]." if has_sizes else ".")
        )
