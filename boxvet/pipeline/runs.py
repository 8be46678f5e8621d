"""One run: a detector trained on a mix and scored once on the real test split."""

import hashlib
import json
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from boxvet.boxes import Boxes
from boxvet.console import note
from boxvet.detector import Trained
from boxvet.files import file_digest, write_file
from boxvet.labeling.certificate import current_bound
from boxvet.labeling.pools import REPEATED_REAL
from boxvet.labeling.training import score_predictions, train_detector
from boxvet.pipeline.mixes import Mix, digest_of
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.config import Recipe


@dataclass(frozen=True)
class Run:
    mix: Mix
    held_out: dict[str, list[LabelledImage]]
    init: str
    start: str | Path
    recipe: Recipe
    precision: str
    seed: int

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What must be equal for two runs to be compared."""
        start = file_digest(self.start) if isinstance(self.start, Path) else self.start
        return self.recipe.hyperparameters() | {"start": start, "precision": self.precision}

    @cached_property
    def id(self) -> str:
        data = [self.mix.generator, float(self.mix.ratio), self.mix.digest]
        data += [digest_of(self.held_out[split]) for split in ("val", "test")]
        return hashlib.sha256(json.dumps([data, self.settings, self.seed], sort_keys=True).encode()).hexdigest()[:12]

    @property
    def title(self) -> str:
        return f"{self.mix.name} from {self.init}, seed {self.seed}"


def execute(workspace: Workspace, run: Run) -> None:
    """Train and score, unless the ledger has this very run."""
    with workspace.lock(f"run-{run.id}"):
        if workspace.db.execute("SELECT 1 FROM runs WHERE id = ?", [run.id]).fetchone():
            return
        folder = workspace.root / "runs" / run.id
        note(f"Training {run.title}, on {len(run.mix.images)} images; the log is {folder / 'log.txt'}")
        certified = sum(image.certified for image in run.mix.added)
        bound = current_bound(workspace, run.mix.generator) if certified else None
        splits = {"train": run.mix.images, **run.held_out}
        trained = train_detector(workspace, folder, splits, run.start, run.recipe, run.seed, run.title)
        predictions = {name: boxes.to_rows() for name, boxes in trained.predictions["test"].items()}
        write_file(folder / "test-predictions.json", json.dumps(predictions))
        record = {
            "id": run.id,
            "init": run.init,
            "generator": run.mix.generator,
            "ratio": run.mix.ratio,
            "seed": run.seed,
            "mix": run.mix.digest,
            "n_real": len(run.mix.real),
            "n_synthetic": 0 if run.mix.generator == REPEATED_REAL else len(run.mix.added),
            "recipe": json.dumps(run.settings, sort_keys=True),
            "scores": json.dumps(_scores(workspace, run, trained)),
            "conditions": json.dumps(trained.conditions),
            "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "n_certified": certified,
            "max_error": bound and bound.max_error,
        }
        workspace.db.execute(
            """INSERT INTO runs VALUES (:id, 'ratios', :init, :generator, :ratio, :seed, :mix, :n_real,
                :n_synthetic, :recipe, :scores, :conditions, :finished_at, :n_certified, :max_error)""",
            record,
        )


def _scores(workspace: Workspace, run: Run, trained: Trained) -> dict[str, Any]:
    val, test = (
        score_predictions(
            workspace, images, [trained.predictions[split].get(i.name, Boxes.from_rows()) for i in images]
        )
        for split, images in (("val", run.held_out["val"]), ("test", run.held_out["test"]))
    )
    return {
        "map": test.map,
        "map50": test.map50,
        "val_map": val.map,
        "ap50": [None if math.isnan(value) else value for value in test.ap50_by_class],
        "ultralytics_map": trained.ultralytics_map["test"],
    }
