"""A Gibbs sampler for wide or separable data, with q ≤ 2.

There the prior lets scores grow far beyond 1, the likelihood is a set of nearly hard walls, and
NUTS needs ever smaller steps. This kernel has no step size. A sweep does three things:

1. It updates each weight's variance in the prior's scale mixture (`local_scales`).
2. It writes row i's likelihood as P(margin_i + e_i > 0), with e_i logistic. Given the variances,
   and with e_i taken as Student's t and given its own variance, (weights, intercept, e) is a normal
   confined by one wall a row, and `billiard` moves all of it at once. A Metropolis step corrects
   from t to logistic, so the sweep is exact.
3. If lam has a prior, it updates lam by Metropolis steps that rescale all weights together.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.nn import log_sigmoid, softplus
from jax.scipy.special import erfinv

from ggdbayes._posterior.billiard import bounce
from ggdbayes._posterior.chains import Draws, Record, Settings, check_draws_fit, running
from ggdbayes._posterior.local_scales import Scales, log_stable, update_scales

# Student's t with 7 degrees of freedom and the same variance is very nearly logistic.
NOISE_DF = 7
NOISE_SQUARE = np.pi**2 / 3 * (NOISE_DF - 2)  # Degrees of freedom times the squared scale.
NOISE_SHAPE = (NOISE_DF + 1) // 2  # A row's precision is a sum of this many exponentials.
LAM_STEPS = (2.0, 0.7, 0.25, 0.08, 0.03)  # Random-walk widths that cover any posterior of ln lam.
SWEEPS = 2.0  # Sweeps a draw are this over q: a weight's size forgets itself in about that many.


class Data(NamedTuple):
    """The arguments of the compiled sweep. `intercept_sd` is None without an intercept."""

    X: Any
    signs: Any
    mask: Any
    q: Any
    lam: Any
    intercept_sd: Any


class State(NamedTuple):
    """x = coef·lam^(1/q). `free_lam` is lam in unconstrained form, if it has a prior."""

    x: Any
    intercept: Any
    scales: Scales
    free_lam: Any


def run_gibbs(data: Data, settings: Settings) -> Draws:
    """Sample "coef", with "intercept" and "lam" where the model has them."""
    features = data.X.shape[1]
    check_draws_fit(settings, features)
    rng = np.random.default_rng(settings.seed)
    # Weights start at 0, where every row is possible, and the first sweep draws them afresh.
    zeros, alpha = np.zeros(features), data.q / 2
    log_b = np.full(features, np.log(np.sin(alpha * np.pi / 2) ** alpha))
    log_b += np.log(np.cos(alpha * np.pi / 2) ** (1 - alpha))
    scales = Scales(np.full(features, np.pi / 2), log_b, zeros)
    starts = [State(zeros, np.float64(0), scales, u) for u in rng.uniform(-1, 1, settings.chains)]
    with running(gibbs_transition, starts, data, settings) as chains:
        for _ in range(settings.warmup):
            chains.step(())
        return chains.collect((), settings.thin or int(np.ceil(SWEEPS / data.q)))


def gibbs_transition(
    state: State, key: Any, count: Any, _: tuple[()], data: Data
) -> tuple[State, Record]:
    """A `Transition` of `count` sweeps."""

    def sweep(index: Any, carry: Any) -> Any:
        state, stats = carry
        scale_draws, *move_draws, lam_draws = _uniforms(jax.random.fold_in(key, index), data)
        state = state._replace(scales=update_scales(state.scales, state.x, data.q, scale_draws))
        state, acceptance, bounces, ended = _move_weights(state, data, *move_draws)
        if isinstance(data.lam, dist.Distribution):
            state = _move_lam(state, data, lam_draws)
        return state, {
            "acceptance_rate": stats["acceptance_rate"] + acceptance / count,
            "diverging": stats["diverging"] | ~ended,
            "n_steps": stats["n_steps"] + bounces,
        }

    stats = {"acceptance_rate": 0.0, "diverging": False, "n_steps": 0}
    state, stats = jax.lax.fori_loop(0, count, sweep, (state, stats))
    lam = _lam(state.free_lam, data)
    sites = {"coef": state.x * lam ** (-1 / data.q)}
    if data.intercept_sd is not None:
        sites["intercept"] = state.intercept
    if isinstance(data.lam, dist.Distribution):
        sites["lam"] = lam
    return state, {"sites": sites, "stats": stats}


def _uniforms(key: Any, data: Data) -> list[jax.Array]:
    """All of a sweep's randomness from one call, since each call takes long to compile."""
    rows, features = data.X.shape
    shapes = [(3, features), (features + rows + 1,), (1 + NOISE_SHAPE, rows), (1,)]
    shapes.append((len(LAM_STEPS), 2))
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    flat = jax.random.uniform(key, (int(ends[-1]),), minval=np.finfo(float).epsneg)
    parts = jnp.split(jax.lax.optimization_barrier(flat), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _lam(free_lam: Any, data: Data) -> Any:
    if isinstance(data.lam, dist.Distribution):
        return dist.biject_to(data.lam.support)(free_lam)
    return data.lam


def _move_weights(
    state: State, data: Data, speed_draws: Any, noise_draws: Any, accept_draw: Any
) -> tuple[State, Any, Any, Any]:
    X, signs = data.X, data.signs
    scale = _lam(state.free_lam, data) ** (-1 / data.q)
    intercept_sd = 0.0 if data.intercept_sd is None else data.intercept_sd

    def margins(x: Any, intercept: Any) -> Any:
        return signs * (scale * (X @ x) + intercept)

    # e given margin + e > 0, by inversion; then its variance given e.
    margin = margins(state.x, state.intercept)
    log_draws = jnp.log(noise_draws)
    log_tail = log_draws[0] + log_sigmoid(margin)
    noise = jnp.log(-jnp.expm1(log_tail)) - log_tail
    noise_variance = (NOISE_SQUARE + noise**2) / (-2 * log_draws[1:].sum(axis=0))

    sd = jnp.exp(-log_stable(state.scales, data.q) / 2) / np.sqrt(2)
    spread = X * (scale * sd)
    covariance = (spread @ spread.T + intercept_sd**2) * jnp.outer(signs, signs)
    covariance += jnp.diag(noise_variance)
    normals = np.sqrt(2) * erfinv(2 * speed_draws - 1)
    x, new_noise = sd * normals[: len(sd)], jnp.sqrt(noise_variance) * normals[len(sd) : -1]
    intercept = intercept_sd * normals[-1]

    speed = margins(x, intercept) + new_noise
    # A row that does not count starts infinitely far from its wall.
    height = jnp.where(data.mask, jnp.maximum(margin + noise, 0), jnp.inf)
    impulses, bounces, ended = bounce(height, speed, covariance)
    x += scale * sd**2 * ((signs * impulses) @ X)
    intercept += intercept_sd**2 * (signs @ impulses)
    new_noise += noise_variance * impulses

    gain = jnp.sum(_log_noise_ratio(new_noise) - _log_noise_ratio(noise), where=data.mask)
    ended &= jnp.isfinite(x.sum() + gain)
    acceptance = jnp.where(ended, jnp.exp(jnp.minimum(gain, 0)), 0)
    accept = accept_draw[0] < acceptance
    state = state._replace(
        x=jnp.where(accept, x, state.x), intercept=jnp.where(accept, intercept, state.intercept)
    )
    return state, acceptance, bounces, ended


def _log_noise_ratio(noise: jax.Array) -> jax.Array:
    """ln(logistic density/Student density), up to a constant."""
    return noise - 2 * softplus(noise) + NOISE_SHAPE * jnp.log1p(noise**2 / NOISE_SQUARE)


def _move_lam(state: State, data: Data, draws: jax.Array) -> State:
    transform, scores = dist.biject_to(data.lam.support), data.X @ state.x

    def log_density(free: Any) -> Any:
        lam = transform(free)
        margin = data.signs * (lam ** (-1 / data.q) * scores + state.intercept)
        prior = data.lam.log_prob(lam) + transform.log_abs_det_jacobian(free, lam)
        return prior + jnp.sum(log_sigmoid(margin), where=data.mask)

    def step(free: Any, inputs: Any) -> tuple[Any, None]:
        width, (offset, draw) = inputs
        pair = jnp.stack([free, free + width * (2 * offset - 1)])
        before, after = jax.vmap(log_density)(pair)
        return jnp.where(jnp.log(draw) < after - before, pair[1], free), None

    free, _ = jax.lax.scan(step, state.free_lam, (jnp.array(LAM_STEPS), draws))
    return state._replace(free_lam=free)
