"""The command line. Each command parses its options, calls one function and prints."""

import io
import sys

import click

from boxvet.cli import audit, datasets, demo, improving, maintenance, reporting, scoring, studies, studio, teacher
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
    demo.demo,
    datasets.init,
    teacher.teacher,
    datasets.generate,
    audit.prelabel,
    datasets.add,
    datasets.remove,
    studio.studio,
    audit.pull_reviewed,
    improving.improve,
    audit.requeue,
    audit.restore,
    audit.status,
    improving.origins,
    datasets.export,
    studies.mix,
    scoring.score,
    studies.train,
    reporting.report,
    maintenance.backup,
    maintenance.doctor,
    maintenance.repair,
):
    main.add_command(command)
