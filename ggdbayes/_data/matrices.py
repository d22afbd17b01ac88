"""Operations that work alike on dense and sparse matrices."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ggdbayes._data.inputs import Array, Matrix

SAME_PROBE = 1e-12  # Rows whose random projections agree this closely are compared in full.


def with_ones(X: Matrix) -> Matrix:
    """X with a last column of ones, which carries an intercept."""
    ones = np.ones((X.shape[0], 1))
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(ones)], format="csr")
    return np.hstack([X, ones])


def used_columns(X: Matrix) -> Array:
    """The indices of the columns that hold anything but 0."""
    return np.flatnonzero(np.ravel((X != 0).sum(axis=0)))


def equal_rows(X: Matrix, ignored: Array | None = None) -> Iterator[tuple[Array, Array]]:
    """Each group of rows that are equal up to sign, and those signs. Rows of zeros form none."""
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    probes = X @ np.random.default_rng(0).normal(size=X.shape[1])
    if ignored is not None:
        probes[ignored] = 0.0
    order = np.argsort(np.abs(probes))[np.count_nonzero(probes == 0) :]
    sizes = np.abs(probes[order])
    ends = np.flatnonzero(
        np.diff(sizes, prepend=0, append=np.inf) > SAME_PROBE * np.append(sizes, 0)
    )
    for k in np.flatnonzero(np.diff(ends) > 1):
        rows = order[ends[k] : ends[k + 1]]
        signs = np.sign(probes[rows])
        aligned = sparse.diags_array(signs) @ X[rows]
        if not abs(aligned[1:] - aligned[:-1]).sum():
            yield rows, signs


def dense(X: Matrix) -> Array:
    """A small matrix or slice as a NumPy array."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X)
