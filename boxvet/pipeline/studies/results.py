"""The results table: one row for each run of each design."""

import hashlib
import json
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
from boxvet.workspace.ledger.tables.runs import CellRecord, ResultRecord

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
    records = [record for record in workspace.ledger.runs.results() if numbers is None or record.number in numbers]
    if not records:
        return []
    mixer = Mixer(workspace)
    limits = scoring_rules(workspace).get(_DETECTION_LIMITS)
    upstream_of = cache(partial(upstream_real_images, workspace))
    found = []
    for record in records:
        recipe = json.loads(record.run.inputs.recipe)
        # They are stored with the recipe, but are no setting that a command could repeat.
        own_limits = recipe.pop(_DETECTION_LIMITS, None)
        outdated = _why_outdated(record.cell, mixer, was_scored_as_today=own_limits == limits)
        request = record.run.conditions.get("request", {"at": record.requested_at})
        found.append(Entry(_row(workspace, record, upstream_of(record.cell.generator)), outdated, recipe, request))
    return found


def _why_outdated(cell: CellRecord, mixer: Mixer, was_scored_as_today: bool) -> str | None:
    if not _has_same_mixes(cell, mixer):
        return CHANGED_MIX
    return None if was_scored_as_today else CAPPED_SCORES


def _has_same_mixes(cell: CellRecord, mixer: Mixer) -> bool:
    for *blend, digest in cell.stages:
        mix = mixer.take(Blend(*blend))
        if mix is None or mix.digest != digest:
            return False
    return True


def _row(workspace: Workspace, record: ResultRecord, upstream: int | None) -> Row:
    cell, run = record.cell, record.run
    row = {
        "dataset": workspace.dataset_name,
        "init": cell.init,
        "generator": cell.generator,
        "ratio": cell.ratio,
        "n_real": cell.n_real,
        "n_synthetic": cell.n_synthetic,
        "seed": run.inputs.seed,
        **{column: run.scores[column] for column in ("map", "map50", "val_map")},
        **{f"ap50_{name}": value for name, value in zip(workspace.classes, run.scores["ap50"], strict=True)},
        "design": cell.design,
        "ultralytics_map": run.scores["ultralytics_map"],
        "epochs": run.conditions["epochs"],
        "recipe": "r" + hashlib.sha256(run.inputs.recipe.encode()).hexdigest()[:6],
        "run": f"runs/{run.id}",
        **{column: run.scores.get(column) for column in ("map_small", "map_medium", "map_large")},
        "strategy": cell.strategy,
        "real_share": cell.real_share,
        "n_certified": cell.n_certified,
        "max_error": cell.max_error,
        "n_real_upstream": upstream,
    }
    if metrics := record.dataset_scores:
        row |= {name: value for name, value in metrics.items() if name.removesuffix("_sd") in COLUMNS}
        row["encoders"] = "{encoders}; {trials} samples of {sample}, seed {seed}".format(**metrics)
    return row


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
