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
    written, pictures = [PAGE], defaultdict[str, list[bytes]](list)
    for name, table in findings.tables.items():
        if len(table):
            written.append(f"{name}.csv")
            write_csv(folder / written[-1], list(table), table.itertuples(index=False))
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for section, name, figure in figures(findings):
            for kind in ("png", "pdf"):
                figure.savefig(content := io.BytesIO(), format=kind, dpi=120)
                written.append(f"figures/{name}.{kind}")
                write_file(folder / written[-1], content.getvalue())
                pictures[section] += [content.getvalue()] * (kind == "png")
                # Laying out is most of the work, and once does for both.
                figure.set_layout_engine("none")

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters |= {"number": _number, "share": _share, "base64": lambda data: base64.b64encode(data).decode()}
    templates.tests["simulated"] = lambda annotator: annotator.startswith("simulated")
    values = {"findings": findings, "backgrounds": backgrounds, "figures": pictures, "metrics": COLUMNS, "level": LEVEL}
    values["first_commands"] = first_commands
    write_file(folder / PAGE, templates.get_template("page.html").render(values, rows=_rows, panels=_by_panel))

    earlier = json.loads((folder / _WRITTEN).read_text()) if (folder / _WRITTEN).exists() else []
    for path in (*folder.glob("*.csv"), *folder.glob("figures/*")):
        if (name := path.relative_to(folder).as_posix()) in earlier and name not in written:
            path.unlink()
    write_file(folder / _WRITTEN, json.dumps(written))
    return folder / PAGE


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
