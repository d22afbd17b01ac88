"""The Gibbs error: exact, by the paper's eq. (3), and by sampling."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ggdbayes._base.arguments import check_choice, check_count, check_delta, check_seed
from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError
from ggdbayes._base.progress import track
from ggdbayes._bounds.terms.bounds import binomial_inverse
from ggdbayes._bounds.terms.coordinates import (
    check_analytic,
    draw_blocks,
    draw_noise,
    is_product,
    known_shape,
    require_distribution,
    require_in_range,
)
from ggdbayes._bounds.terms.estimate import DRAWS, Estimate
from ggdbayes._bounds.terms.inversion import FAR, upper_tails, upper_tails_by_width
from ggdbayes._bounds.terms.margins import EPSILON, clt_errors, log_row_norms, signed_margins
from ggdbayes._bounds.terms.multivariate import Gaussian, score_log_sds
from ggdbayes._bounds.terms.tracers import is_traced
from ggdbayes._data.frames import warn_if_reordered
from ggdbayes._data.inputs import check_matrix, check_signs
from ggdbayes._data.matrices import used_columns
from ggdbayes._ggd.characteristic import LEAST_Q, MOST_Q, STEP
from ggdbayes._ggd.formulas import log_sd
from ggdbayes._model.coordinates import Coordinates
from ggdbayes._model.predictor import Predictor, linear_scores, reached

if TYPE_CHECKING:
    import pandas as pd

METHODS = {"exact": "exact", "clt": "by eq. (3), an approximation", "sampled": "sampled"}
# Covers the logarithms that carry a row's noise and margin, which can each reach 745.
LOG_ROUNDING = 1e-12
MOST_LOG = 700  # The exponential of anything smaller in size is a normal float64.
BATCHES = 20  # Runs of consecutive draws whose means give a standard error, over all chains.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GibbsError(Estimate):
    """The result of `gibbs_error`: an `Estimate` whose `value` is the mean of `per_row`."""

    per_row: Array

    def _headline(self) -> str:
        interval = "approximate" if self.method == "draws" else "rigorous"
        methods = METHODS | {"draws": "of the given draws"}
        return self._sentence("Gibbs error, averaged over the rows", methods, interval)

    def to_frame(self) -> "pd.DataFrame":
        """Each row's probability of being misclassified."""
        import pandas as pd

        return pd.DataFrame({"row": np.arange(len(self.per_row)), "error": self.per_row})


def _in_sds(margins: Array, log_noise: Array) -> tuple[Array, Array]:
    noisy = np.isfinite(log_noise)
    log_ratio = _log_sizes(margins) - np.where(noisy, log_noise, 0)
    return np.sign(margins) * np.exp(np.clip(log_ratio, -FAR, FAR)), noisy


def margins_in_sds(X: Matrix, margins: Array, Q: Coordinates) -> tuple[Array, Array]:
    """Each row's margin in standard deviations of its noise, and whether it has any noise."""
    return _in_sds(margins, log_row_norms(X, log_sd(Q.q, Q.log_scale)))


def _log_sizes(margins: Array) -> Array:
    """ln|margin|, with a stand-in of 0 where the margin is 0."""
    return np.log(np.abs(np.where(margins == 0, 1, margins)))


def clt_gibbs_error(X: Matrix, signs: Array, Q: Coordinates) -> GibbsError:
    """Eq. (3), averaged over the rows. An approximation, which must never enter a bound."""
    margins = signed_margins(X, signs, Q.loc)[0]
    per_row = clt_errors(*margins_in_sds(X, margins, Q))
    return GibbsError(value=float(per_row.mean()), method="clt", per_row=per_row)


def _from_tails(X: Matrix, margins: Array, tails: Array) -> Array:
    """Each row's error, given the chance that its noise exceeds the size of its margin."""
    per_row = np.where(margins > 0, tails, 1 - tails)
    tied = np.flatnonzero(margins == 0)
    per_row[..., tied] = np.where((X[tied] != 0).sum(axis=1) > 0, 0.5, 1.0)
    return per_row


def errors_by_width(X: Matrix, signs: Array, Q: Coordinates, cells: Array) -> tuple[Array, Array]:
    """Eq. (3) and the exact error as (width, row), with Q's scales times e^(STEP·cell)."""
    margins = signed_margins(X, signs, Q.loc)[0]
    ratios, noisy = margins_in_sds(X, margins, Q)
    tails = upper_tails_by_width(X, _log_sizes(margins), Q.q, Q.log_scale, cells)
    clt = clt_errors(ratios, noisy * np.exp(STEP * cells)[:, None])
    return clt, _from_tails(X, margins, tails.T)


def gaussian_gibbs_error(X: Matrix, signs: Array, Q: Gaussian) -> GibbsError:
    """The mean of Φ(−y·loc·x/√(xᵀΣx)), exact to within its `numerical_error`."""
    margins, rounding = signed_margins(X, signs, Q.loc)
    log_sds, sd_rounding = score_log_sds(X, Q)
    per_row = clt_errors(*_in_sds(margins, log_sds))
    error = np.mean(rounding + sd_rounding) + LOG_ROUNDING + EPSILON * X.shape[1]
    return GibbsError(
        value=float(per_row.mean()), method="exact", numerical_error=float(error), per_row=per_row
    )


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
    per_row = _from_tails(X, margins, tails)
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
    # Noise is kept apart from the centre, which would swallow it if tiny, and in units of the
    # widest coordinate, so that it cannot overflow.
    unit = np.max(Q.log_scale + np.log1p(1 / Q.q) / Q.q)
    margins = signed_margins(X, signs, Q.loc)[0]
    margins = np.sign(margins) * np.exp(np.clip(_log_sizes(margins) - unit, -MOST_LOG, MOST_LOG))
    if 0 < len(used := used_columns(X)) < X.shape[1]:
        X, Q = X[:, used], Q.take(used)

    def mistakes() -> Iterator[Array]:
        for size in draw_blocks(draws, max(X.shape)):
            uniform, log_size = draw_noise(rng, Q.q, size)
            noise = X @ (uniform * np.exp(log_size + (Q.log_scale - unit))).T
            noise *= signs[:, None]
            yield noise <= -margins[:, None]

    return _tally(mistakes(), rng, len(signs), draws, delta, progress)


def _mistakes(signs: Array, scores: Array) -> Array:
    """Whether each draw gets each row wrong, as (row, draw), from (draw, row) scores."""
    return np.asarray(~(signs * scores > 0)).T


def _sampled_from_any(
    X: Matrix, signs: Array, Q: Any, draws: int, delta: float, seed: int, progress: bool
) -> GibbsError:
    """`sampled_gibbs_error` for any NumPyro distribution."""
    from ggdbayes._bounds.terms.any_distribution import check_distribution, weight_draws

    Q = check_distribution("Q", Q, (X.shape[1],))
    blocks = weight_draws(Q, draw_blocks(draws, max(X.shape)), seed)
    mistakes = (_mistakes(signs, linear_scores(X, weights, 0.0)) for weights in blocks)
    return _tally(mistakes, np.random.default_rng(seed), len(signs), draws, delta, progress)


def _tally(
    mistakes: Iterable[Array],
    rng: np.random.Generator,
    rows: int,
    draws: int,
    delta: float,
    progress: bool,
) -> GibbsError:
    """The result from (row, draw) blocks. Each draw is one trial, on a row that `rng` picks."""
    by_row, failures, squares = np.zeros(rows), 0, 0.0
    with track("Sampling the Gibbs error", draws, show=progress) as advance:
        for wrong in mistakes:
            size = wrong.shape[1]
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


def draw_scores(X: Matrix, coef: Array, intercept: Array | float) -> Iterator[Array]:
    """The scores under (…, feature) draws, as (draw, row) blocks in the draws' order."""
    X, coef = reached(X, coef)
    intercepts = np.broadcast_to(intercept, coef.shape[:-1]).ravel()
    flat, start = coef.reshape(len(intercepts), -1), 0
    for size in draw_blocks(len(flat), X.shape[0]):
        yield linear_scores(X, flat[start : start + size], intercepts[start : start + size])
        start += size


def draws_gibbs_error(
    X: Matrix, signs: Array, coef: Array, intercept: Array | float, delta: float
) -> GibbsError:
    """The mean error of given draws. Batch means allow for draws that follow a Markov chain."""
    by_row, rates = np.zeros(len(signs)), []
    for scores in draw_scores(X, coef, intercept):
        wrong = _mistakes(signs, scores)
        by_row += np.count_nonzero(wrong, axis=1)
        rates.append(wrong.mean(axis=0))
    draws = coef[..., 0].size
    means = [part.mean() for part in np.array_split(np.concatenate(rates), min(BATCHES, draws))]
    value, error = float(by_row.mean() / draws), float(np.std(means, ddof=1) / len(means) ** 0.5)
    half_width = -float(special.stdtrit(len(means) - 1, delta / 2)) * error
    return GibbsError(
        value=value,
        method="draws",
        lower=max(value - half_width, 0.0),
        upper=min(value + half_width, 1.0),
        standard_error=error,
        draws=draws,
        delta=delta,
        per_row=by_row / draws,
    )


def _holds_draws(Q: Any) -> bool:
    """Whether Q is an array, or a result whose predictor holds draws."""
    if isinstance(predictor := getattr(Q, "predictor", None), Predictor):
        return predictor.coef.ndim > 1
    return hasattr(Q, "__array__") and hasattr(Q, "ndim")


def _of_given_draws(X: Any, y: Any, Q: Any, method: str, delta: float) -> GibbsError:
    if method == "clt" or is_traced(X, y, Q):
        raise InputError(
            "draws have no eq. (3) and no gradient; call this outside JAX's transformations with "
            'the default method, or give a distribution such as fit_ggd(draws) with method="clt"'
        )
    if isinstance(predictor := getattr(Q, "predictor", None), Predictor):
        X, labels = predictor.encoder.transform(X), np.asarray(y)
        if np.isin(labels, predictor.classes).all():
            y = labels == predictor.classes[1]
        elif not np.isin(predictor.classes, (-1, 0, 1)).all() or predictor.classes[1] != 1:
            raise InputError(f"y must hold the posterior's labels, {predictor.classes.tolist()}")
        signs = check_signs(y, X.shape[0])
        return draws_gibbs_error(X, signs, predictor.coef, predictor.intercept, delta)
    X, coef = check_matrix(X), np.asarray(Q)
    if coef.ndim not in (2, 3) or coef.shape[-1] != X.shape[1] or coef.size < 2 * X.shape[1]:
        raise InputError(
            f"Q must be a GGD or another distribution, or two or more draws as "
            f"(draw, {X.shape[1]}) or (chain, draw, {X.shape[1]}), and not an array of shape "
            f"{coef.shape}"
        )
    if coef.dtype.kind not in "iuf" or not np.isfinite(coef).all():
        raise InputError("the draws in Q must be finite numbers")
    return draws_gibbs_error(X, check_signs(y, X.shape[0]), coef, 0.0, delta)


def _traced(X: Any, y: Any, Q: Any, method: str) -> GibbsError:
    """Eq. (3) in JAX, which is also the exact error of a Gaussian."""
    from ggdbayes._bounds.terms import traced_terms

    shape = known_shape(Q)
    if method == "sampled" or (method == "exact" and (shape is None or (shape != 2).any())):
        raise InputError(
            f'method="{method}" cannot run under jax.grad, jit or vmap for this Q; use '
            'method="clt", which is eq. (3), or a Normal or MultivariateNormal Q with "exact"'
        )
    X = X if is_traced(X) else check_matrix(X)
    if getattr(X, "ndim", 0) != 2 or (is_traced(y) and np.shape(y) != X.shape[:1]):
        raise InputError("X must be one array of rows by features, and y must label each row")
    signs = traced_terms.signs_of(y) if is_traced(y) else check_signs(y, X.shape[0])
    per_row: Any = traced_terms.row_errors(X, signs, check_analytic("Q", Q, X.shape[1]))
    traced_terms.register(GibbsError)
    return GibbsError(value=per_row.mean(), method=method, numerical_error=np.nan, per_row=per_row)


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
    X : array, sparse matrix or data frame of shape (rows, features)
        Used as given. For an intercept, add a column of ones.
    y : array of shape (rows,)
        −1/+1 or 0/1. One class is enough.
    Q : NumPyro distribution, array of draws, or Posterior
        A distribution broadcasts to one coordinate for each column of X. "sampled" takes any;
        the other methods take a GGD, `Normal`, `Laplace` or `MultivariateNormal`.

        Draws have shape (draw, column) or (chain, draw, column). A `Posterior` brings its own
        intercept and labels. Either is scored as it is, and the result's method is "draws". Its
        interval comes from batch means and is approximate, so never put it in a bound.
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
    draws, delta, seed : int, float, int
        For "sampled" only: the number of weight vectors, the probability that the interval misses,
        and the seed.
    progress : bool
        Whether long work reports to standard error.

    Returns
    -------
    GibbsError
        With `value`, `per_row` and `numerical_error`, and the interval if sampled.

    Notes
    -----
    "clt" works under `jax.grad`, `jit` and `vmap`, and so does "exact" for a Gaussian Q. The
    result then holds JAX arrays, in JAX's precision.

    Examples
    --------
    >>> import ggdbayes as gb
    >>> from numpyro.distributions import Laplace
    >>> round(gb.gibbs_error([[1.0]], [1], Laplace(1.0, 1.0)).value, 4)  # exp(−1)/2
    0.1839
    """
    method = check_choice("method", method, METHODS)
    draws, delta, seed = check_count("draws", draws, 2), check_delta(delta), check_seed(seed)
    warn_if_reordered("y", y, X)
    if _holds_draws(Q):
        return _of_given_draws(X, y, Q, method, delta)
    require_distribution("Q", Q, ", an array of draws or a Posterior")
    if is_traced(X, y, Q):
        return _traced(X, y, Q, method)
    X = check_matrix(X)
    signs = check_signs(y, X.shape[0])
    if method == "sampled" and not is_product(Q):
        return _sampled_from_any(X, signs, Q, draws, delta, seed, progress)
    Q = check_analytic("Q", Q, X.shape[1])
    if isinstance(Q, Gaussian):
        return replace(gaussian_gibbs_error(X, signs, Q), method=method)
    if method == "exact":
        return exact_gibbs_error(X, signs, Q, progress)
    if method == "sampled":
        return sampled_gibbs_error(X, signs, Q, draws, delta, seed, progress)
    return clt_gibbs_error(X, signs, Q)
