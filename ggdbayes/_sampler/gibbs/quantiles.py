"""The GGD as the moves need it: tabulated quantiles of ln|w|, and quick draws.

The quantiles only shape proposals, so their errors cost no exactness.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._sampler import noise
from ggdbayes._sampler.gibbs.state import constant

LEAST_Q, MOST_Q = 0.01, 2.0
LOG_QS = np.linspace(np.log(LEAST_Q), np.log(MOST_Q), 96)
SCORES = np.linspace(-4.5, 5.5, 64)  # The nodes, as normal scores.
LOGITS = special.log_ndtr(SCORES) - special.log_ndtr(-SCORES)
# A weight is "large" above a quantile that between these many are expected to exceed. A sparse
# posterior has about one to twenty weights that matter.
LEAST_LARGE, MOST_LARGE = 1.5, 20.0


@cache
def _table() -> Array:
    """ln(q·g)/√q, which varies slowly with q, for g = |w/scale|^q ~ Gamma(1/q)."""
    shape = np.exp(-LOG_QS)[:, None]
    powers = special.gammainccinv(shape, special.ndtr(-SCORES))
    return np.asarray(np.log(powers / shape) * np.sqrt(shape))


def log_sizes(q: jax.Array, log_scale: jax.Array) -> jax.Array:
    """ln|w| at each node."""
    place = (jnp.log(q) - LOG_QS[0]) / (LOG_QS[1] - LOG_QS[0])
    node = jnp.clip(place, 0, len(LOG_QS) - 2).astype(jnp.int32)
    below, above = jax.lax.dynamic_slice_in_dim(constant(_table()), node, 2)
    return log_scale + ((below + (place - node) * (above - below)) * jnp.sqrt(q) - jnp.log(q)) / q


def log_size_at(q: jax.Array, logit: jax.Array) -> jax.Array:
    """ln|w| at scale 1, at the quantile with these log odds."""
    sizes, cell = log_sizes(q, jnp.zeros(())), jnp.sum(logit > LOGITS[1:-1])
    (low, high), (below, above) = (
        jax.lax.dynamic_slice_in_dim(x, cell, 2) for x in (constant(LOGITS), sizes)
    )
    return below + (logit - low) / (high - low) * (above - below)


def random_cut(q: jax.Array, log_scale: jax.Array, count: int, uniform: jax.Array) -> jax.Array:
    """A size that parts the small ones among `count` weights from the large ones."""
    large = LEAST_LARGE * (MOST_LARGE / LEAST_LARGE) ** uniform
    return jnp.exp(log_scale + log_size_at(q, jnp.log(count / large)))


def interpolate(x: jax.Array, nodes: jax.Array, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The piecewise linear map from rising nodes to values, and ln of its slope.

    The end pieces reach outwards, so exchanging nodes and values gives the inverse.
    """
    slopes = jnp.diff(values) / jnp.diff(nodes)
    pieces = jnp.stack([values[:-1] - slopes * nodes[:-1], slopes, jnp.log(slopes)], axis=1)
    x, pieces = jax.lax.optimization_barrier((x, pieces))
    cell = _cells(nodes[1:-1], x)
    piece = pieces.at[cell].get(mode="promise_in_bounds")
    return piece[..., 0] + piece[..., 1] * x, piece[..., 2]


def _cells(nodes: jax.Array, x: jax.Array) -> jax.Array:
    """`searchsorted` as one expression. JAX's own is a loop, which is slower."""
    count = len(nodes)
    nodes = jnp.pad(nodes, (0, 2 ** count.bit_length() - count), constant_values=jnp.inf)
    cell = jnp.zeros(jnp.shape(x), jnp.uint32)
    for power in reversed(range(count.bit_length())):
        node = nodes.at[cell + (2**power - 1)].get(mode="promise_in_bounds")
        cell += jnp.where(node < x, 2**power, 0).astype(jnp.uint32)
    return cell


def log_sizes_below(q: jax.Array, log_scale: jax.Array, log_cut: jax.Array) -> jax.Array:
    """`log_sizes` for the GGD given that ln|w| < `log_cut`, which may be infinite."""
    nodes, logits = log_sizes(q, log_scale), constant(LOGITS)
    logit = interpolate(log_cut, nodes, logits)[0]
    # The odds of u·F(cut) are those of u over 1 + odds(1 − F(cut))/(1 − u).
    below = logits - jax.nn.softplus(np.logaddexp(0, LOGITS) - logit)
    return interpolate(below, logits, nodes)[0]


def prior_weights(q: jax.Array, log_scale: jax.Array, uniforms: jax.Array) -> jax.Array:
    """GGD draws from three uniforms each, and infinity for the one in six or so that fails.

    A draw is scale·V·G^(1/q), with V uniform on (−1, 1) and G ~ Gamma(1 + 1/q). G comes from one
    try of Cheng's (1977) rejection sampler.
    """
    shape = 1 + 1 / q
    log_ratio = noise.logistic(uniforms[0]) * jax.lax.rsqrt(2 * shape - 1)
    log_ratio, log_middle = jax.lax.optimization_barrier(
        (log_ratio, log_scale + jnp.log(shape) / q)
    )
    density = jnp.exp(shape * (1 + log_ratio - jnp.exp(log_ratio)))
    accepted = 4 * uniforms[0] * (1 - uniforms[0]) * uniforms[1] < density
    draws = (2 * uniforms[2] - 1) * jnp.exp(log_middle + log_ratio * (1 / q))
    return jnp.where(accepted, draws, jnp.inf)
