"""The evidence in many dimensions, by a ladder of bridges on which the likelihood fades out.

Rung β has the likelihood σ(β·margin). That is the same kind of problem, with X and the intercept's
prior scaled by β, so the same compiled sampler serves every rung. At β = 0 the posterior is the
prior and the evidence is 2^−n. Two rungs differ only through the n margins, so their overlap
depends on the number of rows and not on the number of features.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy import optimize, special

from ggdbayes._base.inputs import Array
from ggdbayes._base.progress import track
from ggdbayes._posterior import export
from ggdbayes._posterior.arviz_adapter import mcse_mean
from ggdbayes._posterior.chains import Draws, Settings
from ggdbayes._posterior.evidence_bridge import LogEvidence, span
from ggdbayes._posterior.evidence_runs import Mixing, attempts, child_seed
from ggdbayes._posterior.memory import check_fits
from ggdbayes._posterior.problem import Problem

STEP_SPREAD = 1.2  # The sd of the log ratio between rungs. Most draws then lie in the overlap.
# Under a wide prior the rows act as walls, and the spread misses the mass beyond them.
LONGEST_STEP = np.log(10)
STEP_TOLERANCE = 1e-3  # In ln β. Any ladder gives a valid estimate, so steps need not be exact.
MOST_RUNGS = 100
WORK_ARRAYS = 4  # About how many arrays of every draw's margins are held at once.
PERCENT = 100


@dataclass(frozen=True)
class Rung:
    """Draws at one β, as their margins y·(x·w + b) with axes (chain, draw, row)."""

    beta: float
    margins: Array
    diverging: Array

    @classmethod
    def of(cls, problem: Problem, beta: float, draws: Draws) -> "Rung":
        sites, diverging = dict(draws.sites), draws.stats["diverging"]
        size = WORK_ARRAYS * diverging.size * len(problem.signs)
        check_fits("the margins of every row and draw", size, "ask for fewer draws")
        if beta and "intercept" in sites:
            sites["intercept"] = sites["intercept"] / beta
        return cls(beta, problem.signs * export.scores(sites, problem.X), diverging)

    def log_likelihood(self, beta: float) -> Array:
        """Of each draw, were it on rung `beta`."""
        return np.asarray(special.log_expit(beta * self.margins).sum(axis=2))

    def log_ratio(self, upper: float, lower: float) -> Array:
        return self.log_likelihood(upper) - self.log_likelihood(lower)

    def next_beta(self) -> float:
        own = self.log_likelihood(self.beta)

        def excess(step: float) -> float:
            return float(np.std(own - self.log_likelihood(self.beta * np.exp(-step))) - STEP_SPREAD)

        if self.beta * np.median(np.abs(self.margins).mean(axis=2)) <= 1 and excess(np.inf) <= 0:
            return 0.0
        step = LONGEST_STEP
        if excess(step) > 0:
            step = optimize.brentq(excess, 0, step, xtol=STEP_TOLERANCE)
        return float(self.beta * np.exp(-max(step, STEP_TOLERANCE)))

    def fault(self, influence: Array) -> str:
        """Whether the chains mixed in what a bridge takes from them."""
        return Mixing.of(influence[..., None], self.diverging).fault


def tempered_evidence(
    problem: Problem, posterior: Draws, settings: Settings, progress: bool
) -> LogEvidence:
    """ln Z(1) = −n·ln 2 + Σ_k ln(Z(β_k)/Z(β_k+1)), with each rung sampled under `settings`.

    A rung enters two bridges, so its two influences are added before its error is taken. Rungs
    are independent runs, and their variances add.
    """
    upper, base = Rung.of(problem, 1.0, posterior), -len(problem.signs) * np.log(2)
    value, variance, fault, influence = base, 0.0, "", np.zeros(upper.diverging.shape)
    top, done = upper.log_likelihood(1.0).mean(), 0
    with track("tempering, per cent", PERCENT, show=progress) as advance:
        for index in range(MOST_RUNGS):
            beta = upper.next_beta()
            at_upper = upper.log_ratio(upper.beta, beta)
            for longer in attempts(replace(settings, seed=child_seed(settings.seed, index))):
                lower = Rung.of(problem, beta, _faded(problem, beta).sample(longer))
                step = span(at_upper, lower.log_ratio(upper.beta, beta))
                if not (trouble := step.fault or lower.fault(step.influence_b)):
                    break
            if step.fault:
                return LogEvidence("tempering", np.nan, np.nan, step.fault)
            fault = fault or trouble or ("" if index else upper.fault(step.influence_a))
            value += step.log_ratio
            variance += _variance_of_mean(influence + step.influence_a)
            upper, influence = lower, step.influence_b
            if beta == 0:
                advance(PERCENT - done)
                error = np.sqrt(variance + _variance_of_mean(influence))
                return LogEvidence.judged("tempering", value, error, fault)
            fallen = (top - lower.log_likelihood(beta).mean()) / max(top - base, 1)
            reached = int(np.clip(PERCENT * fallen, done, PERCENT))
            advance(reached - done)
            done = reached
    return LogEvidence("tempering", np.nan, np.nan, f"it needs more than {MOST_RUNGS} rungs")


def _faded(problem: Problem, beta: float) -> Problem:
    """The problem of rung `beta`. Above 0, its intercept is β times the model's."""
    if beta == 0:
        return replace(problem, mask=np.zeros_like(problem.mask))
    prior: Any = problem.intercept_prior
    if isinstance(prior, dist.Normal):
        prior = dist.Normal(beta * np.float64(prior.loc), beta * np.float64(prior.scale))
    elif prior is not None:
        shrink = dist.transforms.AffineTransform(0.0, beta, domain=prior.support)
        prior = dist.TransformedDistribution(prior, shrink)
    return replace(problem, X=problem.X * beta, intercept_prior=prior)


def _variance_of_mean(values: Array) -> float:
    return mcse_mean(values) ** 2 if np.ptp(values) else 0.0
