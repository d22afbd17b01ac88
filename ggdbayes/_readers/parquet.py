"""Parquet as a table."""

import io
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import clean
from ggdbayes._data.cells import LARGEST_WHOLE, quote
from ggdbayes._readers import limits
from ggdbayes._readers.files import optional, parsing
from ggdbayes._readers.layout import lay_out
from ggdbayes._readers.options import Dialect
from ggdbayes._readers.records import Records, join
from ggdbayes._readers.table import Cells, Table, from_records, new_table


def _texts(column: Any) -> list[str]:
    return ["" if value is None else str(value) for value in column.to_pylist()]


def _load(data: bytes) -> tuple[list[str], list[Any]]:
    """Names and Arrow columns, with a stored pandas index moved to the front."""
    parquet = optional("pyarrow.parquet", "parquet")
    file = parquet.ParquetFile(io.BytesIO(data))
    limits.check_dense(file.metadata.num_rows, file.metadata.num_columns)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    limits.check_bytes(sum(group.total_byte_size for group in groups))
    for field in file.schema_arrow:
        if field.type.num_fields:
            raise InputError(
                f"column {quote(field.name)} holds lists or records; give each value a column"
            )
    arrow = file.read(use_threads=False)
    index = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    pairs = sorted(
        zip(arrow.column_names, arrow.columns, strict=True), key=lambda p: p[0] not in index
    )
    return [clean(name) for name, _ in pairs], [column for _, column in pairs]


def read_table(data: bytes, dialect: Dialect, known: Collection[str], notes: list[str]) -> Table:
    """The table in a Parquet file. A dictionary column, such as R's factor, holds categories."""
    types = optional("pyarrow", "parquet").types
    with parsing("Parquet"):
        names, columns = _load(data)
        if dialect.transpose:
            dialect = replace(dialect, decimal=".", header=1)
            records = Records(unit="row")
            for line, row in enumerate([names, *zip(*map(_texts, columns), strict=True)], 1):
                records.add(line, join(row))
            return from_records(*lay_out(records, dialect, known, notes), dialect, notes)

        numbers = np.full((len(columns[0]) if columns else 0, len(columns)), np.nan, order="F")
        words = {}
        for j, column in enumerate(columns):
            whole = types.is_integer(column.type)
            if whole or types.is_floating(column.type):
                values = column.to_numpy().astype(np.float64)
                if not (whole and (abs(values) >= LARGEST_WHOLE).any()):  # Identifiers keep digits.
                    numbers[:, j] = values
                    continue
            words[j] = Cells.of(_texts(column))
    text = {j for j, column in enumerate(columns) if types.is_dictionary(column.type)}
    return new_table(names, numbers, words, dialect, notes, text=text)
