"""Labels from a second file, matched to the samples by name."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import text_key
from ggdbayes._data.cells import counted, quote
from ggdbayes._readers.identifiers import find_empty, find_identifiers, row_names
from ggdbayes._readers.labels import Labels, guess_target, read_labels
from ggdbayes._readers.names import Lookup
from ggdbayes._readers.table import Table

MOST_KEY_COLUMNS = 5  # Of each file, that are tried as the samples' names.


def _mangled(name: str) -> str:
    """A sample's name without what R changes when it makes a column name of it."""
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]+", ".", name.casefold()))


def _key_columns(table: Table, other: Table, target: int | None) -> dict[int, list[str]]:
    """Identifiers, columns named in both files, and columns of text, with their values."""
    theirs = set(map(text_key, other.names)) if table.named and other.named else set()
    shared = [j for j, name in enumerate(table.names) if text_key(name) in theirs]
    others = [0, 1] if len(table.names) == 2 else sorted(table.words)
    columns = [j for j in dict.fromkeys(find_identifiers(table) + shared + others) if j != target]
    return {j: row_names(table, j) for j in columns[:MOST_KEY_COLUMNS]}


def _match(data: Table, sheet: Table, target: int | None) -> tuple[int, int, list[str], list[str]]:
    """The column of each table that has most names in common, and those names made comparable."""
    samples, listed = _key_columns(data, sheet, None), _key_columns(sheet, data, target)
    best, most = None, 0
    for form, i, j in product((str, str.casefold, _mangled), samples, listed):
        ours, theirs = list(map(form, samples[i])), list(map(form, listed[j]))
        shared = len((set(ours) & set(theirs)) - {""})
        if shared > most and len(set(ours)) == len(set(samples[i])):
            best, most = (i, j, ours, theirs), shared
    if best is None:
        examples = quote(*next(iter(samples.values()), [])[:2]) or "which has no names"
        raise InputError(
            f"none of its names ({quote(*row_names(sheet, 0)[:2])}) is a sample's in the data "
            f"({examples}); give --transpose if samples are in columns, "
            "or a single column of labels in the order of the rows"
        )
    return best


def _named(table: Table, choices: Sequence[str | int]) -> set[int]:
    """The columns that some of the choices name."""
    lookup = Lookup(table.names)
    found = (lookup.by_name(name) for name in lookup.split(choices) if isinstance(name, str))
    return {j for j in found if j is not None}


def borrow_columns(data: Table, sheet: Table, choices: Sequence[str | int]) -> Table:
    """The data, followed by the chosen columns that only the labels file has."""
    ours = Lookup(data.names)
    wanted = [j for j in sorted(_named(sheet, choices)) if ours.by_name(sheet.names[j]) is None]
    if not wanted:
        return data
    places = dict(enumerate(wanted, len(data.names)))
    return replace(
        data,
        names=data.names + [sheet.names[j] for j in wanted],
        numbers=np.hstack([data.numbers, sheet.numbers[:, wanted]]),
        words=data.words | {at: sheet.words[j] for at, j in places.items() if j in sheet.words},
    )


def join_labels(
    data: Table | None,
    rows: int,
    sheet: Table,
    target: Any,
    positive: Any,
    study: Sequence[str | int],
    notes: list[str],
) -> Labels:
    """The labels in `sheet`, for each row of the data. One column alone is matched by order."""
    columns = sorted(set(range(len(sheet.names))) - set(find_empty(sheet)))
    j = None if target is None else Lookup(sheet.names).one(target, "--target")
    if len(columns) == 1 or data is None:
        if len(columns) != 1 or len(sheet) != rows:
            raise InputError(
                f"it has {counted(len(sheet), 'row')} and the data {rows:,}, with no names to "
                "match them by; give one column that has a label for each row"
            )
        notes.append("Matched the labels to the rows by their order, as they have no names.")
        return read_labels(sheet, columns[0], notes)

    samples, keys, ours, theirs = _match(data, sheet, j)
    if j is None and len(columns) == 2:
        j = next(column for column in columns if column != keys)
    elif j is None:
        asked = _named(sheet, study)
        j = guess_target(sheet, {keys, *asked, *find_identifiers(sheet)}, positive, notes)
    labels = read_labels(sheet, j, notes)
    code_of: dict[str, int] = {}
    for row, (name, code) in enumerate(zip(theirs, labels.codes.tolist(), strict=True)):
        if name and code >= 0 and code_of.setdefault(name, code) != code:
            raise InputError(
                f"{sheet.where(row, keys)} gives {quote(name)} a second, different label; keep one"
            )
    notes.append(f"Matched the labels to the samples by the names in {quote(sheet.names[keys])}.")
    for names, kind in (
        (sorted(set(theirs) - set(ours) - {""}), "Found labels but no data for"),
        ([name for name in ours if name not in code_of], "Found no label for"),
        ([name for name, uses in Counter(ours).items() if uses > 1], "Found several rows for"),
    ):
        if names:
            notes.append(f"{kind} {counted(len(names), 'sample')}: {quote(*names)}.")
    row_of = {name: row for row, name in enumerate(theirs) if labels.codes[row] >= 0}
    return replace(
        labels,
        codes=np.array([code_of.get(name, -1) for name in ours]),
        keys=samples,
        sheet=sheet.take(np.array([row_of.get(name, 0) for name in ours])),
    )
