"""A move that draws the small weights afresh from the prior, a block of columns at a time."""

import jax
import jax.numpy as jnp

from ggdbayes._model.families import Family
from ggdbayes._sampler import noise
from ggdbayes._sampler.gibbs import quantiles
from ggdbayes._sampler.gibbs.state import (
    Data,
    Moved,
    State,
    Tuning,
    log_norm_prior,
    quick_log_likelihood,
    select,
)


def move(state: State, key: jax.Array, family: Family, data: Data, tuning: Tuning) -> Moved:
    """One Metropolis step for each block.

    A weight changes only if it and its new draw are both below a cut. That proposal is reversible
    under the GGD, so the likelihood and the prior on the norm decide alone.
    """
    X, coef = data.X, state.coef
    for_cut, for_draws, for_accept = noise.uniforms(key, (), (3, len(coef)), (X.blocks,))
    cut = quantiles.random_cut(state.q, state.log_scale, len(coef), for_cut)
    draws = quantiles.prior_weights(state.q, state.log_scale, for_draws)
    draws = jnp.where((abs(coef) < cut) & (abs(draws) < cut), draws, coef)
    draws = jax.lax.optimization_barrier(draws)

    def judged(scores: jax.Array, squares: jax.Array) -> tuple[jax.Array, ...]:
        density = quick_log_likelihood(family, scores) + log_norm_prior(data.prior, squares)
        return scores, squares, density

    def step(
        old: tuple[jax.Array, ...], inputs: tuple[jax.Array, ...]
    ) -> tuple[tuple[jax.Array, ...], jax.Array]:
        change, growth, log_uniform = inputs
        new = judged(old[0] + change, old[1] + growth)
        accept = log_uniform < new[2] - old[2]
        return select(accept, new, old), accept

    growths = X.in_blocks(draws**2 - coef**2).sum(axis=(0, 2))
    inputs = X.by_block(draws - coef), growths, jnp.log(for_accept)
    (scores, *_), accepted = jax.lax.scan(step, judged(state.scores, coef @ coef), inputs)
    coef = jnp.where(X.for_each_weight(accepted), draws, coef)
    return state._replace(coef=coef, scores=scores), {"acceptance_rate": accepted.mean(dtype=float)}
