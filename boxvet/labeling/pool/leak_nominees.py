"""Narrows down, from 8 x 8 thumbnails alone, which held-out images a picture could have been made from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from boxvet.boxes import Integers
from boxvet.metrics.resemblance import Grid, difference
from boxvet.metrics.similarity import ThumbnailIndex, Thumbnails

# In grey levels: how far apart thumbnails are at most if one picture is repainted, and if it is a copy.
REPAINTED_DISTANCE, COPY_DISTANCE = 50.0, 4.0
# Repainting leaves at least this share of a thumbnail's cells within this many grey levels.
_UNTOUCHED_SHARE, _UNTOUCHED_DIFFERENCE = 0.25, 9.0
_THUMBNAIL = (8, 8, 3)
_NOMINEES, _NOMINEES_BY_EDGE, _LOOK_ALIKES = 8, 2, 6
# The top, bottom, left and right two cells of each thumbnail. A large new object can make a picture as a whole look
# more like other photos than like its original, but it seldom touches all four edges.
_EDGES = (np.s_[:, :2], np.s_[:, -2:], np.s_[:, :, :2], np.s_[:, :, -2:])
# A fixed camera's frames all have much the same thumbnail, so many more of them are nominated.
_NOMINEES_IN_A_CROWD = 256


class Nominee(NamedTuple):
    """A held-out image, by its index in `RealThumbnails`, that is worth comparing with a picture more closely."""

    real: int
    is_mirrored: bool


def stack_thumbnails(thumbnails: Iterable[bytes]) -> Thumbnails:
    return np.stack([np.frombuffer(thumbnail, np.uint8) for thumbnail in thumbnails])


def as_grids(thumbnails: Thumbnails) -> Grid:
    return thumbnails.reshape(*thumbnails.shape[:-1], *_THUMBNAIL)


def mirrored(grid: Grid, is_mirrored: bool = True) -> Grid:
    return np.ascontiguousarray(grid[..., ::-1, :]) if is_mirrored else grid


def _edges(thumbnails: Thumbnails) -> list[Thumbnails]:
    return [as_grids(thumbnails)[edge].reshape(len(thumbnails), -1) for edge in _EDGES]


class RealThumbnails:
    """The real images' thumbnails. The first `held_out` are of held-out images, and the rest of training images."""

    def __init__(self, thumbnails: Thumbnails, held_out: int) -> None:
        self.all = thumbnails
        self._held_out = held_out
        self._held_out_index = ThumbnailIndex(thumbnails[:held_out])
        self._training_index = ThumbnailIndex(thumbnails[held_out:])
        self._edge_indexes = [ThumbnailIndex(edge) for edge in _edges(thumbnails[:held_out])]

    def nominees(self, thumbnails: Thumbnails, limit: float) -> dict[int, list[Nominee]]:
        """For each thumbnail that has any, the held-out images that it could come from."""
        found: dict[int, list[Nominee]] = {}
        for is_mirrored in (False, True):
            queries = mirrored(as_grids(thumbnails), is_mirrored).reshape(thumbnails.shape)
            rows, reals = self._near_pairs(queries, limit)
            cells_apart = difference(as_grids(queries[rows]), as_grids(self.all[reals]))
            is_likely = (cells_apart <= _UNTOUCHED_DIFFERENCE).mean(axis=(1, 2)) >= _UNTOUCHED_SHARE
            is_as_close_as_a_copy = cells_apart.mean(axis=(1, 2)) <= COPY_DISTANCE
            copies_per_query = np.bincount(rows[is_as_close_as_a_copy], minlength=len(queries))
            is_crowded = copies_per_query >= _NOMINEES
            is_likely &= ~is_crowded[rows]
            for row, real in zip(rows[is_likely].tolist(), reals[is_likely].tolist(), strict=True):
                found.setdefault(row, []).append(Nominee(real, is_mirrored))
            for row in np.flatnonzero(is_crowded).tolist():
                crowd = self._held_out_index.nearest(queries[row], _NOMINEES_IN_A_CROWD)
                found.setdefault(row, []).extend(Nominee(real, is_mirrored) for real in crowd)
        return found

    def _near_pairs(self, queries: Thumbnails, limit: float) -> tuple[Integers, Integers]:
        """Queries and held-out images that are near as a whole or along an edge, each pair once."""
        rows, reals, _ = self._held_out_index.close_pairs(queries, limit, _NOMINEES)
        pairs = [(rows, reals)]
        for index, edge in zip(self._edge_indexes, _edges(queries), strict=True):
            rows, reals, _ = index.close_pairs(edge, min(limit, _UNTOUCHED_DIFFERENCE), _NOMINEES_BY_EDGE)
            pairs.append((rows, reals))
        rows, reals = np.hstack(pairs)
        # Each pair is packed into one number, which is quicker to make unique than rows of two.
        packed_pairs = np.unique(rows * self._held_out + reals)
        return np.divmod(packed_pairs, self._held_out)

    def nearest_training(self, thumbnail: Grid) -> list[int]:
        return [self._held_out + index for index in self._training_index.nearest(thumbnail.ravel(), _LOOK_ALIKES)]

    def look_alikes(self, real: int) -> tuple[list[int], list[int]]:
        """The training images, and the other held-out ones, that are most like a held-out image."""
        held_out = self._held_out_index.nearest(self.all[real], _LOOK_ALIKES + 1)
        return self.nearest_training(self.all[real]), [other for other in held_out if other != real]
