"""improve and origins."""

from pathlib import Path
from typing import Any

import click

import boxvet
from boxvet.cli import printing
from boxvet.cli.options import Command, open_workspace, pool_option, pools_option


@click.command(cls=Command)
@pools_option()
def improve(pools: list[str] | None) -> None:
    """Look for better boxes for the images that await review, and keep what saves time.

    `pull-reviewed --watch` does this by itself, in the background.

    Example: boxvet improve --pool dit
    """
    workspace = open_workspace()
    if not boxvet.improve(workspace, pools=pools or (), on_trial=_print_trial):
        click.echo("There is nothing new to try. More reviews may change that.")
    printing.print_next(boxvet.status(workspace))


def _print_trial(trial: dict[str, Any]) -> None:
    from boxvet.labeling.improve import describe_trial

    click.echo(f"{trial['pool']}: {describe_trial(trial)}")


@click.command(cls=Command)
@click.argument("out", type=click.Path(path_type=Path, dir_okay=False))
@pool_option()
def origins(out: Path, pool: str) -> None:
    """Write a CSV table of a pool's proposed boxes, with the sources of each.

    Example: boxvet origins boxes.csv --pool dit
    """
    rows = boxvet.origins(open_workspace(), pool=pool, out=out)
    click.echo(f"Wrote {len(rows)} boxes to {out}")
