"""Operations that work alike on dense and sparse matrices."""

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.memory import blocks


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


def less_group_means(X: Matrix, groups: Array) -> Matrix:
    """Each row less the mean of its group. A column that is constant in a group is exactly 0."""
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    shifted = X - X[first[groups]]
    averages = sparse.csr_array((1 / sizes[groups], (groups, np.arange(len(groups)))))
    return shifted - (averages @ shifted)[groups]


def mean_and_spread(X: Matrix) -> tuple[Array, Array, Array]:
    """Each column's mean and standard deviation, and whether it holds only 0 and 1.

    NaN is left out, and a column with no value gets 0 for both.
    """
    # Dividing by the largest value avoids overflow, and makes a constant column's spread exactly 0.
    if sparse.issparse(X):
        (rows, width), at = X.shape, X.indices
        size = np.zeros(width)
        np.maximum.at(size, at, np.abs(X.data))
        values = X.data / np.where(size > 0, size, 1.0)[at]
        mean, zeros = np.bincount(at, values, width) / rows, rows - np.bincount(at, None, width)
        squares = np.bincount(at, (values - mean[at]) ** 2, width) + zeros * mean**2
        binary = np.bincount(at, (X.data != 0) & (X.data != 1), width) == 0
        return mean * size, np.sqrt(squares / rows) * size, binary
    parts = [_dense_moments(X[:, part]) for part in blocks(X.shape[1] or 1, 8 * len(X) + 1)]
    mean, spread, binary = (np.concatenate(column) for column in zip(*parts, strict=True))
    return mean, spread, binary


def _dense_moments(X: Array) -> tuple[Array, Array, Array]:
    """`mean_and_spread` of a block of columns, which is small enough to copy."""
    present = ~np.isnan(X)
    count = np.maximum(present.sum(axis=0), 1)
    values = np.where(present, X, 0.0)
    binary = ((values == 0) | (values == 1)).all(axis=0)
    size = np.abs(values).max(axis=0)
    values /= np.where(size > 0, size, 1.0)
    mean = values.sum(axis=0) / count
    values -= mean
    values *= present
    return mean * size, np.sqrt(np.einsum("ij,ij->j", values, values) / count) * size, binary
