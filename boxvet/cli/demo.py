"""demo."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

import boxvet
from boxvet.cli import printing
from boxvet.cli.options import Command, named_workspace
from boxvet.cli.reporting import print_report

if TYPE_CHECKING:
    from boxvet.labeling.studio.access import StudioAccess


@click.command(cls=Command)
@click.option("--data", type=click.Path(path_type=Path), metavar="DATASET", help="Your dataset. Default: toy scenes.")
@click.option("--epochs", type=click.IntRange(min=1), help="Epochs for each of the four detectors.")
def demo(data: Path | None, epochs: int | None) -> None:
    """Run the whole loop, small, in a new folder boxvet-demo.

    At a terminal, a few images are left for you to audit in the browser.

    Example: boxvet demo --data datasets/signs
    """
    # Treat SIGTERM like Ctrl+C, so that the demo still stops its Label Studio server.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    at_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    result = boxvet.demo(named_workspace(), data=data, epochs=epochs, review=_let_user_review if at_terminal else None)
    if at_terminal:
        click.echo("A simulated annotator did the audit, except for your answers.")
    else:
        click.echo("A simulated annotator did the audit.")
    if data is None:
        click.echo("These are toy data, drawn by boxvet.")
    printing.print_results(result.workspace, result.rows)
    print_report(result.report, notes=False)


def _let_user_review(access: StudioAccess, count: int) -> None:
    link = next(iter(access.links.values()))
    click.echo(f"\nThe last {count} images are yours. Open {link}")
    printing.print_login(access.login)
    click.prompt(
        "Press Enter when you are done; the simulated annotator answers what you leave",
        default="",
        show_default=False,
    )
