"""Maurer's bound with the exact KL, and the search for its best prior, support and Q."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from ggdbayes._certificates.accounting import gibbs_claim
from ggdbayes._certificates.covariates import widening
from ggdbayes._certificates.method import GibbsMethod
from ggdbayes._certificates.search.fits import feature_count, feature_limit, starting_fits
from ggdbayes._certificates.search.objective import Candidate, Sample, SupportObjective
from ggdbayes._certificates.split import Split
from ggdbayes._data.inputs import Array
from ggdbayes._model.certified import Claim, Model, Settings
from ggdbayes._show.progress import track
from ggdbayes._terms.bounds import confidence_nats

PATH_FEATURES = 64  # Beyond this size the KL has always outgrown the gain.
SEARCH_ROWS = 4000  # Beyond this the search runs on a weighted sample, and the polish on all.
SIZE_RATIO = 1.4  # Between the supports taken from the path; the local search fills the gaps.
PATIENCE = 2  # Larger supports tried after the bound has stopped falling.
CONTENDER = 1.06  # A q whose best start is within this factor of the leader gets a local search.
MOST_TRIALS = 40  # Supports that one local search may try.
ROUGH, FINE = 2e-5, 1e-7  # Relative gains at which a descent stops.
DENSE_FROM_Q = 1.0  # From this q up, a Gaussian weight at 0 is so cheap that all may be used.


class Tight(GibbsMethod):
    """Q is Gaussian on a support, and has the prior's shape off it."""

    prior_q = (0.05, 0.1, 0.25, 0.5, 1.0, 2.0)
    greatest_prior_q = 2.0  # The exact error is computed up to here.
    correlates = True

    def search(self, split: Split, settings: Settings, progress: bool) -> list[Model]:
        fits = starting_fits(split.design, settings, PATH_FEATURES, progress)
        with track("Tightening the bound", 2 * len(settings.prior_q), show=progress) as advance:
            return TightSearch(split, settings).search(fits, settings.seed, advance)

    def around(self, split: Split, settings: Settings, centre: Array) -> list[Model]:
        return TightSearch(split, settings).around(centre)

    def account(self, split: Split, model: Model, settings: Settings) -> tuple[Claim, ...]:
        from ggdbayes._terms.divergence import exact_kl

        assert model.prior is not None and model.posterior is not None
        divergence = exact_kl(model.posterior, model.prior)
        confidence = confidence_nats(len(split.rows), settings.delta, maurer=True)
        return (gibbs_claim(split, model.posterior, divergence, confidence, settings),)


class TightSearch:
    """Starts from MAP supports under each prior q, then adds, drops and swaps features.

    The covariates are in every support.
    """

    def __init__(self, split: Split, settings: Settings) -> None:
        self._split, self._prior_q = split, settings.prior_q
        self._max_features = feature_limit(split.design, settings)
        self._may_use_all = self._max_features >= split.n_features - len(split.covariates)
        X, signs = split.bound_data
        n, self._width = X.shape
        self._nats = confidence_nats(n, settings.delta, maurer=True) + math.log(len(self._prior_q))
        self._all = self._sample = Sample(X, signs, np.full(n, 1 / n), n, self._nats)
        self._wider = {q: widening(split, q) for q in self._prior_q}

    def around(self, weights: Array) -> list[Model]:
        """For each prior q, the best Q whose centre is exactly `weights`."""
        found = []
        for q in self._prior_q:
            supports = [self._support(weights)]
            if q >= DENSE_FROM_Q and len(supports[0]) < self._width:
                supports.append(np.arange(self._width))
            for support in supports:
                objective = self._objective(self._all, q, support)
                start = objective.start(weights[support])
                found.append(objective.minimise(start, fixed_centre=True, tol=FINE))
        return [c.model(self._wider[c.q], rescale=False) for c in _contenders(found)]

    def search(self, fits: list[Array], seed: int, advance: Callable[[int], None]) -> list[Model]:
        """The best few models, for the exact bound to choose from. Advances twice for each q."""
        ladder = self._ladder(fits)
        self._thin_rows(ladder[-1], seed)
        leaders = []
        for q in self._prior_q:
            leaders.append(self._climb(q, ladder))
            if q >= DENSE_FROM_Q and self._may_use_all:
                leaders.append(self._fit(q, ladder[-1], np.arange(self._width)))
            advance(1)
        improved = [self._improve(c) for c in _contenders(leaders)]
        polished = [
            self._objective(self._all, c.q, c.support).minimise(c, fixed_centre=False, tol=FINE)
            for c in _contenders(improved)
        ]
        advance(len(self._prior_q))
        return [c.model(self._wider[c.q], rescale=True) for c in _contenders(polished)]

    def _objective(self, sample: Sample, q: float, support: Array) -> SupportObjective:
        return SupportObjective(sample, q, support, self._wider[q][support])

    def _support(self, weights: Array) -> Array:
        return np.union1d(np.flatnonzero(weights), self._split.covariates)

    def _ladder(self, fits: list[Array]) -> list[Array]:
        """Fits of growing size; the last of each size, which is the least shrunk."""
        by_size = {feature_count(self._split.design, fit): fit for fit in fits}
        sizes: list[int] = []
        for size in sorted(by_size):
            if not sizes or size >= SIZE_RATIO * sizes[-1] or size == max(by_size):
                sizes.append(size)
        return [by_size[size] for size in sizes]

    def _thin_rows(self, weights: Array, seed: int) -> None:
        """Sample rows for the search, favouring those that `weights` finds hard."""
        X, signs = self._split.bound_data
        if (n := len(signs)) > 1.5 * SEARCH_ROWS:
            chance = np.sqrt(special.expit(-signs * (X @ weights))) + 0.05
            chance = np.minimum(1, SEARCH_ROWS * chance / chance.sum())
            kept = np.flatnonzero(np.random.default_rng(seed).random(n) < chance)
            share = 1 / chance[kept]
            self._sample = Sample(X[kept], signs[kept], share / share.sum(), n, self._nats)

    def _fit(self, q: float, weights: Array, support: Array) -> Candidate:
        objective = self._objective(self._sample, q, support)
        return objective.minimise(objective.start(weights[support]), fixed_centre=False, tol=ROUGH)

    def _climb(self, q: float, ladder: list[Array]) -> Candidate:
        found: list[Candidate] = []
        for weights in ladder:
            found.append(self._fit(q, weights, self._support(weights)))
            # The first rung may be the constant classifier, which says nothing of the others.
            rest = [c.estimate for c in found[1:]]
            if rest and len(rest) - 1 - int(np.argmin(rest)) >= PATIENCE:
                break
        return min(found, key=lambda c: c.estimate)

    def _improve(self, best: Candidate) -> Candidate:
        if len(best.support) == self._width and best.q == 2:
            return best
        tried = {best.support.tobytes()}
        moves = self._moves(best)
        while len(tried) <= MOST_TRIALS and (start := next(moves, None)) is not None:
            size = np.count_nonzero(start.support < self._split.n_features) - len(
                self._split.covariates
            )
            if start.support.tobytes() in tried or size > self._max_features:
                continue
            tried.add(start.support.tobytes())
            objective = self._objective(self._sample, start.q, start.support)
            trial = objective.minimise(start, fixed_centre=False, tol=ROUGH)
            if trial.estimate < best.estimate * (1 - 10 * ROUGH):
                best, moves = trial, self._moves(trial)
        return best

    def _moves(self, c: Candidate) -> Iterator[Candidate]:
        """Starts on nearby supports, the boldest first."""
        k = len(c.support)
        weakest = np.argsort(np.abs(c.centre) * np.exp(-c.log_sd), kind="stable")
        weakest = weakest[~np.isin(c.support[weakest], self._split.covariates)]
        for count in sorted({k // 4, k // 12, 1} - {0}, reverse=True):
            if count < k:
                yield _without(c, weakest[:count])
            yield from self._additions(c, count, 1 if count > 1 else 2)
        for place in weakest[:3] if k > 1 else []:
            rest = _without(c, np.array([place]))
            yield rest
            yield from self._additions(rest, 1, 3 if k <= 4 else 2)

    def _additions(self, c: Candidate, count: int, choices: int) -> Iterator[Candidate]:
        """`choices` starts, each with `count` of the most promising features added."""
        slope, curvature = self._objective(self._sample, c.q, c.support).row_derivatives(c)
        columns = self._sample.columns
        added, steps = columns.promising(c.support, slope, curvature, count * choices)
        log_sd = -np.log(self._sample.n * (columns.squares[:, added].T @ curvature) + 1e-200) / 2
        for first in range(0, len(added), count):
            new = slice(first, first + count)
            support = np.append(c.support, added[new])
            order = np.argsort(support)
            yield replace(
                c,
                support=support[order],
                centre=np.append(c.centre, steps[new] / math.sqrt(count))[order],
                log_sd=np.append(c.log_sd, log_sd[new])[order],
            )


def _without(c: Candidate, places: Array) -> Candidate:
    support, centre, log_sd = (np.delete(v, places) for v in (c.support, c.centre, c.log_sd))
    return replace(c, support=support, centre=centre, log_sd=log_sd)


def _contenders(candidates: list[Candidate]) -> list[Candidate]:
    ranked = sorted(candidates, key=lambda c: c.estimate)
    return [c for c in ranked[:3] if c.estimate <= CONTENDER * ranked[0].estimate]


METHOD = Tight()
