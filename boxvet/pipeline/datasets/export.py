"""Writes a pool, real splits or a mix as a dataset of its own."""

import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from boxvet.arguments import as_list
from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import is_empty, write_csv
from boxvet.formats.writers import coco, voc, yolo
from boxvet.formats.writers.exported import Exported
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.pool.contents import describe_left, images_left, usable_images
from boxvet.layout import OWN_FOLDERS
from boxvet.pipeline.studies.mixes import Mixer, check_audited
from boxvet.pipeline.up_to_date import up_to_date
from boxvet.workspace import SPLITS, LabelledImage, Workspace
from boxvet.workspace.store import describe_damage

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

    `out` must be new or empty. Returns how many images each split of the export has. Damaged pictures are left out,
    which is raised once the rest is written.
    """
    out = Path(out).expanduser().resolve()
    if format not in WRITERS:
        raise BoxvetError(f"--format takes {', '.join(WRITERS)}, and not {format}.")
    _check_empty(out)
    if any(out.is_relative_to(workspace.root / name) for name in OWN_FOLDERS):
        raise BoxvetError(f"{out} lies in a folder that boxvet rewrites. Name another.")
    pools = [] if pool is None else workspace.pools([pool])
    with up_to_date(workspace, pools) as current:
        wanted = _choose(current, pool, ratio, as_list(splits))
    damaged = set(workspace.store.damaged({image.name for images in wanted.values() for image in images}))
    chosen = {split: [image for image in images if image.name not in damaged] for split, images in wanted.items()}
    exported = _named(workspace, chosen, pool)
    crowd_count = sum(len(image.crowds) for images in exported.values() for image in images)
    if format == "yolo" and crowd_count:
        note(f"YOLO has no crowd regions, so {crowd_count} are left out. COCO and VOC keep them.")
    with _filling(out) as unfinished:
        WRITERS[format](unfinished, workspace.classes, exported)
        certified = []
        for split, images in chosen.items():
            certified += [[copy.stem] for image, copy in zip(images, exported[split], strict=True) if image.certified]
        if certified:
            write_csv(unfinished / "certified.csv", ["stem"], certified)
    if damaged:
        raise BoxvetError(f"{out} has only the images that are intact. {describe_damage(sorted(damaged))}")
    return {split: len(images) for split, images in exported.items()}


def _check_empty(out: Path) -> None:
    if out.exists() and not (out.is_dir() and is_empty(out)):
        raise BoxvetError(f"{out} exists and is not an empty folder. Name a new one.")


@contextmanager
def _filling(out: Path) -> Iterator[Path]:
    """Yields a hidden folder, whose files move to `out` if the block succeeds.

    It lies within `out`, which may be a mount point, or the only folder that we may write to.
    """
    is_new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    unfinished, lock = out / ".export.partial", out / ".export.lock"
    with FileLock(lock):
        try:
            _check_empty(out)
            # A killed export leaves it behind.
            shutil.rmtree(unfinished, ignore_errors=True)
            yield unfinished
            for part in unfinished.iterdir():
                part.rename(out / part.name)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
            lock.unlink(missing_ok=True)
            if is_new and not any(out.iterdir()):
                out.rmdir()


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
    source_of = workspace.ledger.members.sources(pool) if pool else {}
    source_of |= workspace.ledger.real.sources()

    def plain_stem(image: LabelledImage) -> str:
        # Letters that the locale has no bytes for cannot be in a file's name.
        encoding = sys.getfilesystemencoding()
        stem = Path(source_of[image.id]).stem.encode(encoding, errors="replace").decode(encoding)
        return re.sub(r"[^\w+-]", "_", stem).encode()[:_LONGEST_STEM].decode(errors="ignore")

    uses = Counter(plain_stem(image).casefold() for images in chosen.values() for image in images)
    taken = Counter[str]()

    def exported(image: LabelledImage) -> Exported:
        stem = plain_stem(image)
        if uses[stem.casefold()] > 1:
            stem += f"-{image.name[:12]}"
        taken[stem] += 1
        if taken[stem] > 1:  # A pool may hold a real training image.
            stem += f"-{taken[stem]}"
        boxes = (boxes_of(image.labels), boxes_of(image.crowds))
        return Exported(workspace.store.path(image.name), stem, image.width, image.height, *boxes)

    return {split: [exported(image) for image in images] for split, images in chosen.items()}
