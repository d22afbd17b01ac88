"""Which features a search should try next. Nothing here affects validity."""

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._data.matrices import dense, used_columns

# This share of a column's own curvature is added to it, which keeps a near copy of a chosen
# column, or a very rare one, from taking a huge step.
RIDGE = 0.02


class Columns:
    """A matrix with quick access to its columns and its squared entries."""

    def __init__(self, X: Matrix) -> None:
        if not sparse.issparse(X) and np.count_nonzero(X) < X.size / 4 and X.size > 1e5:
            X = sparse.csc_array(X)
        self.X = sparse.csc_array(X) if sparse.issparse(X) else np.asfortranarray(X)
        self.squares = self.X * self.X
        self._used, self._candidates = np.arange(X.shape[1]), (self.X, self.squares)
        if sparse.issparse(X):  # An empty column can never help, and there may be millions.
            self._used = used_columns(sparse.csr_array(X))
            self._candidates = self.X[:, self._used], self.squares[:, self._used]

    def take(self, indices: Array) -> Array:
        """Some columns, as a dense array."""
        return dense(self.X[:, indices])

    def promising(
        self, support: Array, slope: Array, curvature: Array, count: int
    ) -> tuple[Array, Array]:
        """The `count` best columns to add by a score test, and each one's Newton step.

        `slope` and `curvature` are the first two derivatives of each row's loss in its score.
        """
        X, squares = self._candidates
        support = np.searchsorted(self._used, support[np.isin(support, self._used)])
        gradient, total = X.T @ slope, squares.T @ curvature
        remaining = total
        if len(support):
            inside = dense(X[:, support])
            weighted = inside * curvature[:, None]
            sizes = np.sqrt(total[support]) + 1e-300
            cross = np.asarray(X.T @ weighted) / sizes
            inverse = np.linalg.pinv(cross[support] / sizes[:, None], rcond=1e-10, hermitian=True)
            explained = cross @ inverse
            gradient = gradient - explained @ (gradient[support] / sizes)
            remaining = total - np.einsum("jk,jk->j", explained, cross)
        remaining = np.maximum(remaining, 0) + RIDGE * total + 1e-300
        gain = gradient**2 / remaining
        gain[support] = 0
        best = np.argsort(-gain, kind="stable")[:count]
        best = best[gain[best] > 0]
        return self._used[best], -gradient[best] / remaining[best]
