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
from boxvet.workspace.ledger.tables.runs import CellRecord, FinishedRun, RunInputs


@dataclass(frozen=True)
class Run:
    id: str
    """The hash of its inputs, or the id under which the ledger has a run with those."""
    is_done: bool
    cell: Cell
    mixes: Sequence[Mix]
    """One for each stage. It trains on the last."""
    inputs: RunInputs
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
        earlier_digests = " ".join(mix.digest for mix in mixes[:-1])
        inputs = RunInputs(mixes[-1].digest, earlier_digests, self._settings[cell.init], cell.seed)
        done_id = self.workspace.ledger.runs.id_with(inputs)
        start = self._starts[cell.init]
        if (earlier := cell.earlier()) and (earlier_run := self.resolve(earlier, mixer)):
            start = self.folder(earlier_run) / "weights" / "best.pt"
        splits = {"train": mixes[-1].images, **self._held_out}
        recipe, classes = self._recipe.hyperparameters(), self.workspace.classes
        training = Training(classes, splits, start, recipe, cell.seed, self._compute, resumable=True)
        return Run(done_id or self._new_id(inputs), bool(done_id), cell, mixes, inputs, training)

    def _new_id(self, inputs: RunInputs) -> str:
        """It names the run's folder, so a run that was interrupted is found again by it."""
        held_out_digests = map(digest_of, self._held_out.values())
        return hashlib.sha256(json.dumps([inputs._asdict(), *held_out_digests]).encode()).hexdigest()[:12]

    def finish(self, run: Run, trained: Trained) -> None:
        """Score a run, write down how it was made, and enter it in the ledger."""
        folder, scores = self.folder(run), self._scores(trained)
        predictions = {name: boxes.to_rows() for name, boxes in trained.predictions["test"].items()}
        write_file(folder / "test-predictions.json", json.dumps(predictions))
        images = [(split, image.name, image.labels) for split, own in run.training.splits.items() for image in own]
        write_csv(folder / "images.csv", ("split", "image", "labels"), images)
        record = {"recipe": json.loads(run.inputs.recipe), "seed": run.cell.seed, **trained.conditions}
        write_file(folder / "run.json", json.dumps(record | {"classes": self.workspace.classes, **scores}, indent=2))
        with self.workspace.transaction() as transaction:
            transaction.runs.add(FinishedRun(run.id, run.inputs, scores, trained.conditions))
        (folder / CHECKPOINT).unlink(missing_ok=True)

    def enter_cell(self, run: Run) -> int:
        """Give a finished run its row in the results, and return that row's number."""
        cell = run.cell
        certified = sum(image.certified for mix in run.mixes for image in mix.added)
        bound = current_bound(self.workspace, cell.generator) if certified else None
        record = CellRecord(
            design=cell.design,
            init=Path(cell.init).name,
            generator=cell.generator,
            ratio=cell.ratio,
            strategy=cell.strategy,
            real_share=cell.real_share,
            n_real=cell.n_real,
            n_synthetic=cell.n_synthetic,
            n_certified=certified,
            max_error=bound.max_error if bound else None,
            stages=[[*stage, mix.digest] for stage, mix in zip(cell.stages, run.mixes, strict=True)],
        )
        with self.workspace.transaction() as transaction:
            transaction.runs.note_request(run.id, self._request(cell))
            return transaction.runs.add_cell(run.id, record)

    def _request(self, cell: Cell) -> dict[str, str]:
        """By this the report knows which recipe is the current one, and can spell the command that repeats it."""
        is_file = cell.init not in ("scratch", "pretrained")
        init = str(Path(self._starts[cell.init]).absolute()) if is_file else cell.init
        return {"at": datetime.now(UTC).isoformat(), "init": init, "model": self._recipe.model}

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
