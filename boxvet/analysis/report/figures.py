"""The report's figures. Colours are Okabe and Ito's, and no line is told by its colour alone."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter

from boxvet.analysis.cleaning import CONTROL, PANEL, REAL, groups, points_of, rows_of
from boxvet.analysis.correlations import key_metrics, residual_spearman, residuals
from boxvet.analysis.findings import Findings
from boxvet.analysis.savings import sized_runs

STYLE = {
    # Names from users stay text, whatever dollar signs they hold.
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4.5,
}
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288")
_MARKERS = "os^Dv<>Pph"
_LONGEST_NAME = 32
_SCREENED = 8
_NAMES_PER_LEGEND_COLUMN = 14
_MOST_SAVINGS_PANELS = 24

type Style = dict[str, Any]


def figures(findings: Findings) -> Iterator[tuple[str, str, Figure]]:
    """Each one's section, its file name without a suffix, and the figure. Call with `STYLE` in force."""
    runs, tables = findings.runs, findings.tables
    styles = _styles(sorted(set(runs["generator"]) - {REAL, CONTROL}))
    styles |= {CONTROL: {"color": "#777777", "marker": "x"}, REAL: {"color": "black", "marker": ""}}
    for number, (_, own) in enumerate(groups(runs[runs["design"] == "ratios"], ["dataset"]), start=1):
        yield "curves", f"curves-{number}", _curves(own, styles)
    correlations = tables["correlations"]
    if len(correlations):
        strengths = residual_spearman(correlations).dropna(subset="r")
        if len(strengths):
            for number, (key, _) in enumerate(groups(strengths, ["init"]), start=1):
                yield "correlations", f"correlations-{number}", _heatmaps(correlations, key["init"])
            yield "residuals", "residuals", _scatter(points_of(runs), strengths, styles)
    if len(tables["screening"]):
        yield "screening", "screening", _screening(tables["screening"])
    if len(tables["savings"]) and (tables["savings"]["generator"] != REAL).any():
        yield "savings", "savings", _savings(sized_runs(runs), tables["savings"].query("target == 'map50'"))


def _styles(names: Sequence[Any]) -> dict[Any, Style]:
    looks = zip(names, itertools.cycle(_COLOURS), itertools.cycle(_MARKERS))
    return {name: {"color": colour, "marker": marker} for name, colour, marker in looks}


def _short(*names: str) -> str:
    return ", ".join(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…" for name in names)


def _panels(count: int, across: int = 3, width: float = 3.4, height: float = 2.8) -> tuple[Figure, list[Axes]]:
    across = min(count, across)
    down = math.ceil(count / across)
    figure = Figure(figsize=(width * across + 1.6, height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, index + 1) for index in range(count)]


def _legend(figure: Figure, styles: dict[str, Style]) -> None:
    handles = [Line2D([], [], **style) for style in styles.values()]
    # Matplotlib hides a label that starts with an underscore, so each starts with a space.
    labels = [f" {_short(name)}" for name in styles]
    figure.legend(handles, labels, loc="outside right upper", ncols=math.ceil(len(styles) / _NAMES_PER_LEGEND_COLUMN))


def _curves(runs: pd.DataFrame, styles: dict[str, Style]) -> Figure:
    titles = {"val_map": "Validation mAP", "map": "Test mAP"}
    if runs["val_map"].isna().all():
        del titles["val_map"]
    panels = list(itertools.product(groups(runs, PANEL), titles.items()))
    figure, all_axes = _panels(len(panels), across=2, width=4.2)
    for axes, ((key, own), (column, title)) in zip(all_axes, panels, strict=True):
        baseline = own.loc[own["generator"] == REAL, column]
        if baseline.notna().any():
            axes.axhline(baseline.mean(), color="black", linewidth=1)
            axes.axhspan(baseline.min(), baseline.max(), color="black", alpha=0.08, linewidth=0)
        for generator, curve in own[own["generator"] != REAL].groupby("generator"):
            by_ratio = curve.groupby("ratio")[column]
            style = styles[str(generator)]
            axes.plot(by_ratio.mean(), linewidth=1.2, **style)
            axes.vlines(by_ratio.min().index, by_ratio.min(), by_ratio.max(), color=style["color"], linewidth=1)
        axes.set(title=_short(*key.values()), xlabel="Synthetic images for each real one", ylabel=title, xlim=0)
        axes.locator_params(nbins=5)
    _legend(figure, {name: style for name, style in styles.items() if name in set(runs["generator"])})
    return figure


def _heatmaps(table: pd.DataFrame, init: str) -> Figure:
    metrics = key_metrics(table, init)
    own = table[table["init"] == init]
    datasets = sorted(set(own["dataset"]))
    longest_name = max(len(_short(dataset)) for dataset in datasets)
    width = max(1.1 + 0.35 * len(datasets), 0.09 * longest_name)
    height = 1.2 + 0.24 * len(metrics)
    name_rotation = 0
    if len(datasets) > 1:
        name_rotation = 90
        height += 0.08 * longest_name
    figure, all_axes = _panels(4, across=4, width=width, height=height)
    kinds = itertools.product(("raw", "residual"), ("pearson", "spearman"))
    for axes, (view, method) in zip(all_axes, kinds, strict=True):
        cells = own[(own["view"] == view) & (own["method"] == method)]
        by_metric = cells.pivot(index="metric", columns="dataset")
        strengths = by_metric["r"].reindex(index=metrics, columns=datasets).to_numpy()
        stars = by_metric["star"].reindex(index=metrics, columns=datasets).to_numpy()
        axes.pcolormesh(strengths, cmap="PuOr", vmin=-1, vmax=1)
        for row, column in np.argwhere(~np.isnan(strengths)):
            text = f"{strengths[row, column]:.2f}" + ("*" if stars[row, column] else "")
            colour = "white" if abs(strengths[row, column]) > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=8, color=colour, in_layout=False)
        axes.set_xticks(np.arange(len(datasets)) + 0.5, map(_short, datasets), rotation=name_rotation)
        names = metrics if axes is all_axes[0] else []
        axes.set_yticks(np.arange(len(names)) + 0.5, map(_short, names))
        axes.set(title=f"{view} {method.title()}", ylim=(len(metrics), 0), frame_on=False)
    figure.suptitle(f"Correlation with test mAP, from {_short(init)}")
    return figure


def _scatter(points: pd.DataFrame, strengths: pd.DataFrame, styles: dict[str, Style]) -> Figure:
    panels = list(groups(strengths, PANEL))
    figure, all_axes = _panels(len(panels))
    for axes, (key, own) in zip(all_axes, panels, strict=True):
        top = own.iloc[int(own["r"].abs().argmax())]
        shown = rows_of(points, key).dropna(subset=top["metric"])
        ratios = shown["ratio"].to_numpy()
        x = residuals(shown[top["metric"]].to_numpy(), ratios)
        y = residuals(shown["map"].to_numpy(), ratios)
        for generator in shown["generator"].unique():
            rows = (shown["generator"] == generator).to_numpy()
            axes.plot(x[rows], y[rows], linestyle="", **styles[generator])
        axes.set(title=f"{_short(*key.values())}: Spearman {top['r']:+.2f}", ylabel="Test mAP, residual")
        axes.set_xlabel(f"{_short(top['metric'])}, residual")
        axes.locator_params(nbins=4)
    _legend(figure, {name: style for name, style in styles.items() if name in set(points["generator"])})
    return figure


def _screening(table: pd.DataFrame) -> Figure:
    panels = list(groups(table, PANEL))
    figure, all_axes = _panels(len(panels), height=2.4)
    for axes, (key, own) in zip(all_axes, panels, strict=True):
        top = own.dropna(subset="tau").nlargest(_SCREENED, "tau")[::-1]
        axes.barh(range(len(top)), top["tau"], color=_COLOURS[0])
        axes.set_yticks(range(len(top)), top["metric"])
        axes.set(title=_short(*key.values()), xlabel="Kendall's tau", xlim=(min([0, *top["tau"]]), 1))
        axes.xaxis.set_major_locator(MaxNLocator(2))
    return figure


def _savings(runs: pd.DataFrame, fits: pd.DataFrame) -> Figure:
    panels = list(groups(fits[fits["generator"] != REAL], [*PANEL, "generator"]))[:_MOST_SAVINGS_PANELS]
    styles = _styles(sorted(set(fits["real_share"]) - {1})) | {1: {"color": "black", "marker": "x"}}
    figure, all_axes = _panels(len(panels), width=3.8, height=3.2)
    for axes, (key, own) in zip(all_axes, panels, strict=True):
        trained = rows_of(runs[runs["map50"] < 1], key)
        real_fits = rows_of(fits[fits["generator"] == REAL], key)
        for fit in pd.concat([own, real_fits]).to_dict("records"):
            curve = trained[(trained["generator"] == fit["generator"]) & (trained["real_share"] == fit["real_share"])]
            ends = np.array([curve["total"].min(), curve["total"].max()])
            style = styles[fit["real_share"]]
            axes.loglog(curve["total"], 1 - curve["map50"], linestyle="", **style)
            axes.loglog(ends, 10 ** fit["beta"] * ends ** fit["gamma"], color=style["color"], linewidth=1)
        axes.axhline(1 - own["goal"].iloc[0], color="black", linestyle=":", linewidth=1)
        axes.set(title=_short(*key.values()), xlabel="Training images in all", ylabel="1 - mAP50")
        for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
            axis.set_ticks([float(f"{tick:.2g}") for tick in np.geomspace(low, high, 6)[1:-1]])
            axis.set_major_formatter(ScalarFormatter())
            axis.set_minor_formatter(NullFormatter())
    _legend(figure, {f"{share:.0%} real": style for share, style in styles.items()})
    return figure
