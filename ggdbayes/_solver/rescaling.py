"""The change of variables between a caller's weights and the solver's.

Columns are centred where that is free, scaled to at most 1 in size and, for q ≤ 1, rid of
copies. The penalty is adjusted to match, so the minima are those of the caller's problem.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._solver.objective import Objective, SignedMatrix

# Columns are copies when two random projections of them agree this closely, per √(rows).
COPY_TOLERANCE = 1e-13
# Penalty weights are capped at exp(this), far beyond any gain in loss, so that sums stay finite.
HIGHEST_LOG_PENALTY = 400.0


@dataclass(frozen=True, eq=False)
class Rescaled:
    """A caller's data in the solver's units. The solver's last weight is the intercept, if any."""

    matrix: SignedMatrix
    counts: Array
    columns: Array
    """For each of the solver's other weights, its column in X."""
    centres: Array
    scales: Array
    log_factors: Array
    """The logarithms of the caller's factors on the penalties of `columns`."""
    log_scales: Array
    """The logarithms of the scales of `columns`."""
    fit_intercept: bool
    constant: float = 0.0
    """What the solver's objective holds beyond the caller's."""

    def objective(self, q: float, lam: float) -> Objective:
        """The objective at one (q, lam)."""
        penalty_weights = np.zeros(self.matrix.A.shape[0])
        log_penalty_weights = math.log(lam) + self.log_factors - q * self.log_scales
        penalty_weights[: len(log_penalty_weights)] = np.exp(
            np.minimum(log_penalty_weights, HIGHEST_LOG_PENALTY)
        )
        return Objective(self.matrix, self.counts, penalty_weights, q)

    def to_caller(self, w: Array) -> tuple[Array, float]:
        """The solver's weights as ``(coef, intercept)``."""
        coef = np.zeros(len(self.scales))
        coef[self.columns] = w[: len(self.columns)] / self.scales[self.columns]
        return coef, float(w[-1] - coef @ self.centres) if self.fit_intercept else 0.0

    def to_solver(self, coef: Array, intercept: float) -> Array:
        """The inverse of `to_caller`. Weight on a column that was left out is lost."""
        w = (coef * self.scales)[self.columns]
        return np.append(w, intercept + coef @ self.centres) if self.fit_intercept else w


def rescale(
    X: Matrix, signs: Array, counts: Array, factors: Array, *, q: float, fit_intercept: bool
) -> Rescaled:
    """Prepare checked inputs for any number of fits at this q."""
    if not counts.all():
        rows = counts.nonzero()[0]
        X, signs, counts = X[rows], signs[rows], counts[rows]
    normalise = _normalise_sparse if sparse.issparse(X) else _normalise_dense
    A, centres, scales = normalise(X, signs, counts / counts.sum(), fit_intercept)
    useful = scales > 0
    scales[~useful] = 1.0
    with np.errstate(divide="ignore"):
        log_factors, log_scales = np.log(factors), np.log(scales)
    if q <= 1:
        useful &= _cheapest_copies(A, log_factors - q * log_scales)
    columns = useful.nonzero()[0]
    if not useful.all():
        A = A[np.append(columns, len(scales)) if fit_intercept else columns]
    return Rescaled(
        SignedMatrix(A),
        counts,
        columns,
        centres,
        scales,
        log_factors[columns],
        log_scales[columns],
        fit_intercept,
    )


def _normalise_dense(
    X: Array, signs: Array, shares: Array, fit_intercept: bool
) -> tuple[Matrix, Array, Array]:
    rows, width = X.shape
    A = np.empty((width + fit_intercept, rows))
    low, high = X.min(axis=0), X.max(axis=0)
    centres = np.zeros(width)
    if fit_intercept:
        # Only columns without a zero, as for sparse X: both then take the same steps.
        centres = np.clip(shares @ X, low, high) * X.all(axis=0)
        A[-1] = 1.0
    scales = np.maximum(high - centres, centres - low)
    np.subtract(X.T, centres[:, None], out=A[:width])
    A[:width] /= np.where(scales > 0, scales, 1.0)[:, None]
    A *= signs
    return A, centres, scales


def _normalise_sparse(
    X: Matrix, signs: Array, shares: Array, fit_intercept: bool
) -> tuple[Matrix, Array, Array]:
    rows, width = X.shape
    A = X.T.tocsr(copy=True)
    A.eliminate_zeros()
    sizes = np.diff(A.indptr)
    filled = sizes.nonzero()[0]
    low, high, centres = np.zeros((3, width))
    low[filled] = np.minimum.reduceat(A.data, A.indptr[filled])
    high[filled] = np.maximum.reduceat(A.data, A.indptr[filled])
    if fit_intercept and (sizes == rows).any():
        centres = np.clip(A @ shares, low, high) * (sizes == rows)
        A.data -= np.repeat(centres, sizes)
    scales = np.maximum(high - centres, centres - low)
    A.data /= np.repeat(np.where(scales > 0, scales, 1.0), sizes)
    if fit_intercept:
        A = sparse.vstack([A, sparse.csr_array(np.ones((1, rows)))], format="csr")
    A.data *= signs[A.indices]
    return A, centres, scales


def _cheapest_copies(A: Matrix, log_penalty_weights: Array) -> Array:
    """A mask that keeps, of columns equal up to sign, the first of the least penalised.

    For q ≤ 1, moving a weight onto a copy that is penalised no more never raises the objective.
    """
    rows, width = A.shape[1], len(log_penalty_weights)
    probes = np.random.default_rng(0).standard_normal((2, rows))
    tolerance = COPY_TOLERANCE * np.sqrt(rows)
    first = np.abs(A @ probes[0])[:width]
    order = first.argsort()
    same = np.diff(first[order]) <= tolerance
    keep = np.ones(width, dtype=bool)
    if same.any():
        same &= np.abs(np.diff(np.abs(A @ probes[1])[order])) <= tolerance
        after, before = np.append(False, same), np.append(same, False)
        members, groups = order[after | before], np.cumsum(~after)[after | before]
        ranked = np.lexsort((members, log_penalty_weights[members], groups))
        keep[members[ranked][1:][np.diff(groups) == 0]] = False
    return keep
