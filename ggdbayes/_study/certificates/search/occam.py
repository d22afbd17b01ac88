"""The search for the integer model on which Occam's bound is least."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._base.progress import track
from ggdbayes._bounds import integer_prior
from ggdbayes._bounds.classes import (
    require_class_rows,
    with_threshold,
)
from ggdbayes._bounds.methods import OCCAM
from ggdbayes._bounds.split import Split
from ggdbayes._model.certified import Model, Settings
from ggdbayes._model.families.binomial import log_loss
from ggdbayes._study.certificates.search.aims import Verdicts, aim_of
from ggdbayes._study.certificates.search.fits import feature_limit, starting_fits
from ggdbayes._study.certificates.search.supports import RIDGE, Columns

# The sizes and counts below are rules of thumb. They affect speed and tightness, never validity.
PATH_FEATURES = 40  # Beyond this size the charges have always outgrown the gain.
# What the largest weight is rounded to. The last values serve unscaled features.
PRECISIONS = (1, 1.49, 2, 3, 4, 5, 7, 10, 15, 25, 60, 200, 1000, 1e4)
RESCALINGS = (1 / 2, 2 / 3, 3 / 4, 4 / 3, 3 / 2, 2)
STARTS = 6  # Rounded fits, of different sizes, from which the local search runs.
ADDITIONS = 24  # Features tried at each step; a swap tries a third as many.
BATCH_CELLS = 1_000_000  # Scores held at once.
MOST_STEPS = 200  # A guard only: each step lowers the bound.
# The search trades errors against nats at the bound's own rate. These limits keep that rate
# finite where the bound is near 1, and above 0 where the bound is near the error.
MOST_USEFUL_BOUND, LEAST_ERROR_NATS = 0.9, 0.05
MOST_PAIRED = 12  # Up to this many features, every pair of weights is also changed together.


def search(split: Split, settings: Settings, progress: bool) -> list[Model]:
    """The best scorecard that a local search finds from rounded MAP fits."""
    require_class_rows(split, settings, OCCAM.charges(split, _simplest(split), settings))
    fits = starting_fits(split.design, settings, PATH_FEATURES, progress)
    local = OccamSearch(split, settings)
    starts, cards = local.starts(fits), []
    with track("Searching scorecards", len(starts), show=progress) as advance:
        for start in starts:
            cards.append(local.improve(start))
            advance(1)
    weights = local.weights(_least(*cards))
    charges = OCCAM.charges(split, weights, settings)
    require_class_rows(split, settings, charges)
    return [Model(with_threshold(split, weights, settings, charges))]


def _covariate_blocks(split: Split) -> list[Array]:
    """The indices of each covariate's weights. A text covariate has one for each level."""
    sources = split.design.encoder.sources[split.covariates]
    return [split.covariates[sources == source] for source in np.unique(sources)]


def _simplest(split: Split) -> Array:
    """A cheapest scorecard but for a constant: a weight of 1 on each covariate, or on a feature."""
    weights = np.zeros(split.n_features + split.fit_intercept)
    weights[[block[0] for block in _covariate_blocks(split)] or 0] = 1
    return weights


@dataclass(frozen=True, eq=False)
class Scorecard:
    """Non-zero integer weights on `support`, with the bound that the search expects."""

    support: Array
    values: Array
    intercept: float
    errors: int
    bound: float


class OccamSearch:
    """Rounds MAP fits, then changes, adds, drops and swaps weights while the bound falls.

    Every card has a non-zero weight on each covariate, or on some level of it.
    """

    def __init__(self, split: Split, settings: Settings) -> None:
        X, self._signs = split.bound_data
        self._columns, self._aim = Columns(X), aim_of(split, settings)
        self._n, self._m = len(self._signs), split.n_features
        self._fit_intercept = split.fit_intercept
        self._max_features = feature_limit(split.design, settings)
        self._ones = np.arange(self._m, self._m + split.fit_intercept)
        self._row_weights = np.ones(self._n)
        if settings.per_class:
            _, place, counts = np.unique(self._signs, return_inverse=True, return_counts=True)
            self._row_weights = counts.mean() / counts[place]
        self._covariates, self._blocks = split.covariates, _covariate_blocks(split)
        self._trends = X.T @ (self._signs - self._signs.mean())
        self._improved: dict[tuple[bytes, bytes], Scorecard] = {}
        self._empty = self._best(np.zeros(0, int), np.zeros((1, 0)), 1.0)

    def starts(self, fits: list[Array]) -> list[Scorecard]:
        """The empty model, and the best rounding of the fits at each of the best few sizes."""
        by_size: dict[int, Scorecard] = {}
        for fit in fits:
            support = np.flatnonzero(fit[: self._m])
            if len(support):
                card = self._best(support, _roundings(fit[support]), 2.0)
                by_size[len(support)] = _least(card, by_size.get(len(support), card))
        ranked = sorted(by_size.values(), key=lambda card: card.bound)
        return [self._empty, *ranked[:STARTS]]

    def improve(self, card: Scorecard) -> Scorecard:
        """A local minimum of the bound."""
        trail = []
        for _ in range(MOST_STEPS):
            key = (card.support.tobytes(), card.values.tobytes())
            if key in self._improved:
                card = self._improved[key]
                break
            trail.append(key)
            better = next((c for c in self._neighbours(card) if c.bound < card.bound), None)
            if better is None:
                break
            card = better
        self._improved.update(dict.fromkeys(trail, card))
        return card

    def weights(self, card: Scorecard) -> Array:
        """The card as weights over all columns."""
        weights = np.zeros(self._m + self._fit_intercept)
        weights[card.support], weights[self._ones] = card.values, card.intercept
        return weights

    def _neighbours(self, card: Scorecard) -> Iterator[Scorecard]:
        """The best card of each kind of move, cheapest kind first."""
        p = (card.errors + 0.5) / (self._n + 1)
        u = min(max(card.bound, p), MOST_USEFUL_BOUND)
        error_nats = max(math.log(u * (1 - p) / (p * (1 - u))), LEAST_ERROR_NATS)
        support, (values,) = self._with_covariates(card.support, card.values[None])
        k, chosen = len(support), ~np.isin(support, self._covariates)
        if k:
            unit = np.eye(k)
            changes = [values + step * unit for step in (-2, -1, 1, 2)]
            changes += [values * (1 - unit), np.round(np.outer(RESCALINGS, values))]
            yield self._best(support, np.vstack(changes), error_nats)
        if chosen.sum() < self._max_features:
            yield self._with_addition(support, values, card.intercept, ADDITIONS, error_nats)
        if k > 1:
            yield self._best(card.support, _roundings(self._refit(card)), error_nats)
        for j in np.argsort(np.abs(values), kind="stable"):
            if not chosen[j]:
                continue
            rest = np.delete(support, j), np.delete(values, j)
            yield self._with_addition(*rest, card.intercept, ADDITIONS // min(k, 3), error_nats)
        if 1 < k <= MOST_PAIRED:
            first, second = np.triu_indices(k, 1)
            pairs = [values + a * unit[first] + b * unit[second] for a in (-1, 1) for b in (-1, 1)]
            yield self._best(support, np.vstack(pairs), error_nats)

    def _logistic(self, scores: Array) -> tuple[Array, Array, float]:
        """Slope and curvature of the logistic loss at the temperature that suits `scores`."""
        margins = self._signs * scores
        rates = 2.0 ** np.arange(-1, 5) / (np.abs(margins).mean() or 1.0)
        rate = min(rates, key=lambda r: (self._row_weights * log_loss(r * margins)).sum())
        wrong = special.expit(-rate * margins)
        slope = self._row_weights * wrong
        return -self._signs * slope, slope * (1 - wrong) + 1e-9, float(rate)

    def _refit(self, card: Scorecard) -> Array:
        """The card's weights after one damped Newton step on the logistic loss."""
        inside = self._columns.take(np.append(card.support, self._ones))
        weights = np.append(card.values, [card.intercept] * self._fit_intercept)
        slope, curvature, rate = self._logistic(inside @ weights)
        hessian = inside.T @ (inside * curvature[:, None])
        hessian += np.diag(RIDGE * np.diag(hessian) + 1e-300)
        stepped = weights - np.linalg.solve(hessian, inside.T @ slope) / rate
        return np.asarray(stepped[: len(card.support)])

    def _with_addition(
        self, support: Array, values: Array, intercept: float, count: int, error_nats: float
    ) -> Scorecard:
        scores = self._columns.take(support) @ values + (intercept if len(support) else 0.0)
        slope, curvature, rate = self._logistic(scores)
        added, steps = self._columns.promising(
            np.append(support, self._ones), slope, curvature, count
        )
        if len(added) == 0:
            return self._empty
        trials = []
        for place, step in enumerate(steps / rate):
            sizes = np.round(np.clip(abs(step) * np.array([0.5, 1, 2]), 1, PRECISIONS[-1]))
            for size in {1.0, 2.0, *sizes} | (set() if len(support) else {3.0, 4.0}):
                trial = np.append(values, np.zeros(len(added)))
                trial[len(values) + place] = math.copysign(size, step)
                trials.append(trial)
        return self._best(np.append(support, added), np.array(trials), error_nats)

    def _with_covariates(self, support: Array, trials: Array) -> tuple[Array, Array]:
        """The trials over every covariate too. One that a trial lacks gets ±1, as its trend is."""
        absent = self._covariates[~np.isin(self._covariates, support)]
        support = np.append(support, absent)
        trials = np.hstack([trials, np.zeros((len(trials), len(absent)))])
        for block in self._blocks:
            lacking = ~trials[:, np.isin(support, block)].any(axis=1)
            lead = block[np.argmax(np.abs(self._trends[block]))]
            trials[lacking, np.argmax(support == lead)] = math.copysign(1, self._trends[lead])
        return support, trials

    def _best(self, support: Array, trials: Array, error_nats: float) -> Scorecard:
        """The best row of `trials`, each with the intercept that is cheapest at this rate."""
        support, trials = self._with_covariates(support, trials)
        inside, chosen = self._columns.take(support), ~np.isin(support, self._covariates)
        batch = max(1, BATCH_CELLS // self._n)
        judged = [
            self._judge(trials[start : start + batch], inside, chosen, error_nats)
            for start in range(0, len(trials), batch)
        ]
        intercepts, errors, bounds = (np.concatenate(part) for part in zip(*judged, strict=True))
        best = int(np.argmin(np.nan_to_num(bounds, nan=1.0)))
        order = np.argsort(support)
        used = order[trials[best, order] != 0]
        return Scorecard(
            support[used], trials[best, used], intercepts[best], int(errors[best]), bounds[best]
        )

    def _judge(self, trials: Array, inside: Array, chosen: Array, error_nats: float) -> Verdicts:
        size, used = (np.count_nonzero(trials[:, at], axis=1)[:, None] for at in (chosen, ~chosen))
        total, kept = np.abs(trials).sum(axis=1, keepdims=True), len(self._covariates)
        all_even = ~(trials % 2).any(axis=1, keepdims=True)

        def charges(intercepts: Array | None) -> Array:
            nats = integer_prior.value_nats(size, total, all_even, intercepts, kept, used)
            nats = nats + integer_prior.size_nats(size)
            return nats + integer_prior.support_nats(size, self._m - kept)

        return self._aim.judge(trials @ inside.T, charges, error_nats)


def _roundings(values: Array) -> Array:
    """Integer vectors near the direction of `values`, and their doubles."""
    rounded = np.round(np.outer(PRECISIONS, values / (np.abs(values).max() or 1.0)))
    return np.vstack([rounded, 2 * rounded[:7]])


def _least(*cards: Scorecard) -> Scorecard:
    return min(cards, key=lambda card: card.bound)
