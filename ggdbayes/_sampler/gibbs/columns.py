"""The signed rows, stored by column for moves that change a few weights at a time."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._sampler.matrices import SparseMatrix, device_matrix


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DenseColumns:
    """The columns as (block, column, row). The last block is padded with zeros."""

    values: Array
    shape: tuple[int, int] = field(metadata={"static": True})

    @property
    def block_size(self) -> int:
        return int(self.values.shape[1])

    @property
    def _flat(self) -> jax.Array:
        return jnp.reshape(jnp.asarray(self.values), (-1, self.shape[0]))

    def _padded(self, weights: jax.Array) -> jax.Array:
        return jnp.pad(weights.astype(self.values.dtype), (0, len(self._flat) - len(weights)))

    def __matmul__(self, weights: jax.Array) -> jax.Array:
        """The margins."""
        return jnp.matmul(self._padded(weights), self._flat, precision="highest").astype(float)

    def by_block(self, weights: jax.Array) -> jax.Array:
        """Each block's part of the margins, as (block, row)."""
        parts = self._padded(weights).reshape(self.values.shape[:2])
        return jnp.einsum("bc,bcr->br", parts, self.values, precision="highest").astype(float)

    def take(self, columns: jax.Array) -> jax.Array:
        """Some columns, as (column, row)."""
        return self._flat.at[columns.astype(jnp.uint32)].get(mode="promise_in_bounds")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseColumns:
    """`DenseColumns` for a sparse matrix. Column j's entries run from ``starts[j]``."""

    values: Any
    rows: Array
    columns: Array
    starts: Array
    shape: tuple[int, int] = field(metadata={"static": True})
    block_size: int = field(metadata={"static": True})
    longest: int = field(metadata={"static": True})

    def _terms(self, weights: jax.Array) -> jax.Array:
        padded = jnp.pad(weights, (0, self.shape[1] - len(weights)))
        return self.values * padded.at[self.columns].get(mode="promise_in_bounds")

    def __matmul__(self, weights: jax.Array) -> jax.Array:
        return jax.ops.segment_sum(self._terms(weights), self.rows, self.shape[0])

    def by_block(self, weights: jax.Array) -> jax.Array:
        blocks = jnp.zeros((-(-self.shape[1] // self.block_size), self.shape[0]))
        return blocks.at[self.columns // self.block_size, self.rows].add(self._terms(weights))

    def take(self, columns: jax.Array) -> jax.Array:
        starts = jnp.asarray(self.starts)
        places = starts[columns, None] + jnp.arange(self.longest)
        inside = places < starts[columns + 1, None]
        values = jnp.where(inside, jnp.take(self.values, places, mode="clip"), 0)
        at = jnp.arange(len(columns))[:, None], jnp.take(self.rows, places, mode="clip")
        return jnp.zeros((len(columns), self.shape[0])).at[at].add(values)


Columns = DenseColumns | SparseColumns


def as_columns(rows: Matrix, blocks: int) -> Columns:
    """A matrix in about `blocks` blocks of columns, in float32 where that is safe."""
    count, size = rows.shape
    block_size, placed = -(-size // blocks), device_matrix(rows, single=True)
    if isinstance(placed, SparseMatrix):
        X = sparse.csc_array(rows)
        lengths = np.diff(X.indptr)
        # One more entry, of 0, so that a matrix of zeros has something to index.
        entries = X.data, X.indices, np.repeat(np.arange(size, dtype=np.int32), lengths)
        data, at, columns = (np.pad(part, (0, 1)) for part in entries)
        longest = int(lengths.max())
        return SparseColumns(data, at, columns, X.indptr, (count, size), block_size, longest)
    values = np.pad(np.ascontiguousarray(placed.values.T), ((0, -size % block_size), (0, 0)))
    return DenseColumns(values.reshape(-1, block_size, count), (count, size))


def log_likelihood(margins: jax.Array, row_weights: jax.Array) -> jax.Array:
    """Σ weight·ln sigmoid(margin) over the last axis, in the margins' precision."""
    # Several times faster than log_sigmoid, whose relative accuracy a sum has no use for.
    terms = jnp.minimum(margins, 0) - jnp.log(1 + jnp.exp(-jnp.abs(margins)))
    return (terms * row_weights.astype(margins.dtype)).sum(axis=-1).astype(float)
