"""The arithmetic of bounds. Whatever is called a bound here is rounded towards the safe side."""

import math
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from scipy import special

from ggdbayes._base.arguments import check_choice, check_count, check_delta, check_number
from ggdbayes._base.errors import InputError
from ggdbayes._bounds.terms.inputs import is_traced
from ggdbayes._ggd.formulas import Numeric

# Relative slack on a budget of nats. It is thousands of times the rounding error of the sums
# that are compared with it, and far below any digit that is reported.
ROUNDING = 1e-12
LOG_TERM_ROUNDING = 1e-14  # Forty-five units in the last place of a binomial term's logarithm.
BISECTION_TOLERANCE = 1e-13  # Relative. The upper end is returned, so this only loosens a bound.
SERIES_REACH, SERIES_ORDER = 0.01, 10  # The terms left out are below 1e-18 of the sum.
NEWTON_TOLERANCE, MOST_NEWTON_STEPS = 1e-10, 60  # Finer than any search that uses the estimate.
MOST_ESTIMATED_P = 1 - 1e-4  # Nearer to 1, the slope in Newton's method is lost to rounding.
TINY = 1e-300  # Stands in for 0 in a logarithm or a denominator.
KINDS = ("langford", "maurer", "mcallester", "catoni")
# Catoni's best C is ln(u(1 − p)/(p(1 − u))) at the error p and the bound u. These values reach it
# within a factor of √2, from an error of 1e-7 to a million rows.
CATONI_GRID = tuple(2.0**power for power in range(-7, 5))


def _log_excess(x: float) -> float:
    """x − ln(1 + x), by its series where the two terms would cancel."""
    if abs(x) < SERIES_REACH:
        return sum((-x) ** k / k for k in range(SERIES_ORDER, 1, -1))
    return x - math.log1p(x)


def _bernoulli_kl(p: float, u: float) -> float:
    """kl(p‖u) for p ≤ u < 1, free of cancellation when u is near p."""
    if p == 0:
        return -math.log1p(-u)
    gap = u - p
    if gap < 0.5 * min(p, 1 - p):
        return p * _log_excess(gap / p) + (1 - p) * _log_excess(-gap / (1 - p))
    return p * (math.log(p) - math.log(u)) + (1 - p) * (math.log1p(-p) - math.log1p(-u))


def kl_inverse(p: Any, c: Any) -> Any:
    """The largest u with kl(p‖u) ≤ c, rounded up.

    kl(p‖u) = p·ln(p/u) + (1 − p)·ln((1 − p)/(1 − u)) is the KL between two coins.

    Parameters
    ----------
    p : float
        An observed rate, in [0, 1].
    c : float
        The budget in nats, 0 or more.

    Returns
    -------
    float
        A rate from p to 1. Under `jax.grad`, `jit` or `vmap` it is a JAX number, still rounded
        up, and NaN if a traced argument is out of range.

    Examples
    --------
    >>> import ggdbayes as gb
    >>> round(gb.kl_inverse(0.1, 0.05), 4)
    0.2201
    """
    arguments = _checked(p=p, c=c)
    if not is_traced(p, c):
        return invert_kl(**arguments)
    from ggdbayes._bounds.terms.traced_bounds import kl_root, traced_bound

    return traced_bound(
        lambda **numbers: invert_kl(**_checked(**numbers)),
        lambda u, p, c: kl_root(u, p, c),
        arguments,
    )


def _checked(**arguments: Any) -> dict[str, Any]:
    """The arguments of a bound, each in its range unless it is traced."""

    def check(name: str, value: Any) -> Any:
        if name == "n":
            return check_count(name, value)
        if name == "delta":
            return check_delta(value)
        return check_number(name, value, 0, 1 if name in ("p", "error") else math.inf, ends="[]")

    return {
        name: value if is_traced(value) and hasattr(value, "dtype") else check(name, value)
        for name, value in arguments.items()
    }


def invert_kl(p: float, c: float) -> float:
    """The core of `kl_inverse`."""
    if c == 0:
        return p
    low, high = p, 1.0
    while low < (middle := (low + high) / 2) < high:
        if _bernoulli_kl(p, middle) > c * (1 + ROUNDING):
            high = middle
        else:
            low = middle
    return high


def kl_inverse_estimate(p: float, c: float) -> float:
    """`kl_inverse` by Newton's method, for c > 0: quick, for searches, and not rounded up."""
    p = min(max(p, TINY), MOST_ESTIMATED_P)
    entropy = -p * math.log(p) - (1 - p) * math.log1p(-p)
    # In v = −ln(1 − u) the KL is convex, and this start lies above the root.
    v = (c + entropy) / (1 - p)
    for _ in range(MOST_NEWTON_STEPS):
        u = -math.expm1(-v)
        step = ((1 - p) * v - p * math.log(u) - entropy - c) / max(1 - p / u, TINY)
        v -= step
        if abs(step) < NEWTON_TOLERANCE * v:
            break
    return -math.expm1(-v)


def confidence_nats(
    n: Numeric, delta: Numeric, *, maurer: bool = False, xp: ModuleType = math
) -> Numeric:
    """ln((n + 1)/δ) as in eq. (2), or Maurer's smaller ln(2√n/δ)."""
    return xp.log(2 * xp.sqrt(n) if maurer else n + 1) - xp.log(delta)


def _budget(
    kind: str, kl: Numeric, n: Numeric, delta: Numeric, choices: int, xp: ModuleType
) -> Numeric:
    """The nats that an inequality allows for each row. Catoni's pays for its choice of C."""
    if kind == "catoni":
        return (kl + math.log(choices) - xp.log(delta)) / n
    return (kl + confidence_nats(n, delta, maurer=kind != "langford", xp=xp)) / n


def _closed_form(
    kind: str, error: Numeric, budget: Numeric, grid: tuple[float, ...], xp: ModuleType
) -> Numeric:
    """McAllester's bound, or the least of Catoni's over the values of C; not rounded up."""
    if kind == "mcallester":
        return error + xp.sqrt(budget / 2)
    C = xp.asarray(grid)
    return xp.min(xp.expm1(-C * error - budget) / xp.expm1(-C))


def risk_bound(
    error: float,
    kl: float,
    n: int,
    delta: float,
    kind: str = "langford",
    grid: tuple[float, ...] = CATONI_GRID,
) -> float:
    """Eq. (2), solved for the risk: the largest u with kl(error‖u) ≤ (kl + ln((n + 1)/δ))/n.

    It is a bound, rounded up. `pac_bayes_bound` gives its conditions, and the other kinds.
    """
    budget = _budget(kind, kl, n, delta, len(grid), math)
    if kind in ("langford", "maurer"):
        return invert_kl(error, budget)
    return min(float(_closed_form(kind, error, budget, grid, np)) * (1 + ROUNDING), 1.0)


def _check_grid(kind: str, C: Any) -> tuple[float, ...]:
    """The values of Catoni's parameter among which the bound may choose."""
    if C is None:
        return CATONI_GRID
    if kind != "catoni":
        raise InputError(f'C is Catoni\'s parameter, and kind is {kind!r}; use kind="catoni"')
    if is_traced(C):
        raise InputError(
            "C is traced, but a C that is tuned on the data breaks the bound; give a plain number "
            "fixed beforehand, or a list of them, whose choice is then paid for"
        )
    grid = tuple(check_number("C", value, 0) for value in (C if np.ndim(C) else [C]))
    if not grid:
        raise InputError("C is empty; give one or more positive numbers")
    return grid


def pac_bayes_bound(
    error: Any, kl: Any, n: Any, *, delta: Any = 0.05, kind: str = "langford", C: Any = None
) -> Any:
    """A PAC-Bayes bound on the Gibbs risk; by default the paper's eq. (2).

    Each kind holds with probability 1 − δ, for every Q at once, provided that:

    - the n rows are independent draws from one population, and the loss lies in [0, 1];
    - the prior was fixed before the rows were seen. For one chosen among K, pass ``delta / K``;
    - `error` and `kl` are exact or too high. Eq. (3) is not such an `error`;
    - `kind` and `C` were fixed beforehand too. The least of K kinds needs ``delta / K``.

    Parameters
    ----------
    error : float
        The Gibbs error on the rows, in [0, 1].
    kl : float
        KL(Q‖P) in nats.
    n : int
        The number of rows.
    delta : float
        The probability with which the bound may fail.
    kind : {"langford", "maurer", "mcallester", "catoni"}
        "langford" is eq. (2): the largest u with kl(error‖u) ≤ (kl + ln((n + 1)/δ))/n.

        "maurer" has 2√n in place of n + 1, and is never larger.

        "mcallester" is error + √((kl + ln(2√n/δ))/(2n)). It follows from Maurer's by Pinsker's
        inequality, and is never smaller.

        "catoni" is (1 − exp(−C·error − (kl + ln(1/δ))/n))/(1 − exp(−C)).
    C : float or list of float, optional
        Catoni's parameter. One number must have been fixed before the data were seen. Given K
        numbers, the best is used and ln K is added to `kl`. The default is the 12 powers of two
        from 1/128 to 16.

    Returns
    -------
    float
        The bound, rounded up, and at most 1. Under `jax.grad`, `jit` or `vmap` it is a JAX
        number, still rounded up, and NaN if a traced argument is out of range.

    References
    ----------
    Langford (2005), Tutorial on practical prediction theory for classification. Maurer (2004),
    A note on the PAC Bayesian theorem. McAllester (2003), PAC-Bayesian stochastic model
    selection. Catoni (2007), PAC-Bayesian supervised classification.

    Examples
    --------
    >>> import ggdbayes as gb
    >>> [round(gb.pac_bayes_bound(0.05, 20, 1000, kind=k), 3) for k in ("langford", "maurer")]
    [0.121, 0.117]
    """
    arguments = _checked(error=error, kl=kl, n=n, delta=delta)
    grid = _check_grid(check_choice("kind", kind, KINDS), C)
    bound = partial(risk_bound, kind=kind, grid=grid)
    if not is_traced(error, kl, n, delta):
        return bound(**arguments)
    import jax.numpy as jnp

    from ggdbayes._bounds.terms.traced_bounds import kl_root, traced_bound

    def formula(u: Numeric, error: Numeric, kl: Numeric, n: Numeric, delta: Numeric) -> Numeric:
        budget = _budget(kind, kl, n, delta, len(grid), jnp)
        if kind in ("langford", "maurer"):
            return kl_root(u, error, budget)
        return jnp.where(u < 1, _closed_form(kind, error, budget, grid, jnp), 1).astype(u.dtype)

    return traced_bound(lambda **numbers: bound(**_checked(**numbers)), formula, arguments)


def binomial_inverse(errors: int, n: int, log_delta: float) -> float:
    """The largest u with ln P(Binomial(n, u) ≤ errors) ≥ log_delta, rounded up.

    Works in logarithms throughout, because an Occam bound's δ can be below 1e-308.
    """
    if errors >= n:
        return 1.0
    counts = np.arange(errors + 1)
    log_choose = -math.log(n + 1) - special.betaln(counts + 1, n - counts + 1)
    # Each term below is a difference of numbers as large as n·ln n, so its error scales so.
    target = log_delta - ROUNDING * abs(log_delta) - LOG_TERM_ROUNDING * n * math.log(n + 1)
    low, high = 0.0, 1.0
    while high - low > BISECTION_TOLERANCE * high and low < (middle := (low + high) / 2) < high:
        terms = log_choose + counts * math.log(middle) + (n - counts) * math.log1p(-middle)
        top = terms.max()
        if top + math.log(np.exp(terms - top).sum()) < target:
            high = middle
        else:
            low = middle
    return high


def binomial_bound(errors: int, n: int, *, delta: float = 0.05) -> float:
    """Binomial tail inversion (Clopper–Pearson), rounded up.

    With probability 1 − δ it bounds the rate behind `errors` failures in n independent trials.

    Parameters
    ----------
    errors, n : int
        The number of failures, and of trials.
    delta : float
        The probability with which the bound may fail.

    Returns
    -------
    float
        The largest rate at which so few failures have probability at least `delta`.

    Examples
    --------
    >>> import ggdbayes as gb
    >>> round(gb.binomial_bound(3, 100), 4)
    0.0757
    """
    n = check_count("n", n)
    check_number("errors", check_count("errors", errors, 0), 0, n, ends="[]")
    return binomial_inverse(int(errors), n, math.log(check_delta(delta)))
