"""ArviZ's ESS and R-hat for many parameters in one pass, since ArviZ loops over them in Python.

Each takes (parameter, chain, draw), already split and transformed, and equals ArviZ's "identity"
method (Vehtari et al. 2021).
"""

import numpy as np
from scipy import fft

from ggdbayes._base.arrays import Array


def rhat(values: Array) -> Array:
    """The square root of the pooled variance over the variance within chains."""
    draws = values.shape[2]
    between = values.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt(between / values.var(axis=2, ddof=1).mean(axis=1) + (draws - 1) / draws)


def ess(values: Array) -> Array:
    """The draws over their autocorrelation time, summed by Geyer's initial monotone sequence."""
    count, chains, draws = values.shape
    means, size = values.mean(axis=2), fft.next_fast_len(2 * draws, real=True)
    spectra = fft.rfft(values - means[..., None], size).view(float)
    power = np.einsum("pcf,pcf->pf", spectra, spectra)
    covariances = fft.irfft(power[:, ::2] + power[:, 1::2], size)[:, :draws] / (chains * draws)
    variance, between = covariances[:, :1], means.var(axis=1, ddof=1, keepdims=True)
    correlations = 1 - (variance * draws / (draws - 1) - covariances) / (variance + between)
    correlations[:, 0] = 1
    last = max((draws - 3) // 2, 0)
    even = correlations[:, : 2 * last + 1 : 2]
    pairs = even + correlations[:, 1 : 2 * last + 2 : 2]
    ends = np.argmax((pairs <= 0) | (np.arange(last + 1) == last), axis=1)
    inside = np.arange(last + 1) < ends[:, None]
    total = np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=inside)
    final, final_pair = even[np.arange(count), ends], pairs[np.arange(count), ends]
    time = 2 * total - 1 + np.where((final > 0) | (final_pair >= 0), final, 0)
    found = chains * draws / np.maximum(time, 1 / np.log10(chains * draws))
    return np.where((variance + between)[:, 0] > 0, found, chains * draws)
