"""Finished training runs, the rows of the results that they fill, and the dataset scores of their mixes."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from boxvet.workspace.ledger.sql import Table


class RunInputs(NamedTuple):
    """Two runs with the same inputs are the same run."""

    mix: str
    """The hash of the training images and their labels."""
    after: str
    """The hashes of the mixes that its starting weights were trained on."""
    recipe: str
    """JSON."""
    seed: int


class FinishedRun(NamedTuple):
    id: str
    inputs: RunInputs
    scores: dict[str, Any]
    conditions: dict[str, Any]
    """What it really used: epochs, device, precision and versions."""


class CellRecord(NamedTuple):
    """A row of the results. Designs share a run where its inputs are the same."""

    design: str
    init: str
    generator: str
    """As the results call it: a pool's name, "real" or "repeated-real"."""
    ratio: float | None
    strategy: str
    real_share: float | None
    n_real: int
    n_synthetic: int
    n_certified: int
    max_error: float | None
    stages: list[list[Any]]
    """For each mix that was trained on, the fields of its `Blend` and then its hash."""


class ResultRecord(NamedTuple):
    number: int
    cell: CellRecord
    run: FinishedRun
    requested_at: str
    """When `train` was last asked for this run."""
    dataset_scores: dict[str, Any]


_RUN_COLUMNS = "id, mix, after, recipe, seed, runs.scores, conditions"
_CELL_COLUMNS = ", ".join(CellRecord._fields)


class Runs(Table):
    def ids(self) -> list[str]:
        return self._column("SELECT id FROM runs")

    def find(self, run: str) -> FinishedRun | None:
        row = self._row(f"SELECT {_RUN_COLUMNS} FROM runs WHERE id = ?", run)
        return _finished_run(*row) if row else None

    def id_with(self, inputs: RunInputs) -> str | None:
        row = self._row("SELECT id FROM runs WHERE (mix, after, recipe, seed) = (?, ?, ?, ?) ORDER BY rowid", *inputs)
        return row[0] if row else None

    def count_cells(self) -> int:
        return self._count("SELECT count(*) FROM cells")

    def results(self) -> list[ResultRecord]:
        """Within a design and initialisation, the recipe that was asked for last comes last."""
        requested_at = "coalesce(json_extract(conditions, '$.request.at'), finished_at)"
        rows = self._rows(
            f"""SELECT number, {requested_at}, scores.scores, {_CELL_COLUMNS}, {_RUN_COLUMNS}
            FROM cells JOIN runs ON id = run LEFT JOIN scores USING (mix)
            ORDER BY design, init, max({requested_at}) OVER (PARTITION BY design, init, recipe), recipe,
                generator != 'real', generator, real_share, strategy, n_real + n_synthetic, ratio, seed, finished_at"""
        )
        return [_result(*row) for row in rows]


def _result(number: int, requested_at: str, dataset_scores: str | None, *columns: Any) -> ResultRecord:
    cell_length = len(CellRecord._fields)
    cell = CellRecord(*columns[:cell_length])._replace(stages=json.loads(columns[cell_length - 1]))
    run = _finished_run(*columns[cell_length:])
    return ResultRecord(number, cell, run, requested_at, json.loads(dataset_scores or "{}"))


def _finished_run(run: str, mix: str, after: str, recipe: str, seed: int, scores: str, conditions: str) -> FinishedRun:
    return FinishedRun(run, RunInputs(mix, after, recipe, seed), json.loads(scores), json.loads(conditions))


class RunsWriter(Runs):
    def add(self, run: FinishedRun) -> None:
        statement = """INSERT INTO runs (id, mix, after, recipe, seed, scores, conditions, finished_at)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?)"""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._change(statement, run.id, *run.inputs, json.dumps(run.scores), json.dumps(run.conditions), now)

    def add_cell(self, run: str, cell: CellRecord) -> int:
        """Returns the number of its row, which it may have had already."""
        statement = f"""INSERT INTO cells (run, {_CELL_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE
                SET stages = excluded.stages, n_certified = excluded.n_certified, max_error = excluded.max_error
            RETURNING number"""
        *plain_columns, stages = cell
        return int(self._column(statement, run, *plain_columns, json.dumps(stages))[0])

    def note_request(self, run: str, request: Mapping[str, str]) -> None:
        """It is kept among the run's conditions, as `request`."""
        statement = "UPDATE runs SET conditions = json_set(conditions, '$.request', json(?)) WHERE id = ?"
        self._change(statement, json.dumps(request), run)

    def store_dataset_scores(self, mix: str, scores: Mapping[str, Any]) -> None:
        self._change("INSERT OR REPLACE INTO scores VALUES (?, ?)", mix, json.dumps(scores))
