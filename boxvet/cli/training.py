"""mix and train."""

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
)


@click.command(cls=Command)
@pools_option
@ratios_option
def mix(pools: list[str] | None, ratios: list[float] | None) -> None:
    """Write real + synthetic training sets to mixes/, for your own use.

    `train` does not need this step.

    Example: boxvet mix --pool dit --ratios 0.25,1
    """
    for folder in boxvet.mix(open_workspace(), pools=pools or (), ratios=ratios):
        click.echo(folder)


@click.command(cls=Command)
@pools_option
@ratios_option
@list_option("--init", "inits", metavar="LIST", help="scratch, pretrained or checkpoints. Default: the first two.")
@list_option("--seeds", item=int, metavar="LIST", help="One run for each, such as 0,1,2.")
@recipe_options
@click.option("--control/--no-control", default=None, help="Also train on repeated real images at each ratio.")
@click.option("--when-audited", is_flag=True, help="Keep pulling; start each pool's runs as its audit finishes.")
def train(pools: list[str] | None, **options: Any) -> None:
    """Train on the real images alone and on each mix, and score on the real test split.

    Runs that are done are not repeated.

    Example: boxvet train --when-audited --ratios 0.5,1 --init pretrained
    """
    workspace = open_workspace()
    printing.print_results(workspace, boxvet.train(workspace, pools=pools or (), **options))
