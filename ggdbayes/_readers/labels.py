"""Which column holds the labels, and which two classes they make."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._base.inputs import Array
from ggdbayes._readers.cells import (
    BOOLEANS,
    MISSING,
    any_number,
    clean,
    counted,
    from_number,
    is_blank,
    key,
    quote,
)
from ggdbayes._readers.columns import Changes, categories, check_finite, report
from ggdbayes._readers.identifiers import find_empty, find_identifiers, row_names
from ggdbayes._readers.names import Lookup, suggests_label
from ggdbayes._readers.table import Table

MOST_CLASSES = 20  # A column with more values is not offered as a candidate for the labels.
LARGEST_WHOLE = 2**53  # Floats beyond this are not exact integers.


@dataclass(frozen=True)
class Labels:
    """Row i has the class ``values[codes[i]]``, or none if its code is −1."""

    name: str
    codes: Array
    values: Array


def class_name(value: Any) -> str:
    """A class as text."""
    return from_number(value) if isinstance(value, float) else str(value)


def _few_values(table: Table, j: int) -> set[str]:
    """The keys of a column's values, or an empty set if there are too many to be classes."""
    if j in table.words:
        texts = table.words[j].texts
        if len(texts) > 5 * MOST_CLASSES:  # Too many even if each class has several spellings.
            return set()
        found = {key(text) for text in texts} - MISSING - set(map(key, table.dialect.missing))
    else:
        values = np.unique(table.numbers[:, j])[: MOST_CLASSES + 2]
        found = set(map(from_number, values.tolist())) - {""}
    return found if len(found) <= MOST_CLASSES else set()


def guess_target(table: Table, excluded: Collection[int], positive: Any, notes: list[str]) -> int:
    """The only column that makes sense as the labels."""
    if table.label is not None and table.label not in excluded:
        notes.append(f"Took {quote(table.names[table.label])} as the target, as the format does.")
        return table.label
    numbers = table.numbers
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    binary = (low < high) & ~((numbers > low) & (numbers < high)).any(axis=0)
    usable = [j for j in range(len(table.names)) if j not in excluded]
    named = {j for j in usable if suggests_label(table.names[j])}
    ends = {*usable[:1], *usable[-1:]}
    candidates = {}
    for j in usable:
        if binary[j] or j in table.words or j in named or j in ends:
            values = _few_values(table, j)
            repeated = 2 < len(values) <= len(table) / 2
            several = j in named or (j in ends and (j in table.words or positive is not None))
            if len(values) == 2 or (repeated and several) or (len(values) == 1 and j in named):
                candidates[j] = values
    if positive is not None:
        wanted = {key(str(positive)), class_name(any_number(clean(str(positive))))}
        candidates = {
            j: values for j, values in candidates.items() if wanted & values
        } or candidates
    pairs = [j for j, values in candidates.items() if len(values) == 2]
    favoured = [j for j in candidates if j in named]
    if len(candidates) == 1 or (len(favoured) == 1 and (favoured[0] in pairs or not pairs)):
        choice = (favoured or list(candidates))[0]
        reason = "the only sensible candidate" if len(candidates) == 1 else "going by its name"
        notes.append(f"Took {quote(table.names[choice])} as the target, {reason}; see --target.")
        return choice
    if not candidates:
        raise InputError(
            "no column holds just two classes; name the labels with --target, and --positive if "
            "there are several classes, or give --transpose and --labels if samples are in columns"
        )
    ranked = sorted(candidates, key=lambda j: (j not in named, j not in ends))
    raise InputError(
        f"several columns could hold the labels: {quote(*(table.names[j] for j in ranked))}; "
        "choose one with --target"
    )


def read_labels(table: Table, j: int, notes: list[str]) -> Labels:
    """A column as labels: numbers if all are numbers, booleans if all are, and otherwise text."""
    if j in table.words:
        changes: Changes = defaultdict(list)
        column = categories(table, j, table.words[j], changes)
        report(changes, notes)
        texts = column.categories.tolist()
        if texts and all(text.casefold() in BOOLEANS for text in texts):
            truths = np.array([BOOLEANS[text.casefold()] for text in texts])
            values, order = np.unique(truths.astype(bool), return_inverse=True)
            return Labels(table.names[j], np.append(order, -1)[column.codes], values)
        parsed = [np.nan if is_blank(text) else any_number(text) for text in texts]
        if None in parsed or sum(value == value for value in parsed) < min(2, len(texts)):
            return Labels(table.names[j], np.asarray(column.codes), np.array(texts, dtype=object))
        numbers = np.array([*parsed, np.nan])[column.codes]
    else:
        numbers = table.numbers[:, j]
    check_finite(table, numbers[:, None], [j])
    values = np.unique(numbers[~np.isnan(numbers)])
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(values, numbers))
    whole = (values == np.rint(values)).all() and (np.abs(values) <= LARGEST_WHOLE).all()
    return Labels(table.names[j], codes, values.astype(np.int64) if whole else values)


def _loose(name: str) -> str:
    """A sample's name without what R changes when it makes a column name of it."""
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]+", ".", name.casefold()))


def _match_samples(
    data: Table, sheet: Table, rivals: list[int]
) -> tuple[int, list[str], list[str]]:
    """The column of `sheet` that shares most names with `data`, and the two lists of names."""
    best: tuple[int, list[str], list[str]] = (-1, [], [])
    most = 0
    identifiers = find_identifiers(data) or [0] * (0 in data.words)
    for samples in (row_names(data, j) for j in identifiers):
        for j in rivals:
            listed = row_names(sheet, j)
            for form in (str, str.casefold, _loose):
                ours, theirs = list(map(form, samples)), list(map(form, listed))
                shared = len((set(ours) & set(theirs)) - {""})
                if shared > most and len(set(ours)) == len(set(samples)):
                    best, most = (j, ours, theirs), shared
    if not most:
        ours = row_names(data, identifiers[0]) if identifiers else []
        raise InputError(
            f"none of its names ({quote(*row_names(sheet, 0)[:2])}) is a sample's in the data "
            f"({quote(*ours[:2]) or 'which has no names'}); give --transpose if samples are in "
            "columns, or a single column of labels in the order of the rows"
        )
    return best


def join_labels(
    data: Table | None, rows: int, sheet: Table, target: Any, positive: Any, notes: list[str]
) -> Labels:
    """Labels from a second file, matched by sample name, or by order if it has no names."""
    columns = sorted(set(range(len(sheet.names))) - set(find_empty(sheet)))
    j = None if target is None else Lookup(sheet.names).one(target, "--target")
    if len(columns) == 1 or data is None:
        if len(columns) > 1 or len(sheet) != rows:
            raise InputError(
                f"it has {counted(len(sheet), 'row')} and the data {rows:,}, with no names to "
                "match them by; give one column that has a label for each row"
            )
        notes.append("Matched the labels to the rows by their order, as they have no names.")
        return read_labels(sheet, columns[0], notes)

    keys, ours, theirs = _match_samples(data, sheet, [c for c in columns if c != j])
    if j is None and len(columns) == 2:
        j = next(column for column in columns if column != keys)
    elif j is None:
        j = guess_target(sheet, {keys, *find_identifiers(sheet)}, positive, notes)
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
    return Labels(labels.name, np.array([code_of.get(name, -1) for name in ours]), labels.values)


def _positive_index(values: Array, positive: Any, name: str) -> int:
    names = [class_name(value) for value in values.tolist()]
    text = key(str(positive))
    value = BOOLEANS.get(text, any_number(text))
    for index, candidate in enumerate(names):
        if key(candidate) == text or (values.dtype != object and values[index] == value):
            return index
    raise InputError(
        f"--positive {quote(str(positive))} is not a class of {quote(name)}; "
        f"choose from {quote(*names)}"
    )


def two_classes(labels: Labels, positive: Any, notes: list[str]) -> tuple[Array, tuple[str, str]]:
    """The labelled rows' `y`, whose greater value is the positive class, and the classes' names."""
    used, codes, counts = np.unique(
        labels.codes[labels.codes >= 0], return_inverse=True, return_counts=True
    )
    values = labels.values[used]
    names = [class_name(value) for value in values.tolist()]
    column = f"the target {quote(labels.name)}"
    if len(values) < 2:
        held = f"only one class, {quote(*names)}" if names else "no labels"
        raise InputError(f"{column} has {held}; give rows of two classes, or another --target")
    if positive is None and len(values) > 2:
        rarest = counts.argmin()
        row = np.argmax(labels.codes == used[rarest]) + 1
        raise InputError(
            f"{column} has {len(values):,} classes ({quote(*names)}), the rarest being "
            f"{quote(names[rarest])} at row {row}; correct any that is a slip, set one against "
            "the rest with --positive, or give another --target"
        )
    index = 1 if positive is None else _positive_index(values, positive, labels.name)
    if len(values) == 2 and index == 1:
        return np.array(values.tolist())[codes], (names[0], names[1])
    others = names[:index] + names[index + 1 :]
    if len(others) > 1:
        notes.append(f"Set {quote(names[index])} against the rest: {quote(*others)}.")
    negative = others[0] if len(others) == 1 else f"not {names[index]}"
    return (codes == index).astype(np.int64), (negative, names[index])
