"""Distances between two distributions of embeddings."""

import itertools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Floats
from boxvet.metrics.arrays import Points, blocks, centre, centre_of_rows, principal_axes, scatter, square_distances_from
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
        squares = square_distances_from(points, self.mean)
        own_variance = np.square(self.axes).sum()
        distances = []
        for rows in subsets:
            count = len(rows)
            gap = np.square(centre_of_rows(points, rows) - self.mean).sum()
            variance = (squares[rows].sum() - count * gap) / (count - 1)
            eigenvalues = np.linalg.eigvalsh(scatter(projected, rows)).clip(min=0)
            shared = np.sqrt(eigenvalues / (count - 1)).sum()
            distances.append(max(0.0, float(gap + own_variance + variance - 2 * shared)))
        return distances

    def frechet(self, points: Points) -> float:
        return self.distances(points, [np.arange(len(points))])[0]

    def frechet_infinity(self, points: Points, random: np.random.Generator) -> float:
        """The distance at which a line through those of growing subsets, against 1 / size, meets 0."""
        smallest = min(5000, max(len(points) // 10, 2))
        sizes = np.linspace(smallest, len(points), _EXTRAPOLATION_SIZES).astype(int)
        if sizes[0] == sizes[-1]:
            raise Undefined("it needs at least 3 synthetic images")
        distances = self.distances(points, (random.permutation(len(points))[:size] for size in sizes))
        intercept, _ = np.polynomial.polynomial.polyfit(1 / sizes, distances, 1)
        return float(intercept)


def kernel_distance(first: Points, second: Points, random: np.random.Generator) -> float:
    if max(len(first), len(second)) <= _KERNEL_SUBSET_SIZE:
        return _squared_mmd(first, second, np.ones((len(first), 1)), np.ones((len(second), 1)))
    subsets = [(_subset_of(first, random), _subset_of(second, random)) for _ in range(_KERNEL_SUBSETS)]
    if max(len(first), len(second)) ** 2 > _KERNEL_SUBSETS * _KERNEL_SUBSET_SIZE**2:
        return float(np.mean([kernel_distance(first[ours], second[theirs], random) for ours, theirs in subsets]))
    # The subsets overlap so much that it is quicker to work out each pair of images once.
    in_first = np.zeros((len(first), _KERNEL_SUBSETS))
    in_second = np.zeros((len(second), _KERNEL_SUBSETS))
    for number, (ours, theirs) in enumerate(subsets):
        in_first[ours, number] = 1
        in_second[theirs, number] = 1
    return _squared_mmd(first, second, in_first, in_second)


def _subset_of(points: Points, random: np.random.Generator) -> NDArray[np.int64]:
    return random.choice(len(points), min(len(points), _KERNEL_SUBSET_SIZE), replace=False)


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
        partners = in_those[:, 0].sum()
        if these is those:
            partners -= 1  # A point is not paired with itself.
        return float(total / (in_these.sum() * partners))

    # A view, so that a set compared with itself counts as two sets.
    between = mean_kernel(first, in_first, second[:], in_second)
    within_first = mean_kernel(first, in_first, first, in_first)
    within_second = mean_kernel(second, in_second, second, in_second)
    return within_first + within_second - 2 * between


def sliced_wasserstein(first: Points, second: Points) -> float:
    """The closed form of Nadjahi et al. (2021)."""
    first_mean, second_mean = centre(first), centre(second)
    first_spread = np.sqrt(square_distances_from(first, first_mean).mean())
    second_spread = np.sqrt(square_distances_from(second, second_mean).mean())
    squared_gap = np.square(first_mean - second_mean).sum() + (first_spread - second_spread) ** 2
    return float(np.sqrt(squared_gap / first.shape[1]))
