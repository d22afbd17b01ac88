"""The evidence in many dimensions, by a ladder of bridges on which the features fade out.

Rung β is the model with the likelihood σ(y·(β·x·w + b)), which is the same problem with X scaled.
At β = 0 the weights drop out, and the evidence is an integral over the intercept. Two rungs differ
only through the scores x·w, so their overlap depends on the number of rows, not of features.
"""

from dataclasses import dataclass, replace

import jax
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
MOST_RUNGS = 100
STEP_TOLERANCE = 1e-3  # In ln β. Any ladder gives a valid estimate, so steps need not be exact.
GRID_REACH, GRID_POINTS = 40, 20_001  # The intercept's integral: posterior sds each way, and nodes.
PERCENT = 100


@dataclass(frozen=True)
class Rung:
    """Draws at one β: y·(x·w) as (chain, draw, row), and the intercept as (chain, draw)."""

    beta: float
    margins: Array
    intercept: Array
    signs: Array
    diverging: Array

    @classmethod
    def of(cls, problem: Problem, beta: float, draws: Draws) -> "Rung":
        diverging = draws.stats["diverging"]
        check_fits(
            "the scores of every draw",
            4 * diverging.size * len(problem.signs),
            "ask for fewer draws",
        )
        margins = problem.signs * export.scores({"coef": draws.sites["coef"]}, problem.X)
        intercept = draws.sites.get("intercept", np.zeros(diverging.shape))
        return cls(beta, margins, intercept, problem.signs, diverging)

    def log_likelihood(self, beta: float) -> Array:
        """Of each draw, were it on rung `beta`."""
        margins = beta * self.margins + self.intercept[..., None] * self.signs
        return np.asarray(special.log_expit(margins).sum(axis=2))

    def fault(self) -> str:
        """Judged on what the bridges to the rungs on either side depend on."""
        own = self.log_likelihood(self.beta)
        slope = own - self.log_likelihood(self.beta / 2)
        return Mixing.of(np.stack([slope, self.intercept], axis=2), self.diverging).fault

    def next_beta(self) -> float:
        own = self.log_likelihood(self.beta)

        def excess(beta: float) -> float:
            return float(np.std(own - self.log_likelihood(beta)) - STEP_SPREAD)

        if self.beta * np.median(np.abs(self.margins).mean(axis=2)) <= 1 and excess(0) <= 0:
            return 0.0
        step = LONGEST_STEP
        if excess(self.beta * np.exp(-step)) > 0:
            step = optimize.brentq(
                lambda s: excess(self.beta * np.exp(-s)), 0, step, xtol=STEP_TOLERANCE
            )
        return float(self.beta * np.exp(-max(step, STEP_TOLERANCE)))


def tempered_evidence(
    problem: Problem, posterior: Draws, settings: Settings, progress: bool
) -> LogEvidence:
    """ln Z(1) = ln Z(0) + Σ ln(Z(β_k)/Z(β_k+1)), with each rung sampled under `settings`.

    A rung enters two bridges, so its two influences are added before its error is taken. Rungs
    are independent runs, and their variances add.
    """
    upper = Rung.of(problem, 1.0, posterior)
    value, variance, fault = 0.0, 0.0, upper.fault()
    influence = np.zeros(upper.diverging.shape)
    top, done = upper.log_likelihood(1.0).mean(), 0
    fall = max(top - _log_null_likelihood(problem), 1)
    with track("tempering, per cent", PERCENT, show=progress) as advance:
        for index in range(MOST_RUNGS):
            seeded = replace(settings, seed=child_seed(settings.seed, index))
            lower, trouble = _sample_rung(problem, upper.next_beta(), seeded)
            a, b = (
                r.log_likelihood(upper.beta) - r.log_likelihood(lower.beta) for r in (upper, lower)
            )
            step = span(a, b)
            if step.fault:
                return LogEvidence("tempering", np.nan, np.nan, step.fault)
            value += step.log_ratio
            variance += _variance_of_mean(influence + step.influence_a)
            upper, influence, fault = lower, step.influence_b, fault or trouble
            fallen = (top - lower.log_likelihood(lower.beta).mean()) / fall
            reached = int(np.clip(PERCENT * fallen, done, PERCENT)) if lower.beta else PERCENT
            advance(reached - done)
            done = reached
            if lower.beta == 0:
                value += _log_evidence_without_features(problem, lower.intercept)
                error = np.sqrt(variance + _variance_of_mean(influence))
                return LogEvidence.judged("tempering", value, error, fault)
    return LogEvidence("tempering", np.nan, np.nan, f"it needs more than {MOST_RUNGS} rungs")


def _sample_rung(problem: Problem, beta: float, first: Settings) -> tuple[Rung, str]:
    faded = replace(problem, X=problem.X * beta)
    for settings in attempts(first):
        rung = Rung.of(problem, beta, faded.sample(settings))
        if not (fault := rung.fault()):
            break
    return rung, fault


def _variance_of_mean(values: Array) -> float:
    return mcse_mean(values) ** 2 if np.ptp(values) else 0.0


def _log_null_likelihood(problem: Problem) -> float:
    """The best log-likelihood without features."""
    share = 0.5 if problem.intercept_prior is None else np.mean(problem.signs > 0)
    return float(-len(problem.signs) * (special.entr(share) + special.entr(1 - share)))


def _log_evidence_without_features(problem: Problem, intercepts: Array) -> float:
    """ln ∫ p(b)·σ(b)^k·σ(−b)^(n − k) db by the trapezoid rule, around the draws of b."""
    prior, positives = problem.intercept_prior, np.sum(problem.signs > 0)
    if prior is None:
        return _log_null_likelihood(problem)
    with jax.enable_x64(True):
        transform = dist.biject_to(prior.support)
        drawn = np.asarray(transform.inv(intercepts))
        free = drawn.mean() + drawn.std() * np.linspace(-GRID_REACH, GRID_REACH, GRID_POINTS)
        b = np.asarray(transform(free))
        log_prior = np.asarray(prior.log_prob(b) + transform.log_abs_det_jacobian(free, b))
    negatives = len(problem.signs) - positives
    terms = log_prior + positives * special.log_expit(b) + negatives * special.log_expit(-b)
    return float(special.logsumexp(terms[~np.isnan(terms)]) + np.log(free[1] - free[0]))
