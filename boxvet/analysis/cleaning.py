"""Keeps the rows of a results table that can be compared, and says what it left out."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from boxvet.analysis.reading import IGNORED, NUMBERS, SCORES, TEXTS, typed
from boxvet.errors import BoxvetError

REAL, CONTROL = "real", "repeated-real"
PANEL = ["dataset", "init"]
"""Each analysis is done separately for each of these."""
LEAST_LEARNT = 0.01
"""A detector that scores less than this has learnt nothing."""

_DEFAULTS = {"dataset": "results", "init": "unnamed", "design": "", "strategy": "", "recipe": "", "encoders": ""}
_DESIGNS = ("ratios", "savings", "strategies")
_MOST_RUNS, _MOST_PANELS, _MOST_GENERATORS, _MOST_METRICS = 200_000, 60, 100, 300
_MOST_ROWS_NAMED = 8


def groups(table: pd.DataFrame, columns: list[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each group, with its values of the columns."""
    for _, group in table.groupby(columns, dropna=False):
        yield {name: group[name].iloc[0] for name in columns}, group


def rows_of(table: pd.DataFrame, panel: Mapping[str, str]) -> pd.DataFrame:
    """The rows of one dataset and initialisation."""
    if not len(table):
        return table
    return table[(table["dataset"] == panel["dataset"]) & (table["init"] == panel["init"])]


def metric_columns(runs: pd.DataFrame) -> list[str]:
    others = (*TEXTS, *NUMBERS)
    names = (name for name in runs if name not in others)
    return [name for name in names if not name.startswith("ap50_") and not name.endswith("_sd")]


def clean(table: pd.DataFrame, recipes: Collection[str] = ()) -> tuple[pd.DataFrame, list[str]]:
    """The runs, with every standard column, and the notes. `recipes` are kept in place of the latest."""
    if table.index.has_duplicates:
        table = table.reset_index(drop=True)
    if pd.api.types.is_integer_dtype(table.index):
        table = table.set_axis([f"row {number}" for number in table.index])
    runs = typed(table)
    notes = []
    if ignored := runs.attrs.pop(IGNORED):
        notes.append(f"Ignored these columns, which hold text or seem to be results of training: {', '.join(ignored)}.")
    for name, default in _DEFAULTS.items():
        runs[name] = runs[name].replace("", default) if name in runs else default
    for name in ("n_real", "n_real_upstream", "n_synthetic", "ratio", "real_share", "seed", "map", "map50", "val_map"):
        runs[name] = runs.get(name, np.nan)
    _check_limits(runs)
    for name in ("dataset", "init", "generator"):
        runs[name] = _one_spelling(runs[name], name, notes)

    def leave_out(rows: pd.Series[bool], why: str) -> pd.DataFrame:
        if rows.any():
            lines = ", ".join(map(str, runs.index[rows][:_MOST_ROWS_NAMED]))
            if rows.sum() > _MOST_ROWS_NAMED:
                lines += ", ..."
            notes.append(f"Left out {rows.sum()} rows ({lines}): {why}.")
        return runs[~rows]

    # Unnamed rows go before the scores are scaled, since a row of totals would look like scores in percent.
    # A baseline needs no name.
    is_baseline = (runs["ratio"] == 0) & ~(runs["n_synthetic"] > 0)
    runs = leave_out((runs["generator"] == "") & ~is_baseline, "no generator is named").copy()
    _scores_to_shares(runs, notes)
    _ratios_to_shares(runs, notes)
    _infer_roles(runs, notes)
    runs = leave_out(~runs["design"].isin(_DESIGNS), f"the design is none of {', '.join(_DESIGNS)}")
    is_savings = runs["design"] == "savings"
    runs = leave_out(runs["map50"].where(is_savings, runs["map"]).isna(), "no score (map, or map50 for savings)")
    runs = leave_out((runs["design"] == "ratios") & runs["ratio"].isna(), "no ratio")
    is_ratios = runs["design"] == "ratios"
    runs = leave_out(is_ratios & (runs["generator"] == REAL) & (runs["ratio"] > 0), "a baseline with a ratio above 0")
    is_other_recipe = runs["recipe"] != _judged_recipe(runs, recipes)
    others = ", ".join(name or "unnamed" for name in runs.loc[is_other_recipe, "recipe"].unique())
    judged = "the one that --recipe names" if recipes else "the last in the table, which --recipe changes"
    runs = leave_out(is_other_recipe, f"they have another recipe ({others}) than {judged}")
    runs = leave_out(_unusual(runs, "n_real") & (runs["design"] == "ratios"), "another number of real images than most")
    unsized = runs[["n_real", "n_synthetic"]].isna().any(axis=1)
    runs = leave_out((runs["design"] == "savings") & unsized, "savings need n_real and n_synthetic")
    runs = leave_out(runs.drop(columns="run", errors="ignore").duplicated(), "each repeats an earlier row")
    identity = _identity(runs)
    has_seed = runs["seed"].notna()
    is_contradicted = identity.duplicated(keep=False) & has_seed
    runs = leave_out(is_contradicted, "the same run and seed appear twice with different values")
    # Repeats with no seed are numbered, so that they can be paired. The numbers must not collide with real seeds.
    repeat_numbers = identity.groupby(list(identity), dropna=False).cumcount()
    if has_seed.any():
        repeat_numbers -= 10**6
    runs = runs.assign(seed=runs["seed"].fillna(repeat_numbers))
    return _one_encoder(runs.copy(), notes).reset_index(drop=True), notes


def _identity(runs: pd.DataFrame) -> pd.DataFrame:
    """The columns that tell one run from another. The numbers of images do so only in the savings design."""
    settings = runs[[*PANEL, "design", "generator", "ratio", "strategy", "real_share", "seed"]]
    sizes = runs[["n_real", "n_synthetic"]].where(runs["design"] == "savings")
    return pd.concat([settings, sizes], axis=1)


def _check_limits(runs: pd.DataFrame) -> None:
    for count, most, what in (
        (len(runs), _MOST_RUNS, "rows"),
        (len(runs[PANEL].drop_duplicates()), _MOST_PANELS, "pairs of dataset and initialisation"),
        (runs["generator"].nunique(), _MOST_GENERATORS, "generators"),
        (len(metric_columns(runs)), _MOST_METRICS, "metrics"),
    ):
        if count > most:
            raise BoxvetError(f"The table has {count} {what}, and the limit is {most}. Report on it in parts.")


def _one_spelling(names: pd.Series[str], column: str, notes: list[str]) -> pd.Series[str]:
    """Names that differ only in case all get their commonest spelling, or boxvet's own if it has one."""
    rarest_first = names.value_counts().index[::-1]
    usual = {name.casefold(): name for name in [*rarest_first, REAL, CONTROL]}
    spelt = names.str.casefold().map(usual)
    if changed := sorted(set(names[names != spelt])):
        corrected = [usual[name.casefold()] for name in changed]
        notes.append(f"Read the {column} {', '.join(changed)} as {', '.join(corrected)}.")
    return spelt


def _scores_to_shares(runs: pd.DataFrame, notes: list[str]) -> None:
    """Divides the scores that were given in percent by 100."""
    scores = [name for name in runs if name in SCORES or name.startswith("ap50_")]
    for name in scores:
        is_impossible = (runs[name] < 0) | (runs[name] > 100)
        if is_impossible.any():
            value = runs[name][is_impossible].iloc[0]
            raise BoxvetError(f"{is_impossible.idxmax()}: {name} is {value:g}, which is no mAP.")
    in_percent = {name for name in scores if (runs[name] > 1).any()}
    if not in_percent:
        return
    for name in sorted({"map", "map50", "val_map"} & in_percent):
        is_share = runs[name].between(0, 1, inclusive="right")
        if is_share.any():
            raise BoxvetError(
                f"{name} is above 1 at {(runs[name] > 1).idxmax()} and at most 1 at {is_share.idxmax()}, so it "
                "mixes percent and shares. Write every score as a share from 0 to 1."
            )
    # A class that is hardly ever found scores under 1 in either unit, so the classes follow the overall score.
    if {"map", "map50"} & in_percent:
        in_percent.update(name for name in scores if name.startswith("ap50_"))
    runs[list(in_percent)] /= 100
    notes.append("Scores were given in percent, and are shown as shares.")


def _ratios_to_shares(runs: pd.DataFrame, notes: list[str]) -> None:
    """Divides ratios that were given in percent by 100, and works out blank ones from the numbers of images."""
    counted = runs["n_synthetic"] / runs["n_real"].where(runs["n_real"] > 0)
    if counted.isna().all():
        is_percent = runs["ratio"][runs["ratio"] > 0].min() >= 10
    else:
        is_percent = (runs["ratio"] / counted.where(counted > 0)).median() > 50
    if is_percent:
        runs["ratio"] /= 100
        notes.append("Ratios were given in percent, and are shown as shares.")
    if (runs["real_share"] > 1).any():
        runs["real_share"] /= 100
    if (runs["ratio"] < 0).any():
        raise BoxvetError(f"{(runs['ratio'] < 0).idxmax()}: the ratio is negative.")
    runs["ratio"] = runs["ratio"].fillna(counted.round(2)).round(6)


def _infer_roles(runs: pd.DataFrame, notes: list[str]) -> None:
    """Fills in the designs that are not named, and gives every baseline the generator `real`."""
    sizes_vary = runs.groupby(PANEL)["n_real"].transform("nunique") > 1
    likely = np.select(
        [runs["strategy"] != "", sizes_vary | runs["real_share"].notna()], ["strategies", "savings"], "ratios"
    )
    if inferred := sorted(set(likely[runs["design"] == ""]) - {"ratios"}):
        notes.append(f"No design is named, so by their columns some runs are taken for {' and '.join(inferred)}.")
    runs["design"] = runs["design"].str.casefold().mask(runs["design"] == "", likely)
    is_real = (runs["generator"] == REAL) & ((runs["design"] != "ratios") | runs["ratio"].isna())
    is_real |= (runs["ratio"] == 0) & ~(runs["n_synthetic"] > 0)
    runs.loc[is_real, ["generator", "ratio"]] = [REAL, 0.0]
    runs.loc[is_real, metric_columns(runs)] = np.nan


def _judged_recipe(runs: pd.DataFrame, wanted: Collection[str]) -> pd.Series[str]:
    """For each row, the recipe that counts in its dataset, initialisation and design: a wanted one, else the last."""
    if unknown := sorted(set(wanted) - set(runs["recipe"])):
        known = ", ".join(sorted(set(runs["recipe"]) - {""})) or "none"
        raise BoxvetError(f"No current run has the recipe {unknown[0]}. --recipe takes one of these: {known}.")

    def choose(recipes: pd.Series[str]) -> str:
        is_wanted = recipes.isin(wanted)
        return str(recipes[is_wanted].iloc[-1] if is_wanted.any() else recipes.iloc[-1])

    return runs.groupby([*PANEL, "design"])["recipe"].transform(choose)


def _unusual(runs: pd.DataFrame, column: str) -> pd.Series[bool]:
    """The rows that differ from their design's commonest value. Of equally common ones, the later counts.

    A blank is not unusual.
    """
    known = runs.dropna(subset=column).groupby([*PANEL, "design"])[column]
    usual = known.transform(lambda values: values[::-1].value_counts().idxmax())
    return runs[column].notna() & (runs[column] != usual.reindex(runs.index))


def _one_encoder(runs: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Blanks the metrics of each dataset that was scored with several encoders, since they cannot be compared."""
    for key, own in groups(runs[runs["encoders"] != ""], ["dataset"]):
        if own["encoders"].nunique() > 1:
            runs.loc[runs["dataset"] == key["dataset"], metric_columns(runs)] = np.nan
            notes.append(
                f"The metrics of {key['dataset']} are left out, as its mixes were scored with different encoders or "
                "samples. Score them all again, with the same settings."
            )
    return runs


def points_of(runs: pd.DataFrame) -> pd.DataFrame:
    """The points that metrics are correlated over: each generator and ratio's mean over seeds.

    Baselines and controls are left out, since they have no synthetic images to score.
    """
    mixes = runs[(runs["design"] == "ratios") & ~runs["generator"].isin([REAL, CONTROL]) & (runs["ratio"] > 0)]
    return mixes.groupby([*PANEL, "generator", "ratio"])[["map", *metric_columns(runs)]].mean().reset_index()
