"""Turns predictions into shares of their pictures, and refuses coordinates that were meant otherwise."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from boxvet.boxes import Boxes, Floats
from boxvet.errors import BoxvetError
from boxvet.formats.predictions.records import Record

type Size = tuple[float, float]

# A box is far outside if it overhangs by this share of a side, and that may be so for this share of the boxes.
_OVERHANG, _MOST_FAR_OUTSIDE = 0.1, 0.2
_MOST_PIXELS_OF_A_SHARE = 2
# Boxes were made on smaller pictures if, on so many pictures, they come near the top left and reach only so far.
_PICTURES_THAT_TELL, _NEAR, _SHORT_REACH = 20, 0.1, 0.67
_SHAPE_TOLERANCE = 0.02


def to_boxes(path: Path, records: Mapping[str, Record], sizes: Mapping[str, Size], in_pixels: bool) -> dict[str, Boxes]:
    """By the picture's name, as `records` and `sizes` are. Boxes are clipped, and those of no area dropped."""
    boxes = {}
    for name, record in records.items():
        # Some detectors append to the files of an earlier run.
        given = Boxes.from_rows(dict.fromkeys(record.rows))
        width, height = _frame(path, name, record, sizes[name]) if in_pixels else (1, 1)
        boxes[name] = Boxes(given.xyxy / (width, height, width, height), given.classes, given.scores)
    with_boxes = {name: own.xyxy for name, own in boxes.items() if len(own)}
    if with_boxes:
        if in_pixels:
            _check_are_pixels(path, records)
            _check_fill_pictures(path, with_boxes)
        _check_lie_inside(path, with_boxes, sizes, in_pixels)
    clipped = {name: own.clipped() for name, own in boxes.items()}
    return {name: own[own.has_area()] for name, own in clipped.items()}


def _frame(path: Path, name: str, record: Record, size: Size) -> Size:
    """The size that the pixels are of: the declared one, if the picture was only scaled since."""
    declared = record.declared_size
    if declared is None or min(declared) <= 0 or not record.rows:
        return size
    if not math.isclose(declared[0] / declared[1], size[0] / size[1], rel_tol=_SHAPE_TOLERANCE):
        raise BoxvetError(
            f"The boxes in {path} are for a picture of {declared[0]:g} x {declared[1]:g}, but {name} is "
            f"{size[0]} x {size[1]}. Run the detector on these pictures."
        )
    return declared


def _check_are_pixels(path: Path, records: Mapping[str, Record]) -> None:
    rows = [row for record in records.values() for row in record.rows]
    if all(max(row.corners) <= _MOST_PIXELS_OF_A_SHARE for row in rows):
        raise BoxvetError(
            f"Every box in {path} lies within {_MOST_PIXELS_OF_A_SHARE} pixels of the corner, such as the one from "
            f"{_span(rows[0].corners)}. This format takes pixels, not shares: multiply them by the picture's size."
        )


def _check_fill_pictures(path: Path, corners: Mapping[str, Floats]) -> None:
    all_corners = np.concatenate(list(corners.values()))
    reach = all_corners.max()
    is_near_corner = all_corners[:, :2].min(axis=0).max() < _NEAR
    if len(corners) >= _PICTURES_THAT_TELL and is_near_corner and reach < _SHORT_REACH:
        raise BoxvetError(
            f"No box in {path} reaches beyond {reach:.0%} of its picture's width or height, so they seem to be for "
            "smaller pictures. Scale them to the pictures' own size."
        )


def _check_lie_inside(path: Path, corners: Mapping[str, Floats], sizes: Mapping[str, Size], in_pixels: bool) -> None:
    overhangs = {name: np.maximum(-own, own - 1).max(axis=1) for name, own in corners.items()}
    count = sum(map(len, overhangs.values()))
    far_outside = sum(int((own > _OVERHANG).sum()) for own in overhangs.values())
    if far_outside <= _MOST_FAR_OUTSIDE * count:
        return
    worst = max(overhangs, key=lambda name: overhangs[name].max())
    width, height = sizes[worst] if in_pixels else (1, 1)
    example = corners[worst][overhangs[worst].argmax()] * (width, height, width, height)
    remedy = "a box is its left, top, width and height" if in_pixels else "the values are in the format's order"
    raise BoxvetError(
        f"{far_outside} of {count} boxes in {path} reach far outside their pictures. One in {worst} runs from "
        f"{_span(tuple(example))}, and the picture ends at ({width}, {height}). Check that they were made for "
        f"pictures of this size, and that {remedy}: two corners are often given for a corner or centre and a size."
    )


def _span(corners: tuple[float, ...]) -> str:
    return "({:g}, {:g}) to ({:g}, {:g})".format(*corners)
