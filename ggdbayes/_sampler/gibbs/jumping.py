"""The Gibbs sampler's sweep where the weights may be sparse, because q is small or inferred.

It does these things in turn, and each leaves the posterior exactly as it is:

1. It moves q and the scale, and carries the weights along (`hyperparameters`).
2. It redraws the small weights from the prior, in blocks (`small_weights`). It repeats these two
   for some rounds, since q can move on only once the weights have.
3. Where many rows bind the weights together, it draws their variances (`local_scales`) and moves
   them all at once (`leapfrog`). If those rows are sparse, a pass over `each_weight` takes the
   place of this and of step 2.
4. It offers the large weights to other features, and resizes them (`large_weights`).
5. It rescales everything, and moves the intercept and the covariates (`lines`).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfinv

from ggdbayes._base.arrays import Array
from ggdbayes._sampler.chains import Info
from ggdbayes._sampler.gibbs import (
    each_weight,
    large_weights,
    leapfrog,
    lines,
    noise,
    quantiles,
    small_weights,
)
from ggdbayes._sampler.gibbs.columns import Columns
from ggdbayes._sampler.gibbs.hyperparameters import Hyperprior, Point, transport
from ggdbayes._sampler.gibbs.large_weights import Ranking
from ggdbayes._sampler.gibbs.local_scales import draw_log_stable

# The cuts of `transport`, in ln of the largest weight, which stays above them and so is unchanged.
# Each varies by ±½ and has step sizes of its own.
LOG_CUTS = np.array([-5.0, -3.5, -2.5, -1.5, -0.6, np.inf])
CUTS = len(LOG_CUTS) - 1
UNCUT_SHARE = 0.5  # Of its steps have the infinite cut. They cross between dense and sparse.
# Many sparse rows fix many weights. The cuts are then measured from the weight of this rank.
ANCHOR, RARE_UNCUT_SHARE = 16, 0.1
SCALE_SHARE = 0.35  # Of the others, which move the scale and not q.
# Larger weights make sharper walls of the rows, so a step without a cut shrinks by this power of
# their norm, from this norm on.
WALL_POWER, SOFT_NORM = 0.7, 3.0
FIRST_STEP, MOST_STEP = 0.3, 3.0
STEP_ACCEPT, STEP_RATE = 0.3, 0.3  # Warm-up's aim, and the gain of its Robbins–Monro rule.
# In each sweep a weight is "large" above a quantile that this many are expected to exceed.
LEAST_LARGE, MOST_LARGE = 1.5, 20.0


class JumpArguments(NamedTuple):
    """The arguments of the compiled sweep.

    Attributes
    ----------
    columns, row_weights
        The signed rows, whose last columns are the `free` ones, and how much each row counts.
    places
        Where each entry of "coef" is among the weights. A weight after those is the intercept.
    unit
        The size of the rows' entries.
    warm_sweeps
        The number of sweeps in which step sizes adapt.
    batches
        The columns for `each_weight`, if that takes the place of `small_weights`.
    """

    columns: Columns
    row_weights: Any
    free: lines.Free
    places: Array
    prior: Hyperprior
    ranking: Ranking
    unit: Array
    warm_sweeps: Array
    batches: each_weight.Batches | None = None


class State(NamedTuple):
    """`log_steps` is (cut, 2), for q and for the scale. `age` counts sweeps."""

    point: Point
    log_steps: Any
    age: Any

    @classmethod
    def at(cls, point: Point) -> "State":
        return cls(point, np.full((CUTS + 1, 2), np.log(FIRST_STEP)), np.array(0))


class Plan(NamedTuple):
    """The rounds of q and the small weights in a sweep, and its jumps of the large ones."""

    rounds: Any
    jumps: Any


@dataclass(frozen=True)
class JumpingSweep:
    """The `Transition`. If `smooth` it follows `plan`, and its tuning is the leapfrog move's.

    Otherwise it makes no leapfrog move, and its tuning is a `Plan` with no more jumps than `plan`.
    """

    plan: Plan
    smooth: bool
    together: bool

    def __call__(
        self, state: State, key: jax.Array, tuning: Any, data: JumpArguments
    ) -> tuple[State, Info]:
        high, low = jax.random.key_data(key).astype(jnp.uint64)
        seeds = noise.child(high << 32 | low, jnp.arange(4))
        columns, row_weights, prior = data.columns, data.row_weights, data.prior
        features = len(state.point.weights) - len(data.free.sds)
        plan = self.plan if self.smooth else tuning

        def one_round(index: jax.Array, old: Any) -> Any:
            seed, state = noise.child(seeds[0], index), old[0]
            for_transport, for_cuts = noise.uniforms(seed, (5,), (2,))
            if prior.learns_q or prior.learns_lam:
                state = self._transport(state, features, data, for_transport)
            logits = jnp.log(features / (LEAST_LARGE * (MOST_LARGE / LEAST_LARGE) ** for_cuts))
            sizes = quantiles.log_sizes(state.point.q, state.point.log_scale)
            cuts = jnp.exp(quantiles.interpolate(logits, quantiles.LOGITS, sizes)[0])
            if data.batches is not None:
                return state, 0.0, cuts[1]
            point, share = small_weights.refresh(
                state.point, features, columns, row_weights, cuts[0], noise.child(seed, 0), prior
            )
            return state._replace(point=point), share, cuts[1]

        state, share, cut = jax.lax.fori_loop(0, plan.rounds, one_round, (state, 0.0, 0.0))
        point = state.point
        if data.batches is not None:
            point, share = each_weight.update(point, data.batches, seeds[1])
        stats = {"acceptance_rate": share, "n_steps": jnp.asarray(plan.jumps)}
        if self.smooth:
            point, stats = self._leapfrog(point, features, data, seeds[1], tuning)
        point = large_weights.move(
            point,
            columns,
            row_weights,
            cut,
            data.ranking,
            seeds[2],
            plan.jumps,
            self.plan.jumps,
            prior,
        )
        point = lines.move(point, columns, row_weights, data.free, prior, seeds[3])

        sites = {"coef": point.weights[data.places]}
        if len(data.places) < len(point.weights):
            sites["intercept"] = point.weights[-1]
        if prior.learns_q:
            sites["q"] = point.q
        if prior.learns_lam:
            sites["lam"] = jnp.exp(-point.q * point.log_scale)
        # A path that fails is only refused, since the other moves reach where it cannot.
        stats["diverging"] = ~jnp.isfinite(point.margins.sum())
        return State(point, state.log_steps, state.age + 1), Info(sites, stats, point.weights)

    def _transport(
        self, state: State, features: int, data: JumpArguments, uniforms: jax.Array
    ) -> State:
        for_cut, for_axis, for_step, for_jitter, for_accept = uniforms
        prior, point = data.prior, state.point
        many = data.batches is not None
        uncut_share = (RARE_UNCUT_SHARE if many else UNCUT_SHARE) if prior.learns_q else 0.0
        cut = jnp.minimum((for_cut * CUTS / (1 - uncut_share)).astype(int), CUTS)
        scale_share = (SCALE_SHARE if prior.learns_q else 1.0) if prior.learns_lam else 0.0
        axis = ((for_axis < scale_share) & (cut < CUTS)).astype(int)
        size = jnp.exp(state.log_steps[cut, axis]) * noise.logistic(for_step)
        if prior.learns_lam:  # The step without a cut then keeps the norm, so may depend on it.
            norm = data.unit * jnp.linalg.norm(point.weights[:features])
            size *= jnp.where(cut == CUTS, (1 + norm / SOFT_NORM) ** -WALL_POWER, 1)
        log_cut = jnp.log(_anchor(point.weights[:features], many)) + jnp.asarray(LOG_CUTS)[cut]
        move = size * (jnp.arange(2) == axis), log_cut + for_jitter - 0.5, for_accept
        point, chance = transport(point, features, data.columns, data.row_weights, prior, *move)
        rate = jnp.where(state.age < data.warm_sweeps, STEP_RATE, 0)
        log_steps = state.log_steps.at[cut, axis].add(rate * (chance - STEP_ACCEPT))
        return State(point, jnp.minimum(log_steps, np.log(MOST_STEP)), state.age)

    def _leapfrog(
        self, point: Point, features: int, data: JumpArguments, seed: jax.Array, tuning: Any
    ) -> tuple[Point, dict[str, Any]]:
        log_x = jnp.log(jnp.abs(point.weights[:features])) - point.log_scale
        log_stable = draw_log_stable(noise.child(seed, 0), log_x, point.q)
        sd = jnp.append(jnp.exp(point.log_scale - log_stable / 2) / np.sqrt(2), data.free.sds)
        for_normals, for_step, for_accept = noise.uniforms(seed, (len(sd),), (), ())
        inputs = point.weights, sd, data.columns, np.sqrt(2) * erfinv(2 * for_normals - 1), for_step
        proposal, log_acceptance, stats = leapfrog.propose(
            *inputs, tuning, self.together, data.row_weights
        )
        log_acceptance += data.prior.of_norm(jnp.sum(proposal[:features] ** 2))
        log_acceptance -= data.prior.of_norm(jnp.sum(point.weights[:features] ** 2))
        acceptance = noise.metropolis_chance(log_acceptance)
        weights = jnp.where(for_accept < acceptance, proposal, point.weights)
        moved = point._replace(weights=weights, margins=data.columns @ weights)
        return moved, stats | {"acceptance_rate": acceptance}


def _anchor(coef: jax.Array, many: bool) -> jax.Array:
    """The size from which cuts are measured: the largest, or if `many` are fixed a lesser one."""
    if not many:
        return abs(coef).max()
    return (
        jax.lax.top_k(abs(coef).astype(jnp.float32), min(ANCHOR, len(coef)))[0].min().astype(float)
    )
