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
from jax.scipy.special import xlogy

# Student's t with 2 degrees of freedom is closest to a standard normal at about this scale.
PROPOSAL_WIDTH = 0.85
LEAST_CURVATURE = 1e-6  # Stands in for 0, where the proposal of U becomes uniform.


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
    log_b = log_zolotarev(angle, q)
    centre, width = mode_and_width(log_b)
    proposal = Scales(angle, log_b, centre + width * _student_quantile(2 * uniforms[1] - 1))
    log_acceptance = log_weight(proposal, centre, width) - log_weight(
        scales, *mode_and_width(scales.log_b)
    )
    accept = uniforms[2] < jnp.exp(log_acceptance)
    return jax.tree.map(lambda new, old: jnp.where(accept, new, old), proposal, scales)


def _student_quantile(signed: jax.Array) -> jax.Array:
    """The y at which 2·F(y) − 1 = y/√(2 + y²) equals `signed`."""
    return signed * jnp.sqrt(2 / (1 - signed**2))
