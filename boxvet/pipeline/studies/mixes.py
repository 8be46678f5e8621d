"""Training sets: real images plus a part of one pool."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from boxvet.errors import BoxvetError, refuse_all
from boxvet.files import write_csv, write_file
from boxvet.labeling.cycle import update_pools
from boxvet.labeling.pool.contents import (
    REAL,
    REPEATED_REAL,
    describe_left,
    images_for,
    images_left,
    mix_position,
    state_counts,
    usable_images,
)
from boxvet.layout import MIX_PICTURE_FOLDERS
from boxvet.terms import State
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.copies import SharingCopier
from boxvet.workspace.dataset_folder import lay_out_dataset
from boxvet.workspace.store import describe_damage

_STAMP = ".inputs.json"


class Blend(NamedTuple):
    """What a mix is drawn from, and how much."""

    generator: str
    """As the results call it: a pool's name, "real" or "repeated-real"."""
    real: int
    added: int
    shuffle: int = 0
    """Each number is another order of the images. The ratios design takes 0."""


@dataclass(frozen=True)
class Mix:
    real: Sequence[LabelledImage]
    added: Sequence[LabelledImage]

    @property
    def images(self) -> list[LabelledImage]:
        return [*self.real, *self.added]

    @cached_property
    def digest(self) -> str:
        return digest_of(self.images)


def digest_of(images: Iterable[LabelledImage]) -> str:
    return hashlib.sha256(
        "".join(f"{image.name}\n{image.labels}\n{image.crowds}" for image in images).encode()
    ).hexdigest()


class Mixer:
    """Draws mixes from the pools as they are when first used. Each is a prefix of its pool's shuffle."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._orders: dict[tuple[str, int], list[LabelledImage]] = {}
        self._mixes: dict[Blend, Mix | None] = {}

    @cached_property
    def _real(self) -> list[LabelledImage]:
        return self._workspace.real_images("train")

    def draw(self, generator: str, ratio: float) -> Mix | None:
        """The whole real training split, and this many images for each. None if the pool has too few."""
        return self.take(Blend(generator, len(self._real), images_for(ratio, len(self._real))))

    def take(self, blend: Blend) -> Mix | None:
        if blend not in self._mixes:
            order = self._order(blend.generator, blend.shuffle)
            supply = itertools.cycle(order) if blend.generator == REPEATED_REAL else order
            added = list(itertools.islice(supply, blend.added))
            # Sorted, so that the whole split is the same mix whichever way it was shuffled.
            real = sorted(self._order(REAL, blend.shuffle)[: blend.real])
            self._mixes[blend] = Mix(real, added) if len(added) == blend.added else None
        return self._mixes[blend]

    def _order(self, generator: str, shuffle: int = 0) -> list[LabelledImage]:
        if (generator, shuffle) not in self._orders:
            images = self._order(generator) if shuffle else self._usable(generator)
            order = sorted(images, key=lambda image: mix_position(self._workspace, image.name, shuffle))
            self._orders[generator, shuffle] = order
        return self._orders[generator, shuffle]

    def _usable(self, generator: str) -> list[LabelledImage]:
        if generator in (REAL, REPEATED_REAL):
            return self._real
        images = usable_images(self._workspace, generator)
        spares = self._workspace.ledger.members.names(generator, [State.SPARE])
        if not spares:
            return images
        # A mix must not depend on which images happened to be reviewed, so it ends at the first spare.
        position = partial(mix_position, self._workspace)
        end = min(map(position, spares))
        return [image for image in images if position(image.name) < end]

    def available(self, pool: str) -> int:
        """If every open image proves usable."""
        return len(self._order(pool)) + sum(images_left(self._workspace, pool).values())

    def shortfall(self, pool: str, ratio: float) -> str | None:
        """Why the pool cannot reach this ratio."""
        left = images_left(self._workspace, pool)
        available, needed = self.available(pool), images_for(ratio, len(self._real))
        if available >= needed:
            return None
        largest = math.floor(1000 * available / len(self._real)) / 1000
        remedy = "add images to the pool"
        if state_counts(self._workspace, pool)[State.SPARE]:
            remedy = "put this ratio under [mix] in boxvet.toml and run `boxvet pull-reviewed` to send spare images"
        return (
            f"{pool} has {'at most ' if left else ''}{available} usable images, and ratio {ratio:g} needs {needed}. "
            f"The largest ratio possible is {largest:g}: lower --ratios, or {remedy}."
        )

    def check_sizes(self, pools: Sequence[str], ratios: Sequence[float]) -> None:
        if problems := [problem for pool in pools if (problem := self.shortfall(pool, max(ratios)))]:
            raise refuse_all("A mix never repeats a synthetic image, and:", problems)


def check_audited(workspace: Workspace, pools: Sequence[str]) -> None:
    if unfinished := [f"{pool}: {describe_left(left)}" for pool in pools if (left := images_left(workspace, pool))]:
        remedy = "Review the rest and run `boxvet pull-reviewed`, or add --when-audited to `train`."
        raise refuse_all("The audit is not finished.", [*unfinished, remedy])


def mix(workspace: Workspace, *, pools: Sequence[str] = (), ratios: Sequence[float] | None = None) -> list[Path]:
    """Write each mix to `mixes/` as a YOLO dataset with the real validation split. Returns the folders."""
    ratios = sorted(set(workspace.config.mix.overridden(ratios=ratios).ratios))
    pools = workspace.pools(pools)
    if not pools:
        raise BoxvetError("There is no pool to mix. Make one with `boxvet prelabel IMAGES --pool NAME`.")
    update_pools(workspace, pools, reorder=False)
    check_audited(workspace, pools)
    mixer = Mixer(workspace)
    mixer.check_sizes(pools, ratios)
    held_out = {split: workspace.real_images(split) for split in ("val", "test")}
    copier = SharingCopier(workspace.store)

    def place_pictures(image_folder: Path, pictures: Mapping[str, str]) -> None:
        if lacking := copier.mirror(image_folder, pictures):
            raise BoxvetError(describe_damage(lacking))

    folders = []
    with workspace.lock("mixes"):
        for image_folder in workspace.root.glob(MIX_PICTURE_FOLDERS):
            copier.reuse(image_folder)
        for pool, ratio in itertools.product(pools, ratios):
            drawn, folder = mixer.draw(pool, ratio), workspace.root / "mixes" / f"{pool}-{ratio:g}"
            assert drawn, "its size was checked"
            (folder / _STAMP).unlink(missing_ok=True)
            lay_out_dataset(folder, workspace.classes, {"train": drawn.images, **held_out}, place_pictures)
            _write_manifest(workspace, folder, pool, drawn)
            write_file(folder / _STAMP, json.dumps([pool, ratio, drawn.digest]))
            folders.append(folder)
    return folders


def _write_manifest(workspace: Workspace, folder: Path, pool: str, drawn: Mix) -> None:
    members = {member.name: member for member in workspace.ledger.members.of_pool(pool)}
    rows = [(image.name, members[image.name].source, members[image.name].state) for image in drawn.added]
    write_csv(folder / "manifest.csv", ("file", "source", "state"), rows)


def _is_current(mixer: Mixer, generator: str, ratio: float, digest: str) -> bool:
    drawn = mixer.draw(generator, ratio)
    return drawn is not None and drawn.digest == digest


def outdated_mixes(workspace: Workspace) -> list[str]:
    """The folders in `mixes/` whose images or labels have changed since they were written."""
    mixer = Mixer(workspace)
    stamps = sorted((workspace.root / "mixes").glob(f"*/{_STAMP}"))
    return [stamp.parent.name for stamp in stamps if not _is_current(mixer, *json.loads(stamp.read_text()))]
