"""Turns annotations into boxes, by the size that each image really has."""

from PIL import Image

from boxvet import exif
from boxvet.boxes import Boxes
from boxvet.console import tracked
from boxvet.errors import BoxvetError, refuse_all
from boxvet.formats.dataset import UNREADABLE, Annotations, Dataset, Entry, Finding, Row, Sample
from boxvet.formats.resizing import fits, follow_resizing

FRAMES = ("upright", "stored")
_MOST_OVERHANGING = 0.3
type Header = tuple[int, int, int]
"""The upright width and height, and the EXIF orientation."""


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
        follow_resizing([(entry, header[:2]) for entry, header in measured], findings)
        _check_scale(annotations.format, measured)
    samples = [to_sample(entry, header[:2], findings, annotations.in_pixels) for entry, header in measured]
    return Dataset(name, annotations.format, annotations.classes, samples, findings)


def to_sample(entry: Entry, size: tuple[int, int] | None, findings: list[Finding], in_pixels: bool = False) -> Sample:
    scale = size if size and in_pixels else (1, 1)
    boxes, repairs = Boxes.tidy(entry.rows, *scale)
    findings += [Finding(what, entry.source, f"{count} in this image") for what, count in repairs.items()]
    crowds = Boxes.tidy(entry.crowds, *scale)[0]
    return Sample(entry.path, entry.source, entry.split, boxes, crowds, size, entry.has_labels)


def _read_header(path: str) -> Header | None:
    try:
        with exif.open_picture(path) as image:
            turn = exif.orientation(image)
            return (*(image.size[::-1] if turn >= 5 else image.size), turn)
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return None


def _turn_upright(measured: list[tuple[Entry, Header]], frame: str | None, findings: list[Finding]) -> None:
    """Tools that declare a sideways JPEG's stored size disagree on which way up its boxes were drawn."""
    doubtful = [
        (entry, (width, height, orientation))
        for entry, (width, height, orientation) in measured
        if orientation in (5, 6, 7, 8) and width != height and entry.declared_size == (height, width) and entry.rows
    ]
    if doubtful and frame is None:
        upright = all(fits(entry.rows, width, height, 0.01) for entry, (width, height, _) in doubtful)
        stored = all(fits(entry.rows, height, width, 0.01) for entry, (width, height, _) in doubtful)
        if upright == stored:
            raise refuse_all(
                "These images are turned by their EXIF data, and their boxes could have been drawn on the upright "
                "picture or on the stored one. Say which with --exif-frame upright or --exif-frame stored, then "
                "check the contact sheet:",
                [entry.source for entry, _ in doubtful],
            )
        frame = "upright" if upright else "stored"
    for entry, (width, height, orientation) in measured if frame == "stored" else doubtful:
        if frame == "stored" and orientation in range(2, 9):
            entry.rows = [_upright_row(row, width, height, orientation) for row in entry.rows]
            entry.crowds = [_upright_row(row, width, height, orientation) for row in entry.crowds]
            findings.append(Finding("boxes turned upright with their image", entry.source))
        if entry.declared_size == (height, width):
            entry.declared_size = (width, height)


def _upright_row(row: Row, width: int, height: int, orientation: int) -> Row:
    class_id, left, top, right, bottom = row
    if orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 6, 7):
        left, right = width - right, width - left
    if orientation in (3, 4, 7, 8):
        top, bottom = height - bottom, height - top
    return class_id, left, top, right, bottom


def _check_scale(format: str, measured: list[tuple[Entry, Header]]) -> None:
    """Refuses coordinates that were not meant as pixels of these images."""
    overhanging, count, reach = 0, 0, 0.0
    for entry, (width, height, _) in measured:
        count += len(entry.rows)
        reach = max([reach, *(max(row[3:]) for row in entry.rows)])
        overhanging += sum(not fits([row], width, height) for row in entry.rows)
    if count and reach <= 2:
        raise BoxvetError(f"Every box lies within 2 pixels of the corner. {format} takes pixels, not shares.")
    if overhanging > max(2, _MOST_OVERHANGING * count):
        has_sizes = format in ("COCO", "Hugging Face imagefolder")
        raise BoxvetError(
            f"{overhanging} of {count} boxes reach far outside their images. Check that the images are the ones that "
            "were labelled" + (", and that each bbox is [left, top, width, height]." if has_sizes else ".")
        )
