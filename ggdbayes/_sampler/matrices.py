"""A feature matrix as an argument of compiled code."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._data.matrices import dense

SPARSE_SHARE = 0.04  # Above this share of non-zeros, a dense product is the faster one.
SINGLE_CELLS = 100_000  # Above this size a product waits on memory, and float32 halves the wait.
# float32 keeps 7 digits of a column's largest entry. That leaves 4 of its spread at this ratio.
SINGLE_RANGE = 1e3
SINGLE_SIZES = (1e-12, 1e12)  # Columns of these sizes, and their weights, are far from overflow.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DenseMatrix:
    """A dense matrix. The product is taken in its precision and returned in the weights'."""

    values: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    def __matmul__(self, coef: jax.Array) -> jax.Array:
        values = jnp.asarray(self.values)
        # A GPU would otherwise round float32 factors to 10 bits.
        return jnp.matmul(values, coef.astype(values.dtype), precision="highest").astype(coef.dtype)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseMatrix:
    """The non-zeros of a sparse matrix, in row order."""

    values: Array
    rows: Array
    columns: Array
    shape: tuple[int, ...] = field(metadata={"static": True})

    def __matmul__(self, coef: jax.Array) -> jax.Array:
        terms = self.values * coef.at[self.columns].get(mode="promise_in_bounds")
        return jax.ops.segment_sum(
            terms, self.rows, self.shape[0], indices_are_sorted=True, mode="promise_in_bounds"
        )


DeviceMatrix = DenseMatrix | SparseMatrix


def device_matrix(X: Matrix, *, single: bool = False) -> DeviceMatrix:
    """X in the form with the fastest product. With `single`, in float32 where that is safe."""
    cells = X.shape[0] * X.shape[1]
    if sparse.issparse(X) and cells > SINGLE_CELLS and X.nnz < SPARSE_SHARE * cells:
        entries = X.tocoo()
        # Padded to one of four sizes an octave, so that similar matrices share compiled code.
        unit = 2 ** max(int(X.nnz).bit_length() - 3, 0)
        padding = (0, unit - X.nnz % unit)
        rows = np.pad(entries.row, padding, constant_values=X.shape[0] - 1).astype(np.int32)
        columns = np.pad(entries.col, padding).astype(np.int32)
        return SparseMatrix(np.pad(entries.data, padding), rows, columns, X.shape)
    values = dense(X)
    if single and cells > SINGLE_CELLS and _fits_single(values):
        return DenseMatrix(values.astype(np.float32))
    return DenseMatrix(values)


def _fits_single(X: Matrix) -> bool:
    size, spread = np.abs(X).max(axis=0), X.std(axis=0)
    in_range = (size == 0) | ((size > SINGLE_SIZES[0]) & (size < SINGLE_SIZES[1]))
    return bool(np.all(in_range & ((spread == 0) | (size <= SINGLE_RANGE * spread))))
