"""Reads a results table from a CSV file, and gives its columns their names and types."""

import csv
import re
import warnings
from pathlib import Path

import pandas as pd

from boxvet.errors import BoxvetError
from boxvet.metrics.catalogue import COLUMNS

TEXTS = ("dataset", "init", "generator", "design", "strategy", "recipe", "run", "encoders")
COUNTS = ("n_real", "n_synthetic", "seed", "epochs", "n_certified")
SCORES = ("map", "map50", "val_map", "ultralytics_map", "map_small", "map_medium", "map_large")
NUMBERS = (*COUNTS, *SCORES, "ratio", "real_share", "max_error")
IGNORED = "ignored columns"
"""In a table's `attrs`."""

# Another score of the detector would "predict" mAP perfectly.
_ABOUT_THE_RUN = (
    r"(?<![a-z])(m?a[pr]|loss|f1|fitness|time|seconds|epochs?)(?![a-z])|^\W*(\w+/)?(precision|recall)\W*b?\W*$"
)
_MOST_BYTES = 100 * 10**6
_BLANKS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "\N{EM DASH}", "\N{EN DASH}")
_THOUSANDS = r"[1-9]\d{0,2}[.,]000"
_DECIMAL_COMMA = r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?\s*%?"


def read_results(path: Path | str) -> pd.DataFrame:
    """Rows are numbered by their lines in the file."""
    path = Path(path).expanduser()
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise BoxvetError(f"{path} is not a file of at most {_MOST_BYTES // 10**6} MB. Name a results table.")
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            options = {"header": None, "na_filter": False, "skip_blank_lines": False}
            cells = pd.read_csv(path, sep=None, engine="python", dtype=str, encoding="utf-8-sig", **options)
    except (ValueError, csv.Error, pd.errors.ParserWarning) as error:
        raise BoxvetError(
            f"{path} cannot be read as a table ({error}). Save it as UTF-8 CSV that starts with the column names."
        ) from error
    cells.index = [f"line {number}" for number in cells.index + 1]
    cells = cells.apply(lambda column: column.str.strip())
    cells = cells[(cells.fillna("") != "").any(axis=1)]
    # A line that was cut short would pass for one with blanks.
    if (short := cells.isna().any(axis=1)).any():
        raise BoxvetError(f"{path}: {short.idxmax()} has fewer values than there are columns.")
    # boxvet puts an apostrophe before text that a spreadsheet would run.
    cells = cells.apply(lambda column: column.str.replace(r"^'(?=[=+@-])", "", regex=True))
    try:
        return typed(cells.iloc[1:].set_axis(list(cells.iloc[0]), axis=1))
    except (BoxvetError, IndexError) as error:
        raise BoxvetError(f"{path}: {error if len(cells) else 'it is empty.'}") from None


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """With the known columns as text or numbers. Another column is kept, as a metric, only if it holds numbers
    and is no result of training.
    """
    table = table.rename(columns=lambda name: _column_name(str(name)))
    table = table.loc[:, [bool(name) and not name.startswith("Unnamed: ") for name in table.columns]]
    if table.columns.has_duplicates:
        raise BoxvetError(f"Two columns are named {table.columns[table.columns.duplicated()][0]}. Keep one.")
    if "generator" not in table or not {"map", "map50"} & set(table):
        raise BoxvetError(
            f"The first line must name the columns, with generator and map. It has: {', '.join(table)[:200]}."
        )
    texts = table.astype(object).where(table.notna(), "").astype(str)
    numeric = [name for name in table if name not in TEXTS]
    known = [name for name in numeric if name in NUMBERS or name in COLUMNS or name.startswith("ap50_")]
    has_points = any(texts[name].str.contains(".", regex=False).any() for name in known)
    columns = {name: texts[name] for name in table if name in TEXTS}
    ignored = list(table.attrs.get(IGNORED, ()))
    for name in numeric:
        numbers, bad = _numbers(texts[name], decimal_commas=not has_points)
        bad |= ((numbers % 1 > 0) | texts[name].str.fullmatch(_THOUSANDS)) & (name in COUNTS)
        if not bad.any() and (name in known or not re.search(_ABOUT_THE_RUN, name.casefold())):
            columns[name] = numbers
        elif name not in known:
            ignored.append(name)
        else:
            kind = "a whole number" if name in COUNTS else "a number"
            raise BoxvetError(
                f"{bad.idxmax()}: {name} is {texts[name][bad].iloc[0][:40]!r}, which is not {kind}. "
                "Write numbers with one kind of decimal mark and no thousands separator."
            )
    kept = pd.DataFrame({name: columns[name] for name in table if name in columns})
    kept.attrs[IGNORED] = ignored
    return kept


def _column_name(name: str) -> str:
    name = name.strip()
    if name.casefold().startswith(("ap50_", "ap50 ")):
        return f"ap50_{name[5:]}"
    # dgm-eval, and so the paper, has "kd_value".
    plain = re.sub(r"[\s-]+", "_", name.casefold()).replace("_value", "")
    return plain if plain in (*TEXTS, *NUMBERS) or plain.removesuffix("_sd") in COLUMNS else name


def _numbers(texts: pd.Series[str], decimal_commas: bool) -> tuple[pd.Series[float], pd.Series[bool]]:
    """The values, and where the text is neither a number nor a blank."""
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    if decimal_commas:
        texts = texts.mask(texts.str.fullmatch(_DECIMAL_COMMA), texts.str.replace(",", "."))
    numbers = pd.to_numeric(texts.str.removesuffix("%").str.strip(), errors="coerce").astype(float)
    numbers = numbers.mask(texts.str.endswith("%"), numbers / 100)
    return numbers.where(numbers.abs() < float("inf")), numbers.isna() & ~texts.str.casefold().isin(_BLANKS)
