"""The command line. Each command parses its options, calls one function and prints."""

import io
import sys

import click

from boxvet.cli import audit, care, data, reporting, scoring, setup, studio, training
from boxvet.cli.options import Group


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="boxvet")
def main() -> None:
    """Label generated images with a teacher and a human audit, then find out whether they help.

    `boxvet status` always says what to run next.

    Example: boxvet demo
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


for command in (
    setup.demo,
    data.init,
    setup.teacher,
    data.generate,
    audit.prelabel,
    data.add,
    data.remove,
    studio.studio,
    audit.pull_reviewed,
    audit.requeue,
    audit.restore,
    audit.status,
    data.export,
    training.mix,
    scoring.score,
    training.train,
    reporting.report,
    care.backup,
    care.doctor,
    care.repair,
):
    main.add_command(command)
