"""A file's columns that name its rows, by the rule that files share with data frames."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from ggdbayes._base.text import clean, spelling
from ggdbayes._data import identifiers
from ggdbayes._data.cells import from_number, is_blank, quote
from ggdbayes._data.identifiers import DISTINCT_SHARE, LEAST_ROWS, Distinct, could_identify
from ggdbayes._readers.table import Table


def distinct(table: Table, j: int) -> Distinct:
    """A column's different values, and how many rows hold each."""
    if j in table.words:
        return Distinct.of(table.words[j].texts, table.words[j].counts())
    values, counts = np.unique(table.numbers[:, j], return_counts=True)
    return Distinct.of(list(map(from_number, values.tolist())), counts)


def counts_rows(table: Table, j: int) -> bool:
    """Whether a column rises by one from each row to the next."""
    return bool((np.diff(table.numbers[:, j]) == 1).all())


def find_identifiers(table: Table) -> list[int]:
    """The columns whose name or evident kind shows that they identify rows."""
    names = {j: name for j, name in enumerate(table.names) if not table.is_measured(j)}
    found = identifiers.find_identifiers(
        names, table.numbers, table.words, partial(distinct, table)
    )
    # R and pandas give their row names no heading.
    if table.named and 0 in table.unnamed and 0 in names and could_identify(distinct(table, 0)):
        found.add(0)
    return sorted(found | (names.keys() & {table.naming}))


def find_subjects(table: Table, columns: Iterable[int]) -> list[pd.Index]:
    """The values of those columns that show several rows to come from one subject."""
    named = (j for j in sorted(columns) if identifiers.suggests_subject(table.names[j]))
    return [
        pd.Index(
            [None if is_blank(clean(v)) else v for v in row_names(table, j)], name=table.names[j]
        )
        for j in named
        if identifiers.holds_subjects(table.names[j], distinct(table, j))
    ]


def find_empty(table: Table) -> list[int]:
    """The columns with neither a name nor a value, as a trailing separator leaves."""
    resaved_by_pandas = (j for j, name in enumerate(table.names) if name.startswith("Unnamed: "))
    return [
        j
        for j in {*table.unnamed, *resaved_by_pandas}
        if (j not in table.words and np.isnan(table.numbers[:, j]).all())
        or (j in table.words and not "".join(table.words[j].texts).strip())
    ]


def note_suspects(table: Table, features: list[int], notes: list[str]) -> None:
    """Point out columns that may be identifiers, but that nothing proves to be."""
    if table.assay:  # A gene may be called ID.
        named = (j for j in features if identifiers.names_identifier(table.names[j]))
        if genes := [table.names[j] for j in named if could_identify(distinct(table, j))]:
            notes.append(f"Kept the rows {quote(*genes)}; if they are identifiers, give --drop.")
    if 0 in features and 0 in table.unnamed and 0 not in table.words and len(table) >= LEAST_ROWS:
        first = distinct(table, 0)
        if could_identify(first) and len(first.texts) >= DISTINCT_SHARE * len(table):
            notes.append(
                f"Kept {quote(table.names[0])}, whose whole numbers differ from row to row; "
                "if they are identifiers, give --drop."
            )


def row_names(table: Table, j: int) -> list[str]:
    """The identifiers in a column, as they are written."""
    cells = table.cells([j])[j]
    texts = [spelling(text) for text in cells.texts]
    return [texts[code] for code in cells.codes]
