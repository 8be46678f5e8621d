"""The feature likelihood score FLS of Jiralerspong et al. (2023)."""

import numpy as np
from numpy.typing import NDArray

from boxvet.metrics.arrays import Points, blocks
from boxvet.metrics.catalogue import Undefined
from boxvet.metrics.neighbours import Cloud

_MOST_POINTS = 10_000
# Adam's learning rate at each step. It stops short of the optimum, so any other schedule would change the score.
_RATES = (0.5,) * 50 + (0.05,) * 50
_FIRST_DECAY, _SECOND_DECAY, _EPSILON = 0.9, 0.999, 1e-8
_LOG_VARIANCES = (-100, 20)
# Smaller weights change nothing, and denormal numbers are slow.
_LEAST_LOG_WEIGHT = -60
_ROWS_IN_CACHE = 128


def feature_likelihood(real: Points, held_out: Points, synthetic: Points) -> tuple[float, float]:
    """The score and the percentage of overfitted Gaussians. Each set's first points are used."""
    from scipy.special import logsumexp

    count = min(_MOST_POINTS, len(real) // 2, len(held_out), len(synthetic))
    if count < 2:
        raise Undefined("it needs at least 4 real and 2 held-out images")
    joined = np.vstack([real[: 2 * count], held_out[:count], synthetic[:count]], dtype=synthetic.dtype)
    joined = joined[:, np.ptp(joined, axis=0) > 0]
    dimensions = joined.shape[1]
    if not dimensions:
        raise Undefined("the images that it takes are all the same")
    joined -= joined.mean(axis=0)
    joined /= joined.std(axis=0, ddof=1)
    training, baseline, testing, generated = (Cloud(part, np.zeros(dimensions)) for part in np.split(joined, 4))

    def table(points: Cloud, centres: Cloud) -> Points:
        return points.distances(slice(None), centres, slice(None)).clip(min=0)

    def totals(distances: Points, log_variances: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """The mixture's mean log-likelihood, and each Gaussian's total, both up to a constant."""
        mean = 0.0
        each = np.full(count, -np.inf)
        for part in blocks(count):
            densities = -0.5 * (distances[part] * np.exp(-log_variances) + dimensions * log_variances)
            mean += logsumexp(densities, axis=1).sum() / count
            each = np.logaddexp(each, logsumexp(densities, axis=0))
        return mean, each

    baseline_log_variances = _fit(table(training, baseline), dimensions)
    usual, _ = totals(table(testing, baseline), baseline_log_variances)
    to_training = table(training, generated)
    log_variances = _fit(to_training, dimensions)
    _, on_training = totals(to_training, log_variances)
    achieved, on_testing = totals(table(testing, generated), log_variances)
    exponent = min(2 * (achieved - usual) / dimensions, 700)  # Much more would overflow.
    overfitted_share = (on_training > on_testing).mean()
    return 100 * np.exp(exponent), 100 * overfitted_share - 50


def _fit(distances: Points, dimensions: int) -> NDArray[np.float64]:
    """The log-variance of a Gaussian at each column's point, such that the rows' points are likely."""
    log_variances, first_moment, second_moment = np.zeros((3, distances.shape[1]))
    for step, rate in enumerate(_RATES, start=1):
        half_precisions = 0.5 * np.exp(-log_variances)
        gradient = np.zeros_like(log_variances)
        for part in blocks(len(distances), _ROWS_IN_CACHE):
            scaled = distances[part] * half_precisions
            weights = -0.5 * dimensions * log_variances - scaled
            weights -= weights.max(axis=1, keepdims=True)
            np.exp(np.maximum(weights, _LEAST_LOG_WEIGHT, out=weights), out=weights)
            shares = 1 / weights.sum(axis=1)
            scaled -= 0.5 * dimensions
            gradient -= shares @ (weights * scaled) / len(distances)
        first_moment += (1 - _FIRST_DECAY) * (gradient - first_moment)
        second_moment += (1 - _SECOND_DECAY) * (gradient**2 - second_moment)
        unbiased_first = first_moment / (1 - _FIRST_DECAY**step)
        unbiased_second = second_moment / (1 - _SECOND_DECAY**step)
        move = unbiased_first / (np.sqrt(unbiased_second) + _EPSILON)
        log_variances = np.clip(log_variances - rate * move, *_LOG_VARIANCES)
    return log_variances
