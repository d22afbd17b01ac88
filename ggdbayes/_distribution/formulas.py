"""Exact closed forms for the GGD, vectorised, in NumPy.

Throughout, ε is a GGD variable with loc 0 and scale 1, so that |ε|^q is Gamma(1/q).
"""

import math
from typing import Any

import numpy as np
from scipy import special

from ggdbayes._data.inputs import Array


def log_normaliser(q: Any) -> Array:
    """ln ∫exp(−|w|^q) dw = ln(2·Γ(1 + 1/q))."""
    return math.log(2) + special.gammaln(1 + 1 / np.asarray(q))


def log_abs_moment(q: Any, power: Any) -> Array:
    """ln E|ε|^power = ln Γ((power + 1)/q) − ln Γ(1/q), for power > −1."""
    q = np.asarray(q)
    return special.gammaln((power + 1) / q) - special.gammaln(1 / q)


def log_sd(q: Any, log_scale: Any) -> Array:
    """ln of the standard deviation, scale·√(Γ(3/q)/Γ(1/q))."""
    return log_scale + log_abs_moment(q, 2) / 2


def entropy(q: Any, log_scale: Any) -> Array:
    """The entropy in nats: 1/q + ln(2·Γ(1 + 1/q)) + ln scale."""
    return 1 / np.asarray(q) + log_normaliser(q) + log_scale
