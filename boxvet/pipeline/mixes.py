"""Training sets of the ratios design: the whole real training split plus a share of one pool."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from boxvet.errors import BoxvetError, refuse_all
from boxvet.files import write_csv, write_file
from boxvet.labeling.pools import (
    REAL,
    REPEATED_REAL,
    describe_left,
    images_for,
    images_left,
    mix_position,
    state_counts,
    usable_images,
)
from boxvet.labeling.steering import steer_pools
from boxvet.labeling.training import write_dataset
from boxvet.workspace import LabelledImage, Workspace

_STAMP = ".inputs.json"


@dataclass(frozen=True)
class Mix:
    generator: str
    ratio: float
    real: Sequence[LabelledImage]
    added: Sequence[LabelledImage]

    @property
    def name(self) -> str:
        return REAL if self.generator == REAL else f"{self.generator}-{self.ratio:g}"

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
        self._real = workspace.real_images("train")
        self._orders: dict[str, list[LabelledImage]] = {}

    def draw(self, generator: str, ratio: float) -> Mix | None:
        """None if the pool has too few usable images."""
        count = images_for(ratio, len(self._real))
        order = self._order(generator)
        added = list(itertools.islice(itertools.cycle(order) if generator == REPEATED_REAL else order, count))
        return Mix(generator, ratio, self._real, added) if len(added) == count else None

    def _order(self, generator: str) -> list[LabelledImage]:
        if generator not in self._orders:
            images = self._real if generator == REPEATED_REAL else usable_images(self._workspace, generator)
            position = partial(mix_position, self._workspace)
            query = "SELECT id || suffix FROM members JOIN images ON id = image WHERE pool = ? AND state = 'spare'"
            # A mix must not depend on which images happened to be reviewed, so it ends at the first spare.
            if spares := [position(name) for (name,) in self._workspace.db.execute(query, [generator])]:
                end = min(spares)
                images = [image for image in images if position(image.name) < end]
            self._orders[generator] = sorted(images, key=lambda image: position(image.name))
        return self._orders[generator]

    def shortfall(self, pool: str, ratio: float) -> str | None:
        """Why the pool cannot reach this ratio, even if every open image proves usable."""
        left = sum(images_left(self._workspace, pool).values())
        available, needed = len(self._order(pool)) + left, images_for(ratio, len(self._real))
        if available >= needed:
            return None
        largest = math.floor(1000 * available / len(self._real)) / 1000
        remedy = "add images to the pool"
        if state_counts(self._workspace, pool)["spare"]:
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
        remedy = "Review the rest and run `boxvet pull-reviewed`, or use `boxvet train --when-audited`."
        raise refuse_all("The audit is not finished.", [*unfinished, remedy])


def mix(workspace: Workspace, *, pools: Sequence[str] = (), ratios: Sequence[float] | None = None) -> list[Path]:
    """Write each mix to `mixes/` as a YOLO dataset with the real validation split. Returns the folders."""
    ratios = sorted(set(workspace.config.mix.overridden(ratios=ratios).ratios))
    pools = workspace.pools(pools)
    if not pools:
        raise BoxvetError("There is no pool to mix. Make one with `boxvet prelabel IMAGES --pool NAME`.")
    steer_pools(workspace, pools, reorder=False)
    check_audited(workspace, pools)
    mixer = Mixer(workspace)
    mixer.check_sizes(pools, ratios)
    held_out = {split: workspace.real_images(split) for split in ("val", "test")}
    folders = []
    with workspace.lock("mixes"):
        for drawn in filter(None, (mixer.draw(pool, ratio) for pool in pools for ratio in ratios)):
            folder = workspace.root / "mixes" / drawn.name
            (folder / _STAMP).unlink(missing_ok=True)
            write_dataset(workspace, folder, {"train": drawn.images, **held_out})
            _write_manifest(workspace, folder, drawn)
            write_file(folder / _STAMP, json.dumps([drawn.generator, drawn.ratio, drawn.digest]))
            folders.append(folder)
    return folders


def _write_manifest(workspace: Workspace, folder: Path, drawn: Mix) -> None:
    query = "SELECT image, source, state FROM members WHERE pool = ?"
    members = {image: rest for image, *rest in workspace.db.execute(query, [drawn.generator])}
    rows = [(image.name, *members[image.id]) for image in drawn.added]
    write_csv(folder / "manifest.csv", ("file", "source", "state"), rows)


def is_current(mixer: Mixer, generator: str, ratio: float, digest: str) -> bool:
    drawn = mixer.draw(generator, ratio)
    return drawn is not None and drawn.digest == digest


def outdated_mixes(workspace: Workspace) -> list[str]:
    """The folders in `mixes/` whose images or labels have changed since they were written."""
    mixer = Mixer(workspace)
    stamps = sorted((workspace.root / "mixes").glob(f"*/{_STAMP}"))
    return [stamp.parent.name for stamp in stamps if not is_current(mixer, *json.loads(stamp.read_text()))]
