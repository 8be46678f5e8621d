"""The 13 embedding metrics, defined as dgm-eval defines them."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from boxvet.metrics.arrays import BadEmbeddings, Points, as_points, centre, principal_axes
from boxvet.metrics.catalogue import EMBEDDING_METRICS, Scores, Undefined
from boxvet.metrics.copying import Cells
from boxvet.metrics.distances import Gaussian, kernel_distance, sliced_wasserstein
from boxvet.metrics.likelihood import feature_likelihood
from boxvet.metrics.neighbours import NEIGHBOURS, Cloud, ball_metrics


def compare(
    real: ArrayLike,
    synthetic: ArrayLike,
    held_out: ArrayLike | None = None,
    seed: int = 0,
    only: Sequence[str] | None = None,
) -> Scores:
    """Score synthetic against real embeddings, one image in each row. `only` names the metrics that are wanted.

    CT and FLS need `held_out`: real images that the generator has not seen. FLS takes each set's first rows.
    """
    return Reference(real, held_out, seed).compare(synthetic, only)


class Reference:
    """The real side of `compare`, which is worked out once for any number of synthetic sets."""

    def __init__(self, real: ArrayLike, held_out: ArrayLike | None = None, seed: int = 0) -> None:
        self._real = as_points(real, "real")
        self._seed = seed
        self._given_held_out = as_points([] if held_out is None else held_out, "held_out", self._real.shape[1])

    def compare(self, synthetic: ArrayLike, only: Sequence[str] | None = None) -> Scores:
        wanted = list(EMBEDDING_METRICS if only is None else only)
        if unknown := set(wanted) - set(EMBEDDING_METRICS):
            raise BadEmbeddings(f"There is no metric {min(unknown)}. There are: {', '.join(EMBEDDING_METRICS)}.")
        real = self._real
        points = as_points(synthetic, "synthetic", real.shape[1])
        scores = Scores()
        if reason := _degenerate(real, "real") or _degenerate(points, "synthetic"):
            scores.leave_out(wanted, reason)
            return scores

        def random() -> np.random.Generator:
            """Afresh for each metric, so that none depends on which others are wanted."""
            return np.random.default_rng(self._seed)

        groups: dict[tuple[str, ...], Callable[[], Sequence[float]]] = {
            ("fd",): lambda: [self._gaussian.frechet(points)],
            ("fd_infinity",): lambda: [self._gaussian.frechet_infinity(points, random())],
            ("kd",): lambda: [kernel_distance(real, points, random())],
            ("precision", "recall", "density", "coverage", "authpct"): lambda: self._ball_metrics(points),
            ("sw_approx",): lambda: [sliced_wasserstein(real, points)],
            ("ct",): lambda: [self._ct(points)],
            ("ct_modified",): lambda: [self._modified_ct(points)],
            ("fls", "fls_overfit"): lambda: feature_likelihood(real, self._held_out, points),
        }
        for names, compute in groups.items():
            if not set(names).isdisjoint(wanted):
                scores.attempt(names, compute)
        for name in scores.keys() - wanted:
            del scores[name]
            scores.reasons.pop(name, None)
        return scores

    @property
    def _held_out(self) -> Points:
        if not len(self._given_held_out):
            raise Undefined("it needs held-out real images")
        return self._given_held_out

    @cached_property
    def _gaussian(self) -> Gaussian:
        return Gaussian(self._real)

    @cached_property
    def _cells(self) -> Cells:
        return Cells(self._real, self._gaussian.axes, self._seed)

    @cached_property
    def _balls(self) -> tuple[Cloud, Points]:
        cloud = Cloud(self._real, centre(self._real))
        return cloud, cloud.own_neighbours()

    def _ball_metrics(self, points: Points) -> list[float]:
        if min(len(self._real), len(points)) <= NEIGHBOURS:
            raise Undefined(f"it needs more than {NEIGHBOURS} images of each kind")
        real_cloud, real_neighbours = self._balls
        return ball_metrics(real_cloud, real_neighbours, Cloud(points, centre(self._real)))

    def _ct(self, points: Points) -> float:
        held_out = self._held_out  # Raises if there are none, before the costly clustering.
        return self._cells.statistic(held_out, points)

    def _modified_ct(self, points: Points) -> float:
        held_out = self._held_out
        return Cells(points, principal_axes(points), self._seed).statistic(held_out, self._real)


def _degenerate(points: Points, kind: str) -> str | None:
    """Why no metric can be worked out for these points, if that is so."""
    if not len(points):
        return f"there is no {kind} image"
    if len(points) == 1:
        return f"there is only one {kind} image"
    if not np.ptp(points, axis=0).any():
        return f"the features of the {kind} images are constant"
    return None
