"""A move for logistic regression with a normal prior, where the likelihood is smooth.

It is Hamiltonian Monte Carlo whose mass matrix is the prior's precision plus the likelihood's
mean curvature. The prior changes with every sweep of the Gibbs sampler and the mass matrix follows
it, so a few steps cross the distribution however narrow a weight's prior has become.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import softplus
from jax.scipy.linalg import solve_triangular
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._data.matrices import dense
from ggdbayes._sampler.gibbs.columns import Columns
from ggdbayes._sampler.matrices import DeviceMatrix

# A normal forgets its start after π/2. A little more helps the directions that are wider than the
# mass matrix says.
PATH_LENGTH = 2.0
MOST_STEPS = 256  # Bounds the time of a sweep.
JITTER = 0.5  # The step varies by this share either way, to pass regions of high curvature.
RIDGE = 1e-12  # Relative to the diagonal. Keeps the Cholesky factor real on collinear columns.
# A full mass matrix costs size³ a sweep. It pays up to this many times the non-zeros of X.
CHOLESKY_WORTH = 2000
MOST_CHOLESKY_SIZE = 2000
BLOCK_WORTH = 20  # The same for a block of the commonest words, which are the most correlated.


class Curvature(NamedTuple):
    """The likelihood's mean Hessian: a whole `block`, a `diagonal`, or both.

    With both, the block covers `columns`, which are the longest of a sparse matrix.
    """

    block: Any
    diagonal: Any
    columns: Any


class Tuning(NamedTuple):
    """A path's steps, and what its mass matrix is made from."""

    step_size: np.float64
    steps: np.int64
    curvature: Curvature

    @classmethod
    def build(
        cls, step_size: float, curvature: Curvature, most_steps: int = MOST_STEPS
    ) -> "Tuning":
        """A whole number of steps, each at most `step_size`, that cover `PATH_LENGTH`."""
        steps = math.ceil(PATH_LENGTH / step_size)
        return cls(np.float64(PATH_LENGTH / steps), np.int64(min(steps, most_steps)), curvature)


def curvature(rows: Matrix, variances: Array) -> Curvature:
    """Σ variance_i·row_i·row_iᵀ, in full where that pays."""

    def full(part: Matrix) -> Array:
        return dense(part.T @ (sparse.diags_array(variances) @ part))

    size = rows.shape[1]
    if size <= MOST_CHOLESKY_SIZE and size**3 <= CHOLESKY_WORTH * rows.size:
        return Curvature(full(rows), None, None)
    diagonal = np.asarray(variances @ rows**2)
    if not sparse.issparse(rows):
        return Curvature(None, diagonal, None)
    longest = np.argsort(-np.ravel((rows != 0).sum(axis=0)), kind="stable")
    columns = np.sort(longest[: int(np.cbrt(BLOCK_WORTH * rows.size))])
    return Curvature(full(rows[:, columns]), diagonal, columns)


def propose(
    weights: jax.Array,
    sd: jax.Array,
    rows: DeviceMatrix | Columns,
    normals: jax.Array,
    uniform: jax.Array,
    tuning: Tuning,
    invert: bool,
    row_weights: jax.Array | float = 1.0,
) -> tuple[jax.Array, jax.Array, dict[str, Any]]:
    """A proposal, its log acceptance ratio and statistics, for margins ``rows @ weights``.

    With `invert`, the mass matrix's factor is inverted once: a GPU is slow at triangular solves.
    """
    # In units of sd the prior is standard, and the mass matrix is I + sd·curvature·sd.
    block, diagonal, columns = tuning.curvature
    if block is not None:
        own = sd if columns is None else sd[columns]
        scaled = own[:, None] * block * own
        mass = scaled + jnp.diag(1 + RIDGE * jnp.diag(scaled))
        factor = jax.lax.linalg.cholesky(mass, symmetrize_input=False)
        if invert:
            inverse = solve_triangular(factor, jnp.eye(len(own)), lower=True)

    def solve(theta: jax.Array) -> jax.Array:
        return theta @ inverse if invert else solve_triangular(factor, theta, lower=True, trans="T")

    def moved(theta: jax.Array) -> jax.Array:
        if diagonal is None:
            return weights + sd * solve(theta)
        shift = theta / jnp.sqrt(1 + sd**2 * diagonal)
        if columns is not None:
            shift = shift.at[columns].set(solve(theta[columns]), unique_indices=True)
        return weights + sd * shift

    def potential(theta: jax.Array) -> tuple[jax.Array, jax.Array]:
        point = moved(theta)
        # Without the barrier, each row's derivative is computed anew for each of its entries.
        margins = jax.lax.optimization_barrier(rows @ point)
        return jnp.sum(row_weights * softplus(-margins)) + jnp.sum((point / sd) ** 2) / 2, point

    step = tuning.step_size * (1 + JITTER * (2 * uniform - 1))

    def integrate(index: Any, carry: Any) -> Any:
        """One step. Both ends take a half step in momentum, so one gradient is compiled."""
        theta, momentum, change, _ = carry
        (energy, point), gradient = jax.value_and_grad(potential, has_aux=True)(theta)
        end = (index == tuning.steps).astype(float) - (index == 0)
        momentum -= step * (1 - jnp.abs(end) / 2) * gradient
        return theta + step * momentum, momentum, change + end * energy, point

    start = (jnp.zeros_like(weights), normals, 0.0, weights)
    _, momentum, change, point = jax.lax.fori_loop(0, tuning.steps + 1, integrate, start)
    log_acceptance = jnp.sum(normals**2 - momentum**2) / 2 - change
    return point, log_acceptance, {"n_steps": tuning.steps, "step_size": tuning.step_size}
