"""The results table: one row for each run."""

import hashlib
import json
import sqlite3
from typing import Any

from boxvet.files import write_csv
from boxvet.metrics.catalogue import COLUMNS
from boxvet.pipeline.mixes import Mixer, is_current
from boxvet.workspace import Workspace

RESULTS_FILE = "results.csv"
OUTDATED_FILE = "results-outdated.csv"

Row = dict[str, Any]


def results(workspace: Workspace, *, outdated: bool = False) -> list[Row]:
    """The runs whose images and labels are still as they were trained on; with `outdated`, the others."""
    return _split_results(workspace)[outdated]


def _split_results(workspace: Workspace) -> tuple[list[Row], list[Row]]:
    tables: tuple[list[Row], list[Row]] = ([], [])
    runs = workspace.db.execute("""SELECT runs.*, scores.scores AS metrics FROM runs LEFT JOIN scores USING (mix)
        ORDER BY init, ratio > 0, generator, ratio, seed, finished_at""")
    mixer = Mixer(workspace)
    for run in runs.fetchall():
        tables[not is_current(mixer, run["generator"], run["ratio"], run["mix"])].append(_row(workspace, run))
    return tables


def _row(workspace: Workspace, run: sqlite3.Row) -> Row:
    scores, metrics = json.loads(run["scores"]), json.loads(run["metrics"] or "{}")
    return {
        "dataset": workspace.dataset_name,
        **{column: run[column] for column in ("init", "generator", "ratio", "n_real", "n_synthetic", "seed")},
        **{column: scores[column] for column in ("map", "map50", "val_map")},
        **{f"ap50_{name}": value for name, value in zip(workspace.classes, scores["ap50"], strict=True)},
        "design": run["design"],
        "ultralytics_map": scores["ultralytics_map"],
        "epochs": json.loads(run["conditions"])["epochs"],
        "recipe": "r" + hashlib.sha256(run["recipe"].encode()).hexdigest()[:6],
        "run": f"runs/{run['id']}",
        **{column: run[column] for column in ("n_certified", "max_error")},
        **{name: value for name, value in metrics.items() if name == "encoders" or name.removesuffix("_sd") in COLUMNS},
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
