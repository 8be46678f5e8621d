"""mix and train."""

import os
from typing import Any

import click

import boxvet
from boxvet.cli import printing
from boxvet.cli.options import (
    Command,
    list_option,
    open_workspace,
    pools_option,
    ratios_option,
    recipe_options,
    share,
)
from boxvet.console import duration


@click.command(cls=Command)
@pools_option()
@ratios_option
def mix(pools: list[str] | None, ratios: list[float] | None) -> None:
    """Write real + synthetic training sets to mixes/, for your own use.

    `train` does not need this step.

    Example: boxvet mix --pool dit --ratios 0.25,1
    """
    for folder in boxvet.mix(open_workspace(), pools=pools or (), ratios=ratios):
        click.echo(folder)


def _split_inits(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """Commas separate, except in the path of a checkpoint that exists."""
    inits = []
    for value in values:
        if os.path.isfile(value):
            inits.append(value)
        else:
            inits += [part.strip() for part in value.split(",")]
    return inits or None


@click.command(cls=Command)
@click.option("--design", type=click.Choice(["ratios", "savings", "strategies"]), help="Default: ratios.")
@click.option("--preset", metavar="NAME", help="quick, paper-ratios, paper-savings or paper-strategies.")
@pools_option()
@ratios_option
@list_option("--shares", item=share, metavar="LIST", help="For savings: the real shares of the total, such as 0,0.1.")
@click.option("--sizes", type=int, help="For savings: how many totals for each share.")
@click.option(
    "--init",
    "inits",
    multiple=True,
    callback=_split_inits,
    metavar="LIST",
    help="scratch, pretrained or checkpoints. Default: the first two.",
)
@list_option("--seeds", item=int, metavar="LIST", help="One run for each, such as 0,1,2.")
@click.option("--model", metavar="NAME", help="An Ultralytics detector, such as yolo11s, yolo26n or rtdetr-l.")
@recipe_options
@click.option("--patience", type=int, help="Stop after this many epochs with no better validation mAP.")
@click.option("--nbs", type=int, help="Images between two steps of the optimiser.")
@click.option("--lr0", type=float, help="The first learning rate.")
@click.option("--momentum", type=float, help="AdamW's first beta.")
@click.option("--weight-decay", type=float, help="Weight decay.")
@click.option("--precision", type=click.Choice(["auto", "fp32"]), help="As in boxvet.toml.")
@click.option("--control/--no-control", default=None, help="Train on repeated real images too. The verdict needs it.")
@click.option("--jobs", type=int, help="Runs at once on each GPU, or on the CPU. Default: as many as fit.")
@click.option("--ray", metavar="ADDRESS", help="Train on this Ray cluster.")
@click.option("--plan", is_flag=True, help="List the runs, and estimate time and disk.")
@click.option("--when-audited", is_flag=True, help="Keep pulling; start each pool's runs as its audit finishes.")
def train(pools: list[str] | None, plan: bool, when_audited: bool, **options: Any) -> None:
    """Train on the real images alone, on each mix and on its control, and score on the real test split.

    Runs that are done are not repeated, and interrupted ones go on from their last epoch.

    Example: boxvet train --when-audited --ratios 0.5,1 --init pretrained
    """
    workspace = open_workspace()
    if plan:
        planned = boxvet.plan(workspace, pools=pools or (), **options)
        lines = [[run["title"], run["images"], run["state"]] for run in planned.runs]
        printing.table(["run", "images", "state"], lines)
        if planned.at_once:
            click.echo(
                f"Up to about {duration(planned.seconds)}, {planned.at_once} at once, if no run stops early; "
                f"about {planned.disk_bytes / 1e9:.2f} GB of disk."
            )
        return
    try:
        rows = boxvet.train(workspace, pools=pools or (), when_audited=when_audited, **options)
    except boxvet.RunsFailed as failed:
        printing.print_results(workspace, failed.rows)
        raise
    printing.print_results(workspace, rows)
