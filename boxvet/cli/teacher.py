"""teacher."""

from typing import TYPE_CHECKING, Any

import click

import boxvet
from boxvet.cli import printing
from boxvet.cli.options import Command, open_workspace, pools_option, recipe_options

if TYPE_CHECKING:
    from boxvet.pipeline.audit.refit import Refitted

_USEFUL_MAP50 = 0.2


@click.command(cls=Command)
@click.option("--init", "start", metavar="pretrained|scratch|FILE", help="What to start from. Default: pretrained.")
@click.option(
    "--weights", metavar="FILE|DIR|NAME", help="Adopt a YOLO checkpoint or a transformers detector; train nothing."
)
@click.option("--refit", is_flag=True, help="Learn from the reviews so far, and renew the untouched tasks.")
@pools_option("With --refit, only these pools. Default: all.")
@recipe_options
def teacher(start: str | None, weights: str | None, refit: bool, pools: list[str] | None, **recipe: Any) -> None:
    """Train the teacher on the real training split, adopt your own, or refit it on reviews.

    Example: boxvet teacher --epochs 50 --imgsz 512
    """
    if refit and (start or weights):
        raise click.UsageError("--refit starts from the current teacher, so it takes neither --init nor --weights.")
    if refit:
        _print_refit(boxvet.refit_teacher(open_workspace(), pools=pools or (), **recipe))
        return
    if pools:
        raise click.UsageError("--pool goes with --refit.")
    if weights is None:
        made = boxvet.train_teacher(open_workspace(), init=start, **recipe)
    elif start or recipe["epochs"] or recipe["batch"]:
        raise click.UsageError("--weights adopts a detector as it is. To fine-tune it, use --init FILE instead.")
    else:
        made = boxvet.adopt_teacher(open_workspace(), weights, imgsz=recipe["imgsz"])
    printing.print_teacher(made.origin, made.val_map, made.val_map50)
    click.echo(f"Its weights are {made.weights}")
    if made.val_map50 < _USEFUL_MAP50:
        click.echo(
            "This teacher finds few objects, so annotators would draw most boxes themselves. More --epochs, a larger "
            "--imgsz or --init pretrained may save their time. So may `improve`, once there is a pool.",
            err=True,
        )
    printing.print_next(boxvet.status(open_workspace()))


def _print_refit(done: Refitted) -> None:
    click.echo(
        f"On {done.held_out} held-out reviews, the refitted teacher needs {done.edits_after} edits "
        f"({done.seconds_after:.0f} modelled seconds), and the one before it {done.edits_before} "
        f"({done.seconds_before:.0f})."
    )
    if done.adopted:
        printing.print_teacher(done.teacher.origin, done.teacher.val_map, done.teacher.val_map50)
        click.echo(f"It renewed {done.renewed} untouched proposals.")
    else:
        click.echo(f"So the teacher stays as it was. The refitted weights are {done.teacher.weights}")
