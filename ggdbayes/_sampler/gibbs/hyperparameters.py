"""Moves of q and of the prior's scale that carry the weights along.

Given thousands of weights, q and the scale are all but fixed. Given the weights' quantiles, only
the likelihood holds them. So in one move the weights below a cut keep their quantile among those
below it, and those above it, which the data may fix, keep their value. The map between the two
priors is piecewise linear in ln|w|, and the Metropolis ratio has its exact Jacobian.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from ggdbayes._base.arrays import Array
from ggdbayes._model.families import Family
from ggdbayes._sampler import noise
from ggdbayes._sampler.gibbs import quantiles
from ggdbayes._sampler.gibbs.state import (
    Data,
    Moved,
    State,
    Tuning,
    constant,
    log_abs,
    log_hyperprior,
    log_norm_prior,
    quick_log_likelihood,
    select,
)

# The constants are rules of thumb. They affect how fast chains mix, and never what they sample.
# The cuts are in ln of the largest weight, which stays above them and so is unchanged. Each varies
# by ±½, and has step sizes of its own.
LOG_CUTS = np.array([-5.0, -3.5, -2.5, -1.5, -0.6, np.inf])
CUTS = len(LOG_CUTS) - 1
UNCUT_SHARE = 0.5  # The share of steps that move every weight. These cross from dense to sparse.
# Many sparse rows fix many weights. The cuts are then measured from the weight of this rank, and
# fewer steps move every weight.
ANCHOR_RANK, RARE_UNCUT_SHARE = 16, 0.1
SCALE_SHARE = 0.35  # Among the steps with a cut, the share that move the scale and not q.
PIVOT_SHARE = 0.4  # Of the weights above the cut, about this share exceed the mean of their logs.
FIRST_STEP, MOST_STEP = 0.3, 3.0
STEP_ACCEPT, STEP_GAIN = 0.3, 0.3  # Warm-up's aim, and the gain of its Robbins–Monro rule.


def first_log_steps() -> Array:
    """ln of the step sizes, as (cut, 2): for q, and for the scale."""
    return np.full((CUTS + 1, 2), np.log(FIRST_STEP))


def move(state: State, key: jax.Array, family: Family, data: Data, tuning: Tuning) -> Moved:
    """One Metropolis step in q or in the scale, with a random cut."""
    ((for_cut, for_axis, for_step, for_jitter, for_accept),) = noise.uniforms(key, (5,))
    prior, many_fixed, sizes = data.prior, data.batches is not None, abs(state.coef)
    uncut_share = (RARE_UNCUT_SHARE if many_fixed else UNCUT_SHARE) if prior.learns_q else 0.0
    cut = jnp.minimum((for_cut * CUTS / (1 - uncut_share)).astype(int), CUTS)
    scale_share = (SCALE_SHARE if prior.learns_q else 1.0) if prior.learns_lam else 0.0
    axis = ((for_axis < scale_share) & (cut < CUTS)).astype(int)
    steps = jnp.exp(state.log_steps[cut, axis]) * noise.logistic(for_step) * (jnp.arange(2) == axis)
    anchor = sizes.max()
    if many_fixed:  # XLA's quick `top_k` takes only float32.
        anchor = jax.lax.top_k(sizes.astype(jnp.float32), min(ANCHOR_RANK, len(sizes)))[0].min()
    log_cut = jnp.log(anchor.astype(float)) + constant(LOG_CUTS)[cut] + for_jitter - 0.5

    proposal, log_ratio = _propose(state, data, steps, log_cut)
    before, after = quick_log_likelihood(family, jnp.stack([state.scores, proposal.scores]))
    chance = noise.metropolis_chance(log_ratio + after - before)
    gain = jnp.where(state.age < tuning.warm_sweeps, STEP_GAIN, 0)
    log_steps = state.log_steps.at[cut, axis].add(gain * (chance - STEP_ACCEPT))
    state = select(for_accept < chance, proposal, state)
    return state._replace(log_steps=jnp.minimum(log_steps, np.log(MOST_STEP))), {}


def _propose(
    state: State, data: Data, steps: jax.Array, log_cut: jax.Array
) -> tuple[State, jax.Array]:
    """Step in 1/√q and in ln scale. Returns the log Metropolis ratio too, but for the likelihood.

    With an infinite cut and a free lam, the weights keep their norm.
    """
    prior, coef = data.prior, state.coef
    # A step in 1/√q disturbs the scores about equally at every q.
    root = jax.lax.rsqrt(state.q) + steps[0]
    q = root**-2 if prior.learns_q else state.q
    both_qs, old = jnp.stack([state.q, q]), jax.lax.optimization_barrier(log_abs(coef))
    if prior.learns_lam:
        # A step in q keeps the quantile that the large weights fix best.
        rank = jnp.maximum(PIVOT_SHARE * jnp.sum(old >= log_cut), 0.5)
        logit = jnp.log(len(coef) / rank - 1)
        before, after = jax.vmap(quantiles.log_size_at, (0, None))(both_qs, logit)
        log_scale = state.log_scale + steps[1] + before - after
    else:
        log_scale = -jnp.log(jnp.asarray(prior.lam)) / q
    both_scales = jnp.stack([state.log_scale, log_scale])
    nodes = jax.vmap(quantiles.log_sizes_below, (0, 0, None))(both_qs, both_scales, log_cut)
    small, (new, log_slopes) = old < log_cut, quantiles.interpolate(old, *nodes)
    new, log_slopes = jnp.where(small, new, old), jnp.where(small, log_slopes, 0)
    # The reverse move must see the same weights below the cut.
    log_slopes = jnp.where((new < log_cut) == small, log_slopes, -jnp.inf)

    def log_prior(log_sizes: jax.Array, q: jax.Array, log_scale: jax.Array) -> jax.Array:
        """The density of each ln|w|."""
        return log_sizes - log_scale - jnp.exp(q * (log_sizes - log_scale)) - gammaln(1 + 1 / q)

    log_ratio = jnp.sum(
        log_prior(new, q, log_scale) - log_prior(old, state.q, state.log_scale) + log_slopes
    )
    moved = jnp.where(small, jnp.copysign(jnp.exp(new), coef), coef)
    if prior.learns_lam:
        shift = jnp.where(jnp.isinf(log_cut), jnp.log((coef @ coef) / (moved @ moved)) / 2, 0)
        moved, log_scale = moved * jnp.exp(shift), log_scale + shift
    log_ratio += log_hyperprior(prior, q, log_scale) + log_norm_prior(prior, moved @ moved)
    log_ratio -= log_hyperprior(prior, state.q, state.log_scale) + log_norm_prior(
        prior, coef @ coef
    )
    log_ratio += jnp.log(q / state.q) / 2  # From a density in ln q to one in 1/√q.
    scores = data.scores(moved, state.free)
    proposal = state._replace(coef=moved, scores=scores, q=q, log_scale=log_scale)
    return proposal, jnp.where(root > 0, log_ratio, -jnp.inf)
