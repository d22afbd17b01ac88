"""Scaling, imputation and one-hot encoding, learnt on chosen rows and applied to any."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError, warn
from ggdbayes._base.text import preview, text_key
from ggdbayes._data.cells import MISSING, counted
from ggdbayes._data.frames import as_pandas, column_names
from ggdbayes._data.inputs import check_matrix
from ggdbayes._data.matrices import dense
from ggdbayes._data.ranges import Ranges
from ggdbayes._data.schema import Schema
from ggdbayes._data.table import Table, TextColumn, conform

MOST_LEVELS = 10_000  # A column with more is an identifier or free text, not a category.
MOST_ENCODED_CELLS = 500_000_000  # 4 GB of float64.


@dataclass(frozen=True, eq=False)
class Encoder:
    """A fixed map from users' columns to a numeric matrix.

    A text column becomes a 0/1 column for each of its levels, all zero for a missing or unseen one.

    Attributes
    ----------
    centre, scale, fill
        One entry for each numeric column. `fill` is None when nothing was learnt.
    as_given
        Whether rows must already be finite numbers, with the columns in their order.
    ranges
        For such rows, how to tell that they have missed the scaling that they need.
    """

    schema: Schema
    centre: Array
    scale: Array
    fill: Array | None
    as_given: bool = False
    ranges: Ranges | None = None

    @classmethod
    def identity(cls, schema: Schema, ranges: Ranges | None = None) -> "Encoder":
        """The encoder of a model that uses X as given."""
        return cls(schema, np.zeros(schema.width), np.ones(schema.width), None, True, ranges)

    @classmethod
    def learn(cls, table: Table, *, standardize: bool, rows: Array | None = None) -> "Encoder":
        """Learn from `rows` (all by default), and from the schema of the whole table.

        Sparse X and columns that hold only 0 and 1 are left as they are. A constant column is
        centred and keeps scale 1.
        """
        rows = np.arange(len(table)) if rows is None else rows
        levels = {
            name: _levels(name, column, rows if name in table.schema.open_ended else None)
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
        return cls(replace(table.schema, levels=levels), centre, scale, fill)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """Names of the encoded columns; a level's is ``column=level``."""
        levels = self.schema.levels
        names: list[str] = []
        for name in self.schema.names:
            names += [f"{name}={level}" for level in levels[name]] if name in levels else [name]
        return tuple(names)

    @cached_property
    def sources(self) -> Array:
        """For each encoded column, the position of the user's column that it comes from."""
        levels = self.schema.levels
        if not levels:
            return np.arange(self.schema.width)
        widths = [len(levels[name]) if name in levels else 1 for name in self.schema.names]
        return np.repeat(np.arange(self.schema.width), widths)

    @cached_property
    def _is_numeric(self) -> Array:
        levels = self.schema.levels
        return np.array([name not in levels for name in self.schema.names])[self.sources]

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

    def transform(self, X: Any) -> Matrix:
        """Users' new rows, encoded, without an intercept. It may share memory with X."""
        if self.as_given:
            return self._checked_as_given(X)
        table = conform(X, self.schema)
        for name, column in table.texts.items():
            self._warn_of_unseen(name, column)
        return self.encode(table)

    def encode(self, table: Table) -> Matrix:
        """`transform`, for rows that are already checked."""
        numbers = table.numbers
        if not self.as_given and table.has_missing_numbers:
            numbers = self._filled(numbers)
        if self.rescales:
            with np.errstate(over="ignore"):  # Whoever uses the matrix refuses such values.
                numbers = (dense(numbers) - self.centre) / self.scale
        return self._with_indicators(numbers, table) if self.schema.levels else numbers

    def unseen_levels(self, name: str, column: TextColumn) -> dict[str, int]:
        """The levels that the model lacks and that mark no missing value, with their counts."""
        codes = self.schema.level_codes(name, column.levels)
        blank = MISSING | set(map(text_key, self.schema.reading.missing))
        return {
            level: count
            for level, code, count in zip(column.levels, codes, column.counts, strict=True)
            if code < 0 and count and text_key(level) not in blank
        }

    def _checked_as_given(self, X: Any) -> Matrix:
        X = as_pandas(X)
        matrix = check_matrix(X, columns=self.schema.width)
        ours, theirs = self.schema.given_names, column_names(X)
        if ours and theirs and ours != theirs:
            raise InputError(
                f"X has the columns {preview(theirs)} but the fit had {preview(ours)}; "
                "give the same columns in the same order"
            )
        if self.ranges is not None and self.ranges.plainly_raw(matrix):
            warn(
                "these rows look raw, but this part of an analysis takes them standardised, so "
                "its answers would be wrong; call the analysis's own result.predict(X) or "
                "result.predict_proba(X), or give result.transform(X)"
            )
        return matrix

    def _warn_of_unseen(self, name: str, column: TextColumn) -> None:
        """New levels are normal in an open-ended column, so long as some are known."""
        unseen = self.unseen_levels(name, column)
        rows = sum(unseen.values())
        if rows and (name not in self.schema.open_ended or rows == column.counts.sum()):
            warn(
                f"column {name!r} has unseen levels in {counted(rows, 'row')}, which score 0: "
                f"{preview(unseen)}; check their spelling against the model's "
                f"{preview(self.schema.levels[name])}"
            )

    def _filled(self, numbers: Array) -> Array:
        if self.fill is not None:
            return np.where(np.isnan(numbers), self.fill, numbers)
        row, column = np.argwhere(np.isnan(numbers))[0]
        name = self.schema.numeric_names[column]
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
        starts = np.searchsorted(self.sources, np.arange(self.schema.width))
        for name, start in zip(self.schema.names, starts, strict=True):
            if column := table.texts.get(name):
                places = np.array([*self.schema.level_codes(name, column.levels), -1])[column.codes]
                encoded[places >= 0, start + places[places >= 0]] = 1.0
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
