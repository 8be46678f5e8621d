"""What a report shows of a workspace besides its results."""

import io
import json
from collections import Counter, defaultdict
from typing import Any

from boxvet.analysis.report.page import Background, Shown
from boxvet.errors import BoxvetError
from boxvet.formats.yolo_labels import format_labels
from boxvet.pipeline.datasets.first_look import first_look, picture_with_boxes
from boxvet.pipeline.maintenance.status import status
from boxvet.pipeline.scoring.saved import NEAREST_FILE, SCORES_FILE, read_scored
from boxvet.pipeline.studies.results import Row
from boxvet.terms import State
from boxvet.workspace import LabelledImage, Workspace

_CORRECTIONS = 3


def background_of(workspace: Workspace, dataset: str, rows: list[Row]) -> Background:
    current = status(workspace)
    saved: dict[str, list[Row]] = {SCORES_FILE: [], NEAREST_FILE: []}
    problems = []
    for name in saved:
        try:
            saved[name] = read_scored(workspace.root / name)
        except BoxvetError as error:
            problems.append(f"The page leaves out {name}, which `score` writes anew. {error}")
    scores = [row for row in saved[SCORES_FILE] if row["ratio"] is None]
    corrections = {pool: _corrections(workspace, pool) for pool in current["pools"]}
    neighbours, conditions = _neighbours(workspace, saved[NEAREST_FILE]), _conditions(workspace, rows)
    return Background(dataset, current, first_look(workspace), scores, corrections, neighbours, conditions, problems)


def _jpeg(workspace: Workspace, image: str, labels: str = "") -> bytes:
    stored = workspace.ledger.images.get(image)
    picture = picture_with_boxes(workspace, LabelledImage(stored.name, stored.width, stored.height, labels))
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=85)
    return content.getvalue()


def _corrections(workspace: Workspace, pool: str) -> list[Shown]:
    """A few images, as the teacher and as the reviewer labelled them."""
    shown = []
    for proposal in workspace.ledger.proposals.of_pool(pool, [State.CORRECTED], limit=_CORRECTIONS):
        before = _jpeg(workspace, proposal.image, format_labels(proposal.boxes))
        after = _jpeg(workspace, proposal.image, proposal.labels or "")
        shown.append(Shown([before, after], proposal.source))
    return shown


def _neighbours(workspace: Workspace, nearest: list[Row]) -> dict[str, list[Shown]]:
    # A pool may have been removed since, and a spreadsheet may have sorted the rows or taken a hash for a number.
    stored = workspace.ledger.images.ids()
    by_pool = defaultdict(list)
    for row in sorted(nearest, key=lambda row: row["distance"] or 0):
        if {row["image"], row["nearest_image"]} <= stored:
            by_pool[row["generator"]].append(row)

    def shown(kind: str, row: dict[str, Any]) -> Shown:
        distance = "" if row["relative_distance"] is None else f", at {row['relative_distance']:.2f}"
        return Shown([_jpeg(workspace, row[side]) for side in ("image", "nearest_image")], f"The {kind}{distance}")

    return {
        pool: [shown("nearest", rows[0]), shown("median", rows[len(rows) // 2]), shown("farthest", rows[-1])]
        for pool, rows in by_pool.items()
    }


def _conditions(workspace: Workspace, rows: list[Row]) -> list[dict[str, Any]]:
    """The runs by recipe, software and hardware."""
    made = Counter[tuple[str, str]]()
    recipe_names = {row["run"].removeprefix("runs/"): row["recipe"] for row in rows}
    for run_id, name in recipe_names.items():
        run = workspace.ledger.runs.find(run_id)
        assert run, "the rows came from this ledger"
        recipe, conditions = json.loads(run.inputs.recipe), run.conditions
        settings = ", ".join(f"{key} {str(value)[:20]}" for key, value in recipe.items() if key != "precision")
        versions = ", ".join(f"{package} {version}" for package, version in conditions["versions"].items())
        device = conditions.get("processor", "the CPU") if conditions["device"] == "cpu" else conditions["device"]
        made[name, f"AdamW, {settings}. In {conditions['precision']} on {device}, with {versions}."] += 1
    return [{"name": name, "description": text, "runs": count} for (name, text), count in made.items()]
