"""YOLO label text: one row of class, centre and size for each box."""

import math

import numpy as np

from boxvet.boxes import DECIMALS, Boxes
from boxvet.formats.dataset import Row, enclosing, number

# How far outside the image a value may lie and still be taken for a share of it.
_SLACK = 0.1
# A row of centre x, centre y, width and height, times this matrix, is left, top, right and bottom.
_TO_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
_TO_CENTRE_AND_SIZE = np.linalg.inv(_TO_CORNERS)


def format_labels(boxes: Boxes) -> str:
    # Seven decimals hold the centre between any two six-decimal corners exactly.
    rows = np.column_stack([boxes.classes, boxes.xyxy @ _TO_CENTRE_AND_SIZE])
    # One template for the whole file is faster than formatting row by row.
    template = "%d %.7f %.7f %.6f %.6f\n" * len(rows)
    return template % tuple(rows.ravel().tolist())


def boxes_of(labels: str) -> Boxes:
    """The boxes of text that `format_labels` wrote."""
    rows = np.array(labels.split(), dtype=np.float64).reshape(-1, 5)
    # Rounding can put a corner a hair below 0.
    corners = np.abs(rows[:, 1:] @ _TO_CORNERS).round(DECIMALS)
    return Boxes(corners, rows[:, 0].astype(np.int64), np.ones(len(rows)))


def parse_labels(text: str, class_count: int, has_keypoints: bool = False) -> tuple[list[Row], list[str], int]:
    """A user's label file: its boxes, a problem for each bad line, and how many rows were polygons."""
    rows, problems = [], []
    polygons = 0
    for line_number, line in enumerate(text.splitlines(), start=1):
        if fields := line.split():
            fields = fields[:5] if has_keypoints else fields
            try:
                rows.append(parse_row(fields, class_count))
                if len(fields) > 5:
                    polygons += 1
            except ValueError as error:
                problems.append(f"line {line_number}: {error}")
    return rows, problems, polygons


def parse_row(fields: list[str], class_count: int) -> Row:
    try:
        class_id, *values = map(float, fields)
        finite = math.isfinite(class_id + sum(values))
    except ValueError:
        finite = False
    if not finite:
        if any("," in field or ";" in field for field in fields):
            raise ValueError("has commas or semicolons; separate values by spaces and write decimals with a point")
        class_id, *values = map(number, fields)  # Slower than `float`, but its error says which field is bad.
    if len(values) == 5:
        raise ValueError("has 6 values; if the last is a confidence, these are predictions and not labels")
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"has {len(fields)} values; a row is a class with x y width height, or with a polygon")
    if not class_id.is_integer() or not 0 <= class_id < class_count:
        raise ValueError(f"class {fields[0]} is not one of the dataset's, which run from 0 to {class_count - 1}")
    if min(values) < -_SLACK or max(values) > 1 + _SLACK:
        raise ValueError("coordinates must be shares of the image from 0 to 1; divide pixels by its size")
    if len(values) > 4:
        return enclosing(int(class_id), zip(values[::2], values[1::2], strict=True))
    x, y, width, height = values
    if width < 0 or height < 0:
        raise ValueError("the width or height is negative")
    return int(class_id), x - width / 2, y - height / 2, x + width / 2, y + height / 2
