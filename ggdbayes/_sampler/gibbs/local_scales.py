"""The GGD with q ≤ 2 as a scale mixture of normals, and the update of each weight's variance.

exp(−|x|^q) = E exp(−S·x²), where S is positive stable with index α = q/2. By Kanter's
representation, S = B(U)^(1/α)·E^(1 − 1/α), with U uniform on (0, π), E exponential, and
B(u) = sin(αu)^α·sin((1 − α)u)^(1 − α)/sin(u). So given S, x is normal with variance 1/(2S), and
given x, (U, E) has density ∝ exp(−E − S·x²).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfinv, xlogy

from ggdbayes._sampler.gibbs import noise

# Student's t with 2 degrees of freedom is closest to a standard normal at about this scale.
PROPOSAL_WIDTH = 0.85
LEAST_CURVATURE = 1e-6  # Stands in for 0, where the proposal of U becomes uniform.
NEARLY_NORMAL = 2 - 1e-9  # Stands in for q = 2, where S is 1 and the formulas divide by 0.
FLAT_PRECISION = 0.16  # Below this, a uniform angle is accepted more often than a half-normal.
DEEPEST_TANGENT = 20.0  # In −ln v. It keeps the tangent's slope finite.
MOST_TRIES = 200  # A third of the tries succeed, so only a weight that is not finite gets here.


class Scales(NamedTuple):
    """U, ln B(U) and ln E for each weight."""

    angle: Any
    log_b: Any
    log_e: Any


def first_scales(count: int, q: float) -> Scales:
    """A start for `count` weights: U = π/2 and E = 1."""
    alpha = q / 2
    log_b = np.log(np.sin(alpha * np.pi / 2) ** alpha * np.cos(alpha * np.pi / 2) ** (1 - alpha))
    return Scales(np.full(count, np.pi / 2), np.full(count, log_b), np.zeros(count))


def log_stable(scales: Scales, q: Any) -> jax.Array:
    """ln S."""
    return (scales.log_b - (1 - q / 2) * scales.log_e) * 2 / q


def log_zolotarev(angle: Any, q: Any) -> jax.Array:
    """ln B(angle)."""
    alpha = q / 2
    sine = jnp.sin(angle)
    return xlogy(alpha, jnp.sin(alpha * angle) / sine) + xlogy(
        1 - alpha, jnp.sin((1 - alpha) * angle) / sine
    )


def update_scales(scales: Scales, x: jax.Array, q: Any, uniforms: jax.Array) -> Scales:
    """An independence Metropolis step on each (U, E) given x, from three uniforms a weight.

    The proposal is Student's t with 2 degrees of freedom in U, and then in ln E, matched to the
    target's mode and curvature. Its tails are the heavier, so no state is sticky. It costs the
    same for every weight, which a rejection sampler would not.
    """
    alpha = q / 2
    log_x = jnp.log(jnp.abs(x))
    t = jnp.exp(q * log_x)
    log_b0 = xlogy(alpha, alpha) + xlogy(1 - alpha, 1 - alpha)
    # ln B(u) ≈ ln B(0) + α(1 − α)u²/2, and the density of U is about exp(−t·B(u)/B(0)).
    angle_width = PROPOSAL_WIDTH * jax.lax.rsqrt(t * alpha * (1 - alpha) + LEAST_CURVATURE)

    def mode_and_width(log_b: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Of ln E given U. The mode is 1 at x = 0, and tends to α + `growth` for large x."""
        growth = (1 - alpha) * t * jnp.exp(log_b - log_b0)
        mode = alpha + jnp.hypot(1 - alpha, growth)
        return jnp.log(mode), PROPOSAL_WIDTH * jax.lax.rsqrt(1 + (mode - 1) / alpha)

    def log_weight(point: Scales, centre: jax.Array, width: jax.Array) -> jax.Array:
        """ln(target/proposal) in (U, ln E), up to a constant."""
        energy = jnp.exp(point.log_e) + jnp.exp(log_stable(point, q) + 2 * log_x)
        tails = (2 + (point.angle / angle_width) ** 2) * (2 + ((point.log_e - centre) / width) ** 2)
        return point.log_e - energy + jnp.log(width * tails * jnp.sqrt(tails))

    mass_within_pi = jnp.pi * jax.lax.rsqrt(2 * angle_width**2 + jnp.pi**2)
    angle = angle_width * _student_quantile(uniforms[0] * mass_within_pi)
    log_b = jax.lax.optimization_barrier(log_zolotarev(angle, q))
    centre, width = mode_and_width(log_b)
    proposal = Scales(angle, log_b, centre + width * _student_quantile(2 * uniforms[1] - 1))
    log_acceptance = log_weight(proposal, centre, width) - log_weight(
        scales, *mode_and_width(scales.log_b)
    )
    accept = uniforms[2] < jnp.exp(log_acceptance)
    return jax.tree.map(lambda new, old: jnp.where(accept, new, old), proposal, scales)


def draw_log_stable(seed: jax.Array, log_x: jax.Array, q: jax.Array) -> jax.Array:
    """ln S given ln|x|, drawn exactly by rejection, for a sampler that keeps no (U, E).

    With t = |x|^q below 1, the prior of (U, E) is accepted with probability exp(−S·x²). Otherwise
    put ζ = B(U)/B(0) and E = (1 − α)·t·ζ·v. Then (U, v) has density ∝ ζ·exp(−t·ζ·ψ(v)), where
    ψ(v) = (1 − α)·v + α·v^(1 − 1/α) is convex with least value ψ(1) = 1. As ln ζ ≥ α(1 − α)U²/2
    (Devroye 2009), that is at most a half-normal in U times exp(−t·ψ(v)), which two tangents bound.
    """
    q = jnp.minimum(q, NEARLY_NORMAL)
    alpha, power = q / 2, 2 / q - 1
    tilted = log_x >= 0
    t = jnp.exp(q * jnp.maximum(log_x, 0))
    log_b0 = xlogy(alpha, alpha) + xlogy(1 - alpha, 1 - alpha)
    precision = (t - 1) * alpha * (1 - alpha)
    precision = jnp.where(precision > FLAT_PRECISION, precision, 0)

    def excess(v: jax.Array) -> jax.Array:
        return t * ((1 - alpha) * (v - 1) + alpha * jnp.expm1(-power * jnp.log(v)))

    # The tangents touch about where the density has fallen by e, and meet 0 at `ends`.
    rise = jnp.log1p(jnp.sqrt(2 / (t * alpha)) + 1 / (t * alpha))
    left = jnp.exp(-jnp.minimum(rise / power, DEEPEST_TANGENT))
    touch = jnp.stack([left, 1 + jnp.sqrt(2 / (t * power)) + 1 / (t * (1 - alpha))])
    slopes = t * (1 - alpha) * (1 - touch ** (-1 / alpha))
    ends = touch - excess(touch) / slopes
    tails, middle = 1 / jnp.abs(slopes), ends[1] - ends[0]

    def attempt(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        found, tries = carry
        (u,) = noise.uniforms(noise.child(seed, tries), (3, len(log_x)))
        half_normal = np.sqrt(2) * erfinv(u[0]) * jax.lax.rsqrt(precision)
        angle = jnp.where(precision > 0, half_normal, jnp.pi * u[0])
        log_b = log_zolotarev(angle, q)
        area = u[1] * (tails[0] + middle + tails[1]) - tails[0]
        beyond = jnp.where(area < 0, -area / tails[0], jnp.maximum(area - middle, 0) / tails[1])
        depth = -jnp.log1p(-beyond)
        v = ends[0] + jnp.clip(area, 0, middle) + depth * jnp.where(area < 0, -tails[0], tails[1])
        log_zeta = log_b - log_b0
        log_e = jnp.where(tilted, log_zeta + jnp.log((1 - alpha) * t * v), jnp.log(-jnp.log(u[1])))
        log_s = log_stable(Scales(angle, log_b, log_e), q)
        log_ratio = log_zeta - t * jnp.expm1(log_zeta) - jnp.exp(log_zeta) * excess(v)
        log_ratio += precision * angle**2 / 2 + depth
        log_ratio = jnp.where(tilted, log_ratio, -jnp.exp(log_s + 2 * log_x))
        accept = jnp.isnan(found) & (angle < jnp.pi) & (jnp.log(u[2]) < log_ratio)
        return jnp.where(accept, log_s, found), tries + 1

    def unfinished(carry: tuple[jax.Array, jax.Array]) -> jax.Array:
        return jnp.isnan(carry[0]).any() & (carry[1] < MOST_TRIES)

    return jax.lax.while_loop(unfinished, attempt, (jnp.full(len(log_x), jnp.nan), jnp.array(0)))[0]


def _student_quantile(signed: jax.Array) -> jax.Array:
    """The y at which 2·F(y) − 1 = y/√(2 + y²) equals `signed`."""
    return signed * jnp.sqrt(2 / (1 - signed**2))
