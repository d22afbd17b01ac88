"""The GGD's characteristic function φ(t) = E cos(tε), tabulated for one q in [0.05, 2].

The Mellin–Barnes integral

    I(c) = (1/2π) ∫ Γ(−s)·cos(πs/2)·E|ε|^s·t^s dω,    s = c + iω,

equals φ(t) for −1 < c < 0, and φ(t) − 1 for 0 < c < 2. It is a Fourier integral in z = ln t
whose integrand decays exponentially, so one FFT gives φ on a whole grid in z.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy import fft, special

from ggdbayes._base.arrays import Array
from ggdbayes._ggd.formulas import log_abs_moment

# Above 2, φ turns negative and has no logarithm. Below 0.05, it outgrows the FFT's period.
LEAST_Q, MOST_Q = 0.05, 2.0

STEP = 0.125  # Width of a cell in z. The FFT then reaches ω = 50, where the integrand is 1e-17.
TERMS = 6  # Coefficients a cell, enough for a relative error near 1e-9 in ln φ.
CELLS = 1024  # The FFT's period is 128 in z, so aliasing is of order e^(−64).
LINES = (0.5, -0.5)  # c for small t and for large t: each damps rounding on its own side.
NEGLIGIBLE = 2e-15  # A table starts where 1 − φ reaches this; it also covers the FFT's rounding.
FLOOR = 1e-13  # A table ends where φ falls to this, safely above the FFT's rounding.

# Positions in a cell, from −½ to ½: Chebyshev points to interpolate at, and then the cell's
# edge, where the error of such an interpolant peaks.
_POSITIONS = np.append(np.cos(np.pi * (np.arange(TERMS) + 0.5) / TERMS) / 2, 0.5)
_POWERS = np.vander(_POSITIONS, TERMS, increasing=True)
_FIT = np.linalg.inv(_POWERS[:TERMS])


@dataclass(frozen=True)
class LogCharacteristic:
    """ln φ(e^z) as a polynomial in f on each cell z = STEP·(cell + f), −½ ≤ f ≤ ½.

    Row 0 of `coefficients` is cell `first`. The first and last rows are constants that stand
    for every cell beyond them. `error` is the absolute error that interpolation can cause in a
    product of any number of values of φ.
    """

    first: int
    coefficients: Array
    error: float

    @property
    def last(self) -> int:
        return self.first + len(self.coefficients) - 1

    def at(self, cells: Array) -> Array:
        """The coefficients of any cells, along a new last axis."""
        return np.take(self.coefficients, cells - self.first, axis=0, mode="clip")


@cache
def _kernel(c: float) -> tuple[Array, Array]:
    """The points s, and the part of the integrand that is free of q, for each position."""
    spacing = 2 * np.pi / (CELLS * STEP)
    s = c + 1j * spacing * np.arange(CELLS)
    weights = np.full(CELLS, spacing / np.pi)  # Negative ω adds the complex conjugate.
    weights[0] /= 2
    shifts = np.exp(np.outer(STEP * _POSITIONS, s))
    return s, weights * special.gamma(-s) * np.cos(np.pi * s / 2) * shifts


def _mellin_integral(q: float, c: float, cells: Array) -> Array:
    """I(c) at each position (rows) of each cell (columns)."""
    s, kernel = _kernel(c)
    moments = np.exp(special.loggamma((1 + s) / q) - special.gammaln(1 / q))
    sums = fft.ifft(kernel * moments, norm="forward").real
    return sums[:, cells % CELLS] * np.exp(c * STEP * cells)


@lru_cache(maxsize=64)
def log_characteristic(q: float) -> LogCharacteristic:
    """The table for one q. It takes about a millisecond to build."""
    middle = round(-special.digamma(1 / q) / q / STEP)  # Where t·|ε| is typically 1.
    first = int((np.log(2 * NEGLIGIBLE) - log_abs_moment(q, 2)) / 2 // STEP) - 1
    near_one = _mellin_integral(q, LINES[0], np.arange(first, middle))
    near_zero = _mellin_integral(q, LINES[1], np.arange(middle, middle + CELLS // 2))
    near_zero = near_zero[:, : np.argmax(near_zero[-1] < FLOOR) + 1]
    values = np.hstack([np.log1p(near_one), np.log(np.maximum(near_zero, FLOOR))])
    coefficients = _FIT @ values[:TERMS]

    # If each factor's ln φ is off by at most ρ·|ln φ|/φ^¾, their product Φ is off by at most
    # ρ·Φ^¼·|ln Φ| ≤ 4ρ/e. Measure ρ at the edges, which took no part in the fit.
    edges = values[-1]
    misses = np.abs(_POWERS[-1] @ coefficients - edges) - NEGLIGIBLE
    rho = np.max(misses * np.exp(0.75 * edges) / (np.abs(edges) + NEGLIGIBLE))

    ends = np.zeros((2, TERMS))
    ends[1, 0] = np.log(FLOOR)
    rows = np.vstack([ends[0], coefficients.T, ends[1]])
    return LogCharacteristic(first - 1, rows, float(4 * rho / np.e))
