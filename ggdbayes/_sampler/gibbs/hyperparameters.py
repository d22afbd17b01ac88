"""Moves of q and of the prior's scale that carry the weights along.

Given thousands of weights, q and the scale are all but fixed. Given the weights' quantiles, only
the likelihood holds them. So in one move the weights below a cut keep their quantile among those
below it, and those above it, which the data may fix, keep their value. The map between the two
priors is piecewise linear in ln|w|, and the Metropolis ratio has its exact Jacobian.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import gammaln

from ggdbayes._model.prior import NormPrior
from ggdbayes._model.typical_norm import TypicalNorm
from ggdbayes._sampler.gibbs import noise, quantiles
from ggdbayes._sampler.gibbs.columns import Columns, log_likelihood

PIVOT_SHARE = 0.4  # Of the weights above the cut, about this share exceed the mean of their logs.


class Point(NamedTuple):
    """A state of the sampler. The GGD's weights come first, and `margins` follows from them all."""

    weights: Any
    margins: Any
    q: Any
    log_scale: Any


class Hyperprior(NamedTuple):
    """q and lam as in `Prior`. `norm` is tabulated for the number of features."""

    q: Any
    lam: Any
    norm: TypicalNorm

    @property
    def learns_q(self) -> bool:
        return isinstance(self.q, dist.Distribution)

    @property
    def learns_lam(self) -> bool:
        return isinstance(self.lam, dist.Distribution | NormPrior)

    def of_norm(self, squares: jax.Array) -> jax.Array:
        return self.lam.log_density(squares) if isinstance(self.lam, NormPrior) else 0 * squares

    def log_density(self, q: jax.Array, log_scale: jax.Array) -> jax.Array:
        """The density of those of ln q and ln scale that are inferred, up to a constant."""
        total = jnp.zeros(())
        if self.learns_q:
            total += _log_prob(self.q, q) + jnp.log(q)
        if isinstance(prior := self.lam, dist.Distribution):
            total += _log_prob(prior, jnp.exp(-q * log_scale)) - q * log_scale + jnp.log(q)
        return total


def _log_prob(prior: dist.Distribution, value: jax.Array) -> jax.Array:
    return jnp.where(prior.support(value), prior.log_prob(value), -jnp.inf)


def select(accept: jax.Array, new: Any, old: Any) -> Any:
    """One of two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(accept, a, b), new, old)


def transport(
    point: Point,
    features: int,
    columns: Columns,
    row_weights: jax.Array,
    prior: Hyperprior,
    steps: jax.Array,
    log_cut: jax.Array,
    uniform: jax.Array,
) -> tuple[Point, jax.Array]:
    """One Metropolis step by `steps` in 1/√q and in the logarithm of the scale.

    With an infinite cut and a free lam, the norm that moves by its step is the weights' own.
    Returns the new point and the chance that it had.
    """
    # A step in 1/√q disturbs the scores about equally at every q.
    root = jax.lax.rsqrt(point.q) + steps[0]
    q = root**-2 if prior.learns_q else point.q
    coef = point.weights[:features]
    old = jax.lax.optimization_barrier(jnp.log(jnp.maximum(abs(coef), jnp.finfo(float).tiny)))
    if prior.learns_lam:
        # What a step in q keeps: the quantile that the large weights fix best, or else the norm.
        rank = jnp.maximum(PIVOT_SHARE * jnp.sum(old >= log_cut), 0.5)
        pivots = jax.vmap(quantiles.log_size_at, (0, None))(
            jnp.stack([point.q, q]), jnp.log(features / rank - 1)
        )
        norms = prior.norm.log_norm(jnp.stack([point.q, q]))
        before, after = jnp.where(jnp.isinf(log_cut), norms, pivots)
        log_scale = point.log_scale + steps[1] + before - after
    else:
        log_scale = -jnp.log(prior.lam) / q
    nodes = jax.vmap(quantiles.log_sizes_below, (0, 0, None))(
        jnp.stack([point.q, q]), jnp.stack([point.log_scale, log_scale]), log_cut
    )
    small, (new, log_slopes) = old < log_cut, quantiles.interpolate(old, *nodes)
    new, log_slopes = jnp.where(small, new, old), jnp.where(small, log_slopes, 0)
    # The reverse move must see the same weights below the cut.
    log_slopes = jnp.where((new < log_cut) == small, log_slopes, -jnp.inf)

    def log_prior(log_sizes: jax.Array, q: jax.Array, log_scale: jax.Array) -> jax.Array:
        """The density of each ln|w|."""
        return log_sizes - log_scale - jnp.exp(q * (log_sizes - log_scale)) - gammaln(1 + 1 / q)

    log_ratio = jnp.sum(
        log_prior(new, q, log_scale) - log_prior(old, point.q, point.log_scale) + log_slopes
    )
    moved = jnp.where(small, jnp.copysign(jnp.exp(new), coef), coef)
    if prior.learns_lam:
        shift = steps[1] + jnp.log(jnp.sum(coef**2) / jnp.sum(moved**2)) / 2
        shift = jnp.where(jnp.isinf(log_cut), shift, 0)
        moved, log_scale = moved * jnp.exp(shift), log_scale + shift
    weights = point.weights.at[:features].set(moved)
    proposal = Point(weights, columns @ weights, q, log_scale)
    log_ratio += prior.log_density(q, log_scale) - prior.log_density(point.q, point.log_scale)
    log_ratio += prior.of_norm(moved @ moved) - prior.of_norm(coef @ coef)
    log_ratio += jnp.log(q / point.q) / 2  # From a density in ln q to one in 1/√q.
    log_ratio += log_likelihood(proposal.margins, row_weights)
    log_ratio -= log_likelihood(point.margins, row_weights)
    chance = noise.metropolis_chance(jnp.where(root > 0, log_ratio, -jnp.inf))
    return select(uniform < chance, proposal, point), chance
