"""The objective of eq. (1), on clean and well-scaled arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._model.families.binomial import log_loss, log_loss_derivatives

# BLAS beats SciPy's sparse products on a working set once this share of its cells is filled,
DENSE_SHARE = 0.1
# and on any with this few cells, where SciPy's fixed costs outweigh the arithmetic.
DENSE_CELLS = 30_000
# With a smaller share of the weights in use, gathering their rows beats the full product.
GATHER_SHARE = 0.25


def scale_cells(A: Matrix, factors: Array) -> Matrix:
    """``A * factors``, one factor for each column of A, keeping CSR as CSR."""
    return _refill(A, A.data * factors[A.indices]) if sparse.issparse(A) else A * factors


def _refill(A: Matrix, values: Array) -> Matrix:
    return sparse.csr_array((values, A.indices, A.indptr), shape=A.shape)


@dataclass(frozen=True, eq=False)
class SignedMatrix:
    """Label times feature, and the forms of it that objectives with different penalties share."""

    A: Matrix

    @cached_property
    def transpose(self) -> Matrix:
        """``A.T``, which SciPy is slow to make anew for each product."""
        return self.A.T

    @cached_property
    def squares(self) -> Matrix:
        """A with each entry squared."""
        return _refill(self.A, self.A.data**2) if sparse.issparse(self.A) else self.A**2

    @cached_property
    def pattern(self) -> Matrix:
        """For sparse A, a matrix of ones where A has entries."""
        return _refill(self.A, np.ones(self.A.nnz))


@dataclass(frozen=True, eq=False)
class Objective:
    """Σ_i counts_i·ln(1 + exp(−(w @ A)_i)) + Σ_j penalty_weights_j·|w_j|^q, as a function of w.

    A has one row for each weight and one column for each observation, holds label times
    feature, and has no entry beyond ±1. The penalty weights include lam, and an intercept's
    is 0.
    """

    matrix: SignedMatrix
    counts: Array
    penalty_weights: Array
    q: float

    @property
    def A(self) -> Matrix:
        """The matrix itself."""
        return self.matrix.A

    def margins(self, w: Array) -> Array:
        """Label times score, for each observation."""
        support = w.nonzero()[0]
        if isinstance(self.A, np.ndarray) and len(support) < GATHER_SHARE * len(w):
            return w[support] @ self.A[support]
        return self.matrix.transpose @ w

    def loss(self, margins: Array) -> float:
        """The weighted sum of log losses."""
        return float(self.counts @ log_loss(margins))

    def reachable_loss(self, margins: Array) -> Array:
        """For each weight, an upper bound on the loss that it alone could remove."""
        if sparse.issparse(self.A):
            return self.matrix.pattern @ (self.counts * log_loss(margins))
        return np.full(len(self.penalty_weights), self.loss(margins))

    def penalty(self, w: Array) -> float:
        """Σ_j penalty_weights_j·|w_j|^q."""
        support = w.nonzero()[0]
        return float(self.penalty_weights[support] @ np.abs(w[support]) ** self.q)

    def value(self, w: Array) -> float:
        """Loss plus penalty."""
        return self.loss(self.margins(w)) + self.penalty(w)

    def derivatives(self, margins: Array) -> tuple[Array, Array]:
        """The loss's gradient in w, and its curvature in each margin."""
        misfit, curvature = log_loss_derivatives(margins)
        return -(self.A @ (self.counts * misfit)), self.counts * curvature

    def hessian(self, curvature: Array) -> Array:
        """The loss's Hessian in w, dense, so only for few weights."""
        if sparse.issparse(self.A):
            return (scale_cells(self.A, curvature) @ self.matrix.transpose).toarray()
        root = self.A * np.sqrt(curvature)
        return root @ root.T

    def in_use(self, w: Array) -> Array:
        """The indices of the weights that are non-zero or unpenalised."""
        return ((w != 0) | (self.penalty_weights == 0)).nonzero()[0]

    def restrict(self, index: Array) -> "Objective":
        """The objective with every weight outside `index` held at zero."""
        block = self.A[index]
        if sparse.issparse(block):
            cells = block.shape[0] * block.shape[1]
            if cells <= DENSE_CELLS or block.nnz >= DENSE_SHARE * cells:
                block = block.toarray()
        return Objective(SignedMatrix(block), self.counts, self.penalty_weights[index], self.q)
