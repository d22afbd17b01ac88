"""Occam's razor bound, and the search for the integer model on which it is least."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from ggdbayes._certificates import integer_prior
from ggdbayes._certificates.accounting import counting_claim
from ggdbayes._certificates.method import Check, Method
from ggdbayes._certificates.search.fits import feature_limit, starting_fits
from ggdbayes._certificates.search.supports import RIDGE, Columns
from ggdbayes._certificates.split import Split
from ggdbayes._data.inputs import Array
from ggdbayes._model.certified import Claim, Model, Settings
from ggdbayes._model.likelihood import log_loss
from ggdbayes._show.progress import track

NATS_SLACK = 1e-7  # Covers the rounding of log-gamma functions of up to 1e7 features.
PATH_FEATURES = 40  # Beyond this size the charges have always outgrown the gain.
# What the largest weight is rounded to. The last values serve unscaled features.
PRECISIONS = (1, 1.49, 2, 3, 4, 5, 7, 10, 15, 25, 60, 200, 1000, 1e4)
RESCALINGS = (1 / 2, 2 / 3, 3 / 4, 4 / 3, 3 / 2, 2)
STARTS = 6  # Rounded fits, of different sizes, from which the local search runs.
ADDITIONS = 24  # Features tried at each step; a swap tries a third as many.
INTERCEPTS = 20  # Tried on each side of the one that matches the class balance.
BATCH_CELLS = 1_000_000  # Scores held at once.
MOST_STEPS = 200  # A guard only: each step lowers the bound.
# The search trades errors against nats at the bound's own rate. These limits keep that rate
# finite where the bound is near 1, and above 0 where the bound is near the error.
MOST_USEFUL_BOUND, LEAST_ERROR_NATS = 0.9, 0.05
MOST_PAIRED = 12  # Up to this many features, every pair of weights is also changed together.


class Occam(Method):
    """A union bound over integer models, each at its probability under `integer_prior`."""

    noun = "integer scorecard"
    integer = True
    by_class = True

    def search(self, split: Split, settings: Settings, progress: bool) -> list[Model]:
        fits = starting_fits(split.design, settings, PATH_FEATURES, progress)
        most = feature_limit(split.design, settings)
        search = OccamSearch(split, delta=settings.delta, max_features=most)
        starts, cards = search.starts(fits), []
        with track("Searching scorecards", len(starts), show=progress) as advance:
            for start in starts:
                cards.append(search.improve(start))
                advance(1)
        return [Model(search.weights(_least(*cards)))]

    def account(self, split: Split, model: Model, settings: Settings) -> tuple[Claim, ...]:
        parts = integer_prior.model_nats(model.weights, split.fit_intercept)
        charges = {name: value + NATS_SLACK for name, value in parts.items()}
        return (counting_claim(split, model.weights, settings.delta, charges),)

    def conditions(self, model: Model, settings: Settings) -> Iterator[Check]:
        yield "the weights are integers", np.array_equal(model.weights, np.round(model.weights))


@dataclass(frozen=True, eq=False)
class Scorecard:
    """Non-zero integer weights on `support`, with the bound that the search expects."""

    support: Array
    values: Array
    intercept: float
    errors: int
    bound: float


class OccamSearch:
    """Rounds MAP fits, then changes, adds, drops and swaps weights while the bound falls."""

    def __init__(self, split: Split, *, delta: float, max_features: int) -> None:
        X, self._signs = split.bound_data
        self._columns = Columns(X)
        self._n, self._m = len(self._signs), split.n_features
        self._fit_intercept, self._max_features = split.fit_intercept, max_features
        self._confidence = -math.log(delta)
        self._ones = np.arange(self._m, self._m + split.fit_intercept)
        self._positive = self._signs > 0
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
        support, values, k = card.support, card.values, len(card.support)
        if k:
            unit = np.eye(k)
            changes = [values + step * unit for step in (-2, -1, 1, 2)]
            changes += [values * (1 - unit), np.round(np.outer(RESCALINGS, values))]
            yield self._best(support, np.vstack(changes), error_nats)
        if k < self._max_features:
            yield self._with_addition(support, values, card.intercept, ADDITIONS, error_nats)
        if k > 1:
            yield self._best(support, _roundings(self._refit(card)), error_nats)
        for j in np.argsort(np.abs(values), kind="stable"):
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
        rate = min(rates, key=lambda r: log_loss(r * margins).sum())
        wrong = special.expit(-rate * margins)
        return -self._signs * wrong, wrong * (1 - wrong) + 1e-9, float(rate)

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

    def _best(self, support: Array, trials: Array, error_nats: float) -> Scorecard:
        """The best row of `trials`, each with the intercept that is cheapest at this rate."""
        inside = self._columns.take(support)
        batch = max(1, BATCH_CELLS // self._n)
        counted = [
            self._errors(trials[start : start + batch] @ inside.T)
            for start in range(0, len(trials), batch)
        ]
        intercepts, errors = (np.vstack(part) for part in zip(*counted, strict=True))
        size = np.count_nonzero(trials, axis=1)[:, None]
        nats = integer_prior.value_nats(
            size,
            np.abs(trials).sum(axis=1, keepdims=True),
            ~(trials % 2).any(axis=1, keepdims=True),
            intercepts if self._fit_intercept else None,
        )
        nats = nats + integer_prior.size_nats(size) + integer_prior.support_nats(size, self._m)
        chosen = np.arange(len(trials)), np.argmin(errors * error_nats + nats, axis=1)
        intercepts, errors, nats = intercepts[chosen], errors[chosen], nats[chosen]
        tail = np.exp(-np.minimum(nats + self._confidence, 700))
        bounds = special.betainccinv(errors + 1, np.maximum(self._n - errors, 1e-9), tail)
        best = int(np.argmin(np.nan_to_num(bounds, nan=1.0)))
        order = np.argsort(support)
        used = order[trials[best, order] != 0]
        return Scorecard(
            support[used], trials[best, used], intercepts[best], int(errors[best]), bounds[best]
        )

    def _errors(self, scores: Array) -> tuple[Array, Array]:
        """Integer intercepts for each row of `scores`, and the errors that each one leaves."""
        tie = 1e-9  # A score this near 0 may be counted as an error in the end.
        if not self._fit_intercept:
            errors = (scores * self._signs <= tie).sum(axis=1, keepdims=True)
            return np.zeros(errors.shape), errors
        sample = np.sort(-scores[:, :: max(1, self._n // 256)], axis=1)
        low, balanced, high = (
            sample[:, [int(share * (sample.shape[1] - 1))]]
            for share in (0.1, self._positive.mean(), 0.9)
        )
        stride = np.maximum(1, np.round((high - low) / (2 * INTERCEPTS)))
        first, width = np.round(balanced / stride) - INTERCEPTS, 2 * INTERCEPTS + 1

        # A positive row errs at every intercept below its place, a negative one from it on.
        place = (tie * self._signs - scores) / stride - (first - 1)
        place = np.clip(place, 0, width, out=place).astype(np.intp)
        place += (width + 1) * (2 * np.arange(len(scores))[:, None] + self._positive)
        counts = np.bincount(place.ravel(), minlength=2 * len(scores) * (width + 1))
        reached = counts.reshape(len(scores), 2, width + 1).cumsum(axis=2)[:, :, :width]
        errors = reached[:, 0] + self._positive.sum() - reached[:, 1]
        return (first + np.arange(width)) * stride, errors


def _roundings(values: Array) -> Array:
    """Integer vectors near the direction of `values`, and their doubles."""
    rounded = np.round(np.outer(PRECISIONS, values / (np.abs(values).max() or 1.0)))
    return np.vstack([rounded, 2 * rounded[:7]])


def _least(*cards: Scorecard) -> Scorecard:
    return min(cards, key=lambda card: card.bound)


METHOD = Occam()
