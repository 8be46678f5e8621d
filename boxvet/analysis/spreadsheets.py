"""Reads a CSV table as boxvet wrote it, or as a spreadsheet saved it again."""

import csv
import io
import re
from pathlib import Path

import pandas as pd

from boxvet.errors import BoxvetError

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20
_BLANKS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "\N{EM DASH}", "\N{EN DASH}")
_THOUSANDS = r"[1-9]\d{0,2}[.,]000"
_DECIMAL_COMMA = r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?\s*%?"
# boxvet puts an apostrophe before text that a spreadsheet would run as a formula.
_FORMULA_GUARD = re.compile(r"^'(?=[=+@-])")


def read_cells(path: Path, key_column: str) -> pd.DataFrame:
    """Every cell as text. The table starts at the line that names `key_column`, and rows are named by their lines."""
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
        titles, separator = _find_header(lines, key_column)
        reader = csv.reader(lines[titles:], delimiter=separator, skipinitialspace=True, strict=True)
        header = [name.strip() for name in next(reader)]
        rows = {f"line {titles + reader.line_num}": [_text(cell) for cell in row] for row in reader}
    except (ValueError, csv.Error) as error:
        raise BoxvetError(
            f'{path} cannot be read as a table ({error}). Save it as "CSV UTF-8", with a line of column names.'
        ) from error

    rows = {line: row for line, row in rows.items() if any(row)}
    named_columns = max(index for index, name in enumerate(header, start=1) if name)
    for line, row in rows.items():
        # A line that was cut short would pass for one with blanks.
        if len(row) < named_columns:
            raise BoxvetError(f"{path}: {line} has fewer values than there are columns.")
        if any(row[len(header) :]):
            raise BoxvetError(f"{path}: {line} has more values than there are columns.")
    cells = [row[:named_columns] for row in rows.values()]
    return pd.DataFrame(cells, index=list(rows), columns=header[:named_columns], dtype=str)


def _find_header(lines: list[str], key_column: str) -> tuple[int, str]:
    """How many lines stand above the column names, and what separates those."""
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for separator in _SEPARATORS:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if key_column in (name.strip().casefold() for name in names):
                return index, separator
    raise ValueError(f"no column is named {key_column}")


def _text(cell: str) -> str:
    return _FORMULA_GUARD.sub("", cell.strip())


def plain_name(name: str) -> str:
    """A column's name as boxvet spells its own: "Val mAP" is val_map."""
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def has_decimal_points(texts: pd.DataFrame) -> bool:
    """Whether any of these columns of numbers has a point. If so, a comma in them is not a decimal mark."""
    return any(column.str.contains(".", regex=False).any() for _, column in texts.items())


def read_numbers(texts: pd.Series[str], decimal_commas: bool, whole: bool) -> tuple[pd.Series[float], pd.Series[bool]]:
    """The values, and a mask of the cells that are neither a number nor a blank. With `whole`, fractions are bad."""
    may_be_thousands = texts.str.fullmatch(_THOUSANDS)
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    if decimal_commas:
        texts = texts.mask(texts.str.fullmatch(_DECIMAL_COMMA), texts.str.replace(",", "."))
    digits = texts.str.removesuffix("%").str.strip()
    is_number = pd.to_numeric(digits, errors="coerce").notna()
    # Unlike pandas' own parser, `float` keeps the last digit, so a table that is written again is the same.
    numbers = digits.where(is_number, "nan").map(float).astype(float)
    numbers = numbers.mask(texts.str.endswith("%"), numbers / 100)
    is_bad = ~is_number & ~texts.str.casefold().isin(_BLANKS)
    if whole:
        is_bad |= (numbers % 1 > 0) | may_be_thousands
    return numbers.where(numbers.abs() < float("inf")), is_bad


def not_a_number(texts: pd.Series[str], is_bad: pd.Series[bool], whole: bool) -> str:
    """What to tell the user about the first bad cell of a column."""
    kind = "a whole number" if whole else "a number"
    return (
        f"{is_bad.idxmax()}: {texts.name} is {texts[is_bad].iloc[0][:40]!r}, which is not {kind}. "
        "Write numbers with one kind of decimal mark and no thousands separator."
    )
