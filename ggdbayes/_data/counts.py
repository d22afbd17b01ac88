"""Read counts as log counts per million. Each row is used alone, so a certificate stays valid."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError, warn
from ggdbayes._data.cells import quote

MILLION = 1e6
GREATEST = 20.0  # Just above log2(1 + MILLION), the value of a gene that has all of a row's reads.
DECIMALS = 6  # Processors differ in a logarithm's last digit, which would change the data's hash.
TOTAL_TOLERANCE = 0.005  # Logs that were saved with two decimals still add up within this.


def _each(X: Matrix, function: Callable[[Array], Array]) -> Matrix:
    """A function that keeps 0 at 0, applied to every value."""
    if sparse.issparse(X):
        return sparse.csr_array((function(X.data), X.indices, X.indptr), shape=X.shape)
    return function(X)


def _totals(X: Matrix) -> Array:
    return np.asarray(_each(X, np.nan_to_num).sum(axis=1))


def undo_logs(X: Matrix) -> Matrix:
    """The counts per million behind their logs."""
    return _each(X, lambda logs: np.exp2(np.minimum(logs, GREATEST)) - 1)


def log_cpm(X: Matrix, names: Sequence[str]) -> Matrix:
    """``log2(1 + 10⁶ · count / total)``, where the total is over the counts that a row has.

    A row that holds such logs already is left as it is. It is known by its own values: they are
    not whole, and undoing the logs gives a total of one million.
    """
    rows, columns = (X < 0).nonzero()
    if len(rows):
        raise InputError(
            f"row {rows[0] + 1}, column {quote(names[columns[0]])} is negative, and --log-cpm "
            "takes read counts; give raw counts, and any other column to --covariates or --drop"
        )
    fractional = _totals(_each(X, lambda values: values % 1)) > 0
    done = fractional & (np.abs(_totals(undo_logs(X)) / MILLION - 1) < TOTAL_TOLERANCE)
    if (fractional & ~done).all() and not (X > GREATEST).sum():
        warn(
            "these small fractions look like logs, and --log-cpm takes them for read counts; "
            "give the raw counts"
        )
    totals = _totals(X)
    scale = MILLION / np.where(totals > 0, totals, 1.0)

    def logs(values: Array) -> Array:
        row = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr)) if sparse.issparse(X) else None
        at = (slice(None), None) if row is None else row
        return np.where(done[at], values, np.log2(1 + values * scale[at]).round(DECIMALS))

    return _each(X, logs)
