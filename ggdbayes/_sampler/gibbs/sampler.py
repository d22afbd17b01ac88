"""A Gibbs sampler that uses the GGD's form as a scale mixture of normals, for q ≤ 2.

A sweep does four things, and each leaves the posterior exactly as it is:

1. It updates each weight's prior variance (`local_scales`).
2. Given those, the prior is normal, and it moves all the weights at once: by `leapfrog` where the
   likelihood is smooth, and by `billiard` where the rows act as hard walls.
3. If lam has a prior, it updates lam (`global_scale`).
4. After a leapfrog move at small q, it rescales the largest weights (`rescaling`).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import erfinv
from scipy import special

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._data.matrices import dense
from ggdbayes._sampler import adaptation
from ggdbayes._sampler.chains import Chains, Draws, Info, Settings, check_draws_fit, running
from ggdbayes._sampler.gibbs import billiard, leapfrog, rescaling
from ggdbayes._sampler.gibbs.global_scale import LAM_STEPS, lam_value, update_lam
from ggdbayes._sampler.gibbs.local_scales import Scales, first_scales, log_stable, update_scales
from ggdbayes._sampler.matrices import device_matrix

# A billiard sweep costs rows² × features. It is the first choice for wide data up to WIDE_ROWS.
# It takes over from the leapfrog move, where that meets walls, up to WALL_COST.
WIDE_ROWS, WALL_COST = 500, 5e7
WIDE_CELLS = 50_000_000  # It needs X dense, and a copy for each running chain.
WALL_ROWS = 3000  # It holds a rows × rows matrix for each running chain.
WALL_STEP = 0.05  # A leapfrog step below this means that the path keeps meeting walls.
WALL_DIVERGENCES = 0.01  # So does this share of divergent draws at the end of warm-up.
WALL_SHARE = 0.25  # So do fewer rows near the boundary than this many for each weight.
SEPARABLE_ROWS, SEPARABLE_SHARE = 8, 0.1  # Or fewer than this many, and than this share of rows.
# Walls that meet at a sharp angle, as near-equal rows of opposite class do, make long paths. The
# billiard has a budget of bounces for each sweep. Warm-up keeps a running total of the excess (a
# CUSUM), and gives up on the billiard once that passes BOUNCE_PATIENCE budgets.
BOUNCE_BUDGET, BOUNCE_PATIENCE = 4000, 5
MOST_VARIANCE = 0.25  # p·(1 − p) for a row on the boundary, where it is greatest.
FIRST_STEP = 0.5  # The mass matrix is nearly right from the start.
TARGET_ACCEPT = 0.9
EARLY_STEPS = 32  # Long paths are wasted until the curvature is roughly right.
MOST_ENERGY_ERROR = 1000.0  # Beyond this a path has diverged, as in Stan and NumPyro.
# Each draw takes SWEEPS/q sweeps, and each iteration of warm-up 1/q. The autocorrelation time of a
# weight's size is about 2/q; the extra keeps the largest R-hat of thousands of weights below 1.01.
SWEEPS = 3.0
FIRST_SWEEPS = 1.0  # In its place, where the caller will lengthen a run that fails its checks.


class SweepArguments(NamedTuple):
    """The arguments of the compiled sweep.

    ``rows @ weights`` is the margins. The intercept, if `intercept_sd` is not None, is the last
    weight.
    """

    rows: Any
    q: Any
    lam: Any
    intercept_sd: Any


class State(NamedTuple):
    """`free_lam` is lam in unconstrained form, if it has a prior."""

    weights: Any
    scales: Scales
    free_lam: Any


@dataclass(frozen=True)
class Sweep:
    """The `Transition`, with the billiard move if `walls` and the leapfrog move otherwise.

    If `together`, it makes the same move in the way that is fastest for many chains on a GPU.
    """

    walls: bool
    together: bool

    def __call__(
        self, state: State, key: jax.Array, tuning: Any, data: SweepArguments
    ) -> tuple[State, Info]:
        features, (count, size) = len(state.scales.angle), data.rows.shape
        for_scales, for_normals, for_move, for_accept, for_lam, for_coefs, for_tries = _uniforms(
            key,
            (3, features),
            (size + count,) if self.walls else (size,),
            (billiard.ROW_UNIFORMS * count,) if self.walls else (),
            (),
            (LAM_STEPS, 2),
            (0 if self.walls else features,),
            (rescaling.TRIES, rescaling.UNIFORMS),
        )
        normals = np.sqrt(2) * erfinv(2 * for_normals - 1)
        log_scale = -jnp.log(lam_value(data.lam, state.free_lam)) / data.q
        x = state.weights[:features] * jnp.exp(-log_scale)
        scales = update_scales(state.scales, x, data.q, for_scales)
        sd = jnp.exp(log_scale - log_stable(scales, data.q) / 2) / np.sqrt(2)
        if data.intercept_sd is not None:
            sd = jnp.append(sd, data.intercept_sd)

        inputs = (state.weights, sd, data.rows, normals, for_move)
        if self.walls:
            proposal, log_acceptance, stats = billiard.propose(*inputs, self.together)
        else:
            proposal, log_acceptance, stats = leapfrog.propose(*inputs, tuning, self.together)
        diverging = ~((log_acceptance > -MOST_ENERGY_ERROR) & jnp.isfinite(proposal.sum()))
        acceptance = jnp.where(diverging, 0, jnp.exp(jnp.minimum(log_acceptance, 0)))
        weights = jnp.where(for_accept < acceptance, proposal, state.weights)

        sites, free_lam = {}, state.free_lam
        if isinstance(data.lam, dist.Distribution):
            free_lam, weights = update_lam(
                free_lam, weights, sd, features, data.rows, data.q, data.lam, for_lam
            )
            sites["lam"] = lam_value(data.lam, free_lam)
        if not self.walls:
            weights, scales = rescaling.rescale_largest(
                weights, scales, data.rows, data.q, for_coefs, for_tries
            )
        sites["coef"] = weights[:features]
        if data.intercept_sd is not None:
            sites["intercept"] = weights[features]
        stats |= {"acceptance_rate": acceptance, "diverging": diverging}
        return State(weights, scales, free_lam), Info(sites, stats, position=weights)


def run_gibbs(data: SweepArguments, settings: Settings) -> Iterator[Draws]:
    """Draws of "coef", with "intercept" and "lam" where the model has them, as `lengthening` does.

    ``data.rows`` is a `Matrix` here. A row of zeros does not count.
    """
    rows, (count, size) = data.rows, data.rows.shape
    check_draws_fit(settings, size)
    rng = np.random.default_rng(settings.seed)
    scales = first_scales(size - (data.intercept_sd is not None), data.q)
    starts = [
        State(rng.uniform(-1, 1, size) * start_sizes(rows), scales, rng.uniform(-1, 1))
        for _ in range(settings.chains)
    ]
    wide = count <= min(size, WIDE_ROWS) and count * size <= WIDE_CELLS
    thin = settings.thin or math.ceil((FIRST_SWEEPS if settings.judged else SWEEPS) / data.q)
    if wide:
        yield from _run_billiard(data, starts, settings, thin)
    smooth = data._replace(rows=device_matrix(rows, single=True))
    with running(
        Sweep(walls=False, together=settings.together), starts, smooth, settings
    ) as chains:
        tuning, met_walls = warm_up(chains, rows, settings, math.ceil(thin / SWEEPS))
        untried = not wide and count <= WALL_ROWS and count**2 * size <= WALL_COST
        if met_walls and untried:
            yield from _run_billiard(data, starts, settings, thin)
        # A weight that roams the prior's tail needs twice the sweeps.
        roaming = data.q < rescaling.HEAVY_Q and _has_one_sided_column(rows)
        yield from chains.lengthening(tuning, settings.thin or (2 * thin if roaming else thin))


def _has_one_sided_column(rows: Matrix) -> bool:
    """Whether some feature never counts against a row's label. Its weight is slow to mix."""
    return bool(np.any(((rows > 0).sum(axis=0) > 0) != ((rows < 0).sum(axis=0) > 0)))


def _run_billiard(
    data: SweepArguments, starts: list[State], settings: Settings, thin: int
) -> Iterator[Draws]:
    """Draws by the billiard move, or none if warm-up shows that its paths are too long."""
    data = data._replace(rows=dense(data.rows))
    with running(Sweep(walls=True, together=settings.together), starts, data, settings) as chains:
        excess, sweeps = 0.0, math.ceil(thin / SWEEPS)
        for _ in range(settings.warmup):
            bounces = chains.run((), 1, sweeps).stats["n_steps"].mean() / sweeps
            excess = max(excess + bounces - BOUNCE_BUDGET, 0)
            if excess > BOUNCE_PATIENCE * BOUNCE_BUDGET:
                return
        yield from chains.lengthening((), thin)


def start_sizes(X: Matrix) -> Array:
    """For each column, a weight that keeps scores near 1, where the likelihood is smooth."""
    norms = np.sqrt(np.asarray((X**2).sum(axis=0)) * X.shape[1] / X.shape[0])
    return 1 / np.where(norms > 0, norms, 1)


def warm_up(
    chains: Chains,
    rows: Matrix,
    settings: Settings,
    sweeps: int,
    most_steps: int = leapfrog.MOST_STEPS,
) -> tuple[leapfrog.Tuning, bool]:
    """Learn the step size and the mean curvature from all chains, and say if they met walls."""
    target = settings.target_accept or TARGET_ACCEPT
    step = adaptation.StepSize(FIRST_STEP, target, most=leapfrog.PATH_LENGTH)
    ends = adaptation.window_ends(settings.warmup)
    curvature = jax.device_put(leapfrog.curvature(rows, np.full(rows.shape[0], MOST_VARIANCE)))
    variances, diverged, seen = np.zeros(rows.shape[0]), 0.0, 0
    for done in range(1, settings.warmup + 1):
        early = done <= adaptation.EARLY_SHARE * settings.warmup
        tuning = leapfrog.Tuning.build(
            step.current, curvature, EARLY_STEPS if early else most_steps
        )
        info = chains.run(tuning, 1, sweeps, warm_up=True)
        step.update(float(info.stats["acceptance_rate"].mean()))
        chance = special.expit(rows @ info.position[:, 0].T)
        variances += (chance * (1 - chance)).mean(axis=1)
        diverged, seen = diverged + info.stats["diverging"].mean(), seen + 1
        if done in ends and done < settings.warmup:
            curvature = jax.device_put(leapfrog.curvature(rows, variances / seen))
            variances, diverged, seen = np.zeros_like(variances), 0.0, 0
            step.restart()
    counted = variances[np.asarray(abs(rows).sum(axis=1)) > 0] / seen
    separable = min(SEPARABLE_ROWS, SEPARABLE_SHARE * len(counted))
    near_boundary = counted.sum() / MOST_VARIANCE
    few = near_boundary < max(WALL_SHARE * rows.shape[1], separable)
    met_walls = few or step.average < WALL_STEP or diverged / seen > WALL_DIVERGENCES
    return leapfrog.Tuning.build(step.average, curvature, most_steps), bool(met_walls)


def _uniforms(key: jax.Array, *shapes: tuple[int, ...]) -> list[jax.Array]:
    """All of a sweep's randomness, within (0, 1), from one call: each call is slow to compile."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    flat = jax.random.uniform(key, (int(ends[-1]),), minval=np.finfo(float).epsneg)
    parts = jnp.split(jax.lax.optimization_barrier(flat), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
