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
from boxvet.labeling.policy.apply import catch_up
from boxvet.metrics.detection import resampled_map
from boxvet.pipeline.reporting.advice import Adviser
from boxvet.pipeline.reporting.background import background_of
from boxvet.pipeline.studies.results import write_results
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
    folder = Path(out).expanduser() if out else (workspaces[0].root if len(workspaces) == 1 else Path.cwd()) / "report"
    tables, backgrounds, minutes, advisers = [], [], {}, []
    resampled: dict[tuple[str, str], Floats] = {}
    ignored = []
    for file in dict.fromkeys(files):
        table, is_unique = read_results(file), [other.stem for other in files].count(file.stem) == 1
        ignored += table.attrs[IGNORED]
        table = table if "dataset" in table else table.assign(dataset=printable(file.stem if is_unique else str(file)))
        tables.append(table.set_axis([f"{printable(str(file))} {line}" for line in table.index]))
    names = [workspace.dataset_name for workspace in workspaces]
    for number, (workspace, name) in enumerate(zip(workspaces, names, strict=True), start=1):
        dataset = name if names.count(name) == 1 else f"{name} ({number}: {printable(workspace.root.name)})"
        catch_up(workspace)
        rows = write_results(workspace)
        lines = [f"{dataset} line {line}" for line in range(2, len(rows) + 2)]
        tables.append(
            pd.DataFrame(rows, index=lines, columns=None if rows else ["generator", "map"]).assign(dataset=dataset)
        )
        advisers.append(Adviser(workspace, dataset))
        backgrounds.append(background_of(workspace, dataset, rows))
        for pool, state in backgrounds[-1].status["pools"].items():
            minutes[dataset, pool] = state["minutes_per_usable_image"]
        runs = sorted({row["run"] for row in rows if row["design"] == "ratios"})
        resampled |= {(dataset, run): values for run, values in _resample(workspace, runs).items()}

    joined = pd.concat(tables)
    joined.attrs[IGNORED] = ignored
    findings = analyse(joined, resampled, minutes, as_list(recipes))
    if files and findings.runs.empty:
        raise BoxvetError("\n  ".join(["No run is left to analyse.", *findings.notes[:5]]))
    if clash := {file.resolve() for file in files} & {(folder / f"{name}.csv").resolve() for name in findings.tables}:
        raise BoxvetError(f"The report would overwrite {min(clash)}. Name another folder with --out.")
    findings.notes.extend(problem for background in backgrounds for problem in background.problems)
    for adviser in advisers:
        findings = adviser.complete(findings)
    first_commands = [command for adviser in advisers if (command := adviser.first_command(findings))]
    return Report(write_report(findings, backgrounds, first_commands, folder), findings, first_commands)


def _resample(workspace: Workspace, runs: list[str]) -> dict[str, Floats]:
    """Each run's mAP on the same resamples of the test images. It is kept beside the run's predictions."""
    images, found = workspace.real_images("test"), {}
    truth, crowds = [boxes_of(image.labels) for image in images], [boxes_of(image.crowds) for image in images]
    # The old generator, whose numbers NumPy never changes, so that what was kept still pairs with what is new.
    counts = np.random.RandomState(0).multinomial(len(images), np.full(len(images), 1 / len(images)), _RESAMPLES)
    with progress("Resampling the test images", len(runs)) as advance:
        for run in runs:
            kept, predictions = (workspace.root / run / name for name in ("resampled-map.npy", "test-predictions.json"))
            if not kept.exists() and predictions.exists():
                rows = json.loads(predictions.read_text())
                predicted = [Boxes.from_rows(rows.get(image.name, ())) for image in images]
                np.save(
                    content := io.BytesIO(), resampled_map(truth, predicted, len(workspace.classes), crowds, counts)
                )
                write_file(kept, content.getvalue())
            if kept.exists():
                found[run] = np.load(kept)
            advance(1)
    return found
