"""init, add, generate, remove and export."""

import gc
import re
from pathlib import Path
from typing import Any

import click

import boxvet
from boxvet.cli import printing
from boxvet.cli.options import Command, Function, list_option, named_workspace, open_workspace, pool_option, share

_EXPORT_FORMATS = ("yolo", "coco", "voc")
_FORMATS = (
    *_EXPORT_FORMATS,
    "cvat",
    "label-studio",
    "labelme",
    "csv",
    "kitti",
    "imagefolder",
    "solo",
    "replicator",
    "cityscapes",
    "citypersons",
    "synscapes",
)
_PATH = click.Path(path_type=Path)
_CURATION = ("attach", "resize", "crop", "only_with_target", "max_images")


def _window(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"(?P<width>\d+)(?:[xX](?P<height>\d+))?", text)
    if not sides:
        raise ValueError(f"{text} is not a size such as 768 or 1024x512")
    return int(sides["width"]), int(sides["height"] or sides["width"])


def _dataset_options(command: Function) -> Function:
    options = (
        click.argument("dataset", type=_PATH),
        click.option("--format", type=click.Choice(_FORMATS), help="Only if the dataset holds several."),
        click.option("--images", type=_PATH, metavar="DIR", help="The images, if they lie elsewhere."),
        click.option("--attach", multiple=True, metavar="A=B,C", help="Join each A to the nearest B or C."),
        click.option("--resize", type=int, metavar="PIXELS", help="Scale the shorter side to this."),
        click.option("--crop", type=_window, metavar="W[xH]", help="Then crop where objects are densest."),
        click.option("--only-with-target", is_flag=True, help="Leave out images with no box."),
        click.option("--max-images", type=click.IntRange(min=1), metavar="N", help="Keep a seeded draw of N."),
        click.option("--exif-frame", type=click.Choice(["upright", "stored"]), help="How turned photos were labelled."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _with_curation(options: dict[str, Any]) -> dict[str, Any]:
    curation = boxvet.Curation(**{name: options.pop(name) for name in _CURATION})
    return options | {"curation": curation}


@click.command(cls=Command)
@click.option("--merge", multiple=True, metavar="A,B=C", help="Join classes A and B as C; *=C joins all. Repeatable.")
@click.option("--keep", multiple=True, metavar="NAMES", help="Keep only these classes, after merging.")
@_dataset_options
@click.option("--split", multiple=True, metavar="SPLIT=GLOB", help="Move the images whose paths fit. Repeatable.")
@click.option("--resplit", is_flag=True, help="Draw all splits anew, keeping near-duplicates together.")
def init(dataset: Path, **options: Any) -> None:
    """Make a workspace from the real dataset: its folder, annotation file or zip.

    Example: boxvet -w study init datasets/street --merge person,rider=person --keep person
    """
    # Each image's record lives until the command ends, so full garbage collections would cost time and free nothing.
    young_threshold, middle_threshold, _ = gc.get_threshold()
    gc.set_threshold(young_threshold, middle_threshold, 1000)
    workspace = boxvet.init(dataset, named_workspace() or ".", **_with_curation(options))
    status = boxvet.status(workspace)
    click.echo(f"Made the workspace {status['workspace']} from {status['dataset']} ({status['format']}).")
    printing.print_first_look(status, boxvet.first_look(workspace))
    printing.print_next(status)


@click.command(cls=Command)
@pool_option()
@click.option("--map", multiple=True, metavar="A,B=C", help="Take its classes A and B for our C; A= drops A.")
@click.option("--audit", is_flag=True, help="Have annotators check the labels before they count.")
@_dataset_options
def add(dataset: Path, **options: Any) -> None:
    """Take in a pool that is labelled already, as from a simulator.

    Example: boxvet add renders.zip --pool rendered --map pedestrian=person
    """
    workspace = open_workspace()
    added = boxvet.add(workspace, dataset, **_with_curation(options))
    printing.print_added(added)
    printing.print_next(boxvet.status(workspace))


@click.command(cls=Command)
@click.argument("kind", type=click.Choice(["cut-and-paste", "diffusers"]))
@pool_option()
@click.option("--count", required=True, type=click.IntRange(min=1), help="How many images the pool shall have.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Default: 0.")
@click.option("--audit", is_flag=True, help="Push the images for review at once.")
@click.option("--model", metavar="NAME|DIR", help="diffusers: the pipeline, on the hub or in a folder.")
@click.option("--prompt", "prompts", multiple=True, help="diffusers: a prompt. Several are used in turn.")
@click.option("--class", "classes", multiple=True, help="diffusers: a class's id or name. Several are used in turn.")
@click.option("--steps", type=click.IntRange(min=1), help="diffusers: denoising steps.")
@click.option("--guidance", type=float, help="diffusers: the guidance scale.")
@click.option("--size", type=click.IntRange(min=16), help="diffusers: the side in pixels.")
@click.option("--batch", default=8, type=click.IntRange(min=1), help="diffusers: images at a time. Default: 8.")
def generate(kind: str, pool: str, count: int, seed: int, audit: bool, batch: int, **diffusion: Any) -> None:
    """Make images and take them into a pool.

    Run it again, or with a higher count, and it makes only those that are missing.

    Example: boxvet generate diffusers --model facebook/DiT-XL-2-256 --class 919 --pool dit --count 3000
    """
    if kind == "diffusers" and not diffusion["model"]:
        raise click.UsageError("diffusers needs --model.")
    if kind != "diffusers" and any(value not in (None, ()) for value in diffusion.values()):
        raise click.UsageError("--model, --prompt, --class, --steps, --guidance and --size are for diffusers.")
    workspace = open_workspace()
    generator = boxvet.Diffusion(**diffusion) if kind == "diffusers" else kind
    added = boxvet.generate(workspace, generator, pool=pool, count=count, seed=seed, batch=batch, audit=audit)
    printing.print_added(added)
    printing.print_next(boxvet.status(workspace))


@click.command(cls=Command)
@click.option("--out", required=True, type=_PATH, metavar="DIR", help="A new or empty folder.")
@click.option("--format", default="yolo", type=click.Choice(_EXPORT_FORMATS), help="Default: yolo.")
@pool_option("This pool's usable images. Default: the real data.", required=False)
@click.option("--ratio", type=share, help="With --pool: its mix at this ratio, and the real val and test.")
@list_option("--split", "splits", metavar="LIST", help="Only these of train, val and test.")
def export(out: Path, splits: list[str] | None, **options: Any) -> None:
    """Write real splits, a pool or a mix as a YOLO, COCO or VOC dataset.

    Example: boxvet export --pool dit --ratio 0.5 --format coco --out dit-coco
    """
    counts = boxvet.export(open_workspace(), out, splits=splits or (), **options)
    sizes = ", ".join(f"{split} {count} images" for split, count in counts.items())
    click.echo(f"Wrote {out}: {sizes}.")


@click.command(cls=Command)
@pool_option()
@click.option("--provided", is_flag=True, help="Also the images that came with labels.")
def remove(pool: str, provided: bool) -> None:
    """Take a pool's unanswered images out of it, and the pool too if nothing is left.

    Images that anyone has answered or skipped always stay.

    Example: boxvet remove --pool dti
    """
    workspace = open_workspace()
    count = boxvet.remove(workspace, pool=pool, provided=provided)
    if pool in workspace.pools():
        click.echo(f"Removed {count} images from {pool}.")
    else:
        click.echo(f"Removed {count} images from {pool}, and the empty pool.")
