"""Approximate intervals in which each unit, a row or a whole group, counts once.

An interval is for the mean performance, on new units, of the models that made the predictions. In
a cross-validation those are the folds' models: this is the k-fold test error of Bayle et al.
(2020). Each is the usual interval for independent test units, with its variance multiplied by
`inflation`. docs/benchmarks.md gives their measured coverage.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from scipy import optimize, special

from ggdbayes._base.arrays import Array

LEVEL = 0.95
EDGE = 1e-12  # How near to 0 and 1 the ends of an AUC's interval are sought.
FARTHEST = 1e6  # A root beyond this counts as infinite.

Estimate: TypeAlias = tuple[float, float, float]
"""A value, and the lower and upper ends of its interval."""
UNDEFINED: Estimate = (np.nan, np.nan, np.nan)


def _critical_value(level: float) -> float:
    """The standard errors on each side of a normal interval."""
    return float(special.ndtri((1 + level) / 2))


def inflation(tested: int, trained: Sequence[int]) -> float:
    """Nadeau and Bengio's correction, from the units tested in all and those that each fold fitted.

    Folds test on each other's training rows. So the variance of a mean loss is taken to be
    σ²·(1/tested + 1/trained), in place of σ²/tested. One model's test units need no correction.
    """
    return 1.0 if len(trained) == 1 else 1 + tested / float(np.mean(trained))


def effective_count(units: Array, weights: Array) -> float:
    """Kish's number of independent observations, if the rows of a unit were all alike."""
    totals = np.bincount(units, weights)
    return float(totals.sum() ** 2 / (totals**2).sum())


def wilson_interval(share: float, count: float, level: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion."""
    z = _critical_value(level)
    centre = (count * share + z**2 / 2) / (count + z**2)
    half = z * np.sqrt(count * share * (1 - share) + z**2 / 4) / (count + z**2)
    return float(np.clip(centre - half, 0, share)), float(np.clip(centre + half, share, 1))


def share_with_interval(share: float, variance: float, count: float, level: float) -> Estimate:
    """Wilson's interval, for as many trials as give this variance; or `count` if it is 0."""
    if variance > EDGE and EDGE < share < 1 - EDGE:
        count = share * (1 - share) / variance
    return share, *wilson_interval(share, count, level)


def mean_with_interval(values: Array, inflation: float, level: float) -> Estimate:
    """The mean of the units' values, with Student's interval."""
    mean, count = float(values.mean()), len(values)
    if count < 2:
        return mean, -np.inf, np.inf
    error = values.std(ddof=1) * np.sqrt(inflation / count)
    half = float(special.stdtrit(count - 1, (1 + level) / 2) * error)
    return mean, mean - half, mean + half


def loss_with_interval(losses: Array, miss: float, inflation: float, level: float) -> Estimate:
    """The mean of the units' losses, with Student's interval on a logarithmic scale.

    A small sample often lacks the confident mistakes that dominate a loss. So, as in Agresti and
    Coull's interval, two units are added: one predicted perfectly, and one that loses `miss`.
    """
    mean = float(losses.mean())
    centre, _, upper = mean_with_interval(np.append(losses, [0.0, miss]), inflation, level)
    factor = float(np.exp(upper / centre - 1))
    return mean, min(centre / factor, mean), max(centre * factor, mean)


def auc_variance(auc: float, positives: Array, negatives: Array) -> Array:
    """Hanley and McNeil's variance of an AUC, in Newcombe's form that treats the classes alike."""
    others = (positives + negatives) / 2 - 1
    shape = 1 + others * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    return np.asarray(auc * (1 - auc) * shape / (positives * negatives))


def score_interval(
    value: float, variance: Callable[[float], float], level: float
) -> tuple[float, float]:
    """The values from 0 to 1 that a test with their own variance would not reject."""
    z = _critical_value(level)

    def excess(other: float) -> float:
        return abs(value - other) - z * float(np.sqrt(variance(other)))

    middle = float(np.clip(value, EDGE, 1 - EDGE))
    lower = optimize.brentq(excess, 0, middle) if value > 0 else 0.0
    return lower, optimize.brentq(excess, middle, 1) if value < 1 else 1.0


def root(function: Callable[[float], float], start: float, direction: float) -> float:
    """Where a function changes sign on one side of `start`, or infinity if it never does."""
    sign, step = np.sign(function(start)), 1.0
    if not sign or not direction:
        return start
    while abs(end := start + direction * step) <= 2 * FARTHEST:
        if np.sign(function(end)) != sign:
            return float(optimize.brentq(function, *sorted([start, end])))
        step *= 2
    return direction * np.inf
