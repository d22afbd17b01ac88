"""Both terms, exactly, for a Q that is one Gaussian on a support and a product of GGDs off it."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._bounds.terms.divergence import correlated_kl, exact_kl
from ggdbayes._bounds.terms.estimate import Estimate
from ggdbayes._bounds.terms.margins import UNDERFLOW
from ggdbayes._bounds.terms.multivariate import Gaussian, marginals, score_log_sds
from ggdbayes._bounds.terms.risk import GibbsError, exact_gibbs_error
from ggdbayes._ggd.formulas import NORMAL_LOG_SCALE
from ggdbayes._model.certified import Correlation
from ggdbayes._model.coordinates import Coordinates

NO_NOISE = -1e4  # A ln scale at which no float64 feature gives noise that any margin could feel.


def with_marginals(Q: Coordinates, correlation: Correlation) -> Coordinates:
    """Q, with the widths on the support that the correlated Gaussian has."""
    support, log_scale, q = correlation.support, Q.log_scale.copy(), Q.q.copy()
    _, log_scale[support], q[support] = marginals(_gaussian(Q, correlation))[0]
    return Coordinates(Q.loc, log_scale, q)


def joint_kl(Q: Coordinates, correlation: Correlation, P: Coordinates) -> Estimate:
    """KL(Q‖P), exact to within its `numerical_error`. The two parts of Q are independent."""
    rest = np.delete(np.arange(len(Q.loc)), correlation.support)
    on = correlated_kl(_gaussian(Q, correlation), P.take(correlation.support))
    off = exact_kl(Q.take(rest), P.take(rest))
    error = on.numerical_error + off.numerical_error
    return Estimate(value=on.value + off.value, method="exact", numerical_error=error)


def joint_gibbs_error(
    X: Matrix, signs: Array, Q: Coordinates, correlation: Correlation
) -> GibbsError:
    """The Gibbs error, exact to within its `numerical_error`.

    The support adds Gaussian noise of variance xᵀΣx to a row's score. So it can be replaced by
    fixed weights and one further column, √(xᵀΣx), whose weight is standard normal.
    """
    support = correlation.support
    log_sds, rounding = score_log_sds(X[:, support], _gaussian(Q, correlation))
    noisy = np.isfinite(log_sds)
    unit = log_sds[noisy].max() if noisy.any() else 0.0
    column = np.exp(np.where(noisy, log_sds - unit, -np.inf))[:, None]
    rounding[noisy & (column[:, 0] < UNDERFLOW)] = 1
    if sparse.issparse(X):
        X = sparse.hstack([X, sparse.csr_array(column)], format="csr")
    else:
        X = np.hstack([X, column])
    product = Coordinates(*map(np.append, Q, (0.0, unit + NORMAL_LOG_SCALE, 2.0)))
    product.log_scale[support], product.q[support] = NO_NOISE, 2.0
    found = exact_gibbs_error(X, signs, product)
    # A relative error in part of a row's noise moves its tail by less than itself.
    return replace(found, numerical_error=found.numerical_error + float(rounding.mean()))


def _gaussian(Q: Coordinates, correlation: Correlation) -> Gaussian:
    return Gaussian(Q.loc[correlation.support], correlation.factor)
