"""Each row's margin under Q's centre, and the spread of the noise around it."""

import math
from types import ModuleType

import numpy as np
from scipy import sparse, special

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError
from ggdbayes._bounds.terms.inversion import log_entries, row_blocks
from ggdbayes._data.matrices import dense
from ggdbayes._ggd.formulas import Numeric

EPSILON = float(np.finfo(np.float64).eps)
MARGIN_TOLERANCE = 1e-9  # A margin that cancellation could move by a larger share is redone.
UNDERFLOW = 1e-280  # Below this, the last digits of a product can leave the range of float64.


def clt_errors(
    margins: Numeric, noise_sd: Numeric, xp: ModuleType = np, special: ModuleType = special
) -> Numeric:
    """Eq. (3) for each row: Φ(−margin/noise_sd). An approximation, exact only at q = 2.

    A row without noise errs unless its margin is positive.
    """
    noisy = noise_sd > 0
    with np.errstate(invalid="ignore", over="ignore"):
        return xp.where(noisy, special.ndtr(-margins / xp.where(noisy, noise_sd, 1)), margins <= 0)


def log_sizes(margins: Array) -> Array:
    """ln|margin|, with a stand-in of 0 where the margin is 0."""
    return np.log(np.abs(np.where(margins == 0, 1, margins)))


def _halves(values: Array) -> Array:
    """Each value as a sum of two with 26 bits each, so that their products are exact."""
    mantissas, exponents = np.frexp(values)
    upper = np.ldexp(np.rint(mantissas * 2**26), exponents - 26)
    return np.stack([upper, values - upper])


def signed_margins(X: Matrix, signs: Array, loc: Array) -> tuple[Array, Array]:
    """y_i·(x_i·loc) for each row, and a bound on each one's relative rounding error.

    Under a narrow Q a margin's sign decides the row, so sums that nearly cancel are exact.
    """
    support = np.flatnonzero(loc)
    X, loc = X[:, support], loc[support]
    with np.errstate(over="ignore", invalid="ignore"):
        scores, sizes = X @ loc, abs(X) @ np.abs(loc)
    if not np.isfinite(sizes).all():
        raise InputError("X times Q's loc overflows; divide loc and scale by a common factor")
    terms = np.diff(X.indptr) if sparse.issparse(X) else len(support)
    rounding = EPSILON * terms * sizes
    loc_halves = _halves(loc)
    for row in np.flatnonzero(rounding > MARGIN_TOLERANCE * np.abs(scores)):
        values = dense(X[row : row + 1])[0]
        used = np.flatnonzero(values)
        products = _halves(values[used])[:, None] * loc_halves[:, used]
        scores[row] = math.fsum(products.ravel().tolist())
        rounding[row] = EPSILON * abs(scores[row])
    relative = np.divide(rounding, np.abs(scores), out=np.zeros_like(scores), where=scores != 0)
    # A margin this small may have lost terms to underflow. If so, nothing is known of it.
    faint = np.flatnonzero(np.abs(scores) < UNDERFLOW)
    log_terms, counts = log_entries(X[faint], np.log(np.abs(loc)), np.zeros(len(faint)))
    relative[np.repeat(faint, counts)[log_terms < math.log(UNDERFLOW)]] = 1
    return signs * scores, relative


def log_row_norms(X: Matrix, log_weights: Array, power: float = 2) -> Array:
    """ln (Σ_j |x_ij·weight_j|^power)^(1/power) for each row, free of overflow; −inf if zero."""
    result = np.full(X.shape[0], -np.inf)
    for block in row_blocks(X):
        part = X[block]
        z, counts = log_entries(part, log_weights, np.zeros(part.shape[0]))
        filled = counts > 0
        if filled.any():
            starts = (counts.cumsum() - counts)[filled]
            top = np.maximum.reduceat(z, starts)
            sums = np.add.reduceat(np.exp(power * (z - np.repeat(top, counts[filled]))), starts)
            result[block][filled] = top + np.log(sums) / power
    return result
