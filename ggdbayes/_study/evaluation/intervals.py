"""Approximate 95% intervals in which each unit, a row or a whole group, counts once.

Each is the usual interval for independent test units, with its variance multiplied by `inflation`.
docs/benchmarks.md gives their measured coverage.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from ggdbayes._base.arrays import Array
from ggdbayes._model.families.binomial import log_loss

LEVEL = 0.95
Z = float(special.ndtri((1 + LEVEL) / 2))
EDGE = 1e-12  # How near to 0 and 1 the ends of an AUC's interval are sought.
STEEPEST = 1e6  # A slope beyond this, per standard deviation of the log odds, counts as infinite.


def inflation(tested: float, trained: float) -> float:
    """Nadeau and Bengio's correction, from the units tested in all and those trained on in a fold.

    Folds share their training rows, and test on each other's. So the variance of a mean loss is
    taken to be σ²·(1/tested + 1/trained), in place of σ²/tested.
    """
    return 1 + tested / trained


def effective_count(units: Array, weights: Array) -> float:
    """Kish's number of independent observations, if the rows of a unit were all alike."""
    totals = np.bincount(units, weights)
    return float(totals.sum() ** 2 / (totals**2).sum())


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion."""
    centre = (count * share + Z**2 / 2) / (count + Z**2)
    half = Z * np.sqrt(count * share * (1 - share) + Z**2 / 4) / (count + Z**2)
    return float(np.clip(centre - half, 0, share)), float(np.clip(centre + half, share, 1))


def between_folds_variance(shares: Array, counts: Array) -> float:
    """How much a proportion varies between the folds' models, beyond what their test units explain.

    This is the moment estimate of a random effect's variance.
    """
    if len(shares) < 2:
        return 0.0
    mean = np.average(shares, weights=counts)
    within = np.mean(mean * (1 - mean) / counts)
    return max(float(shares.var(ddof=1) - within), 0.0)


def loss_interval(losses: Array, miss: float, inflation: float) -> tuple[float, float]:
    """Student's interval for the mean of the units' losses, on a logarithmic scale.

    A small sample often lacks the confident mistakes that dominate a loss. So, as in Agresti and
    Coull's interval, two units are imagined: one predicted perfectly, and one that loses `miss`.
    """
    padded, mean = np.append(losses, [0.0, miss]), float(losses.mean())
    spread = padded.std(ddof=1) * np.sqrt(inflation / len(padded)) / padded.mean()
    factor = np.exp(special.stdtrit(len(padded) - 1, (1 + LEVEL) / 2) * spread)
    return min(float(padded.mean() / factor), mean), max(float(padded.mean() * factor), mean)


def auc_variance(auc: float, positives: Array, negatives: Array) -> Array:
    """Hanley and McNeil's variance of an AUC, in Newcombe's form that treats the classes alike."""
    others = (positives + negatives) / 2 - 1
    shape = 1 + others * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    return np.asarray(auc * (1 - auc) * shape / (positives * negatives))


def score_interval(value: float, variance: Callable[[float], float]) -> tuple[float, float]:
    """The values from 0 to 1 that lie within `Z` of their own standard errors of `value`."""

    def excess(other: float) -> float:
        return abs(value - other) - Z * float(np.sqrt(variance(other)))

    middle = float(np.clip(value, EDGE, 1 - EDGE))
    lower = optimize.brentq(excess, 0, middle) if value > 0 else 0.0
    return lower, optimize.brentq(excess, middle, 1) if value < 1 else 1.0


def slope_with_interval(scores: Array, signs: Array, weights: Array) -> tuple[float, float, float]:
    """The slope of a logistic regression of the labels on `scores`, and its profile interval.

    The slope and one end are infinite if the scores separate the classes.
    """
    scale = scores.std()
    x, positive = (scores - scores.mean()) / scale, signs > 0

    def intercept(slope: float) -> float:
        def residual(value: float) -> float:
            return float(weights @ (signs * special.expit(-signs * (slope * x + value))))

        reach = abs(slope) * np.abs(x).max() + np.log(len(x) / weights.min()) + 1
        return float(optimize.brentq(residual, -reach, reach))

    def loss(slope: float) -> float:
        return float(weights @ log_loss(signs * (slope * x + intercept(slope))))

    def gradient(slope: float) -> float:
        margins = signs * (slope * x + intercept(slope))
        return -float(weights @ (signs * x * special.expit(-margins)))

    if x[positive].min() >= x[~positive].max():
        best = np.inf
    elif x[positive].max() <= x[~positive].min():
        best = -np.inf
    else:
        best = _crossing(gradient, 0.0, -np.sign(gradient(0.0)))
    inside = float(np.clip(best, -STEEPEST, STEEPEST))
    allowed = loss(inside) + Z**2 / 2
    lower, upper = (_crossing(lambda s: loss(s) - allowed, inside, way) for way in (-1, 1))
    return best / scale, lower / scale, upper / scale


def _crossing(function: Callable[[float], float], start: float, direction: float) -> float:
    """Where a function changes sign on one side of `start`, or infinity if it never does."""
    sign, step = np.sign(function(start)), 1.0
    if not sign or not direction:
        return start
    while abs(end := start + direction * step) <= 2 * STEEPEST:
        if np.sign(function(end)) != sign:
            return float(optimize.brentq(function, *sorted([start, end])))
        step *= 2
    return direction * np.inf
