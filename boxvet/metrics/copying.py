"""The data-copying statistic CT of Meehan et al. (2020)."""

import numpy as np
from numpy.typing import NDArray

from boxvet.metrics.arrays import Points, blocks, centre
from boxvet.metrics.catalogue import Undefined
from boxvet.metrics.neighbours import nearest

_DIMENSIONS, _CELLS, _FEWEST_IN_CELL = 64, 3, 20


class Cells:
    """A training set in its first principal components, split by k-means."""

    def __init__(self, training: Points, axes: NDArray[np.float64], seed: int) -> None:
        from sklearn.cluster import KMeans

        if len(training) < min(_DIMENSIONS, max(training.shape[1], _CELLS)):
            raise Undefined(f"it needs at least {_DIMENSIONS} images of each kind")
        lengths = np.linalg.norm(axes[:_DIMENSIONS], axis=1)
        spanned = lengths > 1e-7 * lengths[0]
        self._mean = centre(training)
        self._basis = (axes[:_DIMENSIONS][spanned] / lengths[spanned, None]).T
        points = self._project(training)
        if len(np.unique(points[:, 0].round(6))) < _CELLS:
            raise Undefined("nearly all images of one set are the same")
        clusters = KMeans(_CELLS, n_init=10, random_state=seed).fit(points)
        self._centres = clusters.cluster_centers_
        self._members = [points[clusters.labels_ == cell] for cell in range(_CELLS)]

    def _project(self, points: Points) -> Points:
        return np.vstack([(points[part] - self._mean) @ self._basis for part in blocks(len(points))])

    def _distances(self, points: Points) -> list[NDArray[np.float64]]:
        """For each cell: from the points in it to their nearest training point there."""
        points = self._project(points)
        cells = nearest(self._centres, points).index
        return [nearest(members, points[cells == cell]).distance for cell, members in enumerate(self._members)]

    def statistic(self, held_out: Points, generated: Points) -> float:
        """The mean Mann-Whitney z-score of generated against held-out distances, weighted by held-out points."""
        scores, weights = [], []
        for usual, tested in zip(self._distances(held_out), self._distances(generated), strict=True):
            if not len(usual):
                raise Undefined("one of its three cells has no held-out image")
            if len(tested) > _FEWEST_IN_CELL:
                scores.append(_mann_whitney_z(tested, usual))
                weights.append(len(usual))
        if not scores:
            raise Undefined(f"none of its three cells has more than {_FEWEST_IN_CELL} images")
        return float(np.average(scores, weights=weights))


def _mann_whitney_z(tested: NDArray[np.float64], usual: NDArray[np.float64]) -> float:
    """Positive if the tested distances tend to be the larger. A tie counts as half a win."""
    usual = np.sort(usual)
    wins = (usual.searchsorted(tested, "left") + usual.searchsorted(tested, "right")).sum() / 2
    pairs = len(usual) * len(tested)
    deviation = np.sqrt(pairs * (len(usual) + len(tested) + 1) / 12)
    return float((wins - pairs / 2 + 0.5) / deviation)
