"""The Gibbs error: exact, by the paper's eq. (3), and by sampling."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ggdbayes._base.errors import InputError
from ggdbayes._data.frames import warn_if_reordered
from ggdbayes._data.inputs import (
    Array,
    Matrix,
    check_choice,
    check_count,
    check_delta,
    check_matrix,
    check_seed,
    check_signs,
)
from ggdbayes._distribution.characteristic import LEAST_Q, MOST_Q
from ggdbayes._distribution.formulas import log_sd
from ggdbayes._model.coordinates import Coordinates
from ggdbayes._show.progress import track
from ggdbayes._terms.bounds import binomial_inverse
from ggdbayes._terms.coordinates import check_columns, draw_blocks, draw_noise, require_in_range
from ggdbayes._terms.estimate import DRAWS, Estimate
from ggdbayes._terms.inversion import FAR, upper_tails
from ggdbayes._terms.margins import EPSILON, log_row_norms, signed_margins

if TYPE_CHECKING:
    import pandas as pd

METHODS = {"exact": "exact", "clt": "by eq. (3), an approximation", "sampled": "sampled"}
# Covers the logarithms that carry a row's noise and margin, which can each reach 745.
LOG_ROUNDING = 1e-12
MOST_LOG = 700  # The exponential of anything smaller in size is a normal float64.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GibbsError(Estimate):
    """The result of `gibbs_error`: an `Estimate` whose `value` is the mean of `per_row`."""

    per_row: Array

    def _headline(self) -> str:
        return self._sentence("Gibbs error, averaged over the rows", METHODS, "rigorous")

    def to_frame(self) -> "pd.DataFrame":
        """Each row's probability of being misclassified."""
        import pandas as pd

        return pd.DataFrame({"row": np.arange(len(self.per_row)), "error": self.per_row})


def clt_errors(margins: Array, noise_sd: Array) -> Array:
    """Eq. (3) for each row: Φ(−margin/noise_sd). An approximation, exact only at q = 2.

    A row without noise errs unless its margin is positive.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(noise_sd > 0, special.ndtr(-margins / noise_sd), margins <= 0)


def margins_in_sds(X: Matrix, margins: Array, Q: Coordinates) -> tuple[Array, Array]:
    """Each row's margin in standard deviations of its noise, and whether it has any noise."""
    log_noise = log_row_norms(X, log_sd(Q.q, Q.log_scale))
    noisy = np.isfinite(log_noise)
    log_ratio = _log_sizes(margins) - np.where(noisy, log_noise, 0)
    return np.sign(margins) * np.exp(np.clip(log_ratio, -FAR, FAR)), noisy


def _log_sizes(margins: Array) -> Array:
    """ln|margin|, with a stand-in of 0 where the margin is 0."""
    return np.log(np.abs(np.where(margins == 0, 1, margins)))


def clt_gibbs_error(X: Matrix, signs: Array, Q: Coordinates) -> GibbsError:
    """Eq. (3), averaged over the rows. An approximation, which must never enter a bound."""
    margins = signed_margins(X, signs, Q.loc)[0]
    per_row = clt_errors(*margins_in_sds(X, margins, Q))
    return GibbsError(value=float(per_row.mean()), method="clt", per_row=per_row)


def exact_gibbs_error(
    X: Matrix, signs: Array, Q: Coordinates, progress: bool = False
) -> GibbsError:
    """The mean of P(y_i·w·x_i ≤ 0) for w ~ Q, exact to within its `numerical_error`."""
    require_in_range("Q", Q)
    outside = (Q.q < LEAST_Q) | (Q.q > MOST_Q)
    if outside.any():
        raise InputError(
            f"the exact Gibbs error needs Q's q from {LEAST_Q:g} to {MOST_Q:g}, not "
            f'{Q.q[outside][0]}; use method="sampled"'
        )
    margins, rounding = signed_margins(X, signs, Q.loc)
    with track("Exact Gibbs error", X.shape[0] * X.shape[1], show=progress) as advance:
        tails, errors = upper_tails(X, _log_sizes(margins), Q.q, Q.log_scale, advance)
    per_row = np.where(margins > 0, tails, 1 - tails)
    tied = np.flatnonzero(margins == 0)
    per_row[tied] = np.where((X[tied] != 0).sum(axis=1) > 0, 0.5, 1.0)
    # The noise is symmetric and unimodal, so its density at M is at most 1/(2M): a relative
    # error in the margin, or in the noise, moves the tail by less than itself.
    error = np.mean(errors + rounding) + LOG_ROUNDING + EPSILON * X.shape[1]
    return GibbsError(
        value=float(per_row.mean()), method="exact", numerical_error=float(error), per_row=per_row
    )


def sampled_gibbs_error(
    X: Matrix, signs: Array, Q: Coordinates, draws: int, delta: float, seed: int, progress: bool
) -> GibbsError:
    """The Gibbs error of `draws` weight vectors, with a rigorous interval of level 1 − delta."""
    rng = np.random.default_rng(seed)
    rows = X.shape[0]
    # Noise is kept apart from the centre, which would swallow it if tiny, and in units of the
    # widest coordinate, so that it cannot overflow.
    unit = np.max(Q.log_scale + np.log1p(1 / Q.q) / Q.q)
    margins = signed_margins(X, signs, Q.loc)[0]
    margins = np.sign(margins) * np.exp(np.clip(_log_sizes(margins) - unit, -MOST_LOG, MOST_LOG))
    by_row, failures, squares = np.zeros(rows), 0, 0.0
    with track("Sampling the Gibbs error", draws, show=progress) as advance:
        for size in draw_blocks(draws, max(X.shape)):
            uniform, log_size = draw_noise(rng, Q.q, size)
            noise = X @ (uniform * np.exp(log_size + (Q.log_scale - unit))).T
            noise *= signs[:, None]
            wrong = noise <= -margins[:, None]
            by_row += np.count_nonzero(wrong, axis=1)
            squares += np.sum((np.count_nonzero(wrong, axis=0) / rows) ** 2)
            failures += int(wrong[rng.integers(rows, size=size), np.arange(size)].sum())
            advance(size)
    value = float(by_row.mean() / draws)
    return GibbsError(
        value=value,
        method="sampled",
        lower=min(value, 1 - binomial_inverse(draws - failures, draws, math.log(delta / 2))),
        upper=max(value, binomial_inverse(failures, draws, math.log(delta / 2))),
        standard_error=float(np.sqrt(max(squares / draws - value**2, 0) / (draws - 1))),
        draws=draws,
        delta=delta,
        per_row=by_row / draws,
    )


def gibbs_error(
    X: Any,
    y: Any,
    Q: Any,
    *,
    method: str = "exact",
    draws: int = DRAWS,
    delta: float = 0.05,
    seed: int = 0,
    progress: bool = True,
) -> GibbsError:
    """The mean over the rows of P(y_i·w·x_i ≤ 0), for weights w drawn from Q.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        Used as given. For an intercept, add a column of ones.
    y : array
        −1/+1 or 0/1. One class is enough.
    Q : GGD
        Broadcasts to one coordinate for each column of X.
    method : {"exact", "clt", "sampled"}
        "exact" inverts the characteristic function of each row's score, for q from 0.05 to 2.
        The true value is within `numerical_error` of `value`.

        "clt" is the paper's eq. (3), which takes each score to be Gaussian. It is an
        approximation that can be too low by any factor, so never put it in a bound.

        "sampled" scores `draws` weight vectors on every row, for any q. Each vector is also one
        binomial trial, on a row of its own chosen at random, and inverting the binomial tails
        gives `lower` and `upper`. They are rigorous: each fails with probability at most
        `delta`/2, provided that Q was not chosen with the same draws. `standard_error` is
        approximate, and often much smaller because it uses every row.
    draws, delta, seed
        For "sampled" only.
    progress : bool
        Whether long work reports to standard error.

    Returns
    -------
    GibbsError
        With `value`, `per_row` and `numerical_error`, and the interval if sampled.
    """
    method = check_choice("method", method, METHODS)
    draws, delta, seed = check_count("draws", draws, 2), check_delta(delta), check_seed(seed)
    warn_if_reordered("y", y, X)
    X = check_matrix(X)
    signs = check_signs(y, X.shape[0])
    coordinates = check_columns("Q", Q, X.shape[1])
    if method == "exact":
        return exact_gibbs_error(X, signs, coordinates, progress)
    if method == "sampled":
        return sampled_gibbs_error(X, signs, coordinates, draws, delta, seed, progress)
    return clt_gibbs_error(X, signs, coordinates)
