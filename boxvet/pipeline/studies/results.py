"""The results table: one row for each run of each design."""

import hashlib
import json
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from boxvet.files import write_csv
from boxvet.formats.yolo_labels import boxes_of
from boxvet.metrics.catalogue import COLUMNS
from boxvet.metrics.matching import COCO_DETECTIONS, detection_limit
from boxvet.pipeline.studies.mixes import Blend, Mixer
from boxvet.pipeline.studies.upstream import upstream_real_images
from boxvet.workspace import Workspace

RESULTS_FILE = "results.csv"
OUTDATED_FILE = "results-outdated.csv"
CHANGED_MIX = "their images or labels have changed"
CAPPED_SCORES = f"their scores counted at most {COCO_DETECTIONS} boxes of a class in an image"
_DETECTION_LIMITS = "detection_limits"

type Row = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    """A row of the results, with what the ledger knows besides."""

    row: Row
    outdated: str | None
    """Why it no longer counts."""
    recipe: dict[str, Any]
    """The hyperparameters, `precision` and `start`."""
    request: dict[str, str]
    """The last time that `train` was asked for it: `at`, and if they were noted, the `init` and `model`."""


def results(workspace: Workspace, *, outdated: bool = False) -> list[Row]:
    """The runs whose images and labels are still as they were trained on; with `outdated`, the others."""
    return [entry.row for entry in entries(workspace) if bool(entry.outdated) == outdated]


def rows_of_cells(workspace: Workspace, numbers: Collection[int]) -> list[Row]:
    """Those that are current."""
    return [entry.row for entry in entries(workspace, numbers) if not entry.outdated]


def scoring_rules(workspace: Workspace) -> dict[str, list[int]]:
    """What a recipe must note of how its runs were scored. Nothing, unless images hold too many objects for COCO."""
    limits = []
    for split in ("val", "test"):
        crowded = (labels for labels in workspace.real_labels(split) if labels.count("\n") > COCO_DETECTIONS)
        limits.append(detection_limit(map(boxes_of, crowded)))
    return {_DETECTION_LIMITS: limits} if max(limits) > COCO_DETECTIONS else {}


def entries(workspace: Workspace, numbers: Collection[int] | None = None) -> list[Entry]:
    """Within a design and initialisation, the recipe that was asked for last comes last. The report judges that one."""
    cells = workspace.db.execute(
        """WITH dated AS (
            SELECT cells.*, runs.*, scores.scores AS metrics,
                coalesce(json_extract(conditions, '$.request.at'), finished_at) AS requested_at
            FROM cells JOIN runs ON id = run LEFT JOIN scores USING (mix))
        SELECT * FROM dated
        ORDER BY design, init, max(requested_at) OVER (PARTITION BY design, init, recipe), recipe,
            generator != 'real', generator, real_share, strategy, n_real + n_synthetic, ratio, seed, finished_at"""
    ).fetchall()
    if not cells:
        return []
    mixer, limits = Mixer(workspace), scoring_rules(workspace).get(_DETECTION_LIMITS)
    upstream_of = cache(partial(upstream_real_images, workspace))
    found = []
    for cell in cells:
        if numbers is not None and cell["number"] not in numbers:
            continue
        recipe = json.loads(cell["recipe"])
        outdated = CAPPED_SCORES if recipe.pop(_DETECTION_LIMITS, None) != limits else None
        if not _has_same_mixes(cell, mixer):
            outdated = CHANGED_MIX
        request = json.loads(cell["conditions"]).get("request", {"at": cell["requested_at"]})
        found.append(Entry(_row(workspace, cell, upstream_of(cell["generator"])), outdated, recipe, request))
    return found


def _has_same_mixes(cell: sqlite3.Row, mixer: Mixer) -> bool:
    for *blend, digest in json.loads(cell["stages"]):
        mix = mixer.take(Blend(*blend))
        if mix is None or mix.digest != digest:
            return False
    return True


def _row(workspace: Workspace, cell: sqlite3.Row, upstream: int | None) -> Row:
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
        "n_real_upstream": upstream,
        **{name: value for name, value in metrics.items() if name.removesuffix("_sd") in COLUMNS},
        **({"encoders": "{encoders}; {trials} samples of {sample}, seed {seed}".format(**metrics)} if metrics else {}),
    }


def write_results(workspace: Workspace) -> list[Row]:
    """Returns the rows that are current."""
    with workspace.lock("results"):
        everything = entries(workspace)
        current = [entry.row for entry in everything if not entry.outdated]
        outdated = [entry.row for entry in everything if entry.outdated]
        if not current and not outdated:
            return []
        columns = list({column: None for row in current + outdated for column in row})
        write_csv(workspace.root / RESULTS_FILE, columns, [map(row.get, columns) for row in current])
        if outdated:
            write_csv(workspace.root / OUTDATED_FILE, columns, [map(row.get, columns) for row in outdated])
        else:
            (workspace.root / OUTDATED_FILE).unlink(missing_ok=True)
        return current
