"""Exact closed forms for the GGD, vectorised.

Throughout, ε is a GGD variable with loc 0 and scale 1, so that |ε|^q is Gamma(1/q).
`xp` and `special` are NumPy's and SciPy's, or JAX's.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array

NORMAL_LOG_SCALE = math.log(2) / 2  # The standard normal is the GGD with q = 2 and scale √2.


def log_normaliser(q: Any, xp: Any = np, special: Any = special) -> Array:
    """ln ∫exp(−|w|^q) dw = ln(2·Γ(1 + 1/q))."""
    return math.log(2) + special.gammaln(1 + 1 / xp.asarray(q))


def log_abs_moment(q: Any, power: Any, xp: Any = np, special: Any = special) -> Array:
    """ln E|ε|^power = ln Γ((power + 1)/q) − ln Γ(1/q), for power > −1."""
    q = xp.asarray(q)
    return special.gammaln((power + 1) / q) - special.gammaln(1 / q)


def log_sd(q: Any, log_scale: Any, xp: Any = np, special: Any = special) -> Array:
    """ln of the standard deviation, scale·√(Γ(3/q)/Γ(1/q))."""
    return log_scale + log_abs_moment(q, 2, xp, special) / 2


def entropy(q: Any, log_scale: Any, xp: Any = np, special: Any = special) -> Array:
    """The entropy in nats: 1/q + ln(2·Γ(1 + 1/q)) + ln scale."""
    return 1 / xp.asarray(q) + log_normaliser(q, xp, special) + log_scale


def lq_penalty(weights: Any, q: Any, lam: Any, xp: Any = np) -> Any:
    """lam·Σ|w|^q, which is also eq. (5). Its slope in a weight of 0 is taken to be 0."""
    zero = weights == 0
    return lam * xp.sum(xp.where(zero, 0, xp.abs(xp.where(zero, 1, weights)) ** q))


def shift_penalty(log_gap: Any, log_scale: Any, q: Any, xp: Any = np) -> Any:
    """lam·gap^q, the last term of eq. (4), from logarithms that stay in range at any q."""
    return xp.exp(q * (log_gap - log_scale))
