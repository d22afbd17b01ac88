"""Read a data file in any supported format."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields, replace
from itertools import combinations
from typing import Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import text_key
from ggdbayes._data.cells import counted, quote
from ggdbayes._data.inputs import Array, default_names
from ggdbayes._data.reading import FIRST_YEAR, Reading
from ggdbayes._readers.columns import feature_frame
from ggdbayes._readers.identifiers import (
    find_empty,
    find_identifiers,
    find_repeated,
    warn_of_suspects,
)
from ggdbayes._readers.joining import borrow_columns, join_labels
from ggdbayes._readers.labels import Labels, guess_target, read_labels, two_classes
from ggdbayes._readers.matrices import SparseFile
from ggdbayes._readers.names import Lookup, repeat_name
from ggdbayes._readers.options import Dialect, Habits
from ggdbayes._readers.results import Dataset
from ggdbayes._readers.sources import (
    blaming,
    check_choices,
    check_dialect,
    check_one_choice,
    check_path,
    load,
)
from ggdbayes._readers.table import Table

__all__ = ["Dataset", "read_data"]

Columns = str | int | Iterable[str | int]


@dataclass(frozen=True)
class _Choice:
    """What the user has said of the labels, and the columns given under each flag."""

    target: str | int | None
    positive: Any
    columns: dict[str, list[str | int]]
    reading: Reading  # The options, to which what the reader finds is added.

    @property
    def study(self) -> list[str | int]:
        """The covariates and the groups."""
        return self.columns["--covariates"] + self.columns["--groups"]


def read_data(
    path: str | os.PathLike[str],
    *,
    target: str | int | None = None,
    positive: Any = None,
    drop: Columns = (),
    keep: Columns = (),
    categorical: Columns = (),
    groups: str | int | None = None,
    covariates: Columns = (),
    transpose: bool = False,
    labels: str | os.PathLike[str] | None = None,
    format: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    missing: str | Iterable[str] = (),
    first_index: int | None = None,
) -> Dataset:
    """Read labelled rows from delimited text, xlsx, Parquet, LIBSVM, ARFF or npz.

    The format and dialect are worked out from the content. All that is guessed, dropped or
    changed is listed in the result's notes, and nothing is printed.

    A column is chosen by name, ignoring case and surrounding spaces, or by position: 1 is the
    first and -1 the last.

    Parameters
    ----------
    path
        The file, which may be compressed with gzip, bzip2 or xz.
    target
        The column of labels; with `labels`, a column of that file. By default, the only sensible
        candidate. Rows with no label are dropped.
    positive
        The positive class, which is set against all others. By default, the greater of two.
    drop, keep
        Columns to leave out, and columns to use although they look like identifiers.
    categorical
        Columns to read as categories although they hold numbers.
    groups, covariates
        The column that marks each row's subject, and columns that stay in every model. They are
        kept in `X`, and are looked for in the labels file if the data lack them.
    transpose
        Whether the file has features in rows and samples in columns.
    labels
        A second file, with the samples' names and classes.
    format
        "text", "xlsx", "parquet", "libsvm", "arff" or "npz".
    delimiter, decimal, encoding
        The character between cells, the decimal mark ("." or ",") and the text encoding.
    header
        The line that holds the column names, counted from 1, or 0 if there is none.
    sheet
        The workbook's sheet, by name or position.
    missing
        Markers of a missing value, beyond the usual ones such as NA and "?".
    first_index
        Whether a LIBSVM file's indices start at 0 or 1. By default 1, unless 0 occurs.

    Returns
    -------
    Dataset
        The features `X`, not yet imputed or encoded, the labels `y`, and the notes. `X` carries
        a record of how it was read, which a model fitted to it applies to new rows.

    Raises
    ------
    InputError
        If the file is unreadable, ambiguous or too large. The message names the cause and the
        option that settles it, spelled as on the command line.
    """
    return read_labelled(
        path,
        target=target,
        positive=positive,
        drop=drop,
        keep=keep,
        categorical=categorical,
        groups=groups,
        covariates=covariates,
        transpose=transpose,
        labels=labels,
        format=format,
        delimiter=delimiter,
        decimal=decimal,
        header=header,
        encoding=encoding,
        sheet=sheet,
        missing=missing,
        first_index=first_index,
    )


def read_labelled(path: Any, first_year: int = FIRST_YEAR, /, **options: Any) -> Dataset:
    """`read_data`, with years of two digits counted from `first_year`."""
    path, labels = check_path("path", path), options.pop("labels", None)
    labels = None if labels is None else check_path("--labels", labels)
    target = check_one_choice("--target", options.pop("target", None))
    positive = options.pop("positive", None)
    columns = {
        name: check_choices(f"--{name}", options.pop(name, None))
        for name in ("drop", "keep", "categorical", "covariates")
    }
    groups = check_one_choice("--groups", options.pop("groups", None))
    dialect = check_dialect(**options)
    # A model never names another file to open, so `labels` is not among the options that it keeps.
    kept = {"target": target, "positive": None if positive is None else str(positive), **columns}
    kept |= {"groups": groups}
    kept |= {option.name: getattr(dialect, option.name) for option in fields(Dialect)}
    kept = {k: v for k, v in kept.items() if v is not False and v not in (None, [], (), Habits())}
    choice = _Choice(
        target,
        positive,
        {f"--{name}": chosen for name, chosen in columns.items()}
        | {"--groups": [] if groups is None else [groups]},
        Reading(options=kept, first_year=first_year),
    )
    notes: list[str] = []
    known = {text_key(target)} if isinstance(target, str) else set()
    with blaming(path):
        source = load(path, dialect, known, notes)
    joined = None
    if labels is not None:
        with blaming(labels):
            joined = _labels_from_file(source, labels, choice, known, notes)
    with blaming(path):
        if isinstance(source, SparseFile):
            return _sparse_dataset(source, joined, choice, notes)
        return _dense_dataset(source, joined, choice, notes)


def _labels_from_file(
    source: Table | SparseFile, path: str, choice: _Choice, known: Collection[str], notes: list[str]
) -> Labels:
    data, rows = (source, len(source)) if isinstance(source, Table) else (None, source.X.shape[0])
    own_notes: list[str] = []
    try:
        sheet = load(path, Dialect(missing=data.dialect.missing if data else ()), known, own_notes)
    except InputError as error:
        cause, _, cure = str(error).rpartition("; ")
        if "--" not in cure:
            raise
        # The format options describe the data file, so they are no cure for this one.
        raise InputError(f"{cause}; save it as CSV with the header sample,class") from None
    if isinstance(sheet, SparseFile):
        raise InputError("it is a sparse matrix; give --labels a table of samples and classes")
    for note in own_notes:
        notes.append(
            f"In the labels file: {note[0].lower()}{note[1:].partition('; ')[0].rstrip('.')}."
        )
    return join_labels(data, rows, sheet, choice.target, choice.positive, choice.study, notes)


def _labelled_rows(labels: Labels, notes: list[str]) -> Array | None:
    """The indices of the rows that have a label, or None if all do."""
    absent = labels.codes < 0
    if not absent.any():
        return None
    count, first = counted(absent.sum(), "row"), absent.argmax() + 1
    notes.append(f"Dropped {count} with no label, starting at row {first}.")
    return np.flatnonzero(~absent)


def _sparse_dataset(
    file: SparseFile, labels: Labels | None, choice: _Choice, notes: list[str]
) -> Dataset:
    for flag, columns in choice.columns.items():
        if columns:
            raise InputError(f"{flag} does not apply to a sparse file; leave it out")
    if labels is None:
        if file.labels is None:
            raise InputError("it has no labels; save them in it as y, or give --labels")
        if choice.target is not None and text_key(str(choice.target)) not in ("y", "label", "1"):
            raise InputError("a sparse file keeps its labels apart; leave --target out")
        labels = read_labels(file.labels, 0, notes)
    y, class_names = two_classes(labels, choice.positive, notes)
    rows = _labelled_rows(labels, notes)
    X = file.X if rows is None else file.X[rows]
    names = default_names(X.shape[1])
    replace(choice.reading, named=False, first_index=file.first_index).attach_to(X)
    return Dataset(X, y, names, labels.name, class_names, False, tuple(notes), file.first_index)


def _check_apart(table: Table, chosen: dict[str, set[Any]]) -> None:
    for (flag, columns), (other, others) in combinations(chosen.items(), 2):
        if both := sorted(columns & others):
            names = quote(*(table.names[j] for j in both))
            raise InputError(f"{names} is under both {flag} and {other}; choose one")


def _dense_dataset(
    table: Table, labels: Labels | None, choice: _Choice, notes: list[str]
) -> Dataset:
    target, positive = choice.target, choice.positive
    sheet = labels and labels.sheet
    if sheet:
        table = borrow_columns(table, sheet, choice.study)
    lookup = Lookup(table.names)
    drop, keep, text, covariates, groups = (
        lookup.several(given, flag) for flag, given in choice.columns.items()
    )
    if len(groups) > 1:
        raise InputError("--groups takes one column; join them into one that names the subject")
    _check_apart(table, {"--drop": drop, "--keep": keep})
    _check_apart(table, {"--drop": drop, "--covariates": covariates, "--groups": groups})
    keep |= covariates | groups
    text |= groups & table.words.keys()
    dropped = [table.names[j] for j in sorted(drop)]
    empty = set(find_empty(table))
    identifiers = set(find_identifiers(table)) - keep - text - drop
    label = table.label
    if labels is None:
        if target is None:
            label = guess_target(table, drop | keep | empty | identifiers, positive, notes)
        else:
            label = lookup.one(target, "--target")
        if label in drop:
            raise InputError(f"the target {quote(table.names[label])} is under --drop; take it out")
        twin = lookup.exact.get(repeat_name(table.names[label], 2))
        if twin is not None and twin not in drop | keep:
            raise InputError(
                f"column {twin + 1} has the target's name too, and may give the labels away; "
                f"give --drop {twin + 1} or --keep {twin + 1}"
            )
        labels = read_labels(table, label, notes)
    else:
        if labels.keys is not None and labels.keys not in keep | drop:
            identifiers.add(labels.keys)
        copy = lookup.by_name(labels.name)  # The same labels in the data would give them away.
        if copy is not None and copy not in {*keep, *table.unnamed}:
            drop.add(copy)
    own = {lookup.by_name(labels.name) if label is None else label}
    _check_apart(table, {"--target": own, "--covariates": covariates, "--groups": groups})
    y, class_names = two_classes(labels, positive, notes)
    rows = _labelled_rows(labels, notes)
    if rows is not None:
        table, sheet = table.take(rows), sheet and sheet.take(rows)
        # A footnote or a total, now gone, can have hidden what a column is.
        identifiers |= set(find_identifiers(table)) - keep - text - drop

    nameless = set(table.unnamed) if table.named else set()
    for columns, note in (
        (drop, "Left out {}."),
        (identifiers - {label}, "Left out identifiers, which can leak the label: {}; see --keep."),
        (empty - drop, "Left out columns with no name and no values: {}."),
        (nameless - empty - identifiers, "Named the columns without a name by position: {}."),
    ):
        if columns:
            notes.append(note.format(quote(*(table.names[j] for j in sorted(columns)))))
    unused = drop | identifiers | empty | {label}
    features = [j for j in range(len(table.names)) if j not in unused]
    if not set(features) - groups:
        left_out = quote(*(table.names[j] for j in sorted(identifiers - {label})))
        raise InputError(
            f"no feature is left once the identifiers {left_out} are out; see --keep"
            if left_out
            else "no feature is left beside the labels; check --drop and --delimiter"
        )
    warn_of_suspects(table, [j for j in features if j not in keep and j not in text], notes)
    delimiter = table.records.delimiter if table.records else None
    reading = replace(
        choice.reading, named=table.named, delimiter=delimiter, decimal=table.mark, dropped=dropped
    )
    if not groups:
        repeated = find_repeated(table, set(find_identifiers(table)) & (identifiers | drop) - own)
        repeated += find_repeated(sheet, find_identifiers(sheet)) if sheet else []
        reading.repeated.extend(name for name in dict.fromkeys(repeated) if name != labels.name)
    if reading.repeated:
        notes.append(
            f"Found values that repeat in {quote(*reading.repeated)}; if rows that share one come "
            "from one subject, they are not independent: give that column to --groups."
        )
    X = feature_frame(table, features, text | table.text, reading, notes)
    reading.attach_to(X)
    return Dataset(
        X,
        y,
        tuple(X.columns),
        labels.name,
        class_names,
        table.named,
        tuple(notes),
        groups=next((table.names[j] for j in groups), None),
        covariates=tuple(table.names[j] for j in sorted(covariates)),
    )
