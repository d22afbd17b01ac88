"""The evidence in many dimensions, by a ladder of bridges from the prior up to the posterior.

On a rung, row i has a strength s_i in [0, 1] and the likelihood σ(s_i·margin_i). One compiled
sampler serves every rung. With all strengths 0 the posterior is the prior and the evidence is 2^−n,
where n counts a group of rows once. Two rungs differ only through the margins, so their overlap
does not depend on the number of features.

Raising all strengths together is the shortest way up, but is safe only for a log-concave prior.
Under a heavy tail, or a prior on lam, a weak rung has two modes: weights that have grown by 1/s
and fit, and weights that have not. Chains stay in one, every bridge looks sound, and the sum is
wrong by many nats. So there the rows enter a few at a time, and those already in hold the scale.
"""

from dataclasses import dataclass, replace

import numpy as np
import numpyro.distributions as dist
from scipy import optimize, special

from ggdbayes._base.arrays import Array
from ggdbayes._base.memory import check_fits
from ggdbayes._base.progress import track
from ggdbayes._model.families.binomial import Binomial, log_loss
from ggdbayes._sampler.arviz_adapter import error_of_mean
from ggdbayes._sampler.chains import Settings
from ggdbayes._sampler.evidence.bridge import BridgeEstimate, LogEvidence, optimal_bridge
from ggdbayes._sampler.runs import Mixing, attempts, child_seed
from ggdbayes._sampler.target import Target

STEP_SHARE = 0.2  # A step goes as far as leaves this share of a rung's draws effective.
STEP_TOLERANCE = 1e-3  # In ln strength. Any ladder is valid, so steps need not be exact.
BLOCK_SHARE = 0.1  # The rows that enter together, as a share of those already in.
MOST_RUNGS = 300
MOST_JUMP = 5.0  # Standard errors by which two rungs may disagree. A ladder makes many such tests.
ROUNDING = 1e-12  # Relative. Rungs with no Monte Carlo error may still differ by this much.
WORK_ARRAYS = 6  # About how many arrays of every draw's margins are held at once.


@dataclass(frozen=True)
class Rung:
    """Draws at one set of strengths, as their margins y·(x·w + b) with axes (chain, draw, row).

    `weights` multiply the rows' log-likelihoods.
    """

    strengths: Array
    margins: Array
    diverging: Array
    weights: Array

    @classmethod
    def sample(cls, target: Target, strengths: Array, settings: Settings) -> "Rung":
        size = WORK_ARRAYS * settings.chains * settings.draws * len(strengths)
        check_fits("the margins of every row and draw", size, "ask for fewer draws")
        signs, weights = target.family
        draws = replace(target, family=Binomial(signs * strengths, weights)).sample(settings)
        return cls(strengths, signs * target.scores(draws), draws.diverging, weights)

    def log_likelihood(self, strengths: Array) -> Array:
        """Of each draw, were it on the rung with these strengths."""
        return np.asarray(-log_loss(strengths * self.margins) @ self.weights)

    def log_ratio(self, upper: Array, lower: Array) -> Array:
        """Of each draw's likelihood under two sets of strengths."""
        rows = np.flatnonzero(upper != lower)
        margins = self.margins[..., rows]
        by_row = log_loss(lower[rows] * margins) - log_loss(upper[rows] * margins)
        return np.asarray(by_row @ self.weights[rows])

    def next_strengths(self, blocks: list[Array]) -> Array:
        """As many more whole blocks as these draws can reach, or else part of the way into one."""

        def spare_ess(strengths: Array) -> float:
            weights = special.softmax(self.log_ratio(strengths, self.strengths))
            return float(1 / np.square(weights).sum() / weights.size - STEP_SHARE)

        reached, waiting = self.strengths, [rows for rows in blocks if self.strengths[rows[0]] < 1]
        for rows in waiting:
            if spare_ess(further := _with(reached, rows, 1.0)) < 0:
                break
            reached = further
        if reached is not self.strengths:
            return reached
        rows = waiting[0]
        least = max(reached[rows[0]], np.finfo(float).tiny)
        log_strength = optimize.brentq(
            lambda x: spare_ess(_with(reached, rows, np.exp(x))),
            np.log(least),
            0,
            xtol=STEP_TOLERANCE,
        )
        return _with(reached, rows, np.exp(log_strength))

    def fault(self, influence: Array) -> str:
        """Whether the chains mixed in what a bridge takes from them, and in how well they fit."""
        fit = self.log_likelihood(self.strengths)
        return Mixing.of(np.dstack([influence, fit - fit.max()]), self.diverging).fault


def tempered_evidence(target: Target, settings: Settings, progress: bool) -> LogEvidence:
    """ln Z = −n·ln 2 + Σ_k ln(Z_k+1/Z_k), with each rung sampled under `settings`.

    A run that enters two bridges has its two influences added before its error is taken. Runs
    are independent, and their variances add.
    """
    count, blocks = len(target.signs), _blocks(target, settings.seed)

    def sample(strengths: Array, length: Settings, *path: int) -> Rung:
        return Rung.sample(target, strengths, replace(length, seed=child_seed(length.seed, *path)))

    lower = sample(np.zeros(count), settings)
    value, variance, influence = -lower.weights.sum() * np.log(2), 0.0, np.zeros(1)
    with track("Tempering, rows", count, show=progress) as advance:
        for index in range(MOST_RUNGS):
            for attempt, length in enumerate(attempts(settings)):
                if attempt:
                    variance, influence = variance + _variance_of_mean(influence), np.zeros(1)
                    lower = sample(lower.strengths, length, index, attempt, 0)
                upper = sample(lower.next_strengths(blocks), length, index, attempt, 1)
                step, fault = bridge(upper, lower)
                if not fault:
                    break
            else:
                return LogEvidence("tempering", np.nan, np.nan, fault)
            value += step.log_ratio
            variance += _variance_of_mean(influence + step.influence_b)
            advance(int(upper.strengths.sum()) - int(lower.strengths.sum()))
            lower, influence = upper, step.influence_a
            if upper.strengths.min() == 1:
                error = np.sqrt(variance + _variance_of_mean(influence))
                return LogEvidence.judged("tempering", value, error, "")
    return LogEvidence("tempering", np.nan, np.nan, f"it needs more than {MOST_RUNGS} rungs")


def bridge(upper: Rung, lower: Rung) -> tuple[BridgeEstimate, str]:
    """The bridge between two rungs, and why it cannot be trusted, or ""."""
    step = optimal_bridge(
        *(rung.log_ratio(upper.strengths, lower.strengths) for rung in (upper, lower))
    )
    if fault := step.fault or upper.fault(step.influence_a) or lower.fault(step.influence_b):
        return step, fault
    # Weighted by the bridge, both rungs sample one density, so their mean fit must agree.
    means, variance = [], 0.0
    for rung, weights in ((upper, 1 - step.influence_a), (lower, 1 + step.influence_b)):
        fit = rung.log_likelihood(upper.strengths)
        means.append(np.average(fit, weights=weights))
        variance += _variance_of_mean(weights * (fit - means[-1]))
    agree = np.isclose(means[0], means[1], rtol=ROUNDING, atol=MOST_JUMP * np.sqrt(variance))
    return step, "" if agree else "the chains of two rungs are in different modes"


def _blocks(target: Target, seed: int) -> list[Array]:
    """The rows, in the groups and the order in which they enter."""
    order = np.random.default_rng([seed, 4]).permutation(len(target.signs))
    q, lam, intercept = target.prior.q, target.prior.lam, target.prior.intercept
    log_concave = isinstance(q, float | int) and isinstance(lam, float | int) and q >= 1
    if log_concave and isinstance(intercept, dist.Normal | None):
        return [order]
    ends = [0]
    while (end := ends[-1] + max(int(BLOCK_SHARE * ends[-1]), 1)) < len(order):
        ends.append(end)
    return np.split(order, ends[1:])


def _with(strengths: Array, rows: Array, strength: float) -> Array:
    changed = strengths.copy()
    changed[rows] = strength
    return changed


def _variance_of_mean(values: Array) -> float:
    return error_of_mean(values) ** 2
