"""Reads a results table from a CSV file, and gives its columns their names and types."""

import re
from pathlib import Path

import pandas as pd

from boxvet.analysis.spreadsheets import has_decimal_points, not_a_number, plain_name, read_cells, read_numbers
from boxvet.errors import BoxvetError
from boxvet.metrics.catalogue import COLUMNS

TEXTS = ("dataset", "init", "generator", "design", "strategy", "recipe", "run", "encoders")
COUNTS = ("n_real", "n_real_upstream", "n_synthetic", "seed", "epochs", "n_certified")
SCORES = ("map", "map50", "val_map", "ultralytics_map", "map_small", "map_medium", "map_large")
NUMBERS = (*COUNTS, *SCORES, "ratio", "real_share", "max_error")
IGNORED = "ignored columns"
"""The key in a table's `attrs` that lists the columns that `typed` dropped."""

# Names of results of training. Taken for a metric, another score of the detector would "predict" mAP perfectly.
_ABOUT_THE_RUN = (
    r"(?<![a-z])(m?a[pr]|loss|f1|fitness|time|seconds|epochs?)(?![a-z])|^\W*(\w+/)?(precision|recall)\W*b?\W*$"
)
_MOST_BYTES = 100 * 10**6


def read_results(path: Path | str) -> pd.DataFrame:
    """Rows are numbered by their lines in the file."""
    path = Path(path).expanduser()
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise BoxvetError(f"{path} is not a file of at most {_MOST_BYTES // 10**6} MB. Name a results table.")
    cells = read_cells(path, "generator")
    try:
        return typed(cells)
    except BoxvetError as error:
        raise BoxvetError(f"{path}: {error}") from None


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
    has_points = has_decimal_points(texts[known])
    columns = {name: texts[name] for name in table if name in TEXTS}
    ignored = list(table.attrs.get(IGNORED, ()))
    for name in numeric:
        numbers, bad = read_numbers(texts[name], decimal_commas=not has_points, whole=name in COUNTS)
        if not bad.any() and (name in known or not re.search(_ABOUT_THE_RUN, name.casefold())):
            columns[name] = numbers
        elif name not in known:
            ignored.append(name)
        else:
            raise BoxvetError(not_a_number(texts[name], bad, whole=name in COUNTS))
    kept = pd.DataFrame({name: columns[name] for name in table if name in columns})
    kept.attrs[IGNORED] = ignored
    return kept


def _column_name(name: str) -> str:
    name = name.strip()
    if name.casefold().startswith(("ap50_", "ap50 ")):
        return "ap50_" + name[len("ap50_") :]
    # dgm-eval, and so the paper, has "kd_value".
    plain = plain_name(name).replace("_value", "")
    return plain if plain in (*TEXTS, *NUMBERS) or plain.removesuffix("_sd") in COLUMNS else name
