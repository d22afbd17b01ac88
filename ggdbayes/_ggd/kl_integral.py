"""The exact KL between two GGDs, written once for NumPy and for JAX.

Let Q have shape q and P shape p, let r = ln(scale_Q/scale_P) and d = |loc_Q − loc_P|/scale_Q,
and let ε be Q with loc 0 and scale 1. Then

    KL(Q‖P) = centred KL + e^(p·r)·(E|d + ε|^p − E|ε|^p).

The first term is the KL at d = 0 and has a closed form. The second is the cost of the shift.
Both are non-negative, so nothing cancels between them.

`xp` is ``numpy`` or ``jax.numpy``, and `special` the matching module of special functions.
"""

from types import ModuleType

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._ggd.formulas import Numeric

TAIL_NATS = 42.0  # The integral leaves out e^(−42) = 6e-19 of the mass at each end.
REACH = 3.2  # The tanh-sinh nodes stop at 2e-17 of an interval's length from its ends.
LEAST_GAP = 1e-30  # Keeps a node off the kink itself, where a derivative is infinite.


def log_penalty_ratio(
    xp: ModuleType, special: ModuleType, q: Numeric, p: Numeric, r: Numeric
) -> Numeric:
    """u = ln(p·e^(p·r)·E|ε|^p): ln of Q's mean penalty under P, over P's own."""
    moment = special.gammaln(p / q + 1 / q) - special.gammaln(1 + 1 / q) + xp.log(p / q)
    return p * r + moment


def centred_kl(xp: ModuleType, special: ModuleType, q: Numeric, p: Numeric, r: Numeric) -> Numeric:
    """The KL when the centres agree; exact. It is eq. (4) without its last term."""
    u = log_penalty_ratio(xp, special, q, p, r)
    normalisers = special.gammaln(1 + 1 / p) - special.gammaln(1 + 1 / q)
    return xp.expm1(u) / p + (1 / p - 1 / q) + normalisers - r


def tanh_sinh(steps: int) -> tuple[Array, Array]:
    """Nodes in (0, 1) that crowd both ends, and their weights; `steps` nodes a unit."""
    t = np.arange(-int(REACH * steps), int(REACH * steps) + 1) / steps
    angle = np.pi / 2 * np.sinh(t)
    return 1 / (1 + np.exp(-2 * angle)), np.pi / 4 * np.cosh(t) / np.cosh(angle) ** 2 / steps


def scaled_shift_cost(
    xp: ModuleType,
    special: ModuleType,
    q: Numeric,
    p: Numeric,
    log_d: Numeric,
    rule: tuple[Numeric, Numeric],
) -> tuple[Numeric, Numeric]:
    """E|d + ε|^p − E|ε|^p as (c, k), where the value is c·e^k and e^k = max(d^p, E|ε|^p).

    With x = |ε|, it is the mean of ((x + d)^p + |x − d|^p)/2 − x^p. That is integrated over
    ln x, on each side of the kink at x = d, in a form that neither cancels nor overflows.
    """
    top = xp.maximum(p * log_d, log_penalty_ratio(xp, special, q, p, 0.0) - xp.log(p))
    q, p, log_d, log_unit = (value[..., None] for value in (q, p, log_d, top))
    nodes, weights = rule
    log_gamma = special.gammaln(1 + 1 / q)
    tilted = (p + 1) / q  # Under the weight x^p, x^q is a Gamma variable of this shape.
    low = log_gamma - TAIL_NATS
    high = xp.log(tilted + xp.sqrt(2 * TAIL_NATS * tilted) + TAIL_NATS) / q
    kink = xp.where(log_d < low, low, xp.where(log_d > high, high, log_d))

    total = 0.0
    for side, length in ((-1, kink - low), (1, high - kink)):
        log_x = kink + side * length * nodes
        gap = xp.maximum(side * (kink - log_d) + length * nodes, LEAST_GAP)  # |ln(x/d)|
        ratio = xp.exp(-gap)
        log_rest = xp.where(gap < 1, xp.log(-xp.expm1(-gap)), xp.log1p(-xp.minimum(ratio, 0.5)))
        excess = (xp.expm1(p * xp.log1p(ratio)) + xp.expm1(p * log_rest)) / 2
        if side < 0:
            excess = excess - xp.expm1(-p * gap)
        log_larger = log_d if side < 0 else log_x
        log_mass = log_x - xp.exp(q * log_x) - log_gamma + p * log_larger - log_unit
        # A side of no length may lie on the wrong side of d, where its mass would overflow.
        mass = xp.exp(xp.where(length > 0, log_mass, 0.0))
        total = total + xp.sum(length * weights * mass * excess, axis=-1)
    return total, top
