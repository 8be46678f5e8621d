"""Tables of file names and prompts, such as the metadata.csv of a Hugging Face image folder."""

import csv
import io
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from boxvet.files import some_of
from boxvet.formats.dataset import Finding
from boxvet.formats.documents import MALFORMED, explain, first_of, load_json_lines, load_text
from boxvet.formats.generated import Generated
from boxvet.formats.name_index import NameIndex
from boxvet.formats.prompts.texts import NAME_KEYS, PROMPT_KEYS, prompt_in

UNREAD = "prompts not read"

_TABLE_NAME = re.compile(r"(metadata|prompts|captions)\.(csv|tsv|jsonl)", re.IGNORECASE)
_ROWS_ABOVE_HEADER = 10


def prompts_in_tables(found: Generated) -> dict[str, str]:
    """By source. A table speaks of the pictures in its own folder and below, and the nearest table counts."""
    tables = [name for name in found.side_files if _TABLE_NAME.fullmatch(posixpath.basename(name))]
    if not tables:
        return {}
    pictures_below = _pictures_below(map(posixpath.dirname, tables), found.sources())
    prompts: dict[str, str] = {}
    for table in sorted(tables, key=lambda name: name.count("/")):
        folder = posixpath.dirname(table)
        try:
            own = _match(_read_table(found.side_files[table]), pictures_below[folder])
        except (OSError, csv.Error, *MALFORMED) as error:
            reason = explain(error) if isinstance(error, MALFORMED) else str(error)
            found.findings.append(Finding(UNREAD, table, reason))
        else:
            prompts |= {posixpath.join(folder, name): prompt for name, prompt in own.items()}
    return prompts


def _pictures_below(folders: Iterable[str], sources: list[str]) -> dict[str, list[str]]:
    """For each folder, the paths within it."""
    below: dict[str, list[str]] = {folder: [] for folder in folders}
    for source in sources:
        parts = source.split("/")
        for depth in range(len(parts)):
            if (folder := "/".join(parts[:depth])) in below:
                below[folder].append("/".join(parts[depth:]))
    return below


def _read_table(file: Path) -> dict[str, str]:
    """The prompts by the names that the table gives."""
    records = load_json_lines(file) if file.suffix.lower() == ".jsonl" else _csv_records(load_text(file))
    prompts = {}
    for record in records:
        name = first_of(record, NAME_KEYS)
        if name is not None and (prompt := prompt_in(record)):
            prompts[str(name)] = prompt
    return prompts


def _csv_records(text: str) -> Iterator[dict[str, Any]]:
    for delimiter in ",;\t|":
        lines = io.StringIO(text, newline="")
        for header in islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), _ROWS_ABOVE_HEADER):
            columns = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in header]
            if set(columns) & set(NAME_KEYS) and set(columns) & set(PROMPT_KEYS):
                return _records_below(columns, lines, delimiter)
    raise ValueError("it needs a column named file_name, and one named prompt, text or caption")


def _records_below(columns: list[str], lines: Iterable[str], delimiter: str) -> Iterator[dict[str, Any]]:
    # Strict, or a quote that is never closed would make one prompt of all later rows.
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in rows:
            if any(cells[len(columns) :]):
                raise csv.Error("more values than columns")
            yield dict(zip(columns, cells, strict=False))
    except csv.Error as error:
        raise ValueError(f"line {rows.line_num} below the header: {error}; check the quotes around prompts") from None


def _match(prompts: Mapping[str, str], pictures: list[str]) -> dict[str, str]:
    """A name that several pictures could have is passed over: no prompt is better than another picture's."""
    index = NameIndex(pictures)
    matched = {}
    closeness_of: dict[str, int] = {}
    for reference, prompt in prompts.items():
        names, closeness = index.find(reference)
        if len(names) == 1 and closeness > closeness_of.get(names[0], 0):
            matched[names[0]] = prompt
            closeness_of[names[0]] = closeness
    if prompts and pictures and not matched:
        raise ValueError(f"it names {some_of(list(prompts))}, but the pictures are {some_of(pictures)}")
    return matched
