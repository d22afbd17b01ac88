"""Which rows enter a bound, and the matrix they form. Fixed by the seed, never by the labels.

Saved certificates are verified against these rules, so changing one needs a new format version.
"""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import text_key
from ggdbayes._data.encoder import Preprocessor, open_ended_columns
from ggdbayes._data.inputs import Array, Matrix
from ggdbayes._data.matrices import with_ones
from ggdbayes._data.table import Table

EXTREME = 1e60  # Times the range of a prior with q = 0.05, its square must stay finite.
HASH_CHUNK_CELLS = 4_000_000  # Bounds the memory that hashing a dense matrix takes.


@dataclass(frozen=True, eq=False)
class Problem:
    """All rows as the weights will see them. `set_aside` taught the preprocessing."""

    matrix: Matrix
    signs: Array
    rows: Array
    set_aside: Array
    preprocessor: Preprocessor
    fit_intercept: bool

    @property
    def n_features(self) -> int:
        return int(self.matrix.shape[1]) - self.fit_intercept

    @cached_property
    def bound_data(self) -> tuple[Matrix, Array]:
        """The matrix and signs of the rows that enter the bound."""
        if len(self.set_aside) == 0:
            return self.matrix, self.signs
        return self.matrix[self.rows], self.signs[self.rows]


def shuffled_rows(n: int, seed: int) -> Array:
    """A random order of the rows. SHAKE-256, unlike NumPy's generators, will never change."""
    stream = hashlib.shake_256(f"ggdbayes rows {seed}".encode()).digest(8 * n)
    return np.argsort(np.frombuffer(stream, dtype="<u8"), kind="stable")


def set_aside_count(table: Table, *, method: str, standardize: bool) -> int:
    """How many rows stay out of the bound, to teach the preprocessing or a hold-out model."""
    n = len(table)
    if method == "holdout":
        return n // 2
    if open_ended_columns(table):
        wanted = n // 10  # A level that these rows lack is lost to the model.
    elif table.has_missing_numbers or (standardize and table.numbers.shape[1] > 0):
        wanted = max(math.isqrt(n // 3), n // 200)  # A rough scale is enough.
    else:
        return 0
    return min(max(wanted, 5), max(1, n // 4))


def prepare(
    table: Table, signs: Array, *, method: str, standardize: bool, fit_intercept: bool, seed: int
) -> Problem:
    """Split the rows, learn the preprocessing on those set aside, and apply it to all."""
    count = set_aside_count(table, method=method, standardize=standardize)
    order = shuffled_rows(len(table), seed)
    set_aside, rows = np.sort(order[:count]), np.sort(order[count:])
    preprocessor = Preprocessor.learn(table, standardize=standardize, rows=set_aside)
    matrix = preprocessor.transform(table)
    size = float(max(matrix.max(), -matrix.min()))
    if size and not 1 / EXTREME < size < EXTREME:
        raise InputError(f"the largest value in X is {size:.0e} in size; rescale X to be nearer 1")
    matrix = with_ones(matrix) if fit_intercept else matrix
    return Problem(matrix, signs, rows, set_aside, preprocessor, fit_intercept)


def data_hash(table: Table, signs: Array) -> str:
    """SHA-256 of the values and labels in row order, the same for dense and sparse storage."""
    counts, places, values, rest = (hashlib.sha256() for _ in range(4))
    n, width = table.numbers.shape
    step = n if table.is_sparse else max(1, HASH_CHUNK_CELLS // max(width, 1))
    for start in range(0, n if width else 0, step):
        block = sparse.csr_array(table.numbers[start : start + step], copy=True)
        block.eliminate_zeros()
        counts.update(np.diff(block.indptr).astype("<i8").tobytes())
        places.update(block.indices.astype("<i8").tobytes())
        values.update(np.where(np.isnan(block.data), np.inf, block.data).astype("<f8").tobytes())
    rest.update(f"{n} {width}".encode() + (signs > 0).tobytes())
    for column in table.texts.values():
        for level in column.levels:
            rest.update(hashlib.sha256(text_key(level).encode(errors="replace")).digest())
        rest.update(column.codes.astype("<i8").tobytes())
    return hashlib.sha256(b"".join(h.digest() for h in (counts, places, values, rest))).hexdigest()


def duplicate_rows(table: Table) -> int:
    """How many rows repeat the features of an earlier one."""
    X = table.numbers
    if table.is_sparse:
        spans = zip(X.indptr[:-1], X.indptr[1:], strict=True)
        rows = (X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in spans)
    else:
        rows = (row.tobytes() for row in X)
    codes = (column.codes.tolist() for column in table.texts.values())
    return len(table) - len({hash(row) for row in zip(rows, *codes, strict=True)})


def majority_error(signs: Array) -> float:
    """The share of the smaller class."""
    return float(min((signs > 0).mean(), (signs < 0).mean()))
