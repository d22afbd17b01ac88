"""A move for logistic regression with a normal prior, where rows act as hard walls.

On wide or separable data the prior lets margins grow far beyond 1, and a leapfrog step has to
shrink to match. This move has no step size. It writes row i's likelihood as
P(margin_i + e_i > 0), with e_i logistic. With e_i taken as Student's t and given its variance,
(weights, e) is a normal confined by one wall a row, whose Hamiltonian paths are known exactly. A
Metropolis step corrects from t to logistic, so the move is exact.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_sigmoid, softplus

MOST_BOUNCES = 100_000  # Under a second. A longer path is rejected, as its reverse would be.
# Student's t with 7 degrees of freedom and the same variance is very nearly logistic.
NOISE_DF = 7
NOISE_SQUARE = np.pi**2 / 3 * (NOISE_DF - 2)  # Degrees of freedom times the squared scale.
NOISE_SHAPE = (NOISE_DF + 1) // 2  # A row's precision is a sum of this many exponentials.
ROW_UNIFORMS = 1 + NOISE_SHAPE
UNROLLED = 8  # Bounces between two tests of the loop, each of which makes a GPU wait for its host.


def propose(
    weights: jax.Array,
    sd: jax.Array,
    rows: jax.Array,
    normals: jax.Array,
    uniforms: jax.Array,
    unroll: bool,
) -> tuple[jax.Array, jax.Array, dict[str, Any]]:
    """A proposal, its log acceptance ratio and statistics, for margins ``rows @ weights``.

    Takes a normal for each weight and then each row, and `ROW_UNIFORMS` uniforms for each row.
    """
    margins, logs = rows @ weights, jnp.log(uniforms.reshape(ROW_UNIFORMS, -1))
    # e given margin + e > 0, by inversion; then its variance given e.
    log_tail = logs[0] + log_sigmoid(margins)
    noise = jnp.log(-jnp.expm1(log_tail)) - log_tail
    noise_variance = (NOISE_SQUARE + noise**2) / (-2 * logs[1:].sum(axis=0))

    scaled_rows = rows * sd
    covariance = scaled_rows @ scaled_rows.T + jnp.diag(noise_variance)
    velocity = sd * normals[: len(sd)]
    noise_velocity = jnp.sqrt(noise_variance) * normals[len(sd) :]
    heights = jnp.maximum(margins + noise, 0)
    impulses, bounces, ended = bounce(heights, rows @ velocity + noise_velocity, covariance, unroll)
    new_noise = noise_velocity + noise_variance * impulses
    log_acceptance = jnp.sum(_log_noise_ratio(new_noise) - _log_noise_ratio(noise))
    return (
        velocity + sd**2 * (impulses @ rows),
        jnp.where(ended, log_acceptance, jnp.nan),
        {"n_steps": bounces},
    )


def _log_noise_ratio(noise: jax.Array) -> jax.Array:
    """ln(logistic density/Student density), up to a constant."""
    return noise - 2 * softplus(noise) + NOISE_SHAPE * jnp.log1p(noise**2 / NOISE_SQUARE)


def bounce(
    height: jax.Array, velocity: jax.Array, covariance: jax.Array, unroll: bool = False
) -> tuple[jax.Array, Any, Any]:
    """Follow u ~ N(0, K) given u > 0 for a quarter period, reflecting it at the walls u_i = 0.

    Between walls u(t) = u·cos t + v·sin t (Pakman and Paninski 2014). Divided by cos t, that is
    the straight line u + v·tan t, so a quarter period is a billiard ball's whole flight, and the
    end point is the velocity with which it leaves the last wall. Wall i adds a multiple of K_i
    to the velocity. There is no step size, so the scale of K does not matter.

    Returns the impulses a, such that the end point is `velocity` + K·a; the number of bounces; and
    whether the flight ended within `MOST_BOUNCES`.
    """

    def next_wall(height: jax.Array, velocity: jax.Array) -> tuple[Any, Any]:
        times = jnp.where(velocity < 0, -height / velocity, jnp.inf)
        wall = jnp.argmin(times)
        return wall, times.min() if unroll else times[wall]

    def reflect(carry: Any) -> Any:
        for _ in range(UNROLLED if unroll else 1):
            height, velocity, impulses, wall, time, count = carry
            row = covariance[wall]
            impulse = -2 * velocity[wall] / row[wall]
            more = in_flight(carry) if unroll else 1
            if unroll:  # A flight that has ended stays as it is.
                impulse, time = jnp.where(more, impulse, 0), jnp.where(more, time, 0)
                impulses += impulse * (jnp.arange(len(row)) == wall)
            else:
                impulses = impulses.at[wall].add(impulse)
            height, velocity = height + time * velocity, velocity + impulse * row
            carry = (height, velocity, impulses, *next_wall(height, velocity), count + more)
        return carry

    def in_flight(carry: Any) -> Any:
        *_, time, count = carry
        return (time < jnp.inf) & (count < MOST_BOUNCES)

    start = (height, velocity, jnp.zeros_like(height), *next_wall(height, velocity), 0)
    _, _, impulses, _, time, count = jax.lax.while_loop(in_flight, reflect, start)
    return impulses, count, time == jnp.inf
