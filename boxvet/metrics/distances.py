"""Distances between two distributions of embeddings."""

import itertools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Floats
from boxvet.metrics.arrays import Points, blocks, centre, principal_axes, scatter, square_distances_from
from boxvet.metrics.catalogue import Undefined

_EXTRAPOLATION_SIZES = 15
_KERNEL_SUBSETS, _KERNEL_SUBSET_SIZE = 100, 1000


class Gaussian:
    def __init__(self, points: Points) -> None:
        self.mean = centre(points)
        self.axes = principal_axes(points)

    def distances(self, points: Points, subsets: Iterable[NDArray[np.intp]]) -> list[float]:
        """The Fréchet distance to each subset of the points.

        With A for the axes, the trace of the root of the two covariances' product is the sum of the standard
        deviations along the principal axes of the points times A. For few images that is a small eigenproblem.
        """
        projected = np.empty((len(points), len(self.axes)), dtype=points.dtype)
        for part in blocks(len(points)):
            projected[part] = (points[part] - self.mean) @ self.axes.T
        squares, own_variance = square_distances_from(points, self.mean), np.square(self.axes).sum()
        distances = []
        for rows in subsets:
            count = len(rows)
            total = sum(points[rows[part]].sum(axis=0, dtype=np.float64) for part in blocks(count))
            gap = np.square(total / count - self.mean).sum()
            variance = (squares[rows].sum() - count * gap) / (count - 1)
            shared = np.sqrt(np.linalg.eigvalsh(scatter(projected, rows)).clip(min=0) / (count - 1)).sum()
            distances.append(max(0.0, float(gap + own_variance + variance - 2 * shared)))
        return distances

    def frechet(self, points: Points) -> float:
        return self.distances(points, [np.arange(len(points))])[0]

    def frechet_infinity(self, points: Points, random: np.random.Generator) -> float:
        sizes = np.linspace(min(5000, max(len(points) // 10, 2)), len(points), _EXTRAPOLATION_SIZES).astype(int)
        if sizes[0] == sizes[-1]:
            raise Undefined("it needs at least 3 synthetic images")
        distances = self.distances(points, (random.permutation(len(points))[:size] for size in sizes))
        return float(np.polynomial.polynomial.polyfit(1 / sizes, distances, 1)[0])


def kernel_distance(first: Points, second: Points, random: np.random.Generator) -> float:
    if max(len(first), len(second)) <= _KERNEL_SUBSET_SIZE:
        return _squared_mmd(first, second, np.ones((len(first), 1)), np.ones((len(second), 1)))
    subsets = [
        [random.choice(len(points), min(len(points), _KERNEL_SUBSET_SIZE), replace=False) for points in (first, second)]
        for _ in range(_KERNEL_SUBSETS)
    ]
    if max(len(first), len(second)) ** 2 > _KERNEL_SUBSETS * _KERNEL_SUBSET_SIZE**2:
        return float(np.mean([kernel_distance(first[ours], second[theirs], random) for ours, theirs in subsets]))
    # The subsets overlap so much that it is quicker to work out each pair of images once.
    members = [np.zeros((len(points), _KERNEL_SUBSETS)) for points in (first, second)]
    for number, (ours, theirs) in enumerate(subsets):
        members[0][ours, number] = members[1][theirs, number] = 1
    return _squared_mmd(first, second, *members)


def _squared_mmd(first: Points, second: Points, in_first: Floats, in_second: Floats) -> float:
    """The mean over pairs of subsets of one size. A column of `in_first` is 1 for the points of a subset."""

    def mean_kernel(these: Points, in_these: Floats, those: Points, in_those: Floats) -> float:
        total = 0.0
        for rows, columns in itertools.product(blocks(len(these)), blocks(len(those))):
            base = these[rows] @ those[columns].T / these.shape[1] + 1
            kernel = base * base * base
            if these is those and rows == columns:
                np.fill_diagonal(kernel, 0)
            total += (in_these[rows] * (kernel @ in_those[columns])).sum()
        return float(total / (in_these.sum() * (in_those[:, 0].sum() - (these is those))))

    # A view, so that a set compared with itself counts as two sets.
    between = mean_kernel(first, in_first, second[:], in_second)
    return (
        mean_kernel(first, in_first, first, in_first) + mean_kernel(second, in_second, second, in_second) - 2 * between
    )


def sliced_wasserstein(first: Points, second: Points) -> float:
    """The closed form of Nadjahi et al. (2021)."""
    means = centre(first), centre(second)
    spreads = [np.sqrt(square_distances_from(*pair).mean()) for pair in zip((first, second), means, strict=True)]
    return float(np.sqrt((np.square(means[0] - means[1]).sum() + (spreads[0] - spreads[1]) ** 2) / first.shape[1]))
