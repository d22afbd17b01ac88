"""What leave-one-out needs from ArviZ, with the same answers from 0.23 and 1.x."""

import numpy as np
from scipy import special

from ggdbayes._data.inputs import Array
from ggdbayes._posterior.arviz_adapter import is_legacy, load_arviz

MOST_K = 0.7  # Above this, the error of PSIS shrinks too slowly to be of use (Vehtari et al. 2024).


def mean_convergence(values: Array) -> tuple[float, float]:
    """Split R-hat and the ESS for the mean of a (chain, draw) array; NaN if undefined.

    They are not rank-normalised. Ranks would tell a probability of 1 − 1e-9 from one of 1 − 1e-20,
    and the mean does not.
    """
    if not np.isfinite(values).all() or not np.ptp(values):
        return np.nan, np.nan
    arviz, scaled = load_arviz(), (values - values.mean()) / np.ptp(values)
    with np.errstate(divide="ignore", invalid="ignore"):  # Chains that never moved.
        return float(arviz.rhat(scaled, method="split")), float(arviz.ess(scaled, method="mean"))


def pareto_limit(draws: int) -> float:
    """The largest Pareto k at which PSIS can be trusted with this many draws."""
    return float(min(1 - 1 / np.log10(draws), MOST_K))


def loo_weights(log_likelihood: Array, efficiency: float) -> tuple[Array, float]:
    """Normalised log weights that leave one row out, and their Pareto k, from its flat draws.

    `efficiency` is the ESS over the number of draws. Where no tail can be fitted, as for a row
    that every draw predicts with certainty, the weights are the raw ones and k is infinite.
    """
    arviz = load_arviz()
    with np.errstate(all="ignore"):
        if is_legacy():
            weights, k = arviz.psislw(-log_likelihood, efficiency)
        else:
            from arviz_stats.base import array_stats

            try:
                weights, k = array_stats.psislw(log_likelihood, efficiency)  # It negates them.
            except ValueError:  # All of the tail is equal.
                weights, k = log_likelihood, np.inf
    if np.isfinite(k) and not np.isnan(weights).any():
        return np.asarray(weights), float(k)
    return special.log_softmax(-log_likelihood), np.inf
