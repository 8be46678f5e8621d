"""doctor and backup."""

import textwrap
from pathlib import Path

import click

import boxvet
from boxvet.cli.options import Command, named_workspace, open_workspace

_MARGIN = " " * 20


@click.command(cls=Command)
def doctor() -> None:
    """Check the device, weights, server, token, image serving, disk and workspace.

    It changes nothing and downloads nothing. The exit status is 1 if it finds a problem.

    Example: boxvet doctor
    """
    checks = boxvet.doctor(named_workspace())
    for check in checks:
        text = textwrap.indent(f"{check.finding}\n{check.remedy}".rstrip(), _MARGIN)
        click.echo(f"{check.outcome:<9}{check.subject:<11}{text.lstrip()}")
    if count := sum(check.outcome == "problem" for check in checks):
        raise click.ClickException(f"{count} of these {len(checks)} checks found a problem.")


@click.command(cls=Command)
@click.argument("out", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@click.option("--no-pull", is_flag=True, help="Use no server; answers that were not pulled are left out.")
def backup(out: Path, no_pull: bool) -> None:
    """Pull, then copy the ledger, images and weights to DIR.

    People and commands can go on working meanwhile. DIR is a workspace that holds no token or password.
    Run it again and it copies only what is new.

    Example: boxvet backup /mnt/backups/study
    """
    click.echo(f"The backup is {boxvet.backup(open_workspace(), out, pull=not no_pull)}")
