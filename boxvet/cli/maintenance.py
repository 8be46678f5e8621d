"""doctor, repair and backup."""

import textwrap
from pathlib import Path

import click

import boxvet
from boxvet.cli import printing
from boxvet.cli.options import Command, named_workspace, open_workspace
from boxvet.errors import refuse_all

_MARGIN = " " * 20


@click.command(cls=Command)
def doctor() -> None:
    """Check the device, weights, server, token, image serving, disk and workspace.

    It repairs nothing and downloads nothing. The exit status is 1 if it finds a problem.

    Example: boxvet doctor
    """
    checks = boxvet.doctor(named_workspace())
    for check in checks:
        text = textwrap.indent(f"{check.finding}\n{check.remedy}".rstrip(), _MARGIN)
        printing.advise(f"{check.outcome:<9}{check.subject:<11}{text.lstrip()}")
    problem_count = sum(check.outcome == "problem" for check in checks)
    if problem_count:
        raise click.ClickException(f"{problem_count} of these {len(checks)} checks found a problem.")


@click.command(cls=Command)
@click.argument("sources", metavar="[DIR]...", nargs=-1, type=click.Path(path_type=Path, file_okay=False))
@click.option("--accept-changed", is_flag=True, help="Use a changed picture as it is now, if it has no good copy.")
def repair(sources: tuple[Path, ...], accept_changed: bool) -> None:
    """Replace damaged pictures and weights with good copies.

    It looks in the workspace's own pools, mixes and served pictures, and then in each DIR: a backup, an export, or the
    folder that the pictures came from. The exit status is 1 if something is still damaged.

    Example: boxvet repair /mnt/backups/study
    """
    repaired = boxvet.repair(open_workspace(), sources, accept_changed=accept_changed)
    click.echo(
        f"Repaired {repaired.pictures} pictures, {repaired.copies} copies of pictures "
        f"and {repaired.weights} files of weights."
    )
    if repaired.pictures or repaired.weights:
        click.echo("If you keep a backup, renew it now: that replaces any bad copies in it.")
    if repaired.still_damaged:
        remedy = (
            "Name a backup, or the folder that they came from. For pictures from a zip or a batch, run the `prelabel` "
            "or `add` that took them in again. If you changed a picture on purpose, add --accept-changed."
        )
        raise refuse_all(f"No good copy was found of these. {remedy}", repaired.still_damaged)


@click.command(cls=Command)
@click.argument("out", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@click.option("--no-pull", is_flag=True, help="Use no server; answers that were not pulled are left out.")
def backup(out: Path, no_pull: bool) -> None:
    """Pull, then copy the ledger, images and weights to DIR.

    People and commands can go on working meanwhile. DIR is a workspace that holds no token or password.
    Run it again and it copies only what is new, and nothing damaged. The exit status is 1 if it is incomplete.

    Example: boxvet backup /mnt/backups/study
    """
    folder = boxvet.backup(open_workspace(), out, pull=not no_pull)
    click.echo(f"The backup is {folder}")
