"""prelabel, pull-reviewed, requeue, restore and status."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import boxvet
from boxvet.cli import printing
from boxvet.cli.audit_text import describe_bound, print_pulled, print_status
from boxvet.cli.options import Command, list_option, open_workspace, pool_option, pools_option, share

if TYPE_CHECKING:
    from boxvet.labeling.pull import Pulled


@click.command(cls=Command)
@click.argument("images", required=False, type=click.Path(path_type=Path))
@pool_option("The pool, usually named after the generator.")
@click.option(
    "--proposals",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Start from these predictions or layouts too. It needs no teacher, and can be repeated.",
)
@click.option("--map", multiple=True, metavar="A,B=C", help="Take their classes A and B for our C; A= drops A.")
@click.option("--teacher/--no-teacher", "use_teacher", default=None, help="Whether the teacher's boxes count too.")
@click.option(
    "--conf", type=click.FloatRange(0, 1, min_open=True, max_open=True), help="One fixed confidence threshold."
)
@click.option("--imgsz", type=int, help="The size to predict at. Default: the teacher's.")
@click.option("--no-push", is_flag=True, help="Propose boxes, but send nothing to Label Studio.")
@click.option("--move", is_flag=True, help="Go on with this server, though the pool was on another.")
@click.option("--max-error", type=share, help="Stop once at most this share is wrong, such as 0.05. 0: review all.")
@click.option("--confidence", type=share, help="How sure --max-error must be. Default: 0.95.")
@click.option("--only-needed/--all-images", default=None, help="Push just what the ratios in boxvet.toml will use.")
@click.option("--checks", type=share, help="Add this share of tasks with a planted fault, to test the reviewers.")
@click.option("--double", type=share, help="Have two people review this share of the images.")
def prelabel(images: Path | None, pool: str, no_push: bool, **options: Any) -> None:
    """Take images in, propose boxes, and push them to Label Studio.

    IMAGES is a folder, a zip or a .npz batch.
    Run it again at any time: it adds only what is missing.
    The pool remembers the options from --max-error on, and its sources of boxes.

    Example: boxvet prelabel samples/dit --pool dit
    """
    workspace = open_workspace()
    done = boxvet.prelabel(workspace, images, pool=pool, push=not no_push, **options)
    click.echo(
        f"{pool}: {done.new_images} new images, {done.proposed} pre-labelled, {done.pushed} tasks pushed; "
        f"{done.awaiting_review} await review."
    )
    if done.renewed:
        click.echo(f"{done.renewed} images that nobody has touched got new boxes.")
    printing.print_findings(done.findings)
    if done.bound:
        click.echo(describe_bound(vars(done.bound)))
    printing.print_link(done)
    printing.print_next(boxvet.status(workspace))


@click.command("pull-reviewed", cls=Command)
@pools_option()
@click.option("--export", type=click.Path(path_type=Path), metavar="FILE", help="Read a JSON export; use no server.")
@click.option("--watch", is_flag=True, help="Keep pulling until the audit is finished.")
@click.option("--full", is_flag=True, help="Look at every task, not just at those that changed lately.")
def pull_reviewed(pools: list[str] | None, export: Path | None, watch: bool, full: bool) -> None:
    """Bring the annotators' answers into the ledger and the pools.

    Example: boxvet pull-reviewed --pool dit
    """
    if watch and (export or full):
        raise click.UsageError("--watch cannot be combined with --export or --full.")
    workspace = open_workspace()
    if watch:
        boxvet.watch(workspace, pools=pools or (), on_pull=_print_news)
    else:
        pulled = boxvet.pull_reviewed(workspace, pools=pools or (), export=export, full=full)
        print_pulled(pulled)
        for pool, count in pulled.in_hand.items():
            click.echo(f"People still have {count} tasks of {pool} open. Pull again to count their answers.", err=True)


def _print_news(pulled: Pulled) -> None:
    is_last = not pulled.unfinished and not pulled.in_hand
    if pulled.answers or pulled.withdrawn or is_last:
        print_pulled(pulled)


@click.command(cls=Command)
@click.argument("sources", nargs=-1)
@pool_option()
@list_option("--state", "states", metavar="STATE", help="Only images in these states, such as skipped or rejected.")
@click.option("--annotator", metavar="EMAIL", help="Only images whose answer is this person's.")
@click.option("--share", "part", type=share, help="A seeded random share of them, such as 0.1; 1 for all.")
@click.option("--no-push", is_flag=True, help="Mark them, but use no server.")
def requeue(
    sources: tuple[str, ...],
    pool: str,
    states: list[str] | None,
    annotator: str | None,
    part: float | None,
    no_push: bool,
) -> None:
    """Send reviewed images for a second review.

    SOURCES are names from the pool's manifest.csv. Until it is answered, an image is pending again.

    Example: boxvet requeue --pool dit --state accepted --share 0.1
    """
    if not (sources or states or annotator or part is not None):
        raise click.UsageError("Say which images: name them, or give --state, --annotator or --share.")
    count = boxvet.requeue(
        open_workspace(),
        sources,
        pool=pool,
        states=states or (),
        annotator=annotator,
        share=1.0 if part is None else part,
        push=not no_push,
    )
    click.echo(f"Queued {count} images of {pool} for a second review; images that were open already do not count.")


@click.command(cls=Command)
@pool_option()
def restore(pool: str) -> None:
    """Bring back pulled answers that were deleted in Label Studio by mistake.

    Example: boxvet restore --pool dit
    """
    count = boxvet.restore(open_workspace(), pool=pool)
    click.echo(f"{count} deleted answers of {pool} count again.")
    printing.print_next_command("boxvet pull-reviewed")


@click.command(cls=Command)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(as_json: bool) -> None:
    """Show where things stand, as of the last pull, and what to run next.

    Example: boxvet status --json
    """
    current = boxvet.status(open_workspace())
    if as_json:
        click.echo(json.dumps(current, indent=2))
    else:
        print_status(current)
