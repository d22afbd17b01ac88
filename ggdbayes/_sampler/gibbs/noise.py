"""Random numbers for sweeps that use tens of thousands of them."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from ggdbayes._base.hashing import mix

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment.


def uniforms(seed: jax.Array, *shapes: tuple[int, ...]) -> list[jax.Array]:
    """Arrays within (0, 1) from a 64-bit seed, by SplitMix64.

    On a CPU, JAX's own generators would take longer than all the rest of a move.
    """
    sizes = [math.prod(shape) for shape in shapes]
    parts = []
    for start, size, shape in zip(np.cumsum([1, *sizes]), sizes, shapes, strict=False):
        bits = mix(seed + (jnp.arange(size, dtype=jnp.uint64) + np.uint64(start)) * GOLDEN)
        # The bits of a number in [1, 2), with the last one set so that it is never 1.
        ones = jax.lax.bitcast_convert_type(bits >> 12 | np.uint64(0x3FF0000000000001), float)
        parts.append((ones - 1).reshape(shape))
    return list(jax.lax.optimization_barrier(parts))


def child(seed: jax.Array, index: jax.Array | int) -> jax.Array:
    """The seed of another stream."""
    return mix(mix(seed) + jnp.asarray(index, jnp.uint64))


def quick_log(x: jax.Array) -> jax.Array:
    """ln x to seven digits, which is several times faster, and enough for a random number."""
    return jnp.log(x.astype(jnp.float32)).astype(float)


def logistic(uniform: jax.Array) -> jax.Array:
    """A standard logistic. It is symmetric, and far cheaper than a normal."""
    return quick_log(uniform / (1 - uniform))


def gumbel(uniform: jax.Array) -> jax.Array:
    """A standard Gumbel, for `choose`. It is finite even where `uniform` rounds to 1."""
    return -quick_log(np.finfo(np.float32).epsneg / 4 - quick_log(uniform))


def offsets(uniforms: jax.Array) -> jax.Array:
    """Along the last axis, 0 and then points that are exchangeable with it."""
    draws = logistic(uniforms)
    return draws - draws[..., :1]


def choose(log_weights: jax.Array, gumbels: jax.Array) -> jax.Array:
    """An index with probability proportional to its weight; the first if none has any."""
    return jnp.argmax(jnp.where(log_weights > -jnp.inf, log_weights + gumbels, -jnp.inf))


def metropolis_chance(log_ratio: jax.Array) -> jax.Array:
    """min(1, ratio), and 0 for a NaN, which a compiled `minimum` may not pass on."""
    return jnp.where(log_ratio > -jnp.inf, jnp.exp(jnp.minimum(log_ratio, 0)), 0)


def prior_weights(q: jax.Array, log_scale: jax.Array, uniforms: jax.Array) -> jax.Array:
    """GGD draws from three uniforms each, and infinity for the one in six or so that fails.

    A draw is scale·V·G^(1/q), with V uniform on (−1, 1) and G ~ Gamma(1 + 1/q). G comes from one
    try of Cheng's (1977) rejection sampler.
    """
    shape = 1 + 1 / q
    log_ratio, log_middle = jax.lax.optimization_barrier(
        (logistic(uniforms[0]) * jax.lax.rsqrt(2 * shape - 1), log_scale + jnp.log(shape) / q)
    )
    density = jnp.exp(shape * (1 + log_ratio - jnp.exp(log_ratio)))
    accepted = 4 * uniforms[0] * (1 - uniforms[0]) * uniforms[1] < density
    draws = (2 * uniforms[2] - 1) * jnp.exp(log_middle + log_ratio * (1 / q))
    return jnp.where(accepted, draws, jnp.inf)
