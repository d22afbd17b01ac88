"""A smooth stand-in for the noise that the weights off the support add to each row's score.

For q ≤ 2 a GGD is a Gaussian with a random variance, so that noise is too. Call its standard
deviation S. The row's characteristic function is φ(t) = P(S < √(2E)/t) with E exponential, so
it gives the law of ln S blurred by ½·ln(2E), whose cumulants are known and can be subtracted.
The stand-in only steers the search; the bound uses the exact error.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._ggd.characteristic import STEP, log_characteristic

STRIDE = 3  # Cells of the characteristic function's table to one bin here.
BIN = STRIDE * STEP
DEPTH = 25.0  # Entries more than e^25 below the largest are counted at that size.
NODE_RANGE = (-2.8, 3.6)  # In standard deviations of ln S. Errors come from the upper tail.
NODE_GAP = 1.1  # In ln S: the width over which a Gaussian tail changes smoothly.
# The first three cumulants of −½·ln(2E).
BLUR = ((np.euler_gamma - math.log(2)) / 2, math.pi**2 / 24, float(special.zeta(3)) / 4)


@dataclass(frozen=True, eq=False)
class Mixture:
    """For each row, variances with common probabilities, at an off-support scale of 1."""

    variances: Array
    probabilities: Array


class OffSupportNoise:
    """Keeps a histogram of each row's ln|x|, from which any support's columns can be removed."""

    def __init__(self, X: Matrix) -> None:
        self._X = X
        self._top = math.log(float(abs(X).max()) or 1.0)
        self._all = self._histogram(X)
        self._bins = np.flatnonzero(self._all.any(axis=0))

    def _histogram(self, X: Matrix) -> Array:
        """Each row's entries by depth below the largest, shared between adjacent bins."""
        cells, width = sparse.coo_array(X), int(DEPTH / BIN) + 2
        present = cells.data != 0
        depth = np.clip(self._top - np.log(np.abs(cells.data[present])), 0, DEPTH) / BIN
        place, share = cells.row[present].astype(np.intp) * width + depth.astype(np.intp), depth % 1
        size = X.shape[0] * width
        counts = np.bincount(place, 1 - share, size) + np.bincount(place + 1, share, size)
        return counts.reshape(X.shape[0], width)

    def mixture(self, q: float, support: Array) -> Mixture:
        """The noise of the columns outside `support`, each a GGD of shape q and scale 1."""
        counts = (self._all - self._histogram(self._X[:, support]))[:, self._bins]
        counts[counts < 1e-7] = 0
        noisy = counts.any(axis=1)
        if not noisy.any():
            return Mixture(np.zeros((len(counts), 1)), np.ones(1))
        log_sizes = self._top - BIN * self._bins
        if q == 2:
            return Mixture((counts @ np.exp(2 * log_sizes) / 2)[:, None], np.ones(1))
        mean, spread, skew = _log_sd_cumulants(counts[noisy], self._bins, q)
        low, high = NODE_RANGE
        z = np.linspace(low, high, 5 + int((high - low) * np.quantile(spread, 0.9) / NODE_GAP))
        log_sds = mean[:, None] + spread[:, None] * (z + skew[:, None] / 6 * (z * z - 1))
        variances = np.zeros((len(counts), len(z)))
        variances[noisy] = np.exp(2 * (log_sds + self._top))
        return Mixture(variances, special.softmax(-z * z / 2))


def _log_sd_cumulants(counts: Array, bins: Array, q: float) -> tuple[Array, Array, Array]:
    """The mean, standard deviation and skewness of each row's ln S, for a largest entry of 1."""
    middle, width = special.digamma(1 / q) / q, math.sqrt(special.polygamma(1, 1 / q)) / q
    highest = middle + 5 * width + 6 + math.log1p(counts.sum(axis=1).max()) / 2
    lowest = middle - 4 * width - 7 - BIN * bins[-1]
    levels = np.arange(math.floor(lowest / BIN), math.ceil(highest / BIN))  # −ln t, in bins.
    log_phi = log_characteristic(q).at(-STRIDE * (bins[:, None] + levels))[..., 0]
    mass = np.diff(np.exp(counts @ log_phi), axis=1)
    points = BIN * (levels[1:] - 0.5) - middle
    moments = mass @ np.vander(points, 4, increasing=True)
    first, second, third = moments[:, 1:].T / np.maximum(moments[:, 0], 1e-300)
    variance = np.maximum(second - first**2 - BIN**2 / 12 - BLUR[1], 1e-4)
    skew = (third - 3 * first * second + 2 * first**3 - BLUR[2]) / variance**1.5
    return first + middle - BLUR[0], np.sqrt(variance), np.clip(skew, -0.6, 0.9)
