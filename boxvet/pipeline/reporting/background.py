"""What a report shows of a workspace besides its results."""

import io
import json
from collections import Counter, defaultdict
from typing import Any

from boxvet.analysis.report.page import Background, Shown
from boxvet.errors import BoxvetError
from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.proposals.proposals import PROPOSED, stored_boxes
from boxvet.pipeline.datasets.first_look import first_look, picture_with_boxes
from boxvet.pipeline.maintenance.status import status
from boxvet.pipeline.scoring.saved import NEAREST_FILE, SCORES_FILE, read_scored
from boxvet.pipeline.studies.results import Row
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
    name, width, height = workspace.db.execute(
        "SELECT id || suffix, width, height FROM images WHERE id = ?", [image]
    ).fetchone()
    picture_with_boxes(workspace, LabelledImage(name, width, height, labels)).save(
        content := io.BytesIO(), "JPEG", quality=85
    )
    return content.getvalue()


def _corrections(workspace: Workspace, pool: str) -> list[Shown]:
    # Ids are hashes, so these are a random few.
    query = f"""SELECT members.image, source, regions, labels FROM {PROPOSED}
        WHERE members.pool = ? AND state = 'corrected' ORDER BY members.image LIMIT {_CORRECTIONS}"""
    return [
        Shown([_jpeg(workspace, image, rows) for rows in (format_labels(stored_boxes(regions)), labels)], source)
        for image, source, regions, labels in workspace.db.execute(query, [pool]).fetchall()
    ]


def _neighbours(workspace: Workspace, nearest: list[Row]) -> dict[str, list[Shown]]:
    # A pool may have been removed since, and a spreadsheet may have sorted the rows or taken a hash for a number.
    stored = {image for (image,) in workspace.db.execute("SELECT id FROM images")}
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
    for run, name in {row["run"].removeprefix("runs/"): row["recipe"] for row in rows}.items():
        query = "SELECT recipe, conditions FROM runs WHERE id = ?"
        recipe, conditions = map(json.loads, workspace.db.execute(query, [run]).fetchone())
        settings = ", ".join(f"{key} {str(value)[:20]}" for key, value in recipe.items() if key != "precision")
        versions = ", ".join(f"{package} {version}" for package, version in conditions["versions"].items())
        device = conditions.get("processor", "the CPU") if conditions["device"] == "cpu" else conditions["device"]
        made[name, f"AdamW, {settings}. In {conditions['precision']} on {device}, with {versions}."] += 1
    return [{"name": name, "description": text, "runs": count} for (name, text), count in made.items()]
