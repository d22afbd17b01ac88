"""A move that rescales a few of the largest weights together with their prior sd.

At small q, a feature that occurs in only one class can take a weight anywhere in the prior's tail.
The likelihood is flat there, but the leapfrog's mass matrix expects its mean curvature, and would
cross the tail in tiny steps. This move crosses it by factors.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid

from ggdbayes._sampler.gibbs.local_scales import Scales
from ggdbayes._sampler.matrices import DeviceMatrix

HEAVY_Q = 0.5  # From here up, the tail is short enough without it.
TRIES = 8
UNIFORMS = 5  # For each try.
MOST_RESCALED = 64
MOST_LOG_FACTOR = 2.0  # One step changes a weight by a factor of up to e².


def rescale_largest(
    weights: jax.Array,
    scales: Scales,
    rows: DeviceMatrix,
    q: Any,
    coef_uniforms: jax.Array,
    uniforms: jax.Array,
) -> tuple[jax.Array, Scales]:
    """`TRIES` Metropolis steps. `coef_uniforms` holds one uniform for each coefficient.

    A step takes the k largest coefficients, for a random k, and rescales a random share of them.
    It is refused if the k largest are then others, since the reverse step could not be proposed.
    Each weight keeps its ratio to its sd, which grows as E^((1 − q/2)/q). Given that ratio, ln E
    has the prior density sd·E·exp(−E).
    """
    features = len(coef_uniforms)
    most = min(MOST_RESCALED, features)

    def log_likelihood(weights: jax.Array) -> jax.Array:
        return log_sigmoid(rows @ weights).sum()

    def step(index: Any, old: Any) -> Any:
        weights, log_e, old_likelihood = old
        count, share, offset, size, uniform = uniforms[index]
        sizes = jnp.abs(weights[:features])
        k = ((most + 1) ** count).astype(int)
        largest = sizes >= jax.lax.top_k(sizes, most)[0][k - 1]
        chosen = largest & ((coef_uniforms + offset) % 1 < 2 * k**-share)
        shift = MOST_LOG_FACTOR * (2 * size - 1) * chosen
        moved = weights.at[:features].multiply(jnp.exp(shift))
        new_log_e, new_likelihood = log_e + shift * q / (1 - q / 2), log_likelihood(moved)
        log_prior_ratio = shift + new_log_e - log_e - jnp.exp(new_log_e) + jnp.exp(log_e)
        log_acceptance = new_likelihood - old_likelihood + log_prior_ratio.sum()
        sizes = jnp.abs(moved[:features])
        same = jnp.where(largest, sizes, jnp.inf).min() > jnp.where(largest, 0, sizes).max()
        accept = same & (jnp.log(uniform) < log_acceptance)
        return jax.tree.map(
            lambda a, b: jnp.where(accept, a, b), (moved, new_log_e, new_likelihood), old
        )

    def steps() -> Any:
        return jax.lax.fori_loop(0, TRIES, step, (weights, scales.log_e, log_likelihood(weights)))[
            :2
        ]

    rescaled, log_e = jax.lax.cond(q < HEAVY_Q, steps, lambda: (weights, scales.log_e))
    return rescaled, scales._replace(log_e=log_e)
