"""What the exact terms need of a Gaussian with a full covariance, as Q, as part of Q or as P."""

import math
from types import ModuleType
from typing import NamedTuple

import numpy as np

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._bounds.terms.inversion import row_blocks
from ggdbayes._bounds.terms.margins import EPSILON, log_row_norms
from ggdbayes._ggd import formulas
from ggdbayes._model.certified import Correlation
from ggdbayes._model.coordinates import Coordinates


class Gaussian(NamedTuple):
    """The law of loc + factor·z, for standard normal z and a lower triangular factor."""

    loc: Array
    factor: Array


def marginals(Q: Gaussian, xp: ModuleType = np) -> tuple[Coordinates, Array]:
    """Q's marginals, and each coordinate's share of the total correlation, −½·ln det corr.

    From a product P, KL(Q‖P) is the marginals' KL plus the total correlation.
    """
    own = xp.abs(xp.diagonal(Q.factor))
    shares = xp.log(xp.sum((Q.factor / own[:, None]) ** 2, axis=1)) / 2
    log_scale = xp.log(own) + shares + formulas.NORMAL_LOG_SCALE
    return Coordinates(Q.loc, log_scale, xp.full_like(own, 2)), shares


def joint_part(Q: Coordinates, correlation: Correlation) -> Gaussian:
    """The Gaussian on the correlated weights of a Q whose other weights are independent."""
    return Gaussian(Q.loc[correlation.support], correlation.factor)


def with_marginals(Q: Coordinates, correlation: Correlation) -> Coordinates:
    """Q, with the widths on the support that the correlated Gaussian has."""
    support, log_scale, q = correlation.support, Q.log_scale.copy(), Q.q.copy()
    _, log_scale[support], q[support] = marginals(joint_part(Q, correlation))[0]
    return Coordinates(Q.loc, log_scale, q)


def score_log_sds(X: Matrix, Q: Gaussian) -> tuple[Array, Array]:
    """ln √(xᵀΣx) for each row, and a bound on the relative rounding error of that root."""
    log_sds, errors = np.empty((2, X.shape[0]))
    level, sizes = np.zeros(X.shape[1]), np.abs(Q.factor)
    for rows in row_blocks(X):
        part = X[rows]
        with np.errstate(over="ignore", invalid="ignore"):
            log_sds[rows] = log_row_norms(part @ Q.factor, level)
            cancellation = np.exp(log_row_norms(abs(part) @ sizes, level) - log_sds[rows])
        # Where the products overflow or underflow, nothing is known of the row.
        error = np.fmin(EPSILON * X.shape[1] * cancellation, 1)
        errors[rows] = np.where((part != 0).sum(axis=1) > 0, error, 0)
    return log_sds, errors


def kl_from_gaussian(
    Q: Coordinates | Gaussian, P: Gaussian, xp: ModuleType, special: ModuleType, linalg: ModuleType
) -> tuple[Array, Array]:
    """Each coordinate's share of KL(Q‖P), in two parts that add up to it; exact.

    ln P is quadratic, so only Q's entropy, mean and covariance matter. The first part is half
    the mean squared Mahalanobis distance, and the second holds the logarithms.
    """
    if isinstance(Q, Gaussian):
        factor = Q.factor
        log_scale = xp.log(xp.abs(xp.diagonal(factor))) + formulas.NORMAL_LOG_SCALE
        entropy = formulas.entropy(2.0, log_scale)
    else:
        factor = xp.diag(xp.exp(formulas.log_sd(Q.q, Q.log_scale, xp, special)))
        entropy = formulas.entropy(Q.q, Q.log_scale, xp, special)
    spread = xp.column_stack([factor, Q.loc - P.loc])
    whitened = linalg.solve_triangular(P.factor, spread, lower=True, check_finite=False)
    normaliser = xp.log(xp.abs(xp.diagonal(P.factor))) + math.log(2 * math.pi) / 2
    return xp.sum(whitened**2, axis=1) / 2, normaliser - entropy
