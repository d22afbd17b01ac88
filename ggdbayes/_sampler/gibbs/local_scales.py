"""The GGD with q ≤ 2 as a scale mixture of normals, so that all weights can move at once.

exp(−|x|^q) = E exp(−S·x²), where S is positive stable with index α = q/2. By Kanter's
representation, S = B(U)^(1/α)·E^(1 − 1/α), with U uniform on (0, π), E exponential, and
B(u) = sin(αu)^α·sin((1 − α)u)^(1 − α)/sin(u). So given S, x is normal with variance 1/(2S), and
given x, (U, E) has density ∝ exp(−E − S·x²).

Where q is 2 halved some times, as the default of 0.5 is, S is a product of inverse Gaussians given
x, and needs no rejection.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import erfinv, xlogy

from ggdbayes._model.prior import Hyperparameter, NormPrior
from ggdbayes._sampler import noise
from ggdbayes._sampler.gibbs.state import Data, State, log_abs, select

NEARLY_NORMAL = 2 - 1e-4  # Above this q, S is taken as 1. At q = 2 the formulas divide by 0.
FLAT_PRECISION = 0.16  # Below this, a uniform angle is accepted more often than a half-normal.
DEEPEST_TANGENT = 20.0  # In −ln v. It keeps the tangent's slope finite.
MOST_TRIES = 200  # A third of the tries succeed, so only a weight that is not finite gets here.
# The rejection sampler works on about this many weights at a time, and each lane goes on to its
# next weight after a success. On 2000 weights, this was the fastest of 32 to 512.
LANES = 64
MOST_ENERGY_ERROR = 1000.0  # Beyond this a path has diverged, as in Stan and NumPyro.


def is_halved(q: Hyperparameter) -> bool:
    """Whether q is fixed at 2, 1, 0.5 or 0.25."""
    return isinstance(q, float) and q in (2, 1, 0.5, 0.25)


def draw_sds(state: State, key: jax.Array, data: Data, halved: bool) -> jax.Array:
    """The sds of a normal prior on (coef, free), drawn given the weights. See `is_halved`.

    A `NormPrior` multiplies the density by ‖w‖·exp(−‖w‖²/2σ²). The second factor is normal, and
    joins these sds. The first is left to `accept`.
    """
    log_x = log_abs(state.coef) - state.log_scale
    log_stable = (draw_by_halves if halved else draw_log_stable)(key, log_x, state.q)
    sds = jnp.exp(state.log_scale - log_stable / 2) / math.sqrt(2)
    if isinstance(data.prior.lam, NormPrior):
        sds *= jax.lax.rsqrt(1 + (sds / data.prior.lam.scale) ** 2)
    return jnp.append(jnp.maximum(sds, jnp.finfo(sds.dtype).tiny), data.free.sds)


def accept(
    state: State, proposal: State, log_ratio: jax.Array, uniform: jax.Array, data: Data
) -> tuple[State, dict[str, jax.Array]]:
    """The Metropolis step for a proposal with this ratio under the prior of `draw_sds`."""
    diverging = ~((log_ratio > -MOST_ENERGY_ERROR) & jnp.isfinite(proposal.scores.sum()))
    log_ratio = jnp.where(diverging, -jnp.inf, log_ratio)
    stats = {"acceptance_rate": noise.metropolis_chance(log_ratio), "diverging": diverging}
    if isinstance(data.prior.lam, NormPrior):
        log_ratio += jnp.log(jnp.sum(proposal.coef**2) / jnp.sum(state.coef**2)) / 2
    return select(uniform < noise.metropolis_chance(log_ratio), proposal, state), stats


def draw_by_halves(key: jax.Array, log_x: jax.Array, q: jax.Array) -> jax.Array:
    """ln S given ln|x|, where 2/q is a power of 2.

    exp(−r) is a mixture of exp(−T·r²), and given r, T·r² is r/2 times an inverse Gaussian with mean
    1 and shape r. That doubles the power of |x| in r, which starts as |x|^q and ends as S·x². The
    inverse Gaussian is drawn as by Michael, Schucany and Haas (1976).
    """
    log_x = jnp.maximum(log_x, math.log(jnp.finfo(log_x.dtype).tiny) / 4)  # r must not underflow.

    def doubled(index: jax.Array, r: jax.Array) -> jax.Array:
        for_normal, for_root = noise.uniforms(noise.fold_in(key, index), r.shape, r.shape)
        ratio = noise.normal(for_normal) ** 2 / (2 * r)
        root = 1 + ratio + jnp.sqrt(ratio) * jnp.sqrt(2 + ratio)
        return r / 2 * jnp.where(for_root * (1 + root) < 1, root, 1 / root)

    halvings = jnp.round(jnp.log2(2 / q)).astype(jnp.int32)
    return jnp.log(jax.lax.fori_loop(0, halvings, doubled, jnp.exp(q * log_x))) - 2 * log_x


def draw_log_stable(key: jax.Array, log_x: jax.Array, q: jax.Array) -> jax.Array:
    """ln S given ln|x|, drawn by rejection. The arithmetic is in float32, for speed."""
    count, alpha = len(log_x), (jnp.minimum(q, NEARLY_NORMAL) / 2).astype(jnp.float32)
    lanes = -(-count // max(count // LANES, 1))
    envelopes = jnp.stack(_Envelope.of(log_x.astype(jnp.float32), alpha), axis=1)

    def attempt(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        found, at, tries = carry
        (uniforms,) = noise.uniforms(noise.fold_in(key, tries), (3, lanes), dtype=jnp.float32)
        own = jax.lax.optimization_barrier(envelopes.at[at].get(mode="clip").T)
        log_stable, accepted = _Envelope(*own).attempt(uniforms, alpha)
        # A draw that was refused is overwritten by the lane's next.
        return found.at[at].set(log_stable, mode="drop"), at + lanes * accepted, tries + 1

    def unfinished(carry: tuple[jax.Array, ...]) -> jax.Array:
        _, at, tries = carry
        return (at < count).any() & (tries < MOST_TRIES * -(-count // lanes))

    start: tuple[jax.Array, ...] = (
        jnp.zeros(count, jnp.float32),
        jnp.arange(lanes, dtype=jnp.int32),
        jnp.int32(0),
    )
    found, at, _ = jax.lax.while_loop(unfinished, attempt, start)
    found = jnp.where((at < count).any(), jnp.nan, found)
    return jnp.where(q > NEARLY_NORMAL, 0, found).astype(log_x.dtype)


class _Envelope(NamedTuple):
    """A bound on the density of (U, E) given each x.

    With t = |x|^q below 1, the prior of (U, E) is accepted with probability exp(−S·x²). Otherwise
    put ζ = B(U)/B(0) and E = (1 − α)·t·ζ·v. Then (U, v) has density ∝ ζ·exp(−t·ζ·ψ(v)), where
    ψ(v) = (1 − α)·v + α·v^(1 − 1/α) is convex with least value ψ(1) = 1. As ln ζ ≥ α(1 − α)U²/2
    (Devroye 2009), that is at most a half-normal in U times exp(−t·ψ(v)), which two tangents bound.

    The bound on v is flat from `start` for a length `middle`, and has exponential tails whose mean
    lengths are `left` and `right`.
    """

    log_x: jax.Array
    t: jax.Array
    start: jax.Array
    middle: jax.Array
    left: jax.Array
    right: jax.Array

    @classmethod
    def of(cls, log_x: jax.Array, alpha: jax.Array) -> "_Envelope":
        t, power = jnp.exp(2 * alpha * jnp.maximum(log_x, 0)), (1 - alpha) / alpha
        # The tangents touch about where the density has fallen by e, and meet 0 at `ends`.
        rise = jnp.log1p(jnp.sqrt(2 / (t * alpha)) + 1 / (t * alpha))
        left = jnp.exp(-jnp.minimum(rise / power, DEEPEST_TANGENT))
        touch = jnp.stack([left, 1 + jnp.sqrt(2 / (t * power)) + 1 / (t * (1 - alpha))])
        slopes = -t * (1 - alpha) * jnp.expm1(-jnp.log(touch) / alpha)
        ends = touch - t * _excess(touch, alpha) / slopes
        return cls(log_x, t, ends[0], ends[1] - ends[0], -1 / slopes[0], 1 / slopes[1])

    def attempt(self, uniforms: jax.Array, alpha: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A draw of ln S, and whether it was accepted."""
        log_x, t, start, middle, left, right = self
        precision = (t - 1) * alpha * (1 - alpha)
        precision = jnp.where(precision > FLAT_PRECISION, precision, 0)
        half_normal = math.sqrt(2) * erfinv(uniforms[0]) * jax.lax.rsqrt(precision)
        angle = jnp.where(precision > 0, half_normal, jnp.pi * uniforms[0])
        log_b = jax.lax.optimization_barrier(_log_zolotarev(angle, alpha))
        log_zeta = log_b - xlogy(alpha, alpha) - xlogy(1 - alpha, 1 - alpha)

        area = uniforms[1] * (left + middle + right) - left
        beyond = jnp.where(area < 0, -area / left, jnp.maximum(area - middle, 0) / right)
        depth = -jnp.log(1 - beyond)
        v = start + jnp.clip(area, 0, middle) + depth * jnp.where(area < 0, -left, right)

        tilted = log_x >= 0
        log_e = jnp.log(jnp.where(tilted, (1 - alpha) * t * v, -jnp.log(uniforms[1])))
        log_stable = (log_b - (1 - alpha) * (log_e + jnp.where(tilted, log_zeta, 0))) / alpha
        log_ratio = log_zeta - t * (jnp.expm1(log_zeta) + jnp.exp(log_zeta) * _excess(v, alpha))
        log_ratio += precision * angle**2 / 2 + depth
        log_ratio = jnp.where(tilted, log_ratio, -jnp.exp(log_stable + 2 * log_x))
        return log_stable, (angle < jnp.pi) & (jnp.log(uniforms[2]) < log_ratio)


def _excess(v: jax.Array, alpha: jax.Array) -> jax.Array:
    """ψ(v) − 1."""
    return (1 - alpha) * (v - 1) + alpha * jnp.expm1((alpha - 1) / alpha * jnp.log(v))


def _log_zolotarev(angle: jax.Array, alpha: jax.Array) -> jax.Array:
    """ln B(angle)."""
    sine = jnp.sin(angle)
    first, second = jnp.sin(alpha * angle) / sine, jnp.sin((1 - alpha) * angle) / sine
    return alpha * jnp.log(first) + (1 - alpha) * jnp.log(second)
