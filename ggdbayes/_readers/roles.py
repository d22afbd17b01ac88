"""What each column of a table is for: the labels, the groups, a feature, or nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._data.cells import counted, quote
from ggdbayes._readers.identifiers import find_empty, find_identifiers, find_subjects
from ggdbayes._readers.joining import Match, borrow
from ggdbayes._readers.labels import Labels, guess_target, read_labels, two_classes
from ggdbayes._readers.names import Lookup, repeat_name
from ggdbayes._readers.table import Table

COLUMN_OPTIONS = ("drop", "keep", "categorical", "covariates", "groups")


@dataclass(frozen=True)
class Choice:
    """What the user has said of the labels, and the columns given under each of COLUMN_OPTIONS."""

    target: str | int | None
    positive: object
    columns: dict[str, list[str | int]]
    spared: frozenset[str] = frozenset()  # A model's columns, which are no identifiers.

    @property
    def study(self) -> list[str | int]:
        """The covariates and the groups."""
        return self.columns["covariates"] + self.columns["groups"]


@dataclass(frozen=True)
class Roles:
    """A table's labelled rows, their labels, and its columns by their use."""

    table: Table
    rows: Array | None  # The indices of those rows in the file, unless they are all of them.
    y: Array
    target: str
    class_names: tuple[str, str]
    used: list[int]  # The columns of X.
    chosen: dict[str, set[int]]  # The columns under each of COLUMN_OPTIONS.
    identifiers: set[int]  # Those that were left out.
    subjects: pd.Index | None  # The values of one that repeats, where no groups were given.

    def names(self, option: str) -> list[str]:
        """The names of the columns that were given under an option."""
        return [self.table.names[j] for j in sorted(self.chosen[option])]


def _check_apart(table: Table, chosen: Mapping[str, set[Any]], *options: str) -> None:
    for one, other in combinations(options, 2):
        if both := sorted(chosen[one] & chosen[other]):
            names = quote(*(table.names[j] for j in both))
            raise InputError(f"{names} is under both --{one} and --{other}; choose one")


def _own_target(
    table: Table,
    lookup: Lookup,
    choice: Choice,
    chosen: dict[str, set[int]],
    unusable: set[int],
    notes: list[str],
) -> int:
    """The column of labels, where there is no second file."""
    spoken_for = chosen["drop"] | chosen["keep"] | chosen["covariates"] | chosen["groups"]
    if choice.target is not None:
        label = lookup.one(choice.target, "--target")
    else:
        excluded = spoken_for | (unusable - chosen["categorical"] - {table.label})
        label = guess_target(table, excluded, choice.positive, notes)
    if label in chosen["drop"]:
        raise InputError(f"the target {quote(table.names[label])} is under --drop; take it out")
    twin = lookup.exact.get(repeat_name(table.names[label], 2))
    if twin is not None and twin not in spoken_for:
        raise InputError(
            f"column {twin + 1} has the target's name too, and may give the labels away; "
            f"give --drop {twin + 1} or --keep {twin + 1}"
        )
    return label


def _labelled_rows(labels: Labels, notes: list[str]) -> Array | None:
    absent = labels.codes < 0
    if not absent.any():
        return None
    count, first = counted(absent.sum(), "row"), absent.argmax() + 1
    notes.append(f"Dropped {count} with no label, starting at row {first}.")
    return np.flatnonzero(~absent)


def assign_roles(
    table: Table, choice: Choice, labels: Labels | None, match: Match | None, notes: list[str]
) -> Roles:
    """The use of each column. `labels` are a second file's, and `match` is how it was joined."""
    own = len(table.names)
    if match is not None:
        table = borrow(table, match, choice.study, notes)
    lookup = Lookup(table.names, last=own)
    chosen = {name: lookup.several(given, f"--{name}") for name, given in choice.columns.items()}
    if len(chosen["groups"]) > 1:
        raise InputError("--groups takes one column; join them into one that names the subject")
    _check_apart(table, chosen, "drop", "keep")
    _check_apart(table, chosen, "drop", "covariates", "groups")
    drop, asked = set(chosen["drop"]), set().union(*chosen.values()) - chosen["drop"]

    empty, found = set(find_empty(table)), set(find_identifiers(table))
    label, keys = table.label, set()
    copy: int | None
    if labels is None:
        label = copy = _own_target(table, lookup, choice, chosen, empty | found, notes)
        labels = read_labels(table, copy, notes)
    else:
        keys = {match.samples} if match else set()
        copy = lookup.by_name(labels.name)  # The same labels in the data would give them away.
        if copy is not None and copy not in {*chosen["keep"], *table.unnamed, *table.metadata}:
            drop.add(copy)
    _check_apart(table, chosen | {"target": {copy}}, "target", "covariates", "groups")
    y, class_names = two_classes(labels, choice.positive, notes)
    rows = _labelled_rows(labels, notes)
    if rows is not None:
        table = table.take(rows)
        # A footnote or a total, now gone, can have hidden what a column is.
        found |= set(find_identifiers(table))
    asked |= {j for j, name in enumerate(table.names) if name in choice.spared} - drop
    identifiers = (found - asked | keys - (asked - chosen["categorical"])) - drop - {label}
    metadata = table.metadata - asked - identifiers - drop - {label}

    nameless = set(table.unnamed) if table.named else set()
    for columns, note in (
        (drop, "Left out {}."),
        (identifiers, "Left out identifiers, which can leak the label: {}; see --keep."),
        (metadata, "Left out what only describes the samples: {}; see --covariates and --keep."),
        (empty - drop, "Left out columns with no name and no values: {}."),
        (nameless - empty - identifiers, "Named the columns without a name by position: {}."),
    ):
        if columns:
            notes.append(note.format(quote(*(table.names[j] for j in sorted(columns)))))

    subjects = []
    if not chosen["groups"]:
        subjects = find_subjects(table, (identifiers | drop | metadata) - {copy})
        if match is not None:
            sheet = match.sheet.take(match.rows if rows is None else match.rows[rows])
            taken = {labels.name, *(table.names[j] for j in asked)}
            subjects += find_subjects(
                sheet, (j for j, n in enumerate(sheet.names) if n not in taken)
            )
    fewest = min(subjects, key=lambda values: values.nunique(), default=None)
    unused = drop | identifiers | metadata | empty | {label}
    used = [j for j in range(len(table.names)) if j not in unused]
    return Roles(table, rows, y, labels.name, class_names, used, chosen, identifiers, fewest)
