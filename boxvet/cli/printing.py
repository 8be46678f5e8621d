"""Results as text."""

import io
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

import boxvet
from boxvet.suggestions import pasteable, with_pasteable_commands

if TYPE_CHECKING:
    from boxvet.labeling.prelabel import Prelabelled
    from boxvet.labeling.studio.embedded.server import Login
    from boxvet.pipeline.datasets.add import Added


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Plain columns that are never wrapped or cut, with numbers on the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        numeric = index > 0 and not any(_starts_with_letter(row[index]) for row in rows)
        grid.add_column(Text(title), justify="right" if numeric else "left")
    for row in rows:
        grid.add_row(*(Text(str(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=1000).print(grid)
    click.echo(text.getvalue(), nl=False)


def _starts_with_letter(cell: object) -> bool:
    return str(cell)[:1].isalpha()


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def print_findings(counts: Mapping[str, int]) -> None:
    if counts:
        summary = "; ".join(f"{what}: {count}" for what, count in counts.items())
        click.echo(f"Images listed in findings.csv: {summary}.")


def print_real(status: Mapping[str, Any]) -> None:
    click.echo(f"Classes: {', '.join(status['classes'])}")
    splits = (f"{split} {size['images']} images, {size['boxes']} boxes" for split, size in status["real"].items())
    click.echo(f"Real data: {'; '.join(splits)}")
    print_findings(status["findings"])


def print_first_look(status: Mapping[str, Any], look: Mapping[str, Any]) -> None:
    images = ["images", *(split["images"] for split in status["real"].values())]
    boxes = ["boxes", *(split["boxes"] for split in status["real"].values())]
    balance = [[f"  {name}", *counts.values()] for name, counts in look["balance"].items()]
    click.echo()
    table(["", *status["real"]], [images, boxes, *balance])
    regime = look["regime"]
    overlap = "no image has two boxes" if regime["mean_iou"] is None else f"{regime['mean_iou']:.3f}"
    click.echo(
        f"\nTraining split: {regime['boxes_per_image']:.2f} boxes an image; {regime['small_share']:.0%} are small "
        f"(under 1% of the image); mean area {regime['mean_area']:.1%}; mean IoU within an image: {overlap}."
    )
    if status["findings"]:
        click.echo("\nImages in which something was repaired, left out or is worth knowing; findings.csv lists them:")
        for what, count in status["findings"].items():
            click.echo(f"{count:>7}  {what}")
    click.echo(f"\nCheck the boxes in {look['contact_sheet']}")
    if look["near_duplicates"]:
        click.echo(
            f"Near-duplicates across splits flatter the scores. See {look['near_duplicates']}\n"
            "To keep them together, make the workspace again with --resplit."
        )


def print_added(added: Added) -> None:
    click.echo(f"{added.pool}: {added.new_images} new images; it now has {counted(added.states)}.")
    print_findings(added.findings)
    if added.pushed:
        print_link(added.pushed)


def print_link(done: Prelabelled) -> None:
    if done.link:
        click.echo(f"Review them at {done.link}")
    if done.login:
        print_login(done.login)


def print_teacher(origin: str, val_map: float, val_map50: float) -> None:
    click.echo(f"Teacher: {origin}; validation mAP {val_map:.3f}, mAP50 {val_map50:.3f}")


def print_next(status: Mapping[str, Any]) -> None:
    if status["next"]:
        print_next_command(status["next"])
    else:
        advise("Nothing is left to train: `boxvet report` gives the verdict.")


def print_next_command(command: str) -> None:
    click.echo(f"Next: {pasteable(command)}")


def advise(message: str, err: bool = False) -> None:
    """Print a message that may name commands in backticks."""
    click.echo(with_pasteable_commands(message), err=err)


def print_login(login: Login) -> None:
    """The password is shown only at a terminal, where it reaches no log."""
    secret = f"the password {login.password}" if sys.stdout.isatty() else f"the password in {login.file}"
    click.echo(f"Log in as {login.email} with {secret}")


def print_results(workspace: boxvet.Workspace, rows: Sequence[Mapping[str, Any]]) -> None:
    if not rows:
        return
    has_strategies = any(row["strategy"] for row in rows)
    text_columns = ["generator", "strategy", "init"] if has_strategies else ["generator", "init"]
    lines = []
    for row in rows:
        texts = [row[column] for column in text_columns]
        ratio = "-" if row["ratio"] is None else f"{row['ratio']:.3g}"
        scores = [f"{row[column]:.3f}" for column in ("val_map", "map", "map50")]
        lines.append([*texts, ratio, row["seed"], row["n_real"], row["n_synthetic"], *scores])
    best = max(rows, key=lambda row: row["val_map"])
    click.echo(f"The best weights on validation are {workspace.root / best['run'] / 'weights' / 'best.pt'}")
    click.echo(f"The results table is {workspace.root / 'results.csv'}")
    table([*text_columns, "ratio", "seed", "real", "synthetic", "val mAP", "test mAP", "test mAP50"], lines)
