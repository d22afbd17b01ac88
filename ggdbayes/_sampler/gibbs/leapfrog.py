"""A move of all the weights at once, where the likelihood is smooth.

It draws each weight's prior variance, and then follows a Hamiltonian path whose mass matrix is the
prior's precision plus the likelihood's mean curvature. The prior changes with every sweep and the
mass matrix follows it, so a few steps cross the distribution however narrow a weight's prior has
become. Each chain learns the curvature and its step size during warm-up.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from numpyro.infer.hmc_util import dual_averaging
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._model.families import Family
from ggdbayes._sampler import noise
from ggdbayes._sampler.gibbs import local_scales
from ggdbayes._sampler.gibbs.state import Adaptation, Data, Moved, State, Tuning, constant, select

# A normal forgets its start after π/2. A little more helps the directions that are wider than the
# mass matrix says.
PATH_LENGTH = 2.0
FIRST_STEP = 0.5  # The mass matrix is nearly right from the start.
JITTER = 0.5  # The step varies by this share either way, to pass regions of high curvature.
# Bounds on the time of a sweep. Beside moves that reach where a path cannot, the bound is lower,
# and so it is early in warm-up, when the curvature is still rough.
MOST_STEPS, FEWER_STEPS, EARLY_SHARE = 256, 48, 0.11
# The shares of warm-up at which the curvature is learnt afresh. The windows about double, as
# Stan's do, and the last quarter tunes the step size alone.
WINDOW_STARTS = np.array([0, 0.03, 0.06, EARLY_SHARE, 0.2, 0.38, 0.75])
RIDGE = 1e4  # Rounding units on the diagonal. They keep the factor real on collinear columns.
# A full mass matrix costs size³ a sweep. As a rule of thumb, it pays up to this many times the
# non-zeros of X; or, for a block of a sparse matrix's longest columns, up to the second number.
CHOLESKY_WORTH, BLOCK_WORTH = 2000, 20
MOST_CORRELATED, MOST_BLOCK_CELLS = 2000, 20_000_000  # These bound the memory of a chain.
# Dual averaging (Hoffman and Gelman 2014). Their γ is 0.05. A larger one keeps the iterates near
# their average, so that the target is met.
_start_averaging, _update_averaging = dual_averaging(gamma=0.1)


def first_adaptation(data: Data, curvatures: Array) -> Adaptation:
    """From the curvature in each score at 0. The first sweep fills in the matrices."""
    size, log_step = len(data.correlated) + len(data.free.sds), math.log(FIRST_STEP)
    averaging = log_step, log_step, 0.0, 0, log_step
    parts = np.zeros((size, size)), np.zeros(data.X.shape[1]), curvatures, 0, averaging
    return Adaptation(*jax.tree.map(np.asarray, parts))


def correlated_weights(X: Matrix, width: int) -> Array:
    """The weights for which a full block of the mass matrix pays: all, the longest, or none."""
    rows, columns = X.shape
    count = columns
    if width * columns > min(MOST_CORRELATED, np.cbrt(CHOLESKY_WORTH * width * X.size)):
        count = int(np.cbrt(BLOCK_WORTH * width * X.size) / width) if sparse.issparse(X) else 0
    if sparse.issparse(X) or width > 1:  # The block is then computed from a larger, dense copy.
        count = min(count, MOST_BLOCK_CELLS // (width**2 * rows))
    longest = np.argsort(-np.ravel((X != 0).sum(axis=0)), kind="stable")[:count]
    return np.ravel(columns * np.arange(width)[:, None] + np.sort(longest))


@dataclass(frozen=True)
class Leapfrog:
    """The move. `halved` is as in `local_scales.is_halved`.

    Unless it is `alone`, other moves reach where a path cannot. A path that fails is then only
    refused, and is not reported as a divergence.
    """

    alone: bool = True
    halved: bool = False

    def __call__(
        self, state: State, key: jax.Array, family: Family, data: Data, tuning: Tuning
    ) -> Moved:
        assert state.leapfrog is not None
        warming = state.age < tuning.warm_sweeps
        new_window = (
            warming & (state.age == jnp.floor(constant(WINDOW_STARTS) * tuning.warm_sweeps)).any()
        )
        learnt = jax.lax.cond(new_window, _new_window, lambda old, _: old, state.leapfrog, data)
        log_step = jnp.where(warming, learnt.averaging[0], learnt.averaging[1])
        early = state.age < EARLY_SHARE * tuning.warm_sweeps
        steps = jnp.ceil(PATH_LENGTH / _step_size(log_step))
        most_steps = jnp.where(early, FEWER_STEPS, MOST_STEPS if self.alone else FEWER_STEPS)
        step_size, steps = PATH_LENGTH / steps, jnp.minimum(steps, most_steps).astype(int)

        sds = local_scales.draw_sds(state, noise.fold_in(key, 0), data, self.halved)
        for_momenta, (for_step, for_accept) = noise.uniforms(key, sds.shape, (2,))
        path = noise.normal(for_momenta), step_size * (1 + JITTER * (2 * for_step - 1)), steps
        proposal, log_ratio = _follow(
            state, family, data, sds, _whitening(learnt, sds, data), *path
        )
        state, stats = local_scales.accept(state, proposal, log_ratio, for_accept, data)

        change = jnp.maximum(family.derivatives(state.scores)[1], 0) - learnt.curvatures
        shortfall = tuning.target_accept - stats["acceptance_rate"]
        updated = learnt._replace(
            curvatures=learnt.curvatures + change / (learnt.sweeps + 1),
            sweeps=learnt.sweeps + 1,
            averaging=_update_averaging(shortfall, learnt.averaging),
        )
        if not self.alone:
            del stats["diverging"]
        stats |= {"n_steps": steps, "step_size": step_size}
        return state._replace(leapfrog=select(warming, updated, learnt)), stats


def _step_size(log_step: jax.Array) -> jax.Array:
    """It has a floor, for a model on which every path fails."""
    return jnp.clip(jnp.exp(log_step), 1e-12, PATH_LENGTH)


def _new_window(old: Adaptation, data: Data) -> Adaptation:
    """Take the curvature from the window that has ended, and tune the step size afresh."""
    columns = jnp.concatenate([data.X.take(jnp.asarray(data.correlated)), data.free.columns])
    block = jnp.matmul(columns * old.curvatures, columns.T, precision="highest")
    log_step = jnp.log(_step_size(old.averaging[1]))
    averaging = log_step, log_step, *_start_averaging(log_step)[2:]
    diagonal = data.X.squares(old.curvatures)
    fresh = Adaptation(block, diagonal, old.curvatures, 0 * old.sweeps, averaging)
    same_types: Adaptation = jax.tree.map(lambda new, x: jnp.asarray(new, x.dtype), fresh, old)
    return same_types


def _whitening(learnt: Adaptation, sds: jax.Array, data: Data) -> Callable[[jax.Array], jax.Array]:
    """A square root of the inverse mass matrix, as a linear map.

    In units of `sds` the prior is standard, and the mass matrix is I + sds·curvature·sds.
    """
    features, whole = len(learnt.diagonal), len(learnt.block) == len(sds)
    inside = jnp.append(data.correlated, jnp.arange(features, len(sds)))
    scaled = sds[inside, None] * learnt.block * sds[inside]
    mass = scaled + jnp.diag(1 + RIDGE * jnp.finfo(sds.dtype).eps * jnp.diag(scaled))
    factor = jax.lax.linalg.cholesky(mass, symmetrize_input=False)
    shrinkage = jax.lax.rsqrt(1 + sds**2 * jnp.pad(learnt.diagonal, (0, len(sds) - features)))

    def whiten(theta: jax.Array) -> jax.Array:
        solved = solve_triangular(factor, theta if whole else theta[inside], lower=True, trans="T")
        return solved if whole else (theta * shrinkage).at[inside].set(solved, unique_indices=True)

    return whiten


def _follow(
    state: State,
    family: Family,
    data: Data,
    sds: jax.Array,
    whiten: Callable[[jax.Array], jax.Array],
    momenta: jax.Array,
    step: jax.Array,
    steps: jax.Array,
) -> tuple[State, jax.Array]:
    """The end of a leapfrog path with unit mass in θ, and the energy that it lost."""
    start, features = jnp.append(state.coef, state.free) / sds, len(state.coef)
    # Both are about `step`. With these, a path on a standard normal is an exact rotation by it.
    angle = jnp.minimum(step, PATH_LENGTH)
    kick, drift = 2 * jnp.tan(angle / 2), jnp.sin(angle)

    def position(theta: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The weights in units of `sds`, and their scores."""
        standard = start + whiten(theta)
        return standard, data.scores(*jnp.split(sds * standard, [features]))

    def integrate(index: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        """One step. Both ends take a half step in momentum, so one gradient is compiled."""
        theta, momenta, *_ = carry
        (standard, scores), pull_back = jax.vjp(position, theta)
        # Without the barrier, each row's derivative is computed anew for each of its entries.
        slopes = jax.lax.optimization_barrier(family.derivatives(scores)[0])
        share = jnp.where((index == 0) | (index == steps), 0.5, 1)
        momenta += share * kick * pull_back((-standard, slopes))[0]
        return theta + drift * momenta, momenta, standard, scores

    first = jnp.zeros_like(start), momenta, start, state.scores
    _, last_momenta, end, scores = jax.lax.fori_loop(0, steps + 1, integrate, first)
    before, after = family.log_likelihood(jnp.stack([state.scores, scores]))
    log_ratio = after - before + jnp.sum(start**2 - end**2 + momenta**2 - last_momenta**2) / 2
    coef, free = jnp.split(sds * end, [features])
    return state._replace(coef=coef, free=free, scores=scores), log_ratio
