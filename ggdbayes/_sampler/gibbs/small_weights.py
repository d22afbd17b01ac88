"""A move that draws the small weights afresh from the prior, a block of columns at a time."""

import jax
import jax.numpy as jnp

from ggdbayes._sampler.gibbs import noise
from ggdbayes._sampler.gibbs.columns import Columns, log_likelihood
from ggdbayes._sampler.gibbs.hyperparameters import Hyperprior, Point, select


def refresh(
    point: Point,
    features: int,
    columns: Columns,
    row_weights: jax.Array,
    cut: jax.Array,
    seed: jax.Array,
    prior: Hyperprior,
) -> tuple[Point, jax.Array]:
    """One Metropolis step for each block. Returns the share that were accepted too.

    A weight changes only if it and its new draw are both below `cut`. That proposal is reversible
    under the prior, so the likelihood alone decides.
    """
    blocks = -(-columns.shape[1] // columns.block_size)
    weight_uniforms, block_uniforms = noise.uniforms(seed, (3, features), (blocks,))
    coef = point.weights[:features]
    draws = noise.prior_weights(point.q, point.log_scale, weight_uniforms)
    draws = jnp.where((jnp.abs(coef) < cut) & (jnp.abs(draws) < cut), draws, coef)

    def fit(margins: jax.Array) -> jax.Array:
        return log_likelihood(margins.astype(jnp.float32), row_weights)

    def step(
        old: tuple[jax.Array, jax.Array], inputs: tuple[jax.Array, jax.Array]
    ) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        change, growth, log_uniform = inputs
        new = (
            old[0] + change,
            fit(old[0] + change) + prior.of_norm(old[2] + growth),
            old[2] + growth,
        )
        accept = log_uniform < new[1] - old[1]
        return select(accept, new, old), accept

    draws = jax.lax.optimization_barrier(draws)
    changes = columns.by_block(draws - coef)
    growths = (
        jnp.pad(draws**2 - coef**2, (0, blocks * columns.block_size - features))
        .reshape(blocks, -1)
        .sum(axis=1)
    )
    start = point.margins, fit(point.margins) + prior.of_norm(coef @ coef), coef @ coef
    (margins, *_), accepted = jax.lax.scan(step, start, (changes, growths, jnp.log(block_uniforms)))
    coef = jnp.where(jnp.repeat(accepted, columns.block_size)[:features], draws, coef)
    weights = point.weights.at[:features].set(coef)
    return point._replace(weights=weights, margins=margins), accepted.mean(dtype=float)
