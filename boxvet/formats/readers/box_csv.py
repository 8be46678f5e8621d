"""Tables with a row for each box, as from TensorFlow tutorials, Roboflow, VoTT, makesense.ai and keras-retinanet."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from boxvet.files import IMAGE_SUFFIXES
from boxvet.formats.dataset import (
    Annotations,
    Entry,
    Row,
    declared_size,
    is_set,
    names_upwards,
    number,
    sized_row,
    split_named,
)
from boxvet.formats.documents import first_bytes, load_text, noting_problem
from boxvet.formats.sources import without_predictions
from boxvet.formats.tree import Tree

# For each role, its column's names in lower case and without punctuation. Earlier ones are preferred.
_COLUMN_NAMES = {
    "image": "filename imagename imagepath imagefile filepath image path file imgname imgpath img imageid frame",
    "class": "classname labelname categoryname class label category classid labelid categoryid name",
    "left": "xmin x1 left xtl bboxx bboxleft x",
    "top": "ymin y1 top ytl bboxy bboxtop y",
    "right": "xmax x2 right xbr",
    "bottom": "ymax y2 bottom ybr",
    "centre_x": "xcenter centerx xcentre centrex cx xc",
    "centre_y": "ycenter centery ycentre centrey cy yc",
    "box_width": "bboxwidth boxwidth bboxw w width",
    "box_height": "bboxheight boxheight bboxh h height",
    "image_width": "imagewidth imgwidth width",
    "image_height": "imageheight imgheight height",
    "split": "split subset set",
    "crowd": "iscrowd isgroupof difficult",
    "score": "score confidence conf",
}
_BOX_LAYOUTS = (
    ("left", "top", "right", "bottom"),
    ("centre_x", "centre_y", "box_width", "box_height"),
    ("left", "top", "box_width", "box_height"),
)
# keras-retinanet's files have no header.
_RETINANET_COLUMNS = {role: index for index, role in enumerate(("image", *_BOX_LAYOUTS[0], "class"))}
_SUFFIXES = tuple(IMAGE_SUFFIXES)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_ONLY_CLASS = "object"
_BLANKS = ("", "nan", "na", "n/a", "null")
_BYTES_SNIFFED = 8192
_ROWS_SNIFFED = 20
# If no corner lies beyond this, all are shares of their images.
_MOST_SHARE = 1.1


@dataclass(frozen=True)
class _Table:
    delimiter: str
    rows_before: int
    """Before the first box: the header, and any title above it."""
    columns: dict[str, int]
    box_roles: tuple[str, ...]
    width: int


def find(tree: Tree) -> list[Path]:
    return [file for file in tree.files(".csv", ".tsv") if _recognise(file)]


def _recognise(file: Path) -> _Table | None:
    start = first_bytes(file, _BYTES_SNIFFED).decode(errors="replace")
    for delimiter in ",;\t|":
        rows = list(islice(csv.reader(start.splitlines(), delimiter=delimiter, skipinitialspace=True), _ROWS_SNIFFED))
        for index, cells in enumerate(rows):
            columns = _columns_named(cells)
            box_roles = next((roles for roles in _BOX_LAYOUTS if set(roles) <= columns.keys()), None)
            if box_roles and "image" in columns:
                # Beside corners, `width` is the image's. If the box uses that column, the image's width is unknown.
                if columns.get("image_width") in [columns[role] for role in box_roles]:
                    del columns["image_width"]
                return _Table(delimiter, index + 1, columns, box_roles, len(cells))
        if (first_box := _first_retinanet_row(rows)) is not None:
            return _Table(delimiter, first_box, _RETINANET_COLUMNS, _BOX_LAYOUTS[0], len(_RETINANET_COLUMNS))
    return None


def _columns_named(header: list[str]) -> dict[str, int]:
    plain = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    columns = {}
    for role, names in _COLUMN_NAMES.items():
        if present := [name for name in names.split() if name in plain]:
            columns[role] = plain.index(present[0])
    return columns


def _first_retinanet_row(rows: list[list[str]]) -> int | None:
    """None unless some row is an image, four numbers and a name. With five numbers, the class could come first."""

    def is_box(cells: list[str]) -> bool:
        are_numbers = [bool(_NUMBER.fullmatch(cell.strip())) for cell in cells[1:] if cell.strip()]
        return are_numbers == [True, True, True, True, False]

    of_images = [index for index, cells in enumerate(rows) if cells and cells[0].strip().lower().endswith(_SUFFIXES)]
    return of_images[0] if any(is_box(rows[index]) for index in of_images) else None


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("CSV", in_pixels=True)
    tables = {file: table for file in files if (table := _recognise(file))}
    for file in without_predictions(tree, files, lambda file: _has_scores(file, tables[file]), annotations):
        with noting_problem(annotations.problems, tree.source(file)):
            _read_file(tree, file, tables[file], annotations)
    rows = [row for entry in annotations.entries for row in entry.rows]
    annotations.in_pixels = any(max(right, bottom) > _MOST_SHARE for _, _, _, right, bottom in rows)
    annotations.sort_classes()
    return annotations


def _rows(file: Path, table: _Table) -> list[tuple[int, list[str]]]:
    """The rows below the header that are not blank, each with its line."""
    reader = csv.reader(io.StringIO(load_text(file), newline=""), delimiter=table.delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}; check its quotes") from None
    return [(line, cells) for line, cells in rows[table.rows_before :] if any(cells)]


def _has_scores(file: Path, table: _Table) -> bool:
    """Some tools give every label a score of 1."""
    if "score" not in table.columns:
        return False
    column = table.columns["score"]
    try:
        return any(number(cells[column].replace(",", ".")) < 1 for _, cells in _rows(file, table))
    except ValueError, IndexError:
        return False


def _read_file(tree: Tree, file: Path, table: _Table, annotations: Annotations) -> None:
    name = tree.source(file)
    rows = _rows(file, table)
    if "class" not in table.columns:
        _check_has_no_classes(rows, table)
    decimal_mark = _decimal_mark(rows, table)
    entries: dict[tuple[str, str], Entry] = {}
    for line, cells in rows:
        with noting_problem(annotations.problems, f"{name}, line {line}"):
            if any(cells[table.width :]):
                raise ValueError("it has more values than there are columns; put those with a comma in quotes")
            values = {role: cells[index] if index < len(cells) else "" for role, index in table.columns.items()}
            if not values["image"]:
                raise ValueError("it names no image; fill that in, or delete the row")
            key = (values["image"], values.get("split", ""))
            if key not in entries:
                entries[key] = _add_entry(tree, name, values, annotations)
            # An image with no object has one row, with no box.
            if any(values[role].lower() not in _BLANKS for role in table.box_roles):
                class_id = annotations.class_id(values.get("class", _ONLY_CLASS))
                row = _read_box(class_id, values, table, decimal_mark)
                if is_set(values.get("crowd")):
                    entries[key].crowds.append(row)
                else:
                    entries[key].rows.append(row)
                    if score := values.get("score"):
                        entries[key].scores.append(score.replace(decimal_mark, "."))


def _decimal_mark(rows: list[tuple[int, list[str]]], table: _Table) -> str:
    """A comma only if no corner has a point. In a table with both, one of them separates thousands."""
    indices = [table.columns[role] for role in table.box_roles]
    has_points = any("." in cells[index] for _, cells in rows for index in indices if index < len(cells))
    return "." if has_points or table.delimiter == "," else ","


def _check_has_no_classes(rows: list[tuple[int, list[str]]], table: _Table) -> None:
    """Refuses a table with a column that is not understood: it may hold classes, which would be merged into one."""
    unused = set(range(table.width)) - set(table.columns.values())
    if any(cells[index] for _, cells in rows for index in unused if index < len(cells)):
        raise ValueError("no column is named class; give that name to the column of classes, or add such a column")


def _add_entry(tree: Tree, name: str, values: dict[str, str], annotations: Annotations) -> Entry:
    reference = values["image"]
    image_folders = re.split(r"[/\\]", reference)[-3:-1]
    split = split_named(values.get("split", ""), *names_upwards(name), *reversed(image_folders))
    entry = tree.add_entry(annotations, reference, split, name, origin=name)
    entry.declared_size = declared_size(values.get("image_width"), values.get("image_height"))
    return entry


def _read_box(class_id: int, values: dict[str, str], table: _Table, decimal_mark: str) -> Row:
    x, y, third, fourth = (number(values[role].replace(decimal_mark, ".")) for role in table.box_roles)
    if "right" in table.box_roles:
        if third < x or fourth < y:
            raise ValueError(
                "its right or bottom edge comes before its left or top one; check the order of the columns"
            )
        return class_id, x, y, third, fourth
    if "centre_x" in table.box_roles:
        x, y = x - third / 2, y - fourth / 2
    return sized_row(class_id, [x, y, third, fourth])
