"""Scaling, imputation and one-hot encoding, learnt on chosen rows and applied to any."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import text_key
from ggdbayes._data.inputs import Array, Matrix, check_matrix, is_frame, preview
from ggdbayes._data.matrices import dense
from ggdbayes._data.table import Table, TextColumn, check_table, select_columns

MOST_LEVELS = 10_000  # A column with more is an identifier or free text, not a category.
MOST_ENCODED_CELLS = 500_000_000  # 4 GB of float64.

# A column with this many rare levels, or this many in all, would show new ones in a new sample,
# so its list of levels cannot be taken as known in advance. Rare levels also add up over columns.
RARE_COUNT, OPEN_RARE_LEVELS, OPEN_LEVELS, TABLE_RARE_LEVELS = 2, 5, 100, 10


def open_ended_columns(table: Table) -> list[str]:
    """The text columns that look like names or places rather than a fixed list of levels."""
    rare = {
        name: int((np.bincount(column.codes[column.codes >= 0]) <= RARE_COUNT).sum())
        for name, column in table.texts.items()
    }
    enough = 1 if sum(rare.values()) >= TABLE_RARE_LEVELS else OPEN_RARE_LEVELS
    return [
        name
        for name, column in table.texts.items()
        if rare[name] >= enough or len(column.levels) > OPEN_LEVELS
    ]


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """A fixed map from users' columns to a numeric matrix.

    `centre`, `scale` and `fill` have one entry for each numeric column; `fill` is None when
    nothing was learnt. A text column becomes a 0/1 column for each of its `levels`, all zero
    for a missing or unseen level.
    """

    columns: tuple[str, ...]
    named: bool
    levels: dict[str, tuple[str, ...]]
    centre: Array
    scale: Array
    fill: Array | None

    @classmethod
    def learn(cls, X: Any, *, standardize: bool, rows: Array | None = None) -> "Preprocessor":
        """Learn from `rows` of X (all by default), and from the schema of the whole.

        Sparse X and columns that hold only 0 and 1 are left as they are. A constant column is
        centred and keeps scale 1.
        """
        table = check_table(X)
        rows = np.arange(len(table)) if rows is None else rows
        open_ended = set(open_ended_columns(table))
        levels = {
            name: _levels(name, column, rows if name in open_ended else None)
            for name, column in table.texts.items()
        }
        width = table.numbers.shape[1]
        centre, scale, fill = np.zeros(width), np.ones(width), None
        if not table.is_sparse and len(rows):
            sample = table.numbers[rows]
            fill, spread = _mean_and_spread(sample)
            if standardize:
                measured = ~((sample == 0) | (sample == 1) | np.isnan(sample)).all(axis=0)
                centre = np.where(measured, fill, 0.0)
                scale = np.where(measured & (spread > 0), spread, 1.0)
        return cls(table.names, table.named, levels, centre, scale, fill)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """Names of the encoded columns; a level's is ``column=level``."""
        names: list[str] = []
        for name in self.columns:
            names += [f"{name}={v}" for v in self.levels[name]] if name in self.levels else [name]
        return tuple(names)

    @cached_property
    def _is_numeric(self) -> Array:
        widths = [len(self.levels[name]) if name in self.levels else 1 for name in self.columns]
        return np.repeat([name not in self.levels for name in self.columns], widths)

    @property
    def rescales(self) -> bool:
        return bool(self.centre.any() or (self.scale != 1).any())

    @property
    def units(self) -> str:
        """What one unit of an encoded column is, for a sentence about weights."""
        return "per standard deviation" if self.rescales else "per unit of each feature as given"

    def offsets_and_scales(self) -> tuple[Array, Array]:
        """For each encoded column, the c and s in ``(value − c) / s``."""
        centre, scale = np.zeros(len(self._is_numeric)), np.ones(len(self._is_numeric))
        centre[self._is_numeric], scale[self._is_numeric] = self.centre, self.scale
        return centre, scale

    def conform(self, X: Any) -> Table:
        """X as a table of these columns: by name if both sides have names, else by position."""
        if isinstance(X, Table):
            return X
        if is_frame(X):
            if self.named or set(map(str, X.columns)) == set(self.columns):
                X = select_columns(X, self.columns)
            elif X.shape[1] == len(self.columns):
                X = X.set_axis(list(self.columns), axis=1)
            else:
                raise InputError(
                    f"X has {X.shape[1]} columns but the model has {len(self.columns)} unnamed "
                    "ones; give just those, in their order"
                )
            return check_table(X, text=self.levels)
        if self.levels:
            raise InputError("the model has text columns; give X as a data frame")
        return Table(self.columns, False, check_matrix(X, columns=len(self.columns)), {})

    def transform(self, X: Any) -> Matrix:
        """The encoded matrix, without an intercept. It may share memory with X."""
        table = self.conform(X)
        numbers = table.numbers
        if table.has_missing_numbers:
            numbers = self._filled(numbers)
        if self.rescales:
            numbers = (dense(numbers) - self.centre) / self.scale
        return self._with_indicators(numbers, table) if self.levels else numbers

    def surprises(self, table: Table) -> list[str]:
        """A sentence on each thing that `transform` has to make up for."""
        notes = []
        if table.has_missing_numbers:
            notes.append(f"Filled in {np.isnan(table.numbers).sum():,} missing numbers with means.")
        for name, column in table.texts.items():
            known = set(map(text_key, self.levels[name]))
            if unseen := [level for level in column.levels if text_key(level) not in known]:
                notes.append(
                    f"Column {name!r} has unseen levels, which score 0: {preview(unseen)}."
                )
        return notes

    def _filled(self, numbers: Array) -> Array:
        if self.fill is not None:
            return np.where(np.isnan(numbers), self.fill, numbers)
        row, column = np.argwhere(np.isnan(numbers))[0]
        name = [name for name in self.columns if name not in self.levels][column]
        raise InputError(
            f"column {name!r} is missing at row {row} (counting from 0), and this model learnt "
            "no value to fill in; supply the value, or refit with standardising on"
        )

    def _with_indicators(self, numbers: Matrix, table: Table) -> Array:
        shape = (len(table), len(self._is_numeric))
        if shape[1] == 0:
            raise InputError("X has no usable column; give a numeric or categorical feature")
        if shape[0] * shape[1] > MOST_ENCODED_CELLS:
            raise InputError(
                f"encoding would make {shape[0]:,} × {shape[1]:,} cells, over the limit of "
                f"{MOST_ENCODED_CELLS:,}; drop text columns with many levels, or give sparse X"
            )
        encoded = np.zeros(shape)
        encoded[:, self._is_numeric] = dense(numbers)
        start = 0
        for name in self.columns:
            if name not in self.levels:
                start += 1
                continue
            column = table.texts[name]
            place = {text_key(level): start + k for k, level in enumerate(self.levels[name])}
            places = np.array([place.get(text_key(v), -1) for v in column.levels] + [-1])
            hits = places[column.codes]
            encoded[hits >= 0, hits[hits >= 0]] = 1.0
            start += len(self.levels[name])
        return encoded


def _levels(name: str, column: TextColumn, rows: Array | None) -> tuple[str, ...]:
    if len(column.levels) > MOST_LEVELS:
        raise InputError(
            f"column {name!r} has {len(column.levels):,} levels, over the limit of "
            f"{MOST_LEVELS:,}; drop it, or group its levels first"
        )
    if rows is None:
        return column.levels
    return tuple(column.levels[code] for code in np.unique(column.codes[rows]) if code >= 0)


def _mean_and_spread(sample: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation over its present values (0 if it has none)."""
    present = ~np.isnan(sample)
    count = np.maximum(present.sum(axis=0), 1)
    values = np.where(present, sample, 0.0)
    # Dividing by the largest value avoids overflow, and makes a constant column's spread exactly 0.
    size = np.abs(values).max(axis=0)
    values /= np.where(size > 0, size, 1.0)
    mean = values.sum(axis=0) / count
    values -= mean
    values *= present
    return mean * size, np.sqrt(np.einsum("ij,ij->j", values, values) / count) * size
