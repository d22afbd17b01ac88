"""Simulation-based calibration of `sample_posterior` (Talts et al. 2018).

Parameters are drawn from the prior by SciPy, and labels from the model. If the sampler is right,
the rank of each true value among the posterior draws is uniform. The table gives chi-square
p-values for that. Each control fits a prior that is not the true one, and should fail.
"""

import argparse
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist
from common import print_header, print_row
from scipy import special, stats

import ggdbayes as gb

DRAWS, BINS = 39, 8  # 40 possible ranks, 5 to a bin.
Q_RANGE, FIXED_Q = (0.4, 2.0), 0.5
LOG_LAM_MEAN, LOG_LAM_SD, FIXED_LAM = 0.7, 0.4, 2.0
INTERCEPT_SD = 1.0
QUANTITIES = ("q", "lam", "first weight", "largest weight size", "intercept", "log-likelihood")


class Case(NamedTuple):
    name: str
    rows: int
    features: int
    infer_q: bool
    infer_lam: bool
    thin: int  # Enough to make the draws nearly independent, as the ranks need.
    log_lam_error: float = 0.0
    true_norm_scale: float | None = None  # If given, the fit has the default prior.


CASES = (
    Case("Gibbs, tall, lam inferred", 60, 5, False, True, 16),
    Case("Gibbs, wide, lam inferred", 15, 30, False, True, 16),
    Case("NUTS, q inferred", 40, 5, True, False, 4),
    Case("NUTS, q and lam inferred", 40, 5, True, True, 4),
    Case("Control: wrong prior on lam", 60, 5, False, True, 16, log_lam_error=0.4),
    Case("Default prior, tall", 120, 5, True, True, 8, true_norm_scale=5.0),
    Case("Default prior, wide", 15, 30, True, True, 16, true_norm_scale=5.0),
    Case("Default norm, q = 0.5, wide", 15, 30, False, True, 16, true_norm_scale=5.0),
    Case("Control: wrong prior on the norm", 15, 30, True, True, 16, true_norm_scale=2.5),
)


def quantities(X, signs, q, lam, coef, intercept) -> list:
    """`QUANTITIES` of one set of parameters, or of an array of them."""
    margins = signs * (coef @ X.T + np.expand_dims(intercept, -1))
    likelihood = special.log_expit(margins).sum(axis=-1)
    return [q, lam, coef[..., 0], np.abs(coef).max(axis=-1), intercept, likelihood]


def draw_parameters(case: Case, rng: np.random.Generator) -> tuple[float, float, np.ndarray]:
    """q, lam and the weights."""
    if case.true_norm_scale is None:
        q = rng.uniform(*Q_RANGE) if case.infer_q else FIXED_Q
        lam = rng.lognormal(LOG_LAM_MEAN, LOG_LAM_SD) if case.infer_lam else FIXED_LAM
        return q, lam, stats.gennorm(q, scale=lam ** (-1 / q)).rvs(case.features, rng)
    q = stats.loguniform(0.02, 2).rvs(random_state=rng) if case.infer_q else FIXED_Q
    direction = stats.gennorm(q).rvs(case.features, rng)
    scale = abs(rng.normal(0, case.true_norm_scale)) / np.linalg.norm(direction)
    return q, scale**-q, scale * direction


def simulate_ranks(case: Case, rng: np.random.Generator) -> list[float]:
    """The rank of each true quantity among the draws, or NaN for one that is fixed."""
    X, signs = rng.normal(size=(case.rows, case.features)), np.ones(case.rows)
    while len(set(signs)) == 1:  # Selecting on the labels alone leaves the posterior unchanged.
        q, lam, coef = draw_parameters(case, rng)
        intercept = rng.normal(0, INTERCEPT_SD)
        signs = np.sign(X @ coef + intercept + rng.logistic(size=case.rows))
    lam_prior = dist.LogNormal(LOG_LAM_MEAN + case.log_lam_error, LOG_LAM_SD)
    q_prior = dist.Uniform(*Q_RANGE)
    if case.true_norm_scale is not None:
        q_prior = lam_prior = None
    fit = gb.sample_posterior(
        X,
        signs,
        q=q_prior if case.infer_q else q,
        lam=lam_prior if case.infer_lam else lam,
        intercept_prior=dist.Normal(0.0, INTERCEPT_SD),
        chains=1,
        draws=DRAWS,
        warmup=60,
        thin=case.thin,
        seed=int(rng.integers(2**32)),
        progress=False,
    )
    drawn = quantities(X, signs, fit.q, fit.lam, fit.coef, fit.intercept)
    truths = quantities(X, signs, q, lam, coef, intercept)
    return [np.sum(d < t) if np.ndim(d) else np.nan for d, t in zip(drawn, truths, strict=True)]


def uniformity(ranks: np.ndarray) -> str:
    if np.isnan(ranks).any():
        return "fixed"
    counts = np.bincount(ranks.astype(int) * BINS // (DRAWS + 1), minlength=BINS)
    return f"{stats.chisquare(counts).pvalue:.2g}"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--runs", type=int, default=200, help="simulated data sets for each case")
    options.add_argument("--only", default="", help="run the cases whose names hold this text")
    args = options.parse_args()
    print_header("Case", *QUANTITIES)
    for number, case in enumerate(CASES):
        if args.only not in case.name:
            continue
        rng = np.random.default_rng(number)
        ranks = np.array([simulate_ranks(case, rng) for _ in range(args.runs)], dtype=float)
        print_row(case.name, *map(uniformity, ranks.T))


if __name__ == "__main__":
    main()
