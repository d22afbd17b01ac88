"""The regularised incomplete gamma functions and their inverse in JAX, all in logarithms.

JAX's own `gammainc` takes x and returns probabilities. For a GGD x = |w|^q, which underflows
near the centre when q is large, and the probabilities underflow in the tails. JAX has no inverse.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

MOST_NEWTON_STEPS = 60  # A safeguard: 9 reach full precision for q from 0.01 to 100.
NewtonState = tuple[jax.Array | int, jax.Array, jax.Array | bool]
"""The steps taken, ln x, and whether to go on."""


def _elementwise(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Differentiate an elementwise function by forward mode, whatever mode the caller uses.

    Reverse mode cannot pass through a loop whose length depends on the arguments.
    """
    wrapped = jax.custom_jvp(function)

    def partial(index: int) -> Callable[..., jax.Array]:
        def derivative(*args: jax.Array) -> jax.Array:
            unit = tuple(jnp.full_like(arg, at == index) for at, arg in enumerate(args))
            return jax.jvp(function, args, unit)[1]

        return _elementwise(derivative)

    @wrapped.defjvp
    def rule(
        args: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
    ) -> tuple[jax.Array, jax.Array]:
        terms = (partial(index)(*args) * tangent for index, tangent in enumerate(tangents))
        return wrapped(*args), jnp.asarray(sum(terms))

    return wrapped


def _log_expansion(a: jax.Array, x: jax.Array) -> jax.Array:
    """ln(F/(x^a·e^(−x)/Γ(a))), where F is P(a, x) below x = a + 1, and Q(a, x) above.

    Below, it is the series Σ_n x^n/(a·(a + 1)···(a + n)); above, Legendre's continued fraction.
    """
    below = x < a + 1
    x_below, x_above = jnp.where(below, x, a), jnp.where(below, a + 1, x)
    # After n terms the series is off by e^(−n²/2a) at worst, and the fraction by e^(−4√n).
    nats = -math.log(jnp.finfo(x.dtype).eps)
    largest = jnp.max(jnp.where(jnp.isfinite(a), a, 0), initial=0)
    terms = (nats**2 / 14 + jnp.sqrt(2 * nats * jax.lax.stop_gradient(largest))).astype(int)

    def step(done: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        n = (terms - done).astype(x.dtype)
        series, rest = state
        return 1 + series * x_below / (a + n), n * (n - a) / (x_above + 2 * n + 1 - a - rest)

    series, rest = jax.lax.fori_loop(0, terms, step, (jnp.ones_like(x), jnp.zeros_like(x)))
    return jnp.where(below, jnp.log(series / a), -jnp.log(x_above + 1 - a - rest))


def _log_complement(log_p: jax.Array) -> jax.Array:
    """ln(1 − p), accurate at both ends."""
    large = log_p > -1
    near_one = jnp.log(-jnp.expm1(jnp.where(large, log_p, -1)))
    return jnp.where(large, near_one, jnp.log1p(-jnp.exp(jnp.where(large, -1, log_p))))


def log_gamma_tails(a: jax.Array, log_x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """ln P(G < x) and ln P(G > x) for G ~ Gamma(a). The arguments have one shape and dtype."""
    overflows = log_x > math.log(jnp.finfo(log_x.dtype).max) - 1
    log_x = jnp.where(overflows, 0, log_x)
    x = jnp.exp(log_x)
    direct = a * log_x - x - gammaln(a) + _elementwise(_log_expansion)(a, x)
    other = _log_complement(direct)
    lower, upper = jnp.where(x < a + 1, direct, other), jnp.where(x < a + 1, other, direct)
    return jnp.where(overflows, 0, lower), jnp.where(overflows, -jnp.inf, upper)


def log_gamma_quantile(a: jax.Array, log_lower: jax.Array, log_upper: jax.Array) -> jax.Array:
    """ln x, given ln P(G < x) and ln P(G > x). Differentiable, by the implicit function theorem.

    Both logarithms are concave in ln x, so Newton's method never overshoots when it starts from
    a bound on the correct side: P(G < x) ≤ x^a/Γ(a + 1) on the left, or Chernoff's on the right.
    """
    from_left = (log_lower + gammaln(a + 1)) / a
    from_right = jnp.log(a - log_upper + jnp.sqrt(-2 * a * log_upper))
    use_lower = (log_lower < log_upper) | (from_left < -2)
    start = jax.lax.stop_gradient(jnp.where(use_lower, from_left, from_right))
    target = jnp.where(use_lower, log_lower, log_upper)
    # A step this small leaves an error of its square, which is below the rounding error.
    tolerance = math.sqrt(jnp.finfo(a.dtype).eps) / 4

    def residual(log_x: jax.Array) -> jax.Array:
        return jnp.where(use_lower, *log_gamma_tails(a, log_x)) - target

    def solve(function: Callable[[jax.Array], jax.Array], log_x: jax.Array) -> jax.Array:
        def newton(state: NewtonState) -> NewtonState:
            count, log_x, _ = state
            value, slope = jax.jvp(function, (log_x,), (jnp.ones_like(log_x),))
            step = value / slope
            moving = jnp.any(jnp.abs(step) > tolerance * jnp.maximum(1, -log_x))
            return count + 1, log_x - step, moving & (count < MOST_NEWTON_STEPS)

        first: NewtonState = (0, log_x, True)
        return jax.lax.while_loop(lambda state: state[2], newton, first)[1]

    return jax.lax.custom_root(residual, start, solve, lambda line, y: y / line(jnp.ones_like(y)))
