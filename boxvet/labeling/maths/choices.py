"""A logistic regression that corrects a default, so that it gives sensible chances before it has any evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boxvet.boxes import Floats

# The standard deviation of the prior on each coefficient, for features that span a few units.
_PRIOR_SPREAD = 0.5


class Choices(NamedTuple):
    """Cases that each have the same number of options."""

    defaults: Floats
    """Cases x options: the logits if nothing has been learnt."""
    features: Floats
    """Cases x options x features."""

    @classmethod
    def yes_or_no(cls, default_logits: Floats, features: Floats) -> Choices:
        """Yes is the first option."""
        defaults = np.stack([default_logits, np.zeros_like(default_logits)], axis=1)
        return cls(defaults, np.stack([features, np.zeros_like(features)], axis=1))

    def chances(self, coefficients: Floats | None) -> Floats:
        logits = self.defaults if coefficients is None else self.defaults + self.features @ coefficients
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


class Observed(NamedTuple):
    choices: Choices
    outcomes: Floats
    """Cases x options. A row adds up to 1, or is all 0 for a case to pass over."""
    weight: float


def fit_coefficients(observed: Sequence[Observed]) -> Floats:
    """The most probable coefficients, by Newton's method in a trust region."""
    from scipy.optimize import minimize

    outcomes = np.concatenate([each.weight * each.outcomes for each in observed])
    counts = outcomes.any(axis=1)
    outcomes = outcomes[counts]
    defaults = np.concatenate([each.choices.defaults for each in observed])[counts]
    features = np.concatenate([each.choices.features for each in observed])[counts]
    choices = Choices(defaults, features)
    weights = outcomes.sum(axis=1, keepdims=True)
    feature_count = features.shape[2]
    flat_features = features.reshape(-1, feature_count)

    def loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        chances = choices.chances(coefficients)
        loss = -(outcomes * np.log(chances.clip(min=1e-300))).sum()
        gradient = (weights * chances - outcomes).ravel() @ flat_features
        penalty = coefficients / _PRIOR_SPREAD**2
        return loss + coefficients @ penalty / 2, gradient + penalty

    def hessian(coefficients: Floats) -> Floats:
        chances = choices.chances(coefficients)
        means = np.einsum("no,nof->nf", chances, features)
        second_moments = flat_features.T @ ((weights * chances).reshape(-1, 1) * flat_features)
        return np.asarray(second_moments - means.T @ (weights * means) + np.eye(feature_count) / _PRIOR_SPREAD**2)

    start = np.zeros(feature_count)
    return np.asarray(minimize(loss_and_gradient, start, jac=True, hess=hessian, method="trust-exact", tol=0.01).x)
