"""Random numbers for sweeps that use thousands of them, from JAX keys.

On a CPU, JAX's own generators take about ten times as long for each number, and each place that
calls one adds about 0.4 seconds of compilation. These hash a counter instead. They use 32-bit
integers only, so they work whether or not JAX's 64-bit mode is on.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

# The multipliers of Wellons's "lowbias32" hash, and 2³² over the golden ratio.
FIRST, SECOND, GOLDEN = np.uint32(0x7FEB352D), np.uint32(0x846CA68B), np.uint32(0x9E3779B9)
KEY_WORDS = 4


def key_from(words: jax.Array) -> jax.Array:
    """A key of the kind that JAX compiles fastest, for moves that call `jax.random` themselves."""
    return jax.random.wrap_key_data(words, impl="unsafe_rbg")


def _mix(words: jax.Array) -> jax.Array:
    words = (words ^ (words >> 16)) * FIRST
    words = (words ^ (words >> 15)) * SECOND
    return words ^ (words >> 16)


def _hash(key_words: jax.Array, counters: jax.Array) -> jax.Array:
    return _mix(_mix(counters * GOLDEN + key_words[0]) ^ key_words[1])


def fold_in(key: jax.Array, index: jax.Array | int) -> jax.Array:
    """The key of another stream, like `jax.random.fold_in`."""
    # These counters run down from 2³², so they never meet those of `uniforms`.
    counters = ~(
        KEY_WORDS * jnp.asarray(index).astype(jnp.uint32) + np.arange(KEY_WORDS, dtype=np.uint32)
    )
    words = jax.lax.optimization_barrier(_hash(jax.random.key_data(key), counters))
    return key_from(words)


def uniforms(key: jax.Array, *shapes: tuple[int, ...], dtype: DTypeLike = float) -> list[jax.Array]:
    """Arrays strictly within (0, 1). They have 32 random bits in float64, and 23 in float32."""
    words, bits = jax.random.key_data(key), min(jnp.finfo(jnp.result_type(dtype)).nmant, 32)
    parts, start = [], 0
    for shape in shapes:
        counters = jnp.arange(math.prod(shape), dtype=jnp.uint32) + np.uint32(start)
        whole = (_hash(words, counters) >> (32 - bits)).astype(dtype)
        parts.append(((whole + 0.5) * 2.0**-bits).reshape(shape))
        start += len(counters)
    return list(jax.lax.optimization_barrier(parts))


def quick_log(x: jax.Array) -> jax.Array:
    """ln x to seven digits, which is several times faster, and enough for a random number."""
    return jnp.log(x.astype(jnp.float32)).astype(x.dtype)


def normal(uniform: jax.Array) -> jax.Array:
    """A standard normal, to seven digits."""
    signed = jnp.clip((2 * uniform - 1).astype(jnp.float32), -1 + 2.0**-24, 1 - 2.0**-24)
    return math.sqrt(2) * jax.lax.erf_inv(signed).astype(uniform.dtype)


def logistic(uniform: jax.Array) -> jax.Array:
    """A standard logistic. It is symmetric, and cheaper than a normal."""
    return quick_log(uniform / (1 - uniform))


def gumbel(uniform: jax.Array) -> jax.Array:
    """A standard Gumbel, for `choose`. It is finite even where `uniform` rounds to 1."""
    return -quick_log(2.0**-26 - quick_log(uniform))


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
