"""Read counts as log counts per million. Each row is used alone, so a certificate stays valid."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError, warn
from ggdbayes._data.cells import quote, spread
from ggdbayes._data.identifiers import words
from ggdbayes._data.matrices import dense
from ggdbayes._data.reading import MILLION

GREATEST = 20.0  # Just above log2(1 + MILLION), the value of a gene that has all of a row's reads.
DECIMALS = 6  # Processors differ in a logarithm's last digit, which would change the data's hash.
TOTAL_TOLERANCE = 0.005  # Logs that were saved with two decimals still add up within this.

# What tells read counts from other whole numbers. These are rules of thumb.
LEAST_GENES, LEAST_GENES_OF_AN_ASSAY = 50, 10
# RSEM and Salmon share some reads among genes, but leave at least this share of the counts above 0
# whole. They then leave fractions in more than a few columns.
LEAST_WHOLE, LEAST_ESTIMATED = 0.3, 0.2
LEAST_MEAN = 5.0  # Words, genotypes and answers on a scale have less in an average cell.
LEAST_DEPTH_SPREAD = 0.02  # The standard deviation of the rows' mean log count.
LEAST_SHARED = 2.0  # How many times that variance must exceed what independent columns would give.
MOST_AT_LIMIT = 0.001  # Pixels and thresholded microarrays have more of their cells at a limit.
BRIGHTEST, SMOOTH = 255, 0.3  # Pixels also correlate with their neighbours, by more than this.
SAMPLE_ROWS, SAMPLE_COLUMNS = 500, 2000
# The 1 in log(1 + counts per million) stands for at least so many reads in a typical row. If it
# stood for less than one, the share of zeros among rare genes would still show a row's depth.
LEAST_ADDED_READS = 5
_CLINICAL = re.compile(
    r"(.* )?(age|sex|gender|bmi|weight|height|years?|months?|days?|time|stage|grade|score|batch"
    r"|site|dose|visit|smoker|pressure|sbp|dbp)( .*)?"
)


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


def log_cpm(X: Matrix, names: Sequence[str], per: float = MILLION) -> Matrix:
    """``log2(1 + per · count / total)``, where the total is over the counts that a row has.

    A row that holds such logs already is left as it is. It is known by its own values: they are
    not whole, and undoing the logs gives a total of `per`.
    """
    rows, columns = (X < 0).nonzero()
    if len(rows):
        raise InputError(
            f"row {rows[0] + 1}, column {quote(names[columns[0]])} is negative, and it is taken "
            "for a read count; give raw counts, and any other column to --covariates or --drop"
        )
    fractional = _totals(_each(X, lambda values: values % 1)) > 0
    done = fractional & (np.abs(_totals(undo_logs(X)) / per - 1) < TOTAL_TOLERANCE)
    if (fractional & ~done).all() and not (X > GREATEST).sum():
        warn(
            "these small fractions look like logs, and they are taken for read counts; "
            "give the raw counts"
        )
    totals = _totals(X)
    scale = per / np.where(totals > 0, totals, 1.0)

    def logs(values: Array) -> Array:
        row = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr)) if sparse.issparse(X) else None
        at = (slice(None), None) if row is None else row
        return np.where(done[at], values, np.log2(1 + values * scale[at]).round(DECIMALS))

    return _each(X, logs)


def find_counts(X: Matrix, names: Sequence[str], usable: Array, assay: bool) -> Array:
    """Which of the `usable` columns hold read counts whose depth differs from row to row, if any.

    `assay` says that the file's format is one for genes, so that small counts are not words.
    """
    none, least = np.zeros(0, int), LEAST_GENES_OF_AN_ASSAY if assay else LEAST_GENES
    first = X.data[: X.shape[1]] if sparse.issparse(X) else X[0][X[0] > 0]
    if X.shape[1] < least or np.count_nonzero(first % 1 == 0) < LEAST_WHOLE * len(first):
        return none
    usable = usable & (np.ravel((X < 0).sum(axis=0)) == 0)
    fractional = np.ravel(_each(X, lambda values: values % 1 > 0).sum(axis=0)) > 0
    # A few columns of fractions are other measurements, and many are estimated counts.
    columns = np.flatnonzero(usable & (~fractional | (fractional.mean() > LEAST_ESTIMATED)))
    if len(columns) < max(least, X.shape[1] / 2):
        return none
    rows, genes = spread(range(X.shape[0]), SAMPLE_ROWS), spread(columns.tolist(), SAMPLE_COLUMNS)
    if not _vary_in_depth(dense(X[np.array(rows)][:, genes]), assay):
        return none
    # A yes or no, or an age, divided by the depth would be a measure of that depth.
    ones = np.ravel((X == 1).sum(axis=0))
    answers = (np.ravel((X > 1).sum(axis=0)) == 0) & (ones >= X.shape[0] / 4)
    return np.array(
        [j for j in columns.tolist() if not (answers[j] or _CLINICAL.fullmatch(words(names[j])))],
        int,
    )


def _vary_in_depth(counts: Array, assay: bool) -> bool:
    present = counts[~np.isnan(counts)]
    if len(counts) < 3 or not len(present) or (present.mean() < LEAST_MEAN and not assay):
        return False
    # Intensities that were rounded to a few digits are whole only where they are large.
    small = np.sort(present[present > 0])[: np.count_nonzero(present) // 4 + 1]
    if not len(small) or np.mean(small % 1 == 0) < LEAST_WHOLE:
        return False
    # Rare genes pile up at 0 and at the small numbers above it, and no count piles up at the top.
    limits = [present.max(), *([present.min()] if present.min() > 1 else [])]
    if any((present == limit).sum() > max(10, MOST_AT_LIMIT * len(present)) for limit in limits):
        return False
    logs = np.log1p(counts)
    logs = np.nan_to_num(logs - np.nansum(logs, 0) / np.maximum((~np.isnan(logs)).sum(0), 1))
    depth = logs.mean(axis=1)
    rest = logs - depth[:, None]
    smooth = (rest[:, 1:] * rest[:, :-1]).sum() > SMOOTH * (rest**2).sum()
    shared = depth.var() > LEAST_SHARED * rest.var() / logs.shape[1]
    varies = depth.std() > LEAST_DEPTH_SPREAD * min(1.0, present.mean())
    return bool(shared and varies and not (smooth and present.max() <= BRIGHTEST))


def reads_per_row(counts: Matrix) -> float:
    """The power of ten, up to a million, to which the total of each row is scaled."""
    typical = max(float(np.median(_totals(counts))) / LEAST_ADDED_READS, 10.0)
    return min(MILLION, 10.0 ** math.floor(math.log10(typical)))
