"""Finds pictures that were made from a real validation or test image: encoded again, resized, mirrored or repainted.

Thumbnails nominate a few held-out images for each picture, so that most pictures are never opened.
`metrics.resemblance` then decides.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import batched
from typing import NamedTuple

import numpy as np

from boxvet.console import progress
from boxvet.cores import thread_count
from boxvet.labeling.pool.leak_nominees import (
    COPY_DISTANCE,
    REPAINTED_DISTANCE,
    Nominee,
    RealThumbnails,
    as_grids,
    mirrored,
    stack_thumbnails,
)
from boxvet.metrics.resemblance import (
    COARSE_SIDE,
    FINE_SIDE,
    Change,
    Grid,
    OwnCells,
    detail,
    is_repainted,
    least_change,
)
from boxvet.workspace import Workspace
from boxvet.workspace.store import Taken

_PICTURES_AT_ONCE = 4096
_MOST_COMPARED = 16
# About 100 MB each.
_FINE_GRIDS_KEPT, _COARSE_GRIDS_KEPT, _OWN_CELLS_KEPT = 2048, 32768, 6144


class Arrival(NamedTuple):
    """A picture that has been stored, and is yet to be checked."""

    id: str
    name: str
    thumbnail: bytes
    whole_thumbnail: bytes
    """From before it was cropped, if it was."""

    @classmethod
    def of(cls, taken: Taken) -> Arrival:
        return cls(taken.image.id, taken.image.name, taken.image.thumbnail, taken.original.thumbnail)


class Leak(NamedTuple):
    """The held-out image that a picture was made from."""

    split: str
    source: str

    @property
    def reason(self) -> str:
        return f"copy of a real {self.split} image left out"


class HeldOut:
    """The real validation and test images, indexed once for all that a command takes in."""

    def __init__(self, workspace: Workspace) -> None:
        self._store = workspace.store
        # The held-out images come first, and a real image is known by its place in this list.
        self._real = sorted(workspace.ledger.real.images(), key=lambda real: (real.split == "train", real.image.id))
        self._held_out = {real.image.id: index for index, real in enumerate(self._real) if real.split != "train"}
        thumbnails = stack_thumbnails(real.thumbnail for real in self._real)
        self._thumbnails = RealThumbnails(thumbnails, len(self._held_out))
        whole_thumbnails = stack_thumbnails(real.whole_thumbnail for real in self._real)
        self._wholes = RealThumbnails(whole_thumbnails, len(self._held_out))
        self._is_reshaped = any(real.thumbnail != real.whole_thumbnail for real in self._real)
        self._fine = lru_cache(_FINE_GRIDS_KEPT)(lambda real: self._read(self._real[real].image.name))
        self._coarse = lru_cache(_COARSE_GRIDS_KEPT)(lambda real: _coarsened(self._fine(real)))
        self._own_cells = lru_cache(_OWN_CELLS_KEPT)(self._find_own_cells)
        self._least_change = cache(self._find_least_change)

    def leaks_among(self, arrivals: Sequence[Arrival]) -> dict[str, Leak]:
        """By the ids of the pictures that were made from a held-out image."""
        found = self._search(arrivals, REPAINTED_DISTANCE, self._made_from)
        reshaped = [
            arrival for arrival in arrivals if self._is_reshaped or arrival.thumbnail != arrival.whole_thumbnail
        ]
        for part in batched(reshaped, _PICTURES_AT_ONCE):
            wholes = stack_thumbnails(arrival.whole_thumbnail for arrival in part)
            for row, nominees in self._wholes.nominees(wholes, REPAINTED_DISTANCE).items():
                if (real := self._cropped_from(as_grids(wholes[row]), nominees)) is not None:
                    found.setdefault(part[row].id, real)
        found |= {arrival.id: self._held_out[arrival.id] for arrival in arrivals if arrival.id in self._held_out}
        return self._as_leaks(found)

    def copies_in_training(self) -> dict[str, Leak]:
        """By the ids of the real training images that are a held-out one, encoded again, resized or mirrored.

        A neighbouring frame of a video is no copy: the user's splits decide about those.
        """
        training = self._real[len(self._held_out) :]
        arrivals = [Arrival(real.image.id, real.image.name, real.thumbnail, real.whole_thumbnail) for real in training]
        return self._as_leaks(self._search(arrivals, COPY_DISTANCE, self._copied_from))

    def _as_leaks(self, found: dict[str, int]) -> dict[str, Leak]:
        return {image: Leak(self._real[real].split, self._real[real].source) for image, real in found.items()}

    def _search(
        self, arrivals: Sequence[Arrival], limit: float, judge: Callable[[Arrival, list[Nominee]], int | None]
    ) -> dict[str, int]:
        found = {}
        with ThreadPoolExecutor(thread_count()) as threads, progress("Looking for leaks", len(arrivals)) as advance:
            for part in batched(arrivals, _PICTURES_AT_ONCE):
                nominated = self._thumbnails.nominees(stack_thumbnails(arrival.thumbnail for arrival in part), limit)
                opened = [part[row] for row in nominated]
                for arrival, real in zip(opened, threads.map(judge, opened, nominated.values()), strict=True):
                    if real is not None:
                        found[arrival.id] = real
                advance(len(part))
        return found

    def _copied_from(self, arrival: Arrival, nominees: list[Nominee]) -> int | None:
        fine = self._read(arrival.name)
        real, is_mirrored = self._nearest_first(_coarsened(fine), nominees)[0]
        change = Change.between(mirrored(fine, is_mirrored), self._fine(real))
        return real if change.is_only_encoding and self._least_change(real) is not None else None

    def _made_from(self, arrival: Arrival, nominees: list[Nominee]) -> int | None:
        fine = self._read(arrival.name)
        coarse = _coarsened(fine)
        nominees = self._nearest_first(coarse, nominees)[:_MOST_COMPARED]
        thumbnail = as_grids(np.frombuffer(arrival.thumbnail, np.uint8))
        details = {is_mirrored: detail(mirrored(coarse, is_mirrored)) for is_mirrored in (False, True)}
        for real, is_mirrored in nominees:
            own = self._own_cells(real)
            if not own.have_trace_in(details[is_mirrored]):
                continue
            alike = self._thumbnails.nearest_training(mirrored(thumbnail, is_mirrored))
            training = [self._coarse(other) for other in alike]
            if is_repainted(mirrored(coarse, is_mirrored), self._coarse(real), own, training):
                return real

        real, is_mirrored = nominees[0]
        if (least := self._least_change(real)) is None:
            return None
        change = Change.between(mirrored(fine, is_mirrored), self._fine(real))
        return real if change.is_only_encoding or change.keeps_the_objects(least) else None

    def _cropped_from(self, thumbnail: Grid, nominees: list[Nominee]) -> int | None:
        """Of a picture that was cropped on the way in, only the thumbnail of the whole is kept."""
        grids = as_grids(self._wholes.all)
        for real, is_mirrored in nominees[:_MOST_COMPARED]:
            picture = mirrored(thumbnail, is_mirrored)
            training, held_out = self._wholes.look_alikes(real)
            training += self._wholes.nearest_training(picture)
            own = OwnCells.of(grids[real], list(grids[training]), list(grids[held_out]))
            if own.are_in_thumbnail(picture):
                return real
        return None

    def _nearest_first(self, coarse: Grid, nominees: list[Nominee]) -> list[Nominee]:
        import cv2

        sides = {is_mirrored: mirrored(coarse, is_mirrored) for is_mirrored in (False, True)}
        return sorted(nominees, key=lambda nominee: cv2.norm(sides[nominee.is_mirrored], self._coarse(nominee.real)))

    def _find_own_cells(self, real: int) -> OwnCells:
        """The places in which a held-out photo differs from all similar photos. Only a leak matches it there."""
        training, held_out = (
            [detail(self._coarse(other)) for other in others] for others in self._thumbnails.look_alikes(real)
        )
        photo = detail(self._coarse(real))
        # A flat area is nobody's own.
        return OwnCells.of(photo, [*training, np.zeros_like(photo)], held_out)

    def _find_least_change(self, real: int) -> float | None:
        training, held_out = self._thumbnails.look_alikes(real)
        return least_change(self._fine(real), [self._fine(other) for other in (*training, *held_out)])

    def _read(self, name: str) -> Grid:
        from boxvet.workspace.pictures import read_stored, shrunk

        pixels = read_stored(self._store.location(name))
        # A damaged file resembles nothing. `doctor` reports it.
        return np.zeros((FINE_SIDE, FINE_SIDE, 3), np.uint8) if pixels is None else shrunk(pixels, FINE_SIDE)


def _coarsened(fine: Grid) -> Grid:
    from boxvet.workspace.pictures import shrunk

    return shrunk(fine, COARSE_SIDE)
