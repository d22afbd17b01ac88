"""The GGD's functions in JAX. Each takes arrays that broadcast together.

They work with ln|w − loc| and ln scale throughout, and treat w = loc apart, so that values and
gradients stay finite at the cusp and at extreme q, in float32 too.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax.scipy import special

from ggdbayes._ggd.formulas import Numeric, shift_penalty
from ggdbayes._ggd.incomplete_gamma import log_gamma_quantile, log_gamma_tails
from ggdbayes._ggd.kl_integral import centred_kl, scaled_shift_cost, tanh_sinh

# A compiled integral cannot refine itself. These are enough for q from 0.05 to 50 on both sides.
KL_STEPS_64, KL_STEPS_32 = 64, 32


def floats(*values: Numeric) -> list[jax.Array]:
    """The values as JAX arrays of one floating type."""
    arrays = [jnp.asarray(value) for value in values]
    dtype = jnp.result_type(*arrays, float)
    return [array.astype(dtype) for array in arrays]


def _log_size(gap: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Where the gap is 0, and ln|gap| with a harmless stand-in there."""
    centre = gap == 0
    return centre, jnp.log(jnp.abs(jnp.where(centre, 1, gap)))


def _bounded_exp(x: jax.Array) -> jax.Array:
    """e^x, kept finite so that it can multiply a zero."""
    return jnp.exp(jnp.minimum(x, math.log(jnp.finfo(x.dtype).max) - 1))


def log_normaliser(log_scale: jax.Array, q: jax.Array) -> jax.Array:
    """ln(2·scale·Γ(1 + 1/q))."""
    return math.log(2) + log_scale + special.gammaln(1 + 1 / q)


def penalty(gap: jax.Array, log_scale: jax.Array, q: jax.Array) -> jax.Array:
    """lam·|gap|^q, with a slope of 0 where the gap is 0."""
    centre, log_gap = _log_size(gap)
    sizes = shift_penalty(jnp.where(centre, log_scale, log_gap), log_scale, q, jnp)
    return jnp.where(centre, 0, sizes)


def log_density(gap: jax.Array, log_scale: jax.Array, q: jax.Array) -> jax.Array:
    """The log density at loc + gap."""
    return -penalty(gap, log_scale, q) - log_normaliser(log_scale, q)


@partial(jax.jit, static_argnames="shape")
def noise(key: jax.Array, log_scale: jax.Array, q: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Draws of w − loc. The uniform factor is never 0, and the Gamma's shape is above 1."""
    gamma_key, size_key, sign_key = jax.random.split(key, 3)
    gamma = jax.random.gamma(gamma_key, 1 + 1 / q, shape, q.dtype)
    size = 1 - jax.random.uniform(size_key, shape, q.dtype)
    sign = jax.random.rademacher(sign_key, shape, q.dtype)
    return sign * size * jnp.exp(log_scale + jnp.log(gamma) / q)


@jax.jit
def log_cdf(gap: jax.Array, log_scale: jax.Array, q: jax.Array) -> jax.Array:
    """ln P(w ≤ loc + gap)."""
    gap, log_scale, q = jnp.broadcast_arrays(gap, log_scale, q)
    infinite = jnp.isinf(gap)
    centre, log_gap = _log_size(jnp.where(infinite, 1, gap))
    log_x = jnp.where(infinite, jnp.inf, q * jnp.where(centre, 0, log_gap - log_scale))
    log_tail = log_gamma_tails(1 / q, log_x)[1] - math.log(2)
    away = jnp.where(gap < 0, log_tail, jnp.log1p(-jnp.exp(log_tail)))
    # At the centre, the tangent line gives the derivative that the logarithm of 0 cannot.
    rise = jnp.where(centre, gap, 0) * _bounded_exp(-log_normaliser(log_scale, q))
    return jnp.where(centre, jnp.log(0.5 + rise), away)


@jax.jit
def quantile_gap(p: jax.Array, log_scale: jax.Array, q: jax.Array) -> jax.Array:
    """The p-quantile minus loc."""
    p, log_scale, q = jnp.broadcast_arrays(p, log_scale, q)
    centre, inside = p == 0.5, (p > 0) & (p < 1)
    outer = jnp.where(inside & ~centre, 2 * jnp.minimum(p, 1 - p), 0.5)
    log_x = log_gamma_quantile(1 / q, jnp.log1p(-outer), jnp.log(outer))
    away = jnp.sign(p - 0.5) * jnp.exp(log_scale + log_x / q)
    line = jnp.where(centre, p - 0.5, 0) * _bounded_exp(log_normaliser(log_scale, q))
    ends = jnp.select([p == 0, p == 1], [-jnp.inf, jnp.inf], jnp.nan)
    return jnp.where(inside, jnp.where(centre, line, away), ends)


@jax.jit
def divergence(
    gap: jax.Array, log_scale_q: jax.Array, q: jax.Array, log_scale_p: jax.Array, p: jax.Array
) -> jax.Array:
    """The exact KL(Q‖P), for shapes q and p and centres that are `gap` apart."""
    centre, log_gap = _log_size(gap)
    log_d = jnp.where(centre, 0, log_gap - log_scale_q)
    r = log_scale_q - log_scale_p
    steps = KL_STEPS_64 if gap.dtype == jnp.float64 else KL_STEPS_32
    nodes, weights = (jnp.asarray(values, gap.dtype) for values in tanh_sinh(steps))
    cost, log_unit = scaled_shift_cost(jnp, special, q, p, log_d, (nodes, weights))
    shift = cost * jnp.exp(jnp.where(centre, -jnp.inf, log_unit + p * r))
    return centred_kl(jnp, special, q, p, r) + shift
