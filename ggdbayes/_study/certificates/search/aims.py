"""What the search for a scorecard minimises, and the intercept that suits each aim."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._bounds.classes import class_nats, class_target
from ggdbayes._bounds.split import Split
from ggdbayes._model.certified import Settings

INTERCEPTS = 20  # Tried on each side of the one that matches the class balance.
TIE = 1e-9  # A score this near 0 may be counted as an error in the end.
MOST_NATS = 700  # Beyond this a tail probability underflows.
SPARE_NATS = 1e-5  # Keeps a scorecard that just meets a target from missing it in the account.

Charges: TypeAlias = Callable[[Array | None], Array]
"""Each trial's nats, as (trial, intercept), given its intercepts or None for no integer one."""


class Verdicts(NamedTuple):
    """For each trial: its intercept, its errors, and the value that is to be minimised."""

    intercepts: Array
    errors: Array
    bounds: Array


class Aim(Protocol):
    def judge(self, scores: Array, charges: Charges, error_nats: float) -> Verdicts:
        """Rate `scores` of shape (trial, row). One error is worth about `error_nats` nats."""


def aim_of(split: Split, settings: Settings) -> Aim:
    """The aim that the settings ask for."""
    signs = split.bound_data[1]
    if target := class_target(split, settings):
        return OtherClass(signs, *target, class_nats(settings, {}))
    if settings.per_class:
        return BothClasses(signs, split.fit_intercept, class_nats(settings, {}))
    return AllRows(signs, split.fit_intercept, -math.log(settings.delta))


class AllRows:
    """The bound on the error over all rows."""

    def __init__(self, signs: Array, fit_intercept: bool, confidence: float) -> None:
        self._signs, self._fit_intercept, self._confidence = signs, fit_intercept, confidence
        self._positive = signs > 0

    def judge(self, scores: Array, charges: Charges, error_nats: float) -> Verdicts:
        intercepts, by_class = self._errors(scores)
        errors, nats = by_class.sum(axis=0), charges(intercepts if self._fit_intercept else None)
        chosen = np.arange(len(scores)), np.argmin(errors * error_nats + nats, axis=1)
        bounds = _bounds(errors[chosen], len(self._signs), nats[chosen] + self._confidence)
        return Verdicts(intercepts[chosen], errors[chosen], bounds)

    def _errors(self, scores: Array) -> tuple[Array, Array]:
        """Integer intercepts for each trial, and their errors as (class, trial, intercept)."""
        if not self._fit_intercept:
            wrong = scores * self._signs <= TIE
            errors = np.stack([(wrong & (self._signs == s)).sum(axis=1) for s in (-1, 1)])
            return np.zeros((len(scores), 1)), errors[..., None]
        sample = np.sort(-scores[:, :: max(1, len(self._signs) // 256)], axis=1)
        low, balanced, high = (
            sample[:, [int(share * (sample.shape[1] - 1))]]
            for share in (0.1, self._positive.mean(), 0.9)
        )
        stride = np.maximum(1, np.round((high - low) / (2 * INTERCEPTS)))
        first, width = np.round(balanced / stride) - INTERCEPTS, 2 * INTERCEPTS + 1

        # A positive row errs at every intercept below its place, a negative one from it on.
        place = (TIE * self._signs - scores) / stride - (first - 1)
        place = np.clip(place, 0, width, out=place).astype(np.intp)
        place += (width + 1) * (2 * np.arange(len(scores))[:, None] + self._positive)
        counts = np.bincount(place.ravel(), minlength=2 * len(scores) * (width + 1))
        reached = counts.reshape(len(scores), 2, width + 1).cumsum(axis=2)[:, :, :width]
        errors = np.stack([reached[:, 0], self._positive.sum() - reached[:, 1]])
        return (first + np.arange(width)) * stride, errors


class BothClasses(AllRows):
    """The mean of the two classes' bounds."""

    def judge(self, scores: Array, charges: Charges, error_nats: float) -> Verdicts:
        intercepts, errors = self._errors(scores)
        nats = charges(intercepts if self._fit_intercept else None) + self._confidence
        counts = np.maximum(np.bincount(self._positive, minlength=2), 1)[:, None]
        # The intercept is picked by a closed form that is near the bound, and far quicker.
        p, budget = errors / counts[..., None], nats / counts[..., None]
        rough = p - (1 - p) * np.expm1(-budget - np.sqrt(2 * budget * p / (1 - p + TIE)))
        trials, best = np.arange(len(scores)), np.argmin(rough.sum(axis=0), axis=1)
        errors = errors[:, trials, best]
        bounds = np.where(errors < counts, _bounds(errors, counts, nats[trials, best]), 1.0)
        return Verdicts(intercepts[trials, best], errors.sum(axis=0), bounds.mean(axis=0))


class OtherClass:
    """One class's bound, at the threshold that guarantees the other's target.

    A trial too costly for any threshold to do that gets 1 plus the nats that it has too many.
    """

    def __init__(self, signs: Array, sign: int, target: float, confidence: float) -> None:
        self._sign, self._guarded, self._confidence = sign, signs == sign, confidence
        count = int(self._guarded.sum())
        wrong, right = np.arange(count), count - np.arange(count)
        ways = -math.log(count + 1) - special.betaln(wrong + 1, right + 1)
        chances = ways + wrong * math.log(target) + right * math.log1p(-target)
        tails = np.logaddexp.accumulate(chances)
        self._affordable = -tails - SPARE_NATS  # The nats that each number of errors leaves.

    def judge(self, scores: Array, charges: Charges, error_nats: float) -> Verdicts:
        nats = charges(None)[:, 0] + self._confidence
        allowed = np.searchsorted(-self._affordable, -nats, side="right") - 1
        ours, theirs = (self._sign * scores[:, rows] for rows in (self._guarded, ~self._guarded))
        cuts = np.sort(ours, axis=1)[np.arange(len(scores)), np.maximum(allowed, 0)]
        errors, count = (theirs >= cuts[:, None] - TIE).sum(axis=1), theirs.shape[1]
        bounds = np.where(errors < count, _bounds(errors, count, nats), 1.0)
        bounds = np.where(allowed < 0, 1 + nats - self._affordable[0], bounds)
        return Verdicts(-self._sign * cuts, errors + np.maximum(allowed, 0), bounds)


def _bounds(errors: Array, n: Array | int, nats: Array) -> Array:
    """Binomial tail inversion: quick, and not rounded up."""
    tail = np.exp(-np.minimum(nats, MOST_NATS))
    return np.asarray(special.betainccinv(errors + 1, np.maximum(n - errors, 1e-9), tail))
