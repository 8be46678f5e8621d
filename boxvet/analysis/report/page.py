"""Writes report.html, and the same figures and tables as files."""

import base64
import io
import json
import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd

from boxvet.analysis.cleaning import PANEL, groups
from boxvet.analysis.findings import Findings
from boxvet.analysis.report.figures import STYLE, figures
from boxvet.analysis.verdict import LEVEL
from boxvet.files import write_csv, write_file
from boxvet.metrics.catalogue import COLUMNS

PAGE = "report.html"
_WRITTEN = ".written.json"
_MOST_ROWS = 400


@dataclass(frozen=True)
class Shown:
    """Pictures side by side, as JPEG files, with a caption."""

    pictures: Sequence[bytes]
    caption: str


@dataclass(frozen=True)
class Background:
    """What a workspace knows beyond its results."""

    dataset: str
    status: Mapping[str, Any]
    first_look: Mapping[str, Any]
    scores: Sequence[Mapping[str, Any]] = ()
    corrections: Mapping[str, Sequence[Shown]] = field(default_factory=dict)
    neighbours: Mapping[str, Sequence[Shown]] = field(default_factory=dict)
    conditions: Sequence[Mapping[str, Any]] = ()
    problems: Sequence[str] = ()
    """Why a part of this is missing."""


def write_report(
    findings: Findings, backgrounds: Sequence[Background], first_commands: Sequence[str], folder: Path
) -> Path:
    """Files of an earlier report that no longer apply are removed, and nothing else."""
    table_files = _write_tables(findings, folder)
    figure_files, pictures = _write_figures(findings, folder)
    page = _template().render(
        findings=findings,
        backgrounds=backgrounds,
        first_commands=first_commands,
        figures=pictures,
        metrics=COLUMNS,
        level=LEVEL,
        rows=_rows,
        panels=_by_panel,
    )
    write_file(folder / PAGE, page)
    written = [PAGE, *table_files, *figure_files]
    _remove_stale_files(folder, written)
    write_file(folder / _WRITTEN, json.dumps(written))
    return folder / PAGE


def _write_tables(findings: Findings, folder: Path) -> list[str]:
    """The names of the files."""
    files = []
    for name, table in findings.tables.items():
        if len(table):
            file = f"{name}.csv"
            write_csv(folder / file, list(table), table.itertuples(index=False))
            files.append(file)
    return files


def _write_figures(findings: Findings, folder: Path) -> tuple[list[str], dict[str, list[bytes]]]:
    """The names of the files, and the PNG pictures for each section of the page."""
    files = []
    pictures = defaultdict(list)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for section, name, figure in figures(findings):
            for kind in ("png", "pdf"):
                content = io.BytesIO()
                figure.savefig(content, format=kind, dpi=120)
                file = f"figures/{name}.{kind}"
                write_file(folder / file, content.getvalue())
                files.append(file)
                if kind == "png":
                    pictures[section].append(content.getvalue())
                # Laying out is most of the work, so the PDF keeps the layout of the PNG.
                figure.set_layout_engine("none")
    return files, pictures


def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters |= {"number": _number, "share": _share, "base64": lambda data: base64.b64encode(data).decode()}
    templates.tests["simulated"] = lambda annotator: annotator.startswith("simulated")
    return templates.get_template("page.html")


def _remove_stale_files(folder: Path, written: Sequence[str]) -> None:
    """Only files that the last report recorded as its own, since the user may keep others in the folder."""
    if not (folder / _WRITTEN).exists():
        return
    earlier = json.loads((folder / _WRITTEN).read_text())
    for path in (*folder.glob("*.csv"), *folder.glob("figures/*")):
        name = path.relative_to(folder).as_posix()
        if name in earlier and name not in written:
            path.unlink()


def _by_panel(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(", from ".join(key.values()), own) for key, own in groups(table, PANEL)] if len(table) else []


def _rows(table: pd.DataFrame, *order: str) -> list[dict[Any, Any]]:
    """The first rows by these columns. The CSV file has all."""
    return list(table.sort_values(list(order), kind="stable")[:_MOST_ROWS].to_dict("records"))


def _number(value: Any, spec: str = ".4g") -> str:
    if isinstance(value, str):
        return value
    return "\N{EN DASH}" if value is None or math.isnan(value) else format(value, spec)


def _share(value: Any) -> str:
    return "never" if value == -math.inf else _number(value, ".0%")
