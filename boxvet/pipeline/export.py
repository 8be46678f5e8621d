"""Writes a pool, real splits or a mix as a dataset of its own."""

import re
import secrets
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from boxvet.arguments import as_list
from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import write_csv
from boxvet.formats import coco, voc, yolo
from boxvet.formats.exported import Exported
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.pools import describe_left, images_left, usable_images
from boxvet.labeling.steering import steer_pools
from boxvet.layout import OWN_FOLDERS
from boxvet.pipeline.mixes import Mixer, check_audited
from boxvet.workspace import SPLITS, LabelledImage, Workspace

WRITERS = {"yolo": yolo.write, "coco": coco.write, "voc": voc.write}
_LONGEST_STEM = 100


def export(
    workspace: Workspace,
    out: Path | str,
    *,
    format: str = "yolo",
    pool: str | None = None,
    ratio: float | None = None,
    splits: Sequence[str] = (),
) -> dict[str, int]:
    """Write the real `splits` (all by default); or a `pool`; or with `ratio` too, its mix and the real val and test.

    `out` must be new or empty. Returns how many images each split of the export has.
    """
    out = Path(out).expanduser().resolve()
    if format not in WRITERS:
        raise BoxvetError(f"--format takes {', '.join(WRITERS)}, and not {format}.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BoxvetError(f"{out} exists and is not an empty folder. Name a new one.")
    if any(out.is_relative_to(workspace.root / name) for name in OWN_FOLDERS):
        raise BoxvetError(f"{out} lies in a folder that boxvet rewrites. Name another.")
    if pool is not None:
        steer_pools(workspace, workspace.pools([pool]), reorder=False)
    chosen = _choose(workspace, pool, ratio, as_list(splits))
    exported = _named(workspace, chosen, pool)
    if format == "yolo" and (count := sum(len(image.crowds) for images in exported.values() for image in images)):
        note(f"YOLO has no crowd regions, so {count} are left out. COCO and VOC keep them.")
    unfinished = out.with_name(f".{out.name}-{secrets.token_hex(4)}.partial")
    try:
        WRITERS[format](unfinished, workspace.classes, exported)
        pairs = (pair for split in chosen for pair in zip(chosen[split], exported[split], strict=True))
        if certified := [[copy.stem] for image, copy in pairs if image.certified]:
            write_csv(unfinished / "certified.csv", ["stem"], certified)
        out.mkdir(exist_ok=True)
        for part in unfinished.iterdir():
            part.rename(out / part.name)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    return {split: len(images) for split, images in exported.items()}


def _choose(
    workspace: Workspace, pool: str | None, ratio: float | None, splits: Sequence[str]
) -> dict[str, list[LabelledImage]]:
    if unknown := set(splits) - set(SPLITS):
        raise BoxvetError(f"--split takes {', '.join(SPLITS)}, and not {', '.join(sorted(unknown))}.")
    if pool is None and ratio is not None:
        raise BoxvetError("--ratio names a mix, so it needs --pool.")
    if pool is not None and ratio is None:
        if splits:
            raise BoxvetError("A pool has no splits. Leave out --split, or name a mix with --ratio.")
        if not (images := usable_images(workspace, pool)):
            raise BoxvetError(f"{pool} has no reviewed image yet. Run `boxvet pull-reviewed`.")
        if left := images_left(workspace, pool):
            note(f"The audit of {pool} is not finished, so these are left out: {describe_left(left)}.")
        return {"train": images}
    chosen = {split: workspace.real_images(split) for split in SPLITS if split in (splits or SPLITS)}
    if pool is not None and ratio is not None:
        workspace.config.mix.overridden(ratios=[ratio])
        check_audited(workspace, workspace.pools([pool]))
        mixer = Mixer(workspace)
        mixer.check_sizes([pool], [ratio])
        if "train" in chosen and (drawn := mixer.draw(pool, ratio)):
            chosen["train"] = drawn.images
    return chosen


def _named(
    workspace: Workspace, chosen: Mapping[str, list[LabelledImage]], pool: str | None
) -> dict[str, list[Exported]]:
    """Images keep their original names, with part of their hash where two would clash."""
    source_of = dict(workspace.db.execute("SELECT image, source FROM members WHERE pool = ?", [pool]).fetchall())
    source_of |= dict(workspace.db.execute("SELECT image, source FROM real_images").fetchall())

    def plain_stem(image: LabelledImage) -> str:
        stem = Path(source_of[image.id]).stem
        return re.sub(r"[^\w+-]", "_", stem).encode()[:_LONGEST_STEM].decode(errors="ignore")

    uses = Counter(plain_stem(image).casefold() for images in chosen.values() for image in images)
    taken = Counter[str]()

    def exported(image: LabelledImage) -> Exported:
        stem = plain_stem(image)
        stem += f"-{image.name[:12]}" * (uses[stem.casefold()] > 1)
        taken[stem] += 1
        stem += f"-{taken[stem]}" * (taken[stem] > 1)  # A pool may hold a real training image.
        boxes = (boxes_of(image.labels), boxes_of(image.crowds))
        return Exported(workspace.store.path(image.name), stem, image.width, image.height, *boxes)

    return {split: [exported(image) for image in images] for split, images in chosen.items()}
