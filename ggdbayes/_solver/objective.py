"""The objective of eq. (1), on clean and well-scaled arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ggdbayes._data.inputs import Array, Matrix
from ggdbayes._model.likelihood import log_loss, log_loss_derivatives

# BLAS beats SciPy's sparse products on a working set once this share of its cells is filled,
DENSE_SHARE = 0.1
# and on any with this few cells, where SciPy's fixed costs outweigh the arithmetic.
DENSE_CELLS = 30_000


def scale_cells(A: Matrix, factors: Array) -> Matrix:
    """``A * factors``, one factor for each column of A, keeping CSR as CSR."""
    return _refill(A, A.data * factors[A.indices]) if sparse.issparse(A) else A * factors


def _refill(A: Matrix, values: Array) -> Matrix:
    return sparse.csr_array((values, A.indices, A.indptr), shape=A.shape)


@dataclass(frozen=True, eq=False)
class SignedMatrix:
    """A matrix and the forms derived from it, which problems with different penalties share."""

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
    """Minimise Σ_i counts_i·ln(1 + exp(−(w @ A)_i)) + Σ_j prices_j·|w_j|^q over w.

    A has one row for each weight and one column for each observation, holds label times
    feature, and has no entry beyond ±1. An intercept is a weight whose price is 0.
    """

    data: SignedMatrix
    counts: Array
    prices: Array
    q: float

    @property
    def A(self) -> Matrix:
        """The matrix itself."""
        return self.data.A

    def margins(self, w: Array) -> Array:
        """Label times score, for each observation."""
        support = w.nonzero()[0]
        if isinstance(self.A, np.ndarray) and 4 * len(support) < len(w):
            return w[support] @ self.A[support]
        return self.data.transpose @ w

    def loss(self, margins: Array) -> float:
        """The weighted sum of log losses."""
        return float(self.counts @ log_loss(margins))

    def reachable_loss(self, margins: Array) -> Array:
        """For each weight, an upper bound on the loss that it alone could remove."""
        if sparse.issparse(self.A):
            return self.data.pattern @ (self.counts * log_loss(margins))
        return np.full(len(self.prices), self.loss(margins))

    def penalty(self, w: Array) -> float:
        """Σ_j prices_j·|w_j|^q."""
        support = w.nonzero()[0]
        return float(self.prices[support] @ np.abs(w[support]) ** self.q)

    def objective(self, w: Array) -> float:
        """Loss plus penalty."""
        return self.loss(self.margins(w)) + self.penalty(w)

    def derivatives(self, margins: Array) -> tuple[Array, Array]:
        """Minus the loss's gradient in w, and its curvature in each margin."""
        misfit, curvature = log_loss_derivatives(margins)
        return self.A @ (self.counts * misfit), self.counts * curvature

    def hessian(self, curvature: Array) -> Array:
        """The loss's Hessian in w, dense, so only for a problem with few weights."""
        if sparse.issparse(self.A):
            return (scale_cells(self.A, curvature) @ self.data.transpose).toarray()
        root = self.A * np.sqrt(curvature)
        return root @ root.T

    def in_use(self, w: Array) -> Array:
        """The indices of the weights that are non-zero or unpenalised."""
        return ((w != 0) | (self.prices == 0)).nonzero()[0]

    def restrict(self, index: Array) -> "Objective":
        """The problem with every weight outside `index` held at zero."""
        block = self.A[index]
        if sparse.issparse(block):
            cells = block.shape[0] * block.shape[1]
            if cells <= DENSE_CELLS or block.nnz >= DENSE_SHARE * cells:
                block = block.toarray()
        return Objective(SignedMatrix(block), self.counts, self.prices[index], self.q)
