"""Which rows are not independent, when no groups are given: one subject's rows, and copies."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._data.cells import from_number, is_blank, spread
from ggdbayes._data.fingerprint import row_hashes
from ggdbayes._data.frames import is_frame, row_index
from ggdbayes._data.identifiers import Distinct, find_identifiers, holds_subjects, suggests_subject
from ggdbayes._data.inputs import check_groups
from ggdbayes._data.matrices import dense, used_columns
from ggdbayes._data.reading import Reading
from ggdbayes._data.table import Table

if TYPE_CHECKING:
    import pandas as pd

LEAST_COPIED_SHARE = 0.02  # Fewer copies than this share of the rows move no estimate by more.
# Where most cells are 0, as in counts of words, rows that were drawn apart are often equal: 9% of
# those of spambase, and of the SMS spam collection.
LEAST_COPIED_SHARE_AMONG_ZEROS = 0.2
CHANCE = 0.001  # Equal rows are put down to chance if a table of this size has them this often.
CHANCE_COLUMNS = 200  # That chance is worked out from at most so many columns, which overstates it.


class Subjects(NamedTuple):
    """The name of a column of subjects, and each row's subject as a number from 0."""

    column: str
    groups: Array


def _distinct(column: "pd.Series | pd.Index") -> Distinct:
    counts = column.value_counts(sort=False)
    counts = counts[counts > 0]
    texts = [from_number(v) if isinstance(v, float) else str(v) for v in counts.index.tolist()]
    return Distinct.of(texts, counts.to_numpy())


def identifier_columns(X: "pd.DataFrame") -> list[int]:
    """The positions of a frame's identifiers, apart from any that its reader chose to keep."""
    import pandas as pd

    reading, names, numeric, text = Reading.of(X), {}, [], []
    if isinstance(X.columns, pd.RangeIndex):  # Its columns are known by position, like a matrix's.
        return []
    kept = {*reading.kept, *reading.dates, *reading.counts}
    for j, (name, dtype) in enumerate(
        zip(map(str, X.columns.tolist()), X.dtypes.tolist(), strict=True)
    ):
        if name in kept or dtype.kind in "Mmcb" or isinstance(dtype, pd.SparseDtype):
            continue
        if dtype.kind not in "iuf":
            names[j] = name
            text.append(j)
        elif not reading.assay:
            names[j] = name
            numeric.append(j)
    if len(numeric) == X.shape[1]:
        numbers = X.to_numpy(np.float64, na_value=np.nan)
    else:
        numbers = np.full(X.shape, np.nan, order="F")
        numbers[:, numeric] = X.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    return sorted(find_identifiers(names, numbers, text, lambda j: _distinct(X.iloc[:, j])))


def _subject_values(X: Any, columns: list[int]) -> "pd.Series | pd.Index | None":
    """The column or index level that names subjects. Of several, the one with the fewest."""
    index = row_index(X)
    candidates = [] if index is None else [index.get_level_values(k) for k in range(index.nlevels)]
    candidates += [X.iloc[:, j] for j in columns]
    found = [
        values
        for values in candidates
        if suggests_subject(str(values.name))
        and holds_subjects(str(values.name), _distinct(values))
    ]
    return min(found, key=lambda values: values.nunique(), default=None)


def subject_column(X: Any) -> str | None:
    """The name of the column or index that shows several rows to come from one subject."""
    values = _subject_values(X, identifier_columns(X) if is_frame(X) else [])
    return None if values is None else str(values.name)


def find_subjects(X: Any, identifiers: list[int]) -> Subjects | None:
    """The groups that one of X's `identifiers`, or its index, gives."""
    values = _subject_values(X, identifiers)
    if values is None:
        return None
    blank = np.asarray(values.isna()) | [is_blank(str(value).strip()) for value in values]
    if blank.any():
        raise InputError(
            f"{values.name!r} repeats, so it gives the groups, but it is blank at row "
            f"{blank.argmax()} (counting from 0); fill it in, or give groups=False (--groups none) "
            "if every row is independent"
        )
    groups = check_groups(values, len(values))
    assert groups is not None
    return Subjects(str(values.name), groups)


def _as_numbers(table: Table) -> Table:
    """The table with the codes of its text columns among its numbers, for comparing rows."""
    if not table.texts:
        return table
    codes = (column.codes + 1.0 for column in table.texts.values())
    return Table(table.schema, np.column_stack([table.numbers, *codes]), {})


def _ties(table: Table, columns: slice) -> Array:
    """For each row, how many rows equal it in some columns, itself included."""
    hashes = row_hashes(Table(table.schema, table.numbers[:, columns], {}))
    codes, counts = np.unique(hashes, return_inverse=True, return_counts=True)[1:]
    return np.asarray(counts[codes])


def _beyond_chance(distinct: Table, repeated: Array) -> Array:
    """Whether each of some rows is too unlikely to recur, if the columns were independent."""
    columns = np.array(
        spread(used_columns(distinct.numbers[repeated]).tolist(), CHANCE_COLUMNS), int
    )
    log_chance, rows = np.zeros(len(repeated)), len(distinct)
    for values in dense(distinct.numbers[:, columns]).T:
        codes, counts = np.unique(values, return_inverse=True, return_counts=True)[1:]
        log_chance += np.log(counts[codes[repeated]] / rows)
    blank = np.ravel(abs(np.nan_to_num(dense(distinct.numbers[repeated][:, columns]))).sum(1)) == 0
    return np.asarray((log_chance + 2 * np.log(rows) < np.log(CHANCE)) & ~blank)


def find_copies(table: Table) -> Array | None:
    """A number for each row that only its copies share; or None, if chance explains equal rows.

    Rows that are equal by chance have common values. Since columns are not independent, that is not
    sign enough. Where chance makes rows equal, it also makes other rows equal them in half of their
    columns. So a copy has no such neighbour in one half, and copies outnumber such near misses.
    """
    some = slice(None, None, 1 + table.numbers.shape[1] // CHANCE_COLUMNS)
    if not table.is_sparse and _ties(table, some).max() == 1:  # This settles most wide tables.
        return None
    first, codes, counts = np.unique(
        row_hashes(table), return_index=True, return_inverse=True, return_counts=True
    )[1:]
    if len(table) - len(first) <= LEAST_COPIED_SHARE * len(table):
        return None
    distinct, repeated = _as_numbers(table.take(first)), np.flatnonzero(counts > 1)
    mostly_zero = (distinct.numbers != 0).sum() < np.prod(distinct.numbers.shape) / 2
    least = len(table) * (LEAST_COPIED_SHARE_AMONG_ZEROS if mostly_zero else LEAST_COPIED_SHARE)
    odd, even = (_ties(distinct, slice(start, None, 2)) for start in (0, 1))
    repeated = repeated[np.minimum(odd, even)[repeated] == 1]
    copies = (counts[repeated[_beyond_chance(distinct, repeated)]] - 1).sum()
    nearly_equal = min((1 - 1 / ties).sum() for ties in (odd, even))
    if copies <= max(least, nearly_equal):
        return None
    return np.asarray(codes)


def merged_groups(one: Array, other: Array) -> Array:
    """The smallest groups that keep together the rows of each group of two groupings."""
    from scipy.sparse.csgraph import connected_components

    size = one.max() + other.max() + 2
    links = sparse.csr_matrix((np.ones(len(one)), (one, one.max() + 1 + other)), (size, size))
    return np.asarray(connected_components(links, directed=False)[1][one])
