"""What the checks take from the Bayesian posterior: its own terms, and two fits to its draws."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import joblib
import numpy as np
from scipy import linalg, special

from ggdbayes._base.arrays import Array
from ggdbayes._base.memory import blocks
from ggdbayes._bounds.split import signs_of
from ggdbayes._bounds.terms.divergence import correlated_kl
from ggdbayes._bounds.terms.margins import clt_errors
from ggdbayes._bounds.terms.multivariate import Gaussian
from ggdbayes._bounds.terms.sampled import draw_scores
from ggdbayes._ggd.characteristic import MOST_Q
from ggdbayes._ggd.fitting import LEAST_FITTED_Q, best_log_scale, fit_sorted
from ggdbayes._model.coordinates import Coordinates
from ggdbayes._model.padded_draws import by_column, held_part
from ggdbayes._study.checks.tables import Record
from ggdbayes._study.checks.terms import score_moments

if TYPE_CHECKING:
    from ggdbayes._data.design import Design
    from ggdbayes._sampler.result import Posterior

# The fit passes over the draws hundreds of times, so a wide posterior is thinned to about this
# many numbers, though never to fewer draws than pin each q to about a tenth.
FIT_VALUES, LEAST_FIT_DRAWS = 2_000_000, 500
WORK_ARRAYS = 8  # About how many copies of a block of draws the fit holds at once.
# The exact error builds a table for each distinct q, so a fitted q is rounded in its logarithm to
# this step, which is far below its sampling error.
Q_STEP = 0.02
# With fewer draws for each weight, noise in their covariance adds over 0.025 nats a weight to a KL.
DRAWS_PER_WEIGHT = 10


class Scored(NamedTuple):
    """The draws on the rows.

    `rates` are the draws' error rates and `group_rates` the same with each group counted once,
    both as (chain, draw). `gaussian` is each row's error under the correlated Gaussian.
    """

    rates: Array
    group_rates: Array
    gaussian: Array


def score_draws(design: "Design", posterior: "Posterior") -> Scored:
    """A Gaussian's error needs only each row's mean score and its variance."""
    coef, intercept, signs = posterior.coef, posterior.predictor.intercept, signs_of(design)
    rates, group_rates = [], []
    for scores in draw_scores(design.X, coef, intercept):
        wrong = signs * scores <= 0
        rates.append(wrong.mean(axis=1))
        group_rates.append(np.average(wrong, axis=1, weights=design.group_weights))
    mean, sd = score_moments(draw_scores(design.X, coef, intercept))
    return Scored(
        np.concatenate(rates).reshape(coef.shape[:2]),
        np.concatenate(group_rates).reshape(coef.shape[:2]),
        clt_errors(signs * mean, sd),
    )


def reference_record(term: str, value: float, mcse: float, delta: float) -> Record:
    """A row of the table for the draws themselves, with a normal interval."""
    ends = value + special.ndtri(delta / 2) * mcse * np.array([1, -1])
    lower, upper = np.clip(ends, 0, 1 if term == "error" else np.inf)
    record = {"sampled": value, "lower": lower, "upper": upper, "mcse": mcse}
    return {"Q": "draws", "term": term, **record, "verdict": "reference"}


def _weights(posterior: "Posterior") -> Array:
    """The draws as (draw, weight) in float64, with any intercept last."""
    parts = [posterior.coef.reshape(-1, posterior.coef.shape[-1])]
    if posterior.intercept is not None:
        parts.append(posterior.intercept.reshape(-1, 1))
    return np.hstack(parts, dtype=np.float64)


def fitted_product(posterior: "Posterior") -> Coordinates | None:
    """A GGD for each weight, by maximum likelihood; None if some weight never moved."""
    width = len(held_part(posterior.coef)[0]) + (posterior.intercept is not None)
    step = max(1, posterior.coef[..., 0].size // max(FIT_VALUES // width, LEAST_FIT_DRAWS))

    def fit(draws: Array) -> Array:
        flat = draws.reshape(draws.shape[0] * draws.shape[1], -1)[::step]
        parts = blocks(flat.shape[1], WORK_ARRAYS * len(flat))
        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            return np.hstack(list(pool.map(fit_block, (flat[:, part] for part in parts))))

    def fit_block(flat: Array) -> Array:
        samples = np.sort(np.ascontiguousarray(flat.T, dtype=float))
        if (samples[:, 0] == samples[:, -1]).any():
            return np.full((3, len(samples)), np.nan)
        loc, _, q = fit_sorted(samples, None, (LEAST_FITTED_Q, MOST_Q))
        rounded = MOST_Q * np.exp(Q_STEP * np.round(np.log(q / MOST_Q) / Q_STEP))
        q = np.maximum(rounded, LEAST_FITTED_Q)
        return np.array([loc, best_log_scale(samples, loc, q), q])

    sites = [draws for draws in (posterior.coef, posterior.intercept) if draws is not None]
    found = np.hstack([by_column(x, fit, lambda fill: (0, fill.log_scale, fill.q)) for x in sites])
    return Coordinates(*found) if (found[2] > 0).all() else None


def gaussian_kl(posterior: "Posterior", P: Coordinates) -> float | None:
    """The correlated Gaussian's exact KL, if the draws are enough to fix its covariance."""
    if posterior.coef[..., 0].size < DRAWS_PER_WEIGHT * len(P.loc):
        return None
    flat = _weights(posterior)
    try:
        factor = linalg.cholesky(np.atleast_2d(np.cov(flat.T, bias=True)), lower=True)
    except linalg.LinAlgError:
        return None
    return correlated_kl(Gaussian(flat.mean(axis=0), factor), P).value
