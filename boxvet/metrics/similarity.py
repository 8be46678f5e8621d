"""Finds pictures that look alike from their thumbnails, without comparing all pairs."""

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Floats, Integers
from boxvet.metrics.arrays import blocks

type Thumbnails = NDArray[np.uint8]
"""N x D pixel values."""

_DIMENSIONS = 12
_NEIGHBOURS = 8
_ROWS_FOR_AXES = 5000
_BLOCK = 4096
_LEAF_SIZE = 64


def distances(first: Thumbnails, second: Thumbnails) -> Floats:
    """The root mean square difference of each pair of rows, in grey levels."""
    return np.asarray(np.sqrt(np.square(first.astype(np.float32) - second).mean(axis=-1)), dtype=np.float64)


class ThumbnailIndex:
    """A k-d tree over the main axes of the thumbnails. Distances there are never larger than the true ones."""

    def __init__(self, reference: Thumbnails) -> None:
        from scipy.spatial import KDTree

        stride = max(1, len(reference) // _ROWS_FOR_AXES)
        sample = reference[::stride].astype(np.float32)
        sample -= sample.mean(axis=0)
        self._reference = reference
        # The eigenvectors come in rising order of their eigenvalues.
        self._axes = np.linalg.eigh(sample.T @ sample).eigenvectors[:, -_DIMENSIONS:]
        self._tree = KDTree(reference @ self._axes, _LEAF_SIZE, balanced_tree=False)

    def nearest(self, query: Thumbnails, count: int) -> list[int]:
        """The reference rows that are nearest to one thumbnail along the main axes."""
        _, rows = self._tree.query(query @ self._axes, k=min(count, len(self._reference)))
        return list(np.atleast_1d(rows).tolist())

    def close_pairs(
        self, queries: Thumbnails, limit: float, most: int = _NEIGHBOURS
    ) -> tuple[Integers, Integers, Floats]:
        """The query, the reference row and the distance of pairs within `limit`; `most` a query, nearest first."""
        from scipy.spatial import KDTree

        reference = self._reference
        # The tree measures Euclidean distance, and `limit` is a root mean square. The margin is for rounding.
        radius = limit * reference.shape[1] ** 0.5 + 0.01
        found = []
        points = queries @ self._axes
        # Queries that lie close visit the same leaves, which then stay in the processor's cache.
        close_together = KDTree(points, _LEAF_SIZE).indices
        for part in blocks(len(queries), _BLOCK):
            block = close_together[part]
            _, neighbours = self._tree.query(points[block], k=most, distance_upper_bound=radius, workers=-1)
            # Where the tree finds too few neighbours, it gives the index past the last row.
            rows, ranks = np.nonzero(neighbours < len(reference))
            columns = neighbours[rows, ranks]
            found.append((block[rows], columns, distances(queries[block[rows]], reference[columns])))
        rows, columns, apart = (np.concatenate(parts) for parts in zip(*found, strict=True))
        order = np.lexsort((apart, rows))
        order = order[apart[order] <= limit]
        return rows[order], columns[order], apart[order]
