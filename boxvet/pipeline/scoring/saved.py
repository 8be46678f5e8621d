"""Reads scores.csv and nearest.csv back, also after a spreadsheet has saved them."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

from boxvet.errors import BoxvetError
from boxvet.metrics.catalogue import COLUMNS

SCORES_FILE, NEAREST_FILE = "scores.csv", "nearest.csv"
_NEEDED_COLUMNS = {
    SCORES_FILE: ("generator", "ratio", "sample", "encoders"),
    NEAREST_FILE: ("generator", "distance", "relative_distance", "image", "nearest_image"),
}
_NEVER_BLANK = {SCORES_FILE: "encoders", NEAREST_FILE: "image"}
_COUNTS = ("images", "sample", "trials", "seed", "unreviewed", "certified")
_NUMBERS = ("ratio", "distance", "relative_distance", *_COUNTS, *COLUMNS, *(f"{name}_sd" for name in COLUMNS))
_TEXTS = ("generator", "source", "nearest_real", "image", "nearest_image", "encoder", "encoders", "undefined")


def read_scored(path: Path) -> list[dict[str, Any]]:
    """One of the two tables, if it is there. Blank numbers are None, and a column of the user's own stays text."""
    if not path.exists():
        return []
    # Not at the top, as scoring folders reads no table and need not wait for pandas.
    from boxvet.analysis.spreadsheets import has_decimal_points, not_a_number, plain_name, read_cells, read_numbers

    cells = read_cells(path, "generator")
    cells = cells.rename(columns=lambda name: plain_name(name) if plain_name(name) in (*_NUMBERS, *_TEXTS) else name)
    if cells.empty:
        return []
    if missing := [name for name in _NEEDED_COLUMNS[path.name] if name not in cells]:
        raise BoxvetError(f"{path} has no column {missing[0]}.")
    cells = cells.loc[:, cells.columns != ""]
    if cells.columns.has_duplicates:
        raise BoxvetError(f"{path} has two columns named {cells.columns[cells.columns.duplicated()][0]}.")
    # boxvet fills this column in every row, so a row where it is blank is the user's own, such as a total.
    cells = cells[cells[_NEVER_BLANK[path.name]] != ""]

    columns: dict[str, list[Any]] = {name: list(cells[name]) for name in cells.columns}
    numeric = [name for name in columns if name in _NUMBERS]
    decimal_commas = not has_decimal_points(cells[numeric])
    for name in numeric:
        numbers, is_bad = read_numbers(cells[name], decimal_commas, whole=name in _COUNTS)
        if is_bad.any():
            raise BoxvetError(f"{path}: {not_a_number(cells[name], is_bad, whole=name in _COUNTS)}")
        kind = int if name in _COUNTS else float
        columns[name] = [None if math.isnan(number) else kind(number) for number in numbers]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def rows_to_keep(folder: Path, pools: Collection[str]) -> dict[str, list[dict[str, Any]]]:
    """By file name, the rows of the pools that are not being scored again."""
    if not pools:
        return {}
    try:
        return {name: _rows_of_pools(folder / name, pools) for name in (SCORES_FILE, NEAREST_FILE)}
    except BoxvetError as error:
        raise BoxvetError(
            f"{error}\nIt holds the other pools' scores. Mend it, or score all pools to write it anew."
        ) from error


def _rows_of_pools(path: Path, pools: Collection[str]) -> list[dict[str, Any]]:
    return [row for row in read_scored(path) if row["generator"] in pools]
