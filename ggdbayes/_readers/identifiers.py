"""Columns that name rows and do not describe them. In a file sorted by class they leak it."""

from collections.abc import Iterable

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.text import clean, spelling
from ggdbayes._data.cells import (
    MISSING,
    MISSING_AMONG_NUMBERS,
    QUANTITY,
    any_number,
    is_blank,
    quote,
    spread,
)
from ggdbayes._data.dates import is_date
from ggdbayes._readers.names import names_identifier, suggests_identifier, suggests_subject
from ggdbayes._readers.table import Table

LEAST_ROWS = 10  # In fewer rows, values can all differ or count upwards by chance.
DISTINCT_SHARE = 0.9  # Real identifiers repeat now and then, as when a patient returns.
TEXT_SAMPLE = 200  # Cells looked at to tell names from numbers and dates that are held as text.

_BLANK = MISSING | MISSING_AMONG_NUMBERS


def _is_whole(values: Array) -> bool:
    present = values[~np.isnan(values)]
    return bool(len(present) and np.isfinite(present).all() and (present == np.rint(present)).all())


def _distinct(table: Table, j: int) -> int:
    if j in table.words:
        keys = map(str.casefold, map(str.strip, table.words[j].texts))
        return len(table.words[j].texts) - sum(map(_BLANK.__contains__, keys))
    values = table.numbers[:, j]
    return len(np.unique(values[~np.isnan(values)]))


def _text_sample(table: Table, j: int) -> list[str]:
    cleaned = map(clean, spread(table.words[j].texts, TEXT_SAMPLE))
    return [text for text in cleaned if not is_blank(text)]


def _could_identify(table: Table, j: int) -> bool:
    """Whether a column holds text or whole numbers, as no measurement with decimals is a name."""
    if j not in table.words:
        return _is_whole(table.numbers[:, j])
    sample = _text_sample(table, j)
    return sum(bool((any_number(text) or 0) % 1) for text in sample) < len(sample) / 2


def _holds_names(table: Table, j: int) -> bool:
    """Whether every row has a text of its own that is no date, number or quantity."""
    if len(table.words[j].texts) < len(table):
        return False
    sample = _text_sample(table, j)
    measured = sum(
        is_date(text) or any_number(text) is not None or bool(QUANTITY.fullmatch(text))
        for text in sample
    )
    return measured < len(sample) / 2


def _is_named_identifier(table: Table, j: int) -> bool:
    """Whether the name suggests an identifier and the values agree. R and pandas give no name."""
    name = table.names[j]
    row_names = j == 0 and table.named and j in table.unnamed
    if not (row_names or suggests_identifier(name)) or not _could_identify(table, j):
        return False
    return row_names or names_identifier(name) or _distinct(table, j) >= DISTINCT_SHARE * len(table)


def counts_rows(table: Table, j: int) -> bool:
    """Whether a column rises by one from each row to the next."""
    return bool((np.diff(table.numbers[:, j]) == 1).all())


def find_identifiers(table: Table) -> list[int]:
    """The columns whose name or evident kind shows that they identify rows."""
    columns = [j for j in range(len(table.names)) if not table.is_measured(j)]
    found = {j for j in columns if j == table.naming or _is_named_identifier(table, j)}
    if len(table) >= LEAST_ROWS:
        found.update(j for j in table.words if _holds_names(table, j))
        top = table.numbers[:2]
        for j in np.flatnonzero(np.isin(top[0], (0, 1)) & (top[1] == top[0] + 1)).tolist():
            if not table.is_measured(j) and counts_rows(table, j):
                found.add(j)
    return sorted(found)


def find_repeated(table: Table, columns: Iterable[int]) -> list[str]:
    """The names of those columns in which rows share a value, though not all the same one."""
    found = []
    for j, cells in table.cells(sorted(columns)).items():
        shared = (cells.texts[code] for code in np.flatnonzero(cells.counts() > 1))
        if any(not is_blank(clean(text)) for text in shared) and _distinct(table, j) > 1:
            found.append(table.names[j])
    return found


def find_empty(table: Table) -> list[int]:
    """The columns with neither a name nor a value, as a trailing separator leaves."""
    resaved = (
        j for j, name in enumerate(table.names) if name.startswith("Unnamed: ")
    )  # By pandas.
    return [
        j
        for j in {*table.unnamed, *resaved}
        if (j not in table.words and np.isnan(table.numbers[:, j]).all())
        or (j in table.words and not "".join(table.words[j].texts).strip())
    ]


def warn_of_suspects(table: Table, features: list[int], notes: list[str]) -> None:
    """Point out columns that may be identifiers, but that nothing proves to be."""
    if table.assay:
        named = (j for j in features if "id" in table.names[j].casefold())
        if genes := [table.names[j] for j in named if _is_named_identifier(table, j)]:
            notes.append(f"Kept the rows {quote(*genes)}; if they are identifiers, give --drop.")
    elif subjects := find_repeated(
        table, (j for j in features if suggests_subject(table.names[j]))
    ):
        notes.append(f"Kept {quote(*subjects)} as a feature; if it names subjects, give --groups.")
    if len(table) < LEAST_ROWS:
        return
    top = table.numbers[:LEAST_ROWS]
    rising = set(np.flatnonzero((top[1:] > top[:-1]).all(axis=0)).tolist())
    suspects = []
    for j in features:
        values = table.numbers[:, j]
        ascends = j in rising and (values[1:] > values[:-1]).all()
        leads = j == 0 and j in table.unnamed and _distinct(table, j) >= DISTINCT_SHARE * len(table)
        if (ascends or leads) and _is_whole(values):
            suspects.append(table.names[j])
    if suspects:
        notes.append(
            f"Kept {quote(*suspects)}, whose whole numbers differ from row to row; "
            "if they are identifiers, give --drop."
        )


def row_names(table: Table, j: int) -> list[str]:
    """The identifiers in a column, as they are written."""
    cells = table.cells([j])[j]
    texts = [spelling(text) for text in cells.texts]
    return [texts[code] for code in cells.codes]
