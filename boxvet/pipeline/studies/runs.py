"""One run: a detector trained on a mix and scored once on the real test split."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from boxvet.boxes import Boxes
from boxvet.files import file_digest, write_csv, write_file
from boxvet.labeling.policy.certificate import current_bound
from boxvet.models.yolo.jobs import CHECKPOINT, Trained
from boxvet.models.yolo.training import Training, compute, score_predictions
from boxvet.pipeline.studies.designs import Cell
from boxvet.pipeline.studies.mixes import Mix, Mixer, digest_of
from boxvet.pipeline.studies.results import scoring_rules
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.config import Recipe


@dataclass(frozen=True)
class Run:
    id: str
    """The hash of its inputs, or the id under which the ledger has a run with those."""
    is_done: bool
    cell: Cell
    mixes: Sequence[Mix]
    """One for each stage. It trains on the last."""
    inputs: Mapping[str, Any]
    training: Training


class Runs:
    """The runs of one recipe in one workspace."""

    def __init__(self, workspace: Workspace, recipe: Recipe, precision: str, starts: Mapping[str, str | Path]) -> None:
        self.workspace, self._recipe, self._starts = workspace, recipe, starts
        self._compute = replace(compute(workspace), precision=precision)
        self._held_out = {split: workspace.real_images(split) for split in ("val", "test")}

    @cached_property
    def _settings(self) -> dict[str, str]:
        """For each initialisation, what must be equal for two runs to be compared."""
        shared = self._recipe.hyperparameters() | {"precision": self._compute.precision} | scoring_rules(self.workspace)
        return {
            init: json.dumps(
                shared | {"start": file_digest(start) if isinstance(start, Path) else start}, sort_keys=True
            )
            for init, start in self._starts.items()
        }

    def folder(self, run: Run) -> Path:
        return self.workspace.root / "runs" / run.id

    def resolve(self, cell: Cell, mixer: Mixer) -> Run | None:
        """None if the pool has too few images."""
        mixes = [mix for stage in cell.stages if (mix := mixer.take(stage))]
        if len(mixes) < len(cell.stages):
            return None
        inputs = {
            "mix": mixes[-1].digest,
            "after": " ".join(mix.digest for mix in mixes[:-1]),
            "recipe": self._settings[cell.init],
            "seed": cell.seed,
        }
        query = "SELECT id FROM runs WHERE (mix, after, recipe, seed) = (:mix, :after, :recipe, :seed) ORDER BY rowid"
        done = self.workspace.db.execute(query, inputs).fetchone()
        fresh_id = hashlib.sha256(json.dumps([inputs, *map(digest_of, self._held_out.values())]).encode()).hexdigest()
        start = self._starts[cell.init]
        if (earlier := cell.earlier()) and (earlier_run := self.resolve(earlier, mixer)):
            start = self.folder(earlier_run) / "weights" / "best.pt"
        splits = {"train": mixes[-1].images, **self._held_out}
        recipe, classes = self._recipe.hyperparameters(), self.workspace.classes
        training = Training(classes, splits, start, recipe, cell.seed, self._compute, resumable=True)
        return Run(done["id"] if done else fresh_id[:12], bool(done), cell, mixes, inputs, training)

    def finish(self, run: Run, trained: Trained) -> None:
        """Score a run, write down how it was made, and enter it in the ledger."""
        folder, scores = self.folder(run), self._scores(trained)
        predictions = {name: boxes.to_rows() for name, boxes in trained.predictions["test"].items()}
        write_file(folder / "test-predictions.json", json.dumps(predictions))
        images = [(split, image.name, image.labels) for split, own in run.training.splits.items() for image in own]
        write_csv(folder / "images.csv", ("split", "image", "labels"), images)
        record = {"recipe": json.loads(run.inputs["recipe"]), "seed": run.cell.seed, **trained.conditions}
        write_file(folder / "run.json", json.dumps(record | {"classes": self.workspace.classes, **scores}, indent=2))
        self.workspace.db.execute(
            """INSERT INTO runs (id, mix, after, recipe, seed, scores, conditions, finished_at)
            VALUES (:id, :mix, :after, :recipe, :seed, :scores, :conditions, :now)""",
            {"id": run.id, "scores": json.dumps(scores), "conditions": json.dumps(trained.conditions)}
            | {**run.inputs, "now": datetime.now(UTC).isoformat(timespec="seconds")},
        )
        (folder / CHECKPOINT).unlink(missing_ok=True)

    def enter_cell(self, run: Run) -> int:
        """Give a finished run its row in the results, and return that row's number."""
        cell = run.cell
        certified = sum(image.certified for mix in run.mixes for image in mix.added)
        bound = current_bound(self.workspace, cell.generator) if certified else None
        stages = json.dumps([[*stage, mix.digest] for stage, mix in zip(cell.stages, run.mixes, strict=True)])
        row = [run.id, cell.design, Path(cell.init).name, cell.generator, cell.ratio, cell.strategy, cell.real_share]
        ((number,),) = self.workspace.db.execute(
            """INSERT INTO cells VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET stages = excluded.stages, n_certified = excluded.n_certified,
                max_error = excluded.max_error RETURNING number""",
            [*row, cell.n_real, cell.n_synthetic, stages, certified, bound and bound.max_error],
        ).fetchall()
        self._note_request(run)
        return int(number)

    def _note_request(self, run: Run) -> None:
        """So that the report knows which recipe is the current one, and can spell the command that repeats it."""
        start = self._starts[run.cell.init]
        init = run.cell.init if run.cell.init in ("scratch", "pretrained") else str(Path(start).absolute())
        request = {"at": datetime.now(UTC).isoformat(), "init": init, "model": self._recipe.model}
        self.workspace.db.execute(
            "UPDATE runs SET conditions = json_set(conditions, '$.request', json(?)) WHERE id = ?",
            [json.dumps(request), run.id],
        )

    def _scores(self, trained: Trained) -> dict[str, Any]:
        def predicted(split: str, image: LabelledImage) -> Boxes:
            return trained.predictions[split].get(image.name, Boxes.from_rows())

        val, test = (
            score_predictions(self.workspace, images, [predicted(split, i) for i in images], by_size=split == "test")
            for split, images in self._held_out.items()
        )

        def defined(value: float) -> float | None:
            return None if math.isnan(value) else value

        return {
            "map": test.map,
            "map50": test.map50,
            "val_map": val.map,
            "ap50": list(map(defined, test.ap50_by_class)),
            "ap": list(map(defined, test.ap_by_class)),
            **{f"map_{size}": defined(value) for size, value in test.map_by_size.items()},
            "ultralytics_map": trained.ultralytics_map["test"],
        }
