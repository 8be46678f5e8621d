"""The results table: one row for each run of each design."""

import hashlib
import json
import sqlite3
from collections.abc import Collection
from typing import Any

from boxvet.files import write_csv
from boxvet.metrics.catalogue import COLUMNS
from boxvet.pipeline.mixes import Blend, Mixer
from boxvet.workspace import Workspace

RESULTS_FILE = "results.csv"
OUTDATED_FILE = "results-outdated.csv"

type Row = dict[str, Any]


def results(workspace: Workspace, *, outdated: bool = False) -> list[Row]:
    """The runs whose images and labels are still as they were trained on; with `outdated`, the others."""
    return _split_results(workspace)[outdated]


def rows_of_cells(workspace: Workspace, numbers: Collection[int]) -> list[Row]:
    """Those that are current."""
    return _split_results(workspace, numbers)[0]


def _split_results(workspace: Workspace, numbers: Collection[int] | None = None) -> tuple[list[Row], list[Row]]:
    tables: tuple[list[Row], list[Row]] = ([], [])
    cells = workspace.db.execute(
        """SELECT cells.*, runs.*, scores.scores AS metrics
        FROM cells JOIN runs ON id = run LEFT JOIN scores USING (mix)
        ORDER BY design, init, generator != 'real', generator, real_share, strategy, n_real + n_synthetic, ratio,
            seed, finished_at"""
    )
    mixer = Mixer(workspace)
    for cell in cells.fetchall():
        if numbers is None or cell["number"] in numbers:
            mixes = [(mixer.take(Blend(*blend)), digest) for *blend, digest in json.loads(cell["stages"])]
            tables[not all(mix and mix.digest == digest for mix, digest in mixes)].append(_row(workspace, cell))
    return tables


def _row(workspace: Workspace, cell: sqlite3.Row) -> Row:
    scores, metrics = json.loads(cell["scores"]), json.loads(cell["metrics"] or "{}")
    return {
        "dataset": workspace.dataset_name,
        **{column: cell[column] for column in ("init", "generator", "ratio", "n_real", "n_synthetic", "seed")},
        **{column: scores[column] for column in ("map", "map50", "val_map")},
        **{f"ap50_{name}": value for name, value in zip(workspace.classes, scores["ap50"], strict=True)},
        "design": cell["design"],
        "ultralytics_map": scores["ultralytics_map"],
        "epochs": json.loads(cell["conditions"])["epochs"],
        "recipe": "r" + hashlib.sha256(cell["recipe"].encode()).hexdigest()[:6],
        "run": f"runs/{cell['id']}",
        **{column: scores.get(column) for column in ("map_small", "map_medium", "map_large")},
        **{column: cell[column] for column in ("strategy", "real_share", "n_certified", "max_error")},
        **{name: value for name, value in metrics.items() if name.removesuffix("_sd") in COLUMNS},
        **({"encoders": "{encoders}; {trials} samples of {sample}, seed {seed}".format(**metrics)} if metrics else {}),
    }


def write_results(workspace: Workspace) -> list[Row]:
    """Returns the rows that are current."""
    with workspace.lock("results"):
        current, outdated = _split_results(workspace)
        if not current and not outdated:
            return []
        columns = list({column: None for row in current + outdated for column in row})
        write_csv(workspace.root / RESULTS_FILE, columns, [map(row.get, columns) for row in current])
        if outdated:
            write_csv(workspace.root / OUTDATED_FILE, columns, [map(row.get, columns) for row in outdated])
        else:
            (workspace.root / OUTDATED_FILE).unlink(missing_ok=True)
        return current
