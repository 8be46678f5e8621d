"""score."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

import boxvet
from boxvet.cli.options import Command, list_option, open_workspace, pools_option, ratios_option
from boxvet.cli.printing import table

_FOLDER = click.Path(path_type=Path)


@click.command(cls=Command)
@pools_option()
@ratios_option
@click.option("--real", type=_FOLDER, metavar="DIR", help="Score plain folders against this one; use no workspace.")
@click.option("--synthetic", type=_FOLDER, multiple=True, metavar="DIR...", help="With --real: the folders to score.")
@click.argument("more", nargs=-1, type=_FOLDER, metavar="")
@click.option("--held-out", type=_FOLDER, metavar="DIR", help="With --real: real images that no generator has seen.")
@click.option("--whole", is_flag=True, default=None, help="With --real: compare whole folders, not equal samples.")
@click.option("--out", type=_FOLDER, metavar="DIR", help="With --real: write scores.csv and nearest.csv here.")
@click.option("--precision", type=click.Choice(["auto", "fp32"]), help="With --real: as in boxvet.toml.")
@list_option("--encoders", metavar="LIST", help="inception, dinov2 or both. Default: both.")
@click.option("--dinov2", metavar="NAME|DIR", help="Such as facebook/dinov2-small. Default: facebook/dinov2-large.")
@click.option("--inception", metavar="FILE", help="Your copy of the FID Inception weights.")
@click.option("--size", type=int, help="Images in a sample. Default: a tenth of the real training split.")
@click.option("--trials", type=int, help="Samples of each set. Default: 10.")
@click.option("--seed", type=int, help="Seeds the samples.")
def score(
    pools: list[str] | None,
    ratios: list[float] | None,
    real: Path | None,
    synthetic: tuple[Path, ...],
    more: tuple[Path, ...],
    **options: Any,
) -> None:
    """Compare pools or folders with the real images, before any training.

    Example: boxvet score --real photos --synthetic dit adm
    """
    for_folders = {name: options.pop(name) for name in ("held_out", "whole", "out", "precision")}
    if real and synthetic and not (pools or ratios):
        folder = for_folders["out"]
        scored = boxvet.score_folders(real, [*synthetic, *more], **for_folders, **options)
    elif real or synthetic or more or any(for_folders.values()):
        raise click.UsageError("To score folders, give --real DIR --synthetic DIR..., and neither --pool nor --ratios.")
    else:
        workspace = open_workspace()
        folder = workspace.root
        scored = boxvet.score(workspace, pools=pools or (), ratios=ratios, **options)
    _print_scores([row for row in scored.rows if row["ratio"] is None])
    for warning in scored.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if folder:
        click.echo(f"All rows are in {folder / 'scores.csv'}, and each image's nearest real one in nearest.csv.")


def _print_scores(rows: Sequence[Mapping[str, Any]]) -> None:
    from boxvet.metrics.catalogue import COLUMNS

    first = rows[0]
    if first["sample"]:
        method = f"Mean ± standard deviation of {first['trials']} samples of {first['sample']}"
    else:
        method = "Whole sets"
    click.echo(f"{method}; encoders: {first['encoders']}")
    metrics = [metric for metric in COLUMNS if _is_defined_anywhere(metric, rows)]
    generators = [f"{row['generator']}*" if row.get("unreviewed") else row["generator"] for row in rows]
    lines = [["images", "", *(row["images"] for row in rows)]]
    for metric in metrics:
        cells = [_cell(row, metric) for row in rows]
        lines.append([metric, COLUMNS[metric].better, *cells])
    table(["metric", "better", *generators], lines)
    if first["generator"] == "real":
        click.echo("The column `real` is other real images: what a perfect generator would score.")
    if any(row.get("unreviewed") for row in rows):
        click.echo("* rests on images that are not reviewed yet.")
    if "teacher_map" in metrics:
        click.echo("teacher_map reads too high for an audited pool, as its reviewers began from the teacher's boxes.")
    for reasons in dict.fromkeys(row["undefined"] for row in rows if row["undefined"]):
        affected = ", ".join(row["generator"] for row in rows if row["undefined"] == reasons)
        click.echo(f"Undefined for {affected}: {reasons}.")


def _is_defined_anywhere(metric: str, rows: Sequence[Mapping[str, Any]]) -> bool:
    return any(math.isfinite(row.get(metric, math.nan)) for row in rows)


def _cell(row: Mapping[str, Any], metric: str) -> str:
    mean = row.get(metric, math.nan)
    deviation = row.get(f"{metric}_sd", math.nan)
    if math.isnan(mean):
        return "-"
    if math.isnan(deviation):
        return f"{mean:.4g}"
    return f"{mean:.4g} ± {deviation:.3g}"
