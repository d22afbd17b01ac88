"""Operations that work alike on dense and sparse matrices."""

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix


def with_ones(X: Matrix) -> Matrix:
    """X with a last column of ones, which carries an intercept."""
    ones = np.ones((X.shape[0], 1))
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(ones)], format="csr")
    return np.hstack([X, ones])


def used_columns(X: Matrix) -> Array:
    """The indices of the columns that hold anything but 0."""
    return np.flatnonzero(np.ravel((X != 0).sum(axis=0)))


def dense(X: Matrix) -> Array:
    """A small matrix or slice as a NumPy array."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X)
