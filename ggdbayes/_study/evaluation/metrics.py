"""From out-of-fold predictions to measures of performance, and to their curves."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import special
from sklearn import metrics

from ggdbayes._base.arrays import Array
from ggdbayes._study.evaluation import intervals

MEASURES = ("error", "sensitivity", "specificity", "auc", "log_loss", "brier", "calibration_slope")
LEAST_CHANCE = float(np.finfo(float).eps)  # Where scikit-learn's log loss clips probabilities.
LEAST_SPREAD = 1e-6  # Log odds that differ by less than this are the same prediction.
UNITS_A_BIN, MOST_BINS = 12, 10  # A bin's share of positives is then known to about ±0.25.

Estimate: TypeAlias = tuple[float, float, float]
"""A value, and the lower and upper ends of its interval."""
UNDEFINED: Estimate = (np.nan, np.nan, np.nan)


class Stratum(NamedTuple):
    """Predictions that are ranked against each other, and the weight of the pairs among them."""

    entries: Array
    pairs: float
    ordered: float


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """One entry for each time that a row was tested.

    Attributes
    ----------
    rows, folds, units
        The row, the fold, and the row's group, or the row again if there are no groups.
    positive, predicted
        Whether the row's label is the positive one, and whether the model said so.
    scores, probabilities
        What ranks the rows; and the positive class's probability, or NaN if the model gives none.
    inflation
        The factor on every variance, because the folds are not independent.
    """

    rows: Array
    folds: Array
    units: Array
    positive: Array
    predicted: Array
    scores: Array
    probabilities: Array
    inflation: float

    @cached_property
    def weights(self) -> Array:
        """Each entry's share of its unit."""
        return np.asarray(1 / np.bincount(self.units)[self.units])

    @property
    def has_probabilities(self) -> bool:
        return not np.isnan(self.probabilities).any()

    @cached_property
    def within_folds(self) -> list[Stratum]:
        """The folds that hold a positive and a negative row of different units.

        Scores of different folds come from different models. A fold with more positives leaves
        fewer to train on and so gets lower scores, which biases a pooled AUC below one half.
        """
        strata = (self._stratum(np.flatnonzero(self.folds == k)) for k in np.unique(self.folds))
        return [stratum for stratum in strata if stratum is not None]

    @cached_property
    def strata(self) -> list[Stratum]:
        """`within_folds`, or all predictions together if there is none, as in leave-one-out."""
        if self.within_folds:
            return self.within_folds
        pooled = self._stratum(np.arange(len(self.rows)))
        return [] if pooled is None else [pooled]

    def effective_count(self, entries: Array) -> float:
        """How many independent units some of the entries amount to."""
        return intervals.effective_count(self.units[entries], self.weights[entries])

    def _stratum(self, entries: Array) -> Stratum | None:
        """Pairs within one unit are left out: two new rows come from different subjects."""
        units, positive = self.units[entries], self.positive[entries]
        if positive.all() or not positive.any() or (units == units[0]).all():
            return None
        pairs, ordered = self._pairs(entries)
        for unit in np.intersect1d(units[positive], units[~positive]):
            own_pairs, own_ordered = self._pairs(entries[units == unit])
            pairs, ordered = pairs - own_pairs, ordered - own_ordered
        return Stratum(entries, pairs, ordered)

    def _pairs(self, entries: Array) -> tuple[float, float]:
        """The weight of the (positive, negative) pairs, and of those in the right order."""
        positive, weights = self.positive[entries], self.weights[entries]
        pairs = float(weights[positive].sum() * weights[~positive].sum())
        auc = metrics.roc_auc_score(positive, self.scores[entries], sample_weight=weights)
        return pairs, pairs * float(auc)


def measure(tested: OutOfFold) -> pd.DataFrame:
    """Every one of `MEASURES`, with its interval. One that is not defined is NaN."""
    wrong, everything = tested.predicted != tested.positive, np.ones(len(tested.rows), bool)
    estimates = [
        _share(tested, wrong, everything),
        _class_share(tested, ~wrong, tested.positive),
        _class_share(tested, ~wrong, ~tested.positive),
        _auc(tested),
        *(_losses(tested) if tested.has_probabilities else [UNDEFINED] * 2),
        _calibration_slope(tested),
    ]
    index = pd.Index(MEASURES, name="measure")
    return pd.DataFrame(estimates, index, columns=["value", "lower", "upper"])


def _share(tested: OutOfFold, hits: Array, among: Array) -> Estimate:
    share = float(np.average(hits[among], weights=tested.weights[among]))
    count = tested.effective_count(among) / tested.inflation
    return share, *intervals.wilson_interval(share, count)


def _class_share(tested: OutOfFold, hits: Array, among: Array) -> Estimate:
    """A sensitivity or a specificity, whose interval allows for a threshold that moves.

    A weak model may name one class in one fold and the other in the next. The model that is fitted
    to every row is then one more such draw, and far from their mean.
    """
    share, lower, upper = _share(tested, hits, among)
    parts = [among & (tested.folds == k) for k in np.unique(tested.folds[among])]
    shares = np.array([np.average(hits[part], weights=tested.weights[part]) for part in parts])
    counts = np.array([tested.effective_count(part) for part in parts])
    extra = intervals.Z * np.sqrt(intervals.between_folds_variance(shares, counts))
    below, above = np.hypot([share - lower, upper - share], extra)
    return share, max(share - below, 0.0), min(share + above, 1.0)


def _auc(tested: OutOfFold) -> Estimate:
    """The share of pairs that are in the right order, over all strata."""
    if not (strata := tested.strata):
        return UNDEFINED
    pairs = np.array([stratum.pairs for stratum in strata])
    auc = float(np.clip(round(sum(s.ordered for s in strata) / pairs.sum(), 12), 0, 1))
    positives, negatives = (
        np.array([tested.effective_count(s.entries[side[s.entries]]) for s in strata])
        for side in (tested.positive, ~tested.positive)
    )
    # Strata are independent only if they share no unit, so repeated tests add nothing.
    met = np.concatenate([np.unique(tested.units[s.entries]) for s in strata])
    factors = tested.inflation * (pairs / pairs.sum()) ** 2 * len(met) / len(np.unique(met))
    return auc, *intervals.score_interval(
        auc, lambda other: float(factors @ intervals.auc_variance(other, positives, negatives))
    )


def _losses(tested: OutOfFold) -> tuple[Estimate, Estimate]:
    """The log loss and the Brier score."""
    positive, probabilities, weights = tested.positive, tested.probabilities, tested.weights
    chances = np.where(positive, probabilities, 1 - probabilities)
    units = np.unique(tested.units, return_inverse=True)[1]
    logs = np.bincount(units, weights * -np.log(np.maximum(chances, LEAST_CHANCE)))
    squares = np.bincount(units, weights * (1 - chances) ** 2)
    log_loss = metrics.log_loss(positive, probabilities, sample_weight=weights)
    brier = metrics.brier_score_loss(positive, probabilities, sample_weight=weights)
    # The imagined mistake is as sure as the typical correct prediction, or as n rows can justify.
    miss = max(np.log(len(logs)), -np.log(max(1 - np.median(chances), LEAST_CHANCE)))
    lower, upper = intervals.loss_interval(squares, 1.0, tested.inflation)
    return (
        (float(log_loss), *intervals.loss_interval(logs, miss, tested.inflation)),
        (float(brier), lower, min(upper, 1.0)),
    )


def _calibration_slope(tested: OutOfFold) -> Estimate:
    if not tested.has_probabilities:
        return UNDEFINED
    log_odds = special.logit(np.clip(tested.probabilities, LEAST_CHANCE, 1 - LEAST_CHANCE))
    # Differences between folds alone come from how the folds were drawn, and not from the rows.
    if all(np.ptp(log_odds[stratum.entries]) < LEAST_SPREAD for stratum in tested.strata):
        return UNDEFINED
    signs = np.where(tested.positive, 1.0, -1.0)
    return intervals.slope_with_interval(log_odds, signs, tested.weights / tested.inflation)


def roc_curve(tested: OutOfFold) -> pd.DataFrame:
    """The strata's ROC curves, averaged at each false positive rate with the AUC's weights."""
    curves = [
        metrics.roc_curve(
            tested.positive[s.entries],
            tested.scores[s.entries],
            sample_weight=tested.weights[s.entries],
        )[:2]
        for s in tested.strata
    ]
    corners = np.unique(np.concatenate([[0.0, 1.0], *(false for false, _ in curves)]))
    # A curve is vertical at a corner, so it is read just before and just after each one.
    rates = np.column_stack([np.nextafter(corners, -1), corners]).ravel()
    heights = [np.interp(rates, x, y, left=0) for x, y in curves] or [rates * np.nan]
    mean = np.average(heights, axis=0, weights=[s.pairs for s in tested.strata] or None)
    return pd.DataFrame({"false_positive_rate": np.repeat(corners, 2), "sensitivity": mean})


def calibration_curve(tested: OutOfFold) -> pd.DataFrame:
    """In bins of about equal size, the mean probability and the share that were positive."""
    columns = ["predicted", "observed", "lower", "upper", "rows"]
    if not tested.has_probabilities:
        return pd.DataFrame(columns=columns)
    count = int(np.clip(len(np.unique(tested.units)) // UNITS_A_BIN, 2, MOST_BINS))
    edges = np.quantile(tested.probabilities, np.arange(1, count) / count)
    bins = np.searchsorted(edges, tested.probabilities)
    rows = []
    for among in (bins == k for k in np.unique(bins)):
        predicted = np.average(tested.probabilities[among], weights=tested.weights[among])
        size = len(np.unique(tested.rows[among]))
        rows.append((predicted, *_share(tested, tested.positive, among), size))
    return pd.DataFrame(rows, columns=columns)
