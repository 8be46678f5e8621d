"""Every analysis that a results table allows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import pandas as pd

from boxvet.analysis import correlations, gains, permutations, savings, screening
from boxvet.analysis.cleaning import PANEL, REAL, clean, groups, metric_columns, points_of, rows_of
from boxvet.analysis.verdict import LEVEL, Verdict, verdict
from boxvet.metrics.catalogue import COLUMNS


@dataclass(frozen=True)
class Findings:
    runs: pd.DataFrame
    """The rows that were analysed."""
    tables: dict[str, pd.DataFrame]
    """By the name of their CSV file. One is empty if its analysis was left out."""
    verdicts: list[Verdict]
    notes: list[str]
    """What was left out, and why."""
    omitted_runs: list[str] = field(default_factory=list)
    """Sentences on a workspace's runs that no verdict counts: outdated ones, and those of other recipes."""


def analyse(
    table: pd.DataFrame,
    resampled: gains.Resampled | None = None,
    minutes_per_image: Mapping[tuple[str, str], float] | None = None,
    recipes: Collection[str] = (),
) -> Findings:
    """A workspace supplies `resampled`, each run's test mAP on resamples, and each pool's `minutes_per_image`.

    Of several recipes, the last in the table is judged, unless `recipes` names another.
    """
    runs, notes = clean(table, recipes)
    points = points_of(runs)
    # The chance of a false claim is shared between the two kinds of claim, and between the panels.
    panel_count = len(points[PANEL].drop_duplicates())
    level = LEVEL / 2 / max(1, panel_count)
    gain_table = gains.gains(runs, resampled or {})
    permutation_table = permutations.permutations(points, level)
    correlation_table = correlations.correlations(points, permutations.testable_panels(permutation_table, level))
    tables = {
        "best": gains.best(runs, gain_table, level),
        "gains": gain_table,
        "gain-per-hour": gains.per_hour(gain_table, minutes_per_image or {}),
        "correlations": correlation_table,
        "permutations": permutation_table,
        "robustness": correlations.robustness(points) if len(correlation_table) else pd.DataFrame(),
        "screening": screening.screening(points, correlation_table),
        "composite": screening.composite(points),
        "savings": savings.savings(runs),
        "strategies": gains.strategies(runs),
    }
    verdicts = []
    for panel, panel_runs in groups(runs, PANEL):
        panel_tables = {name: rows_of(whole, panel) for name, whole in tables.items()}
        verdicts.append(verdict(panel, panel_runs, panel_tables, level))
    return Findings(runs, tables, verdicts, notes + _left_out(runs, points, tables))


def _left_out(runs: pd.DataFrame, points: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    notes = []
    metrics = [metric for metric in metric_columns(runs) if points[metric].notna().any()]
    for panel, own in groups(points, PANEL):
        name = f"{panel['dataset']}, {panel['init']}"
        ratio_runs = rows_of(runs[runs["design"] == "ratios"], panel)
        if not (ratio_runs["generator"] == REAL).any():
            notes.append(f"{name}: no gains, as there is no baseline (the generator `real`).")
        if missing := own["generator"].nunique() * own["ratio"].nunique() - len(own):
            notes.append(
                f"{name}: {missing} mixes of the grid are missing. The permutation test and the composite use only the "
                "largest part that has no hole."
            )
        if constant := [metric for metric in metrics if own[metric].nunique() == 1 and len(own) > 1]:
            notes.append(f"{name}: constant, and so uncorrelated with anything: {', '.join(constant)}.")
        if gaps := [metric for metric in metrics if own[metric].isna().any()]:
            notes.append(
                f"{name}: blank for some mixes, which can keep them out of the permutation test: {', '.join(gaps)}."
            )
    if unknown := [metric for metric in metrics if metric not in COLUMNS]:
        notes.append(f"Taken as metrics of unknown direction, and so not screened: {', '.join(unknown)}.")
    if len(points) and runs["val_map"].isna().all():
        notes.append("There is no val_map, so the best mix is picked on the test score, which flatters it.")
    if len(tables["gains"]) and tables["gains"]["image_low"].isna().all():
        notes.append("No intervals over test images: they need a workspace with its runs' kept predictions.")
    reasons = {
        "gain-per-hour": "a workspace with timed reviews and their runs",
        "correlations": "metric columns for the mixes, which `score` adds",
        "permutations": "metrics that vary between at least 3 generators, with no blank",
        "screening": "metrics for 2 generators at the ratio 0.25, 0.5 or 1",
        "composite": "metrics for 4 generators, or for 2 datasets",
        "savings": "runs of `--design savings` at two sizes, with map50 and a useful run on all real images",
        "strategies": "runs of `--design strategies`, with the column strategy",
    }
    return notes + [f"No {name} table: it needs {needs}." for name, needs in reasons.items() if not len(tables[name])]
