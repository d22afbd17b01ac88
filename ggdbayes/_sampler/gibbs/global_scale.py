"""The Gibbs sampler's update of lam, given each weight's variance relative to lam^(−2/q)."""

from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.nn import log_sigmoid

WIDTHS = (2.0, 0.6, 0.2, 0.05)  # Random-walk widths that cover any posterior of ln lam.
# Whether (coef, intercept) are rescaled with the prior. Holding both still mixes where the data
# fix the weights, rescaling both where they fix only the boundary, and rescaling coef alone where
# the intercept does not matter.
RESCALED = ((0.0, 0.0), (1.0, 0.0), (1.0, 1.0))
LAM_STEPS = len(WIDTHS) * len(RESCALED)


def lam_value(lam: Any, free: Any) -> Any:
    """lam itself if it is fixed, and otherwise the value whose unconstrained form is `free`."""
    return dist.biject_to(lam.support)(free) if isinstance(lam, dist.Distribution) else lam


def update_lam(
    free: jax.Array,
    weights: jax.Array,
    sd: jax.Array,
    features: int,
    rows: Any,
    q: Any,
    prior: dist.Distribution,
    uniforms: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """`LAM_STEPS` Metropolis steps, of two uniforms each. Returns the new `free` and weights.

    The weights are normal with standard deviations `sd`. Those of the first `features`, coef, are
    proportional to lam^(−1/q); any after them is the intercept's.
    """
    transform = dist.biject_to(prior.support)
    is_coef = np.arange(len(weights)) < features
    parts = np.array([is_coef, ~is_coef], dtype=float)
    margins = jnp.stack([rows @ (part * weights) for part in parts])
    squares = parts @ (weights / sd) ** 2

    def log_widening(point: Any) -> Any:
        return jnp.log(transform(free) / transform(point)) / q

    def log_density(point: Any, log_factors: jax.Array) -> Any:
        """In (point, ln factors), where the factors multiply coef and the intercept."""
        lam, relative = transform(point), log_factors.at[0].add(-log_widening(point))
        of_lam = prior.log_prob(lam) + transform.log_abs_det_jacobian(point, lam)
        of_weights = jnp.sum(parts.sum(axis=1) * relative - squares * jnp.exp(2 * relative) / 2)
        return of_lam + of_weights + log_sigmoid(jnp.exp(log_factors) @ margins).sum()

    def step(old: Any, inputs: Any) -> tuple[Any, None]:
        (point, log_factors, density), (width, rescaled, (offset, uniform)) = old, inputs
        moved = point + width * (2 * offset - 1)
        new_log_factors = log_factors + rescaled * (log_widening(moved) - log_widening(point))
        new = (moved, new_log_factors, log_density(moved, new_log_factors))
        accept = jnp.log(uniform) < new[2] - density
        return jax.tree.map(lambda a, b: jnp.where(accept, a, b), new, old), None

    plan = map(np.array, zip(*product(WIDTHS, RESCALED), strict=True))
    start = (free, jnp.zeros(2), log_density(free, jnp.zeros(2)))
    (point, log_factors, _), _ = jax.lax.scan(step, start, (*plan, uniforms))
    return point, weights * (jnp.exp(log_factors) @ parts)
