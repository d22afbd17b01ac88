"""Exact Hamiltonian dynamics for a centred normal confined to the positive orthant."""

from typing import Any

import jax
import jax.numpy as jnp

MOST_BOUNCES = 200_000  # About a second. A longer path is rejected, as its reverse would be.


def bounce(height: jax.Array, speed: jax.Array, covariance: jax.Array) -> tuple[Any, Any, Any]:
    """Follow u ~ N(0, K) given u > 0 for a quarter period, reflecting it at the walls u_i = 0.

    Between walls u(t) = u·cos t + v·sin t (Pakman and Paninski 2014). Divided by cos t, that is
    the straight line u + v·tan t, so a quarter period is a billiard ball's whole flight, and the
    end point is the velocity with which it leaves the last wall. Wall i adds a multiple of K_i
    to the velocity. There is no step size, so the scale of K does not matter.

    Returns the impulses a, such that the end point is `speed` + K·a; the number of bounces; and
    whether the flight ended within `MOST_BOUNCES`.
    """

    def next_wall(height: jax.Array, speed: jax.Array) -> tuple[Any, Any]:
        times = jnp.where(speed < 0, -height / speed, jnp.inf)
        wall = jnp.argmin(times)
        return wall, times[wall]

    def reflect(carry: Any) -> Any:
        height, speed, impulses, wall, time, count = carry
        row = covariance[wall]
        impulse = -2 * speed[wall] / row[wall]
        height, speed = height + time * speed, speed + impulse * row
        return height, speed, impulses.at[wall].add(impulse), *next_wall(height, speed), count + 1

    def in_flight(carry: Any) -> Any:
        *_, time, count = carry
        return (time < jnp.inf) & (count < MOST_BOUNCES)

    start = (height, speed, jnp.zeros_like(height), *next_wall(height, speed), 0)
    _, _, impulses, _, time, count = jax.lax.while_loop(in_flight, reflect, start)
    return impulses, count, time == jnp.inf
