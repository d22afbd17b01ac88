"""The Gibbs error and the KL under `jax.grad`, `jit` and `vmap`, in JAX's precision.

The formulas are those of the plain calls. What is left out is their care for rounding, so these
values steer an optimiser and enter no certificate. Traced values cannot be refused, so bad ones
give NaN.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import linalg, special
from numpyro.distributions import Distribution
from scipy import sparse

from ggdbayes._base.arrays import Matrix
from ggdbayes._base.errors import InputError
from ggdbayes._bounds.terms.estimate import Divergence, GibbsError
from ggdbayes._bounds.terms.inputs import is_traced, unwrapped
from ggdbayes._bounds.terms.margins import clt_errors
from ggdbayes._bounds.terms.multivariate import Gaussian, kl_from_gaussian, marginals
from ggdbayes._bounds.terms.sampled import Sampling, draw_blocks, log_ratios, sampled_divergence
from ggdbayes._ggd import formulas, kernels
from ggdbayes._ggd.formulas import Numeric
from ggdbayes._ggd.kl_integral import centred_kl
from ggdbayes._model.coordinates import Coordinates

STATIC_FIELDS = ("method", "draws", "delta")
MOST_LOG_RATIO = 30.0  # Φ is flat long before e^30, and its square is finite in float32.

for _result in (GibbsError, Divergence):  # This lets them be returned from `jit` and `vmap`.
    _traced = [f.name for f in dataclasses.fields(_result) if f.name not in STATIC_FIELDS]
    jax.tree_util.register_dataclass(_result, _traced, list(STATIC_FIELDS))


def _dense_norms(X: jax.Array, log_weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each row's Σ(x·weight)², in units of e^(2k), and k, which is −inf for a row of zeros."""
    top = jax.lax.stop_gradient(jnp.max(jnp.log(jnp.abs(X)) + log_weights, axis=1))
    shifts = jnp.where(X == 0, 0, log_weights - top[:, None])
    return jnp.sum((X * jnp.exp(shifts)) ** 2, axis=1), top


def _sparse_sums(X: Matrix, loc: jax.Array, log_weights: jax.Array) -> tuple[jax.Array, ...]:
    """X·loc, and then `_dense_norms`, from the non-zeros alone."""
    cells, count = sparse.coo_array(X, copy=True), X.shape[0]
    cells.eliminate_zeros()
    values = jnp.asarray(cells.data, loc.dtype)
    logs = jnp.log(jnp.abs(values)) + log_weights[cells.col]
    top = jax.ops.segment_max(jax.lax.stop_gradient(logs), cells.row, count)
    squares = jax.ops.segment_sum(jnp.exp(2 * (logs - top[cells.row])), cells.row, count)
    return jax.ops.segment_sum(values * loc[cells.col], cells.row, count), squares, top


def row_errors(X: Matrix, signs: Numeric, Q: Coordinates | Gaussian) -> jax.Array:
    """Eq. (3) for each row."""
    if isinstance(Q, Gaussian):
        X, loc, factor = kernels.floats(X.toarray() if sparse.issparse(X) else X, *Q)
        scores, (squares, top) = X @ loc, _dense_norms(X @ factor, jnp.zeros_like(loc))
    else:
        loc, log_scale, q = kernels.floats(*Q)
        log_sds: Numeric = formulas.log_sd(_positive(q), log_scale, jnp, special)
        if sparse.issparse(X):
            scores, squares, top = _sparse_sums(X, loc, log_sds)
        else:
            X = kernels.floats(X, loc)[0]
            scores, (squares, top) = X @ loc, _dense_norms(X, log_sds)
    silent = top == -jnp.inf
    log_noise = jnp.where(silent, 0, top + jnp.log(jnp.where(silent, 1, squares)) / 2)
    margins = signs * scores
    # The noise is widened only where the margin is so many times larger that Φ cannot tell.
    least = jax.lax.stop_gradient(jnp.log(jnp.abs(margins))) - MOST_LOG_RATIO
    root = jnp.exp(-jnp.maximum(log_noise, least) / 2)
    errors = clt_errors(margins * root * root, ~silent, jnp, special)
    return jnp.where(jnp.isnan(margins), jnp.nan, errors)


def signs_of(y: jax.Array) -> jax.Array:
    """Labels coded −1/+1 or 0/1 as ±1."""
    known = jnp.all(jnp.abs(y) == 1) | jnp.all((y == 0) | (y == 1))
    return jnp.where(known, jnp.where(y == 1, 1.0, -1.0), jnp.nan)


def analytic_kl(Q: Coordinates | Gaussian, P: Coordinates | Gaussian, method: str) -> Divergence:
    """KL(Q‖P), exactly or by eq. (4)."""
    shares: Numeric = _kl_shares(Q, P, method)
    return Divergence(
        value=shares.sum(), method=method, numerical_error=np.nan, per_coordinate=shares
    )


def sampled_kl(Q: Distribution, P: Distribution, sampling: Sampling) -> Divergence:
    """The mean of ln Q(w) − ln P(w), over draws that are smooth functions of Q's parameters."""
    if is_traced(Q) and not Q.has_rsample:
        raise InputError(
            f"draws from Q, a {type(unwrapped(Q)).__name__}, cannot be reparameterised, so the "
            "sampled KL has no gradient; call kl outside jax.grad, jit and vmap, or give a Q "
            "whose has_rsample is true"
        )

    @jax.checkpoint  # A gradient then keeps one block of draws in memory, and not all of them.
    def one_draw(key: jax.Array) -> jax.Array:
        weights = Q.sample(key, (1,))
        return jnp.where(jnp.all(P.support(weights)), log_ratios(Q, P, weights)[0], jnp.inf)

    keys = jax.random.split(jax.random.key(sampling.seed), sampling.draws)
    block = draw_blocks(sampling.draws, math.prod(Q.shape()))[0]
    ratios = jax.lax.map(one_draw, keys, batch_size=block)
    totals = ratios.sum(axis=1)
    error = jax.lax.stop_gradient(totals).std(ddof=1) / math.sqrt(sampling.draws)
    found = sampled_divergence(totals.mean(), error, ratios.mean(axis=0), sampling)
    return dataclasses.replace(found, numerical_error=np.nan)


def _kl_shares(Q: Coordinates | Gaussian, P: Coordinates | Gaussian, method: str) -> jax.Array:
    Q, P = type(Q)(*kernels.floats(*Q)), type(P)(*kernels.floats(*P))  # type: ignore[arg-type]
    if isinstance(P, Gaussian):
        return jnp.add(*kl_from_gaussian(Q, P, jnp, special, linalg))
    Q, correlation = marginals(Q, jnp) if isinstance(Q, Gaussian) else (Q, 0.0)
    loc, log_scale, q, centre, prior_log_scale, p = kernels.floats(*Q, *P)
    if method == "exact":
        return correlation + kernels.divergence(loc - centre, log_scale, q, prior_log_scale, p)
    centred = centred_kl(jnp, special, q, p, log_scale - prior_log_scale)
    shift = kernels.penalty(loc - centre, prior_log_scale, p)
    return correlation + (centred + shift) * jnp.where(p <= 1, 1, jnp.nan)


def shift_bound(loc: Numeric, q: Numeric, lam: Numeric) -> jax.Array:
    """Eq. (5)."""
    loc, q, lam = kernels.floats(loc, q, lam)
    return formulas.lq_penalty(loc, _positive(q), _positive(lam), jnp) * jnp.where(
        q <= 1, 1, jnp.nan
    )


def _positive(values: jax.Array) -> jax.Array:
    return values * jnp.where(values > 0, 1, jnp.nan)
