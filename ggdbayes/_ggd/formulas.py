"""Exact closed forms for the GGD, vectorised.

Throughout, ε is a GGD variable with loc 0 and scale 1, so that |ε|^q is Gamma(1/q).
`xp` and `special` are NumPy's and SciPy's, or JAX's.
"""

import math
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array

Numeric: TypeAlias = Any
"""A number or an array, of NumPy or of JAX as `xp` is. No static type covers both."""

NORMAL_LOG_SCALE = math.log(2) / 2  # The standard normal is the GGD with q = 2 and scale √2.


def log_normaliser(q: Numeric, xp: ModuleType = np, special: ModuleType = special) -> Array:
    """ln ∫exp(−|w|^q) dw = ln(2·Γ(1 + 1/q))."""
    return math.log(2) + special.gammaln(1 + 1 / xp.asarray(q))


def log_abs_moment(
    q: Numeric, power: Numeric, xp: ModuleType = np, special: ModuleType = special
) -> Array:
    """ln E|ε|^power = ln Γ((power + 1)/q) − ln Γ(1/q), for power > −1."""
    q = xp.asarray(q)
    return special.gammaln((power + 1) / q) - special.gammaln(1 / q)


def log_sd(
    q: Numeric, log_scale: Numeric, xp: ModuleType = np, special: ModuleType = special
) -> Array:
    """ln of the standard deviation, scale·√(Γ(3/q)/Γ(1/q))."""
    return log_scale + log_abs_moment(q, 2, xp, special) / 2


def entropy(
    q: Numeric, log_scale: Numeric, xp: ModuleType = np, special: ModuleType = special
) -> Array:
    """The entropy in nats: 1/q + ln(2·Γ(1 + 1/q)) + ln scale."""
    return 1 / xp.asarray(q) + log_normaliser(q, xp, special) + log_scale


def lq_penalty(weights: Numeric, q: Numeric, lam: Numeric, xp: ModuleType = np) -> Numeric:
    """lam·Σ|w|^q, which is also eq. (5). Its slope in a weight of 0 is taken to be 0."""
    zero = weights == 0
    return lam * xp.sum(xp.where(zero, 0, xp.abs(xp.where(zero, 1, weights)) ** q))


def shift_penalty(log_gap: Numeric, log_scale: Numeric, q: Numeric, xp: ModuleType = np) -> Numeric:
    """lam·gap^q, the last term of eq. (4), from logarithms that stay in range at any q."""
    return xp.exp(q * (log_gap - log_scale))
