"""report."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

import boxvet
from boxvet.cli.options import Command, open_workspace

if TYPE_CHECKING:
    from boxvet.pipeline.reporting.report import Report


@click.command(cls=Command)
@click.argument("workspaces", nargs=-1, type=click.Path(path_type=Path, file_okay=False))
@click.option("--results", multiple=True, type=click.Path(path_type=Path), metavar="CSV", help="Analyse this table.")
@click.option("--out", type=click.Path(path_type=Path, file_okay=False), metavar="DIR", help="Default: report/.")
@click.option("--recipe", "recipes", multiple=True, metavar="NAME", help="Judge this recipe. Default: the latest.")
def report(workspaces: tuple[Path, ...], results: tuple[Path, ...], out: Path | None, recipes: tuple[str, ...]) -> None:
    """Say whether synthetic data helped, and write report.html.

    It takes this workspace, several WORKSPACES side by side, or any results table.

    Example: boxvet report signs plants --out both
    """
    opened = [boxvet.Workspace(folder) for folder in workspaces]
    if not workspaces and not results:
        opened = [open_workspace()]
    print_report(boxvet.report(*opened, results=results, out=out, recipes=recipes))


def print_report(made: Report, notes: bool = True) -> None:
    for verdict in made.findings.verdicts:
        click.echo(f"{verdict.dataset}, from {verdict.init}:")
        for sentences in verdict.paragraphs:
            paragraph = textwrap.fill(" ".join(sentences), 110, break_on_hyphens=False)
            click.echo(textwrap.indent(paragraph, "  "))
        if verdict.next_step:
            click.echo(f"  Next: {verdict.next_step}".replace("\n", "\n    "))
    if not made.findings.verdicts:
        click.echo("Too few runs to tell: there are none to judge.")
    for command in made.first_commands:
        click.echo(f"Next: {command}")
    for sentence in made.findings.omitted_runs:
        click.echo(sentence)
    if notes:
        for note in made.findings.notes:
            click.echo(f"Note: {note}", err=True)
    click.echo(f"The report is {made.page}")
