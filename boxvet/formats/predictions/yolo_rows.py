"""A text file of YOLO rows for each image, as Ultralytics writes with save_txt and save_conf."""

from collections.abc import Iterable
from pathlib import Path

from boxvet.boxes import Box
from boxvet.console import tracked
from boxvet.errors import BoxvetError, refuse_all
from boxvet.formats.class_lists import MOST_CLASSES, starts_like_labels
from boxvet.formats.documents import first_bytes, load_text, noting_problem
from boxvet.formats.image_index import stem_of
from boxvet.formats.predictions.class_files import classes_beside
from boxvet.formats.predictions.records import Predictions, Record, all_or_none_scored, confidence
from boxvet.formats.tree import Tree
from boxvet.formats.yolo_labels import parse_row

_EXPECTED = "A row is a class's number, centre x, centre y, width and height as shares, and last the confidence"
_BOX_FIELDS = 5
# Detectors clip their boxes to the image, so only rounding takes one outside.
_SLACK = 0.02
_MOST_OUTSIDE = 0.1


def find(tree: Tree, pictures: Iterable[str]) -> list[Path]:
    """Empty unless some file holds a row. A picture's file that is garbled must not pass for "nothing found"."""
    texts = tree.files(".txt")
    with_rows = set(filter(starts_like_labels, texts))
    if not any(first_bytes(file).strip() for file in with_rows):
        return []
    folders = {file.parent for file in with_rows}
    stems = {stem_of(picture.rpartition("/")[2]) for picture in pictures}
    return [file for file in texts if file in with_rows or (file.parent in folders and stem_of(file.stem) in stems)]


def ends_in_confidence(files: list[Path]) -> bool:
    """Judged by the first row."""
    starts = (first_bytes(file).strip() for file in files)
    return len(next(filter(None, starts)).splitlines()[0].split()) == _BOX_FIELDS + 1


def read(path: Path, tree: Tree, files: list[Path]) -> Predictions:
    classes, description = classes_beside(tree)
    class_count = len(classes) if classes else MOST_CLASSES
    has_keypoints = description is not None and "kpt_shape" in description.keys
    records = []
    problems: list[str] = []
    scored = 0
    for file in tracked("Reading predictions", files):
        name = tree.source(file)
        record = Record(name[: -len(".txt")])
        records.append(record)
        with noting_problem(problems, name):
            for line_number, line in enumerate(load_text(file).splitlines(), start=1):
                if not (fields := line.split()):
                    continue
                if has_keypoints:
                    fields = fields[:_BOX_FIELDS]
                # A class and pairs of coordinates make an odd count, so an even one ends in a confidence.
                has_score = len(fields) > _BOX_FIELDS and len(fields) % 2 == 0
                try:
                    row = parse_row(fields[:-1] if has_score else fields, class_count)
                    record.rows.append(Box(*row, confidence(fields[-1]) if has_score else 1.0))
                except ValueError as error:
                    raise ValueError(f"line {line_number}, {line.strip()[:60]!r}: {error}") from None
                scored += has_score
    if problems:
        raise refuse_all(f"Correct these rows in {path}. {_EXPECTED}:", problems)
    rows = [row for record in records for row in record.rows]
    has_scores = all_or_none_scored(path, scored, len(rows))
    if has_scores:
        _check_column_order(path, rows)
    return Predictions(records, classes, in_pixels=False, has_scores=has_scores, omits_empty=True)


def _check_column_order(path: Path, rows: list[Box]) -> None:
    """Some tools write the confidence second. Each value is then still a share, but the boxes leave the image."""
    outside = sum(not _is_inside(*row.corners) for row in rows)
    if outside > _MOST_OUTSIDE * len(rows) and all(map(_is_inside_if_confidence_is_second, rows)):
        raise BoxvetError(
            f"The confidence in {path} seems to come second: {outside} of {len(rows)} boxes reach outside their "
            f"images, and none would then. {_EXPECTED}, such as `0 0.5 0.5 0.2 0.4 0.87`."
        )


def _is_inside_if_confidence_is_second(row: Box) -> bool:
    x = (row.top + row.bottom) / 2
    y = row.right - row.left
    width = row.bottom - row.top
    height = row.score
    return _is_inside(x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _is_inside(*corners: float) -> bool:
    return min(corners) >= -_SLACK and max(corners) <= 1 + _SLACK
