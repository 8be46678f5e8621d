"""The report of workspaces, of results tables, or of both."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from boxvet.analysis import Findings, analyse, read_results
from boxvet.analysis.reading import IGNORED
from boxvet.analysis.report.page import write_report
from boxvet.arguments import as_list
from boxvet.boxes import Boxes, Floats
from boxvet.console import progress
from boxvet.errors import BoxvetError
from boxvet.files import printable, write_file
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.cycle import update_pools_under_old_rules
from boxvet.metrics.detection import resampled_map
from boxvet.pipeline.reporting.advice import Adviser
from boxvet.pipeline.reporting.background import background_of
from boxvet.pipeline.studies.results import Row, write_results
from boxvet.workspace import Workspace

_RESAMPLES = 1000


@dataclass(frozen=True)
class Report:
    page: Path
    findings: Findings
    first_commands: list[str]
    """What to run next in each workspace that has no run to judge."""


def report(
    *workspaces: Workspace,
    results: Sequence[Path | str] | Path | str = (),
    out: Path | str | None = None,
    recipes: Sequence[str] | str = (),
) -> Report:
    """Analyse the runs, and write report.html with its figures and tables.

    `out` is by default the folder `report` in the one workspace, or else in the current folder. Of several recipes,
    the latest is judged, unless `recipes` names another.
    """
    files = [Path(one).expanduser() for one in as_list(results)]
    if not workspaces and not files:
        raise BoxvetError("Name a workspace or a results table to report on.")
    folder = _report_folder(out, workspaces)
    tables, ignored = _read_tables(files)
    backgrounds = []
    advisers = []
    minutes = {}
    resampled: dict[tuple[str, str], Floats] = {}
    names = [workspace.dataset_name for workspace in workspaces]
    for number, (workspace, name) in enumerate(zip(workspaces, names, strict=True), start=1):
        dataset = name if names.count(name) == 1 else f"{name} ({number}: {printable(workspace.root.name)})"
        update_pools_under_old_rules(workspace)
        rows = write_results(workspace)
        tables.append(_table_of_workspace(rows, dataset))
        advisers.append(Adviser(workspace, dataset))
        background = background_of(workspace, dataset, rows)
        backgrounds.append(background)
        for pool, state in background.status["pools"].items():
            minutes[dataset, pool] = state["minutes_per_usable_image"]
        runs = sorted({row["run"] for row in rows if row["design"] == "ratios"})
        resampled |= {(dataset, run): values for run, values in _resample(workspace, runs).items()}

    joined = pd.concat(tables)
    joined.attrs[IGNORED] = ignored
    findings = analyse(joined, resampled, minutes, as_list(recipes))
    if files and findings.runs.empty:
        raise BoxvetError("\n  ".join(["No run is left to analyse.", *findings.notes[:5]]))
    outputs = {(folder / f"{name}.csv").resolve() for name in findings.tables}
    clash = outputs & {file.resolve() for file in files}
    if clash:
        raise BoxvetError(f"The report would overwrite {min(clash)}. Name another folder with --out.")
    findings.notes.extend(problem for background in backgrounds for problem in background.problems)
    for adviser in advisers:
        findings = adviser.complete(findings)
    first_commands = [command for adviser in advisers if (command := adviser.first_command(findings))]
    page = write_report(findings, backgrounds, first_commands, folder)
    return Report(page, findings, first_commands)


def _report_folder(out: Path | str | None, workspaces: Sequence[Workspace]) -> Path:
    if out:
        return Path(out).expanduser()
    if len(workspaces) == 1:
        return workspaces[0].root / "report"
    return Path.cwd() / "report"


def _read_tables(files: Sequence[Path]) -> tuple[list[pd.DataFrame], list[str]]:
    """The tables, with each row labelled by its file and line, and the columns that were ignored."""
    stems = [file.stem for file in files]
    tables = []
    ignored = []
    for file in dict.fromkeys(files):
        table = read_results(file)
        ignored += table.attrs[IGNORED]
        if "dataset" not in table:
            dataset = file.stem if stems.count(file.stem) == 1 else str(file)
            table = table.assign(dataset=printable(dataset))
        tables.append(table.set_axis([f"{printable(str(file))} {line}" for line in table.index]))
    return tables, ignored


def _table_of_workspace(rows: list[Row], dataset: str) -> pd.DataFrame:
    """Each row is labelled with its line in results.csv, where the header is line 1."""
    lines = [f"{dataset} line {line}" for line in range(2, len(rows) + 2)]
    columns = None if rows else ["generator", "map"]
    return pd.DataFrame(rows, index=lines, columns=columns).assign(dataset=dataset)


def _resample(workspace: Workspace, runs: list[str]) -> dict[str, Floats]:
    """Each run's mAP on the same resamples of the test images. It is kept beside the run's predictions."""
    images = workspace.real_images("test")
    truth = [boxes_of(image.labels) for image in images]
    crowds = [boxes_of(image.crowds) for image in images]
    equal_chances = np.full(len(images), 1 / len(images))
    # NumPy never changes what RandomState draws, so runs that are resampled later still pair with the saved ones.
    counts = np.random.RandomState(0).multinomial(len(images), equal_chances, _RESAMPLES)
    found = {}
    with progress("Resampling the test images", len(runs)) as advance:
        for run in runs:
            saved = workspace.root / run / "resampled-map.npy"
            predictions = workspace.root / run / "test-predictions.json"
            if not saved.exists() and predictions.exists():
                rows = json.loads(predictions.read_text())
                predicted = [Boxes.from_rows(rows.get(image.name, ())) for image in images]
                maps = resampled_map(truth, predicted, len(workspace.classes), crowds, counts)
                content = io.BytesIO()
                np.save(content, maps)
                write_file(saved, content.getvalue())
            if saved.exists():
                found[run] = np.load(saved)
            advance(1)
    return found
