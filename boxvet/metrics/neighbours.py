"""Nearest neighbours, and the metrics that are made of them. Distances are squared unless said otherwise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxvet.metrics.arrays import BadEmbeddings, Points, as_points, blocks, centre

NEIGHBOURS = 5
# Distances tie, as between copies, if they differ by less than this many rounding errors of a typical one.
_ROUNDINGS = 32


class Cloud:
    """Points, measured from an origin among them so that their distances lose no digits."""

    def __init__(self, points: Points, origin: NDArray[np.float64]) -> None:
        self._points = points
        self._origin = origin.astype(points.dtype)
        self.squares = np.concatenate([np.square(self[part]).sum(axis=1) for part in blocks(len(points))])
        self.tie = float(_ROUNDINGS * np.finfo(points.dtype).eps * self.squares.mean())

    def __len__(self) -> int:
        return len(self._points)

    def __getitem__(self, part: slice) -> Points:
        return self._points[part] - self._origin

    def distances(self, rows: slice, other: Cloud, columns: slice) -> Points:
        table = (-2 * self[rows]) @ other[columns].T
        table += self.squares[rows, None]
        table += other.squares[columns]
        return table

    def own_neighbours(self) -> Points:
        """Each point's distances to its nearest others, in order. Each pair of blocks is computed once."""
        least = np.full((len(self), NEIGHBOURS), np.inf, dtype=self.squares.dtype)

        def merge(part: slice, table: Points) -> None:
            nearer = np.flatnonzero(table.min(axis=1) < least[part, -1])
            joined = np.hstack([least[part][nearer], table[nearer]])
            joined.partition(NEIGHBOURS - 1, axis=1)
            least[part][nearer] = joined[:, :NEIGHBOURS]

        for rows in blocks(len(self)):
            for columns in blocks(rows.stop):
                table = self.distances(rows, self, columns)
                if rows == columns:
                    np.fill_diagonal(table, np.inf)
                else:
                    merge(columns, table.T)
                merge(rows, table)
        return np.sort(least, axis=1)


class Nearest(NamedTuple):
    index: NDArray[np.intp]  # type: ignore[assignment]
    distance: NDArray[np.float64]

    @classmethod
    def unknown(cls, count: int) -> Nearest:
        return cls(np.zeros(count, dtype=np.intp), np.full(count, np.inf))

    def improve(self, rows: slice, columns: slice, table: Points) -> None:
        """Takes a block of the table of distances, and keeps each row's nearest column if it is the best so far."""
        best = table.argmin(axis=1)
        distance = table[np.arange(len(table)), best]
        nearer = distance < self.distance[rows]
        self.index[rows][nearer] = best[nearer] + columns.start
        self.distance[rows][nearer] = distance[nearer]


def nearest(real: ArrayLike, synthetic: ArrayLike) -> Nearest:
    """For each synthetic row, the index of the nearest real one and the Euclidean distance to it."""
    targets = as_points(real, "real")
    queries = as_points(synthetic, "synthetic", targets.shape[1])
    if not len(targets):
        raise BadEmbeddings("real is empty, so nothing is nearest.")
    found = Nearest.unknown(len(queries))
    if len(queries):
        origin = centre(targets)
        ours, theirs = Cloud(queries, origin), Cloud(targets, origin)
        for rows in blocks(len(ours)):
            for columns in blocks(len(theirs)):
                found.improve(rows, columns, ours.distances(rows, theirs, columns))
        found.distance[found.distance < max(ours.tie, theirs.tie)] = 0
    return Nearest(found.index, np.sqrt(found.distance))


def ball_metrics(real: Cloud, real_neighbours: Points, synthetic: Cloud) -> list[float]:
    """Precision, recall, density, coverage and the percentage of authentic points, in one pass over all pairs."""
    tie = max(real.tie, synthetic.tie)
    real_radii = real_neighbours[:, -1] - tie
    synthetic_radii = synthetic.own_neighbours()[:, -1] - tie
    # For each synthetic point, how many of the balls around real points hold it.
    balls = np.zeros(len(synthetic))
    found = Nearest.unknown(len(synthetic))
    recalled, covered = np.zeros((2, len(real)), dtype=bool)
    for rows in blocks(len(synthetic)):
        for columns in blocks(len(real)):
            table = synthetic.distances(rows, real, columns)
            inside = table < real_radii[columns]
            balls[rows] += inside.sum(axis=1, dtype=np.uint16)
            covered[columns] |= inside.any(axis=0)
            recalled[columns] |= (table < synthetic_radii[rows, None]).any(axis=0)
            found.improve(rows, columns, table)
    authentic = real_neighbours[found.index, 0] < found.distance - tie
    precision = (balls > 0).mean()
    density = balls.mean() / NEIGHBOURS
    return [precision, recalled.mean(), density, covered.mean(), 100 * authentic.mean()]
