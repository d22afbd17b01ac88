"""Moves along lines that cost one pass over the rows: the overall scale, and the free weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._sampler.gibbs import noise
from ggdbayes._sampler.gibbs.columns import Columns, log_likelihood
from ggdbayes._sampler.gibbs.hyperparameters import Hyperprior, Point

POINTS = 8  # Candidates on a line.
# A step's spread is its least one times up to RANGE, since separable rows leave far more room.
LEAST_LOG_FACTOR, LEAST_SHIFT, RANGE = 0.03, 0.5, 20.0


class Free(NamedTuple):
    """The weights with a normal prior: those of the covariates, and the intercept.

    `columns` is (weight, row). Each of `directions` is one posterior sd long, or less.
    """

    columns: Array
    sds: Array
    directions: Array

    @classmethod
    def of(cls, rows: Array, sds: Array, row_weights: Array) -> "Free":
        """The directions are the axes of the greatest curvature that the posterior can have."""
        curvature, axes = np.linalg.eigh((rows.T * row_weights / 4) @ rows + np.diag(sds**-2.0))
        lengths = np.maximum(curvature, np.min(sds**-2.0, initial=np.inf)) ** -0.5
        return cls(np.ascontiguousarray(rows.T), sds, (axes * lengths).T)


def move(
    point: Point,
    columns: Columns,
    row_weights: jax.Array,
    free: Free,
    prior: Hyperprior,
    seed: jax.Array,
) -> Point:
    """Rescale the GGD with its weights, alone and then with the free ones; then move those.

    Each step picks among exchangeable points on its line, in proportion to their density.
    """
    count = len(free.sds)
    features, stretches = len(point.weights) - count, 2 if prior.learns_lam else 0
    squares = jnp.sum(point.weights[:features] ** 2)
    steps = stretches + count
    spreads, for_offsets, for_choices = noise.uniforms(seed, (steps, 1), *[(steps, POINTS)] * 2)
    lengths = RANGE**spreads * noise.offsets(for_offsets)
    kinds = np.arange(steps)[:, None]
    log_factors = LEAST_LOG_FACTOR * lengths * (kinds < stretches)
    directions = jnp.pad(LEAST_SHIFT * free.directions, ((stretches, 0), (0, 0)))

    def step(old: Any, inputs: Any) -> tuple[Any, None]:
        weights, log_factor, margins = old
        of_ggd, of_free, length, direction, gumbels = inputs
        new = weights * jnp.exp(of_free)[:, None] + length[:, None] * direction
        moved = jnp.exp(of_ggd)[:, None] * (margins - weights @ free.columns) + new @ free.columns
        log_weights = log_likelihood(moved, row_weights) + count * of_free
        log_weights += prior.log_density(point.q, point.log_scale + log_factor + of_ggd)
        log_weights += prior.of_norm(squares * jnp.exp(2 * (log_factor + of_ggd)))
        choice = noise.choose(log_weights - jnp.sum((new / free.sds) ** 2, axis=1) / 2, gumbels)
        return (new[choice], log_factor + of_ggd[choice], moved[choice]), None

    inputs = log_factors, log_factors * (kinds == 1), lengths, directions, noise.gumbel(for_choices)
    start = point.weights[features:], jnp.zeros(()), point.margins
    (weights, log_factor, _), _ = jax.lax.scan(step, start, inputs)
    weights = jnp.append(point.weights[:features] * jnp.exp(log_factor), weights)
    # The margins are computed afresh, so that rounding never builds up over the sweeps.
    return Point(weights, columns @ weights, point.q, point.log_scale + log_factor)
