"""Sets of embeddings, and working through them in blocks so that memory stays flat."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxvet.errors import BoxvetError

type Points = NDArray[np.floating[Any]]
"""One embedding in each row."""

BLOCK = 2048
# Beyond this many rows, single precision is used: it halves the time, and its errors are far below sampling noise.
_MOST_ROWS_IN_DOUBLE = 4096


class BadEmbeddings(BoxvetError, ValueError):
    pass


def as_points(values: ArrayLike, name: str, dimensions: int | None = None) -> Points:
    try:
        array = np.asarray(values)
        array = array.astype(np.float64 if len(array) <= _MOST_ROWS_IN_DOUBLE else np.float32, copy=False)
    except (TypeError, ValueError) as error:
        raise BadEmbeddings(f"{name} must be an array of numbers with one row for each image ({error}).") from error
    if not len(array):
        own_width = array.shape[1] if array.ndim == 2 else 0
        return np.empty((0, dimensions or own_width))
    has_features = array.ndim == 2 and array.shape[1] > 0
    if not has_features or (dimensions and array.shape[1] != dimensions):
        raise BadEmbeddings(f"{name} must have the shape (images, {dimensions or 'features'}), not {array.shape}.")
    if not np.isfinite([array.min(), array.max()]).all():
        raise BadEmbeddings(f"{name} holds NaN or infinite values.")
    return array


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def centre(points: Points) -> NDArray[np.float64]:
    return np.asarray(points.mean(axis=0, dtype=np.float64))


def centre_of_rows(points: Points, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    total = sum(points[rows[part]].sum(axis=0, dtype=np.float64) for part in blocks(len(rows)))
    return np.asarray(total / len(rows))


def square_distances_from(points: Points, origin: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.concatenate([np.square(points[part] - origin).sum(axis=1) for part in blocks(len(points))])


def scatter(points: Points, rows: NDArray[np.intp] | None = None) -> NDArray[np.float64]:
    """The scatter matrix of the points in `rows`, or their Gram matrix if that is smaller.

    Both have the same eigenvalues, apart from zeros.
    """
    rows = np.arange(len(points)) if rows is None else rows
    mean = centre_of_rows(points, rows)
    if len(rows) <= points.shape[1]:
        centred = points[rows] - mean
        return np.asarray(centred @ centred.T)
    total = np.zeros((points.shape[1], points.shape[1]))
    for part in blocks(len(rows)):
        centred = points[rows[part]] - mean
        total += centred.T @ centred
    return total


def principal_axes(points: Points) -> NDArray[np.float64]:
    """In rows, longest first, each as long as the points' standard deviation along it."""
    values, vectors = np.linalg.eigh(scatter(points))
    if len(points) <= points.shape[1]:
        axes = vectors.T @ (points - centre(points))
    else:
        axes = (vectors * np.sqrt(values.clip(min=0))).T
    return np.ascontiguousarray(axes[::-1] / np.sqrt(len(points) - 1))
