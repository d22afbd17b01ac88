"""The arithmetic of bounds. Whatever is called a bound here is rounded towards the safe side."""

import math

import numpy as np
from scipy import special

from ggdbayes._data.inputs import check_count, check_delta, check_number

# Relative slack on a budget of nats. It is thousands of times the rounding error of the sums
# that are compared with it, and far below any digit that is reported.
ROUNDING = 1e-12
LOG_TERM_ROUNDING = 1e-14  # Forty-five units in the last place of a binomial term's logarithm.
BISECTION_TOLERANCE = 1e-13  # Relative. The upper end is returned, so this only loosens a bound.
SERIES_REACH, SERIES_ORDER = 0.01, 10  # The terms left out are below 1e-18 of the sum.
NEWTON_TOLERANCE, MOST_NEWTON_STEPS = 1e-10, 60  # Finer than any search that uses the estimate.
MOST_ESTIMATED_P = 1 - 1e-4  # Nearer to 1, the slope in Newton's method is lost to rounding.
TINY = 1e-300  # Stands in for 0 in a logarithm or a denominator.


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


def kl_inverse(p: float, c: float) -> float:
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
        A rate from p to 1.
    """
    p = check_number("p", p, 0, 1, ends="[]")
    c = check_number("c", c, 0, math.inf, ends="[]")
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


def confidence_nats(n: int, delta: float, *, maurer: bool = False) -> float:
    """ln((n + 1)/δ) as in eq. (2), or Maurer's smaller ln(2√n/δ)."""
    return math.log(2 * math.sqrt(n) if maurer else n + 1) - math.log(delta)


def pac_bayes_bound(error: float, kl: float, n: int, *, delta: float = 0.05) -> float:
    """Eq. (2): the largest u with kl(error‖u) ≤ (kl + ln((n + 1)/δ))/n.

    It bounds the Gibbs risk with probability 1 − δ, provided that `error` and `kl` are exact
    or too high, and that the prior was fixed before the n rows were seen. Eq. (3) is not such
    an `error`. For a prior chosen among K, pass ``delta / K``.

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

    Returns
    -------
    float
        The bound, rounded up.
    """
    error = check_number("error", error, 0, 1, ends="[]")
    kl = check_number("kl", kl, 0, math.inf, ends="[]")
    n = check_count("n", n)
    return kl_inverse(error, (kl + confidence_nats(n, check_delta(delta))) / n)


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
    """
    n = check_count("n", n)
    check_number("errors", check_count("errors", errors, 0), 0, n, ends="[]")
    return binomial_inverse(int(errors), n, math.log(check_delta(delta)))
