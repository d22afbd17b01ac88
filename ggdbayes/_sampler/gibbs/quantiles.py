"""Tabulated quantiles of ln|w| under the GGD. They only propose, so errors cost no exactness."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array

LEAST_Q, MOST_Q = 0.01, 2.0
LOG_QS = np.linspace(np.log(LEAST_Q), np.log(MOST_Q), 96)
SCORES = np.linspace(-4.5, 5.5, 64)  # The nodes, as normal scores.
LOGITS = special.log_ndtr(SCORES) - special.log_ndtr(-SCORES)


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
    below, above = jax.lax.dynamic_slice_in_dim(_table(), node, 2)
    return log_scale + ((below + (place - node) * (above - below)) * jnp.sqrt(q) - jnp.log(q)) / q


def log_size_at(q: jax.Array, logit: jax.Array) -> jax.Array:
    """ln|w| at scale 1, at the quantile with these log odds."""
    return interpolate(logit, LOGITS, log_sizes(q, jnp.zeros(())))[0]


def interpolate(x: jax.Array, nodes: Any, values: Any) -> tuple[jax.Array, jax.Array]:
    """The piecewise linear map from rising nodes to values, and ln of its slope.

    The end pieces reach outwards, so exchanging nodes and values gives the inverse.
    """
    nodes, values = jnp.asarray(nodes), jnp.asarray(values)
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
    nodes = log_sizes(q, log_scale)
    logit = interpolate(log_cut, nodes, LOGITS)[0]
    # The odds of u·F(cut) are those of u over 1 + odds(1 − F(cut))/(1 − u).
    below = LOGITS - jax.nn.softplus(np.logaddexp(0, LOGITS) - logit)
    return interpolate(below, LOGITS, nodes)[0]
