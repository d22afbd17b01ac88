"""Sizes past which a file is refused, before memory is spent on it."""

import math
from collections.abc import Sequence

from ggdbayes._base.errors import InputError

MOST_BYTES = 2**31  # After decompression. Text is held about twice while it is read.
MOST_CELLS = 200_000_000  # 1.6 GB as float64, and eight times 500,000 rows of 50 features.
MOST_COLUMNS = 1_000_000  # Of a dense table; above the 850,000 probes of a methylation array.
MOST_ROWS = 20_000_000  # Each line of text costs about 100 bytes beyond its content.
MOST_SPARSE_COLUMNS = 5_000_000  # Every index up to the greatest gets a name and a weight.


def _check(count: int, most: int, what: str, cure: str) -> None:
    if count > most:
        raise InputError(f"it has {count:,} {what} or more, past the limit of {most:,}; {cure}")


def check_bytes(count: int) -> None:
    """Refuse a file that is too large once unpacked."""
    _check(count, MOST_BYTES, "bytes", "give a subset of its rows or columns")


def check_cells(count: int) -> None:
    """Refuse more cells than can be held densely."""
    _check(count, MOST_CELLS, "cells", "give a subset, or save sparse data as LIBSVM")


def check_dense(rows: int, columns: int) -> None:
    """Refuse a table that is too large to hold densely."""
    _check(rows, MOST_ROWS, "rows", "give a subset")
    _check(columns, MOST_COLUMNS, "columns", "give a subset")
    check_cells(rows * columns)


def check_array(shape: Sequence[int], item_bytes: int) -> None:
    """Refuse an array that a file declares, before it is read."""
    check_cells(math.prod(shape))
    check_bytes(math.prod(shape) * item_bytes)


def check_sparse(rows: int, columns: int) -> None:
    """Refuse a sparse matrix whose shape alone would exhaust memory."""
    _check(rows, MOST_ROWS, "rows", "give a subset")
    _check(columns, MOST_SPARSE_COLUMNS, "feature indices", "number the features consecutively")
