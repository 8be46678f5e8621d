"""Finds pictures that look alike from their thumbnails, without comparing all pairs."""

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Floats, Integers
from boxvet.metrics.arrays import blocks

Thumbnails = NDArray[np.uint8]
"""N x D pixel values."""

_DIMENSIONS = 12
_NEIGHBOURS = 8
_ROWS_FOR_AXES = 5000
_BLOCK = 4096


def distances(first: Thumbnails, second: Thumbnails) -> Floats:
    """The root mean square difference of each pair of rows, in grey levels."""
    return np.asarray(np.sqrt(np.square(first.astype(np.float32) - second).mean(axis=-1)), dtype=np.float64)


class ThumbnailIndex:
    """A k-d tree over the main axes of the thumbnails. Distances there are never larger than the true ones."""

    def __init__(self, reference: Thumbnails) -> None:
        from scipy.spatial import KDTree

        sample = reference[:: max(1, len(reference) // _ROWS_FOR_AXES)].astype(np.float32)
        sample -= sample.mean(axis=0)
        self._reference, self._axes = reference, np.linalg.eigh(sample.T @ sample)[1][:, -_DIMENSIONS:]
        self._tree = KDTree(reference @ self._axes)

    def close_pairs(self, queries: Thumbnails, limit: float) -> tuple[Integers, Integers, Floats]:
        """The query, the reference row and the distance of pairs within `limit`; a few a query, nearest first."""
        reference = self._reference
        radius = limit * reference.shape[1] ** 0.5 + 0.01
        found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        for part in blocks(len(queries), _BLOCK):
            block = queries[part]
            neighbours = self._tree.query(block @ self._axes, k=_NEIGHBOURS, distance_upper_bound=radius, workers=-1)[1]
            rows, ranks = np.nonzero(neighbours < len(reference))
            columns = neighbours[rows, ranks]
            found.append((rows + part.start, columns, distances(block[rows], reference[columns])))
        rows, columns, apart = (np.concatenate(parts) for parts in zip(*found, strict=True))
        order = np.lexsort((apart, rows))
        order = order[apart[order] <= limit]
        return rows[order], columns[order], apart[order]
