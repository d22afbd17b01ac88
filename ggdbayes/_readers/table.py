"""A rectangle of cells, converted as far as that needs no judgement."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib import NumpyVersion

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import clean
from ggdbayes._data.cells import (
    MISSING,
    MISSING_AMONG_NUMBERS,
    from_number,
    number,
    proven_marks,
    quote,
    spread,
)
from ggdbayes._data.inputs import Array
from ggdbayes._readers import limits
from ggdbayes._readers.files import parsing
from ggdbayes._readers.names import unique_names
from ggdbayes._readers.options import Dialect, Habits
from ggdbayes._readers.records import BLOCK_CELLS, SEPARATOR, Records, width

LEAST_BLOCK_ROWS = 256  # pandas pays for each column of each block, so blocks are never thin.
MARK_SAMPLE = 100  # Rows, and cells of each, that are searched for the file's decimal mark.

# Spellings that pandas can skip at full speed. Any other still counts, by the slower route.
_QUICKLY_MISSING = sorted(
    {*MISSING, *MISSING_AMONG_NUMBERS, *(word.upper() for word in MISSING), "NaN"}
)
# Before 3.1, pandas rounds the last digit of a number wrongly unless it is asked not to.
_EXACT = {"float_precision": "round_trip"} if NumpyVersion(pd.__version__) < "3.1.0" else {}


@dataclass(frozen=True)
class Cells:
    """One column as text: row i holds ``texts[codes[i]]``, and every text is used."""

    codes: Array
    texts: list[str]

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Cells":
        """The column that holds these texts."""
        codes, distinct = pd.factorize(np.fromiter(texts, dtype=object))
        return cls(codes.astype(np.int32), distinct.tolist())

    def take(self, rows: Array) -> "Cells":
        """The column on some of its rows."""
        codes, used = pd.factorize(self.codes[rows])
        return Cells(codes.astype(np.int32), [self.texts[code] for code in used])

    def counts(self) -> Array:
        """How many rows hold each text."""
        return np.bincount(self.codes, minlength=len(self.texts))

    def first_row(self, code: int) -> int:
        """The first row that holds a text."""
        return int(np.argmax(self.codes == code))


@dataclass
class Table:
    """Columns of plain numbers in `numbers`, and all the others as text in `words`."""

    names: list[str]
    numbers: Array  # Rows by columns, NaN where missing. Columns in `words` mean nothing here.
    words: dict[int, Cells]
    dialect: Dialect
    named: bool = True
    unnamed: Collection[int] = ()  # Columns whose name is made up.
    mark: str | None = None  # The decimal mark, if it is given or the file as a whole shows one.
    plain_mark: str = "."  # The mark under which `numbers` were read.
    records: Records | None = None  # The cells as written, if the file is text.
    text: set[int] = field(default_factory=set)  # Columns that hold categories, digits or not.
    label: int | None = None  # The column in which the format keeps its labels.
    origin: Array | None = None  # Each row's index before any were dropped.

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, row: int, column: int) -> str:
        """A cell's place, in terms that the user can find in the file."""
        place = f"row {(row if self.origin is None else self.origin[row]) + 1}"
        if self.records is not None:
            place += f" ({self.records.unit} {self.records.lines[row]})"
        return f"{place}, column {quote(self.names[column])}"

    def cells(self, columns: Iterable[int]) -> dict[int, Cells]:
        """Columns as they are written, so that 007 keeps its zeros."""
        wanted = list(columns)
        plain = [j for j in wanted if j not in self.words]
        found = {}
        if self.records is not None:
            own = width(self.records.texts[0])
            found = _text_columns(self.records.texts, [j for j in plain if j < own])
        for j in set(plain) - found.keys():
            found[j] = Cells.of(map(from_number, self.numbers[:, j].tolist()))
        return {j: found[j] if j in found else self.words[j] for j in wanted}

    def take(self, rows: Array) -> "Table":
        """The table on some of its rows, given by index."""
        records = self.records and replace(
            self.records,
            texts=[self.records.texts[i] for i in rows],
            lines=[self.records.lines[i] for i in rows],
        )
        words = {j: cells.take(rows) for j, cells in self.words.items()}
        origin = rows if self.origin is None else self.origin[rows]
        return replace(
            self, numbers=self.numbers[rows], words=words, records=records, origin=origin
        )


def new_table(
    names: list[str] | None,
    numbers: Array,
    words: dict[int, Cells],
    dialect: Dialect,
    notes: list[str],
    **details: Any,
) -> Table:
    """A table whose names are unique, and in which numbers given as --missing are missing."""
    if 0 in numbers.shape:
        raise InputError("it has no rows of data; give a file with rows of data")
    for marker in dialect.missing:
        value = number(clean(marker), details.get("plain_mark", "."))
        if value is not None:
            numbers[numbers == value] = np.nan
    given = [""] * numbers.shape[1] if names is None else names
    unnamed = {j for j, name in enumerate(given) if not name}
    unique = unique_names(given, notes)
    return Table(unique, numbers, words, dialect, names is not None, unnamed, **details)


def _number_blocks(
    texts: list[str], mark: str, markers: Iterable[str]
) -> Iterator[tuple[slice, pd.DataFrame]]:
    step = max(LEAST_BLOCK_ROWS, BLOCK_CELLS // width(texts[0]))
    for start in range(0, len(texts), step):
        rows = slice(start, start + step)
        with parsing("text"):
            frame = pd.read_csv(
                io.BytesIO("\n".join(texts[rows]).encode(errors="replace")),
                sep=SEPARATOR,
                header=None,
                quoting=csv.QUOTE_NONE,
                skipinitialspace=True,
                skip_blank_lines=False,
                decimal=mark,
                na_values=[*_QUICKLY_MISSING, *markers],
                keep_default_na=False,
                low_memory=False,
                **_EXACT,
            )
        yield rows, frame


def _text_columns(texts: list[str], columns: Iterable[int]) -> dict[int, Cells]:
    """Columns as text. Records are split from the nearer end, and no further than is needed."""
    count = width(texts[0])
    wanted = set(columns)
    result: dict[int, Cells] = {}
    for side in ([j for j in wanted if j < count / 2], [j for j in wanted if j >= count / 2]):
        if not side:
            continue
        if side[0] < count / 2:
            cut, splits, pick = str.split, max(side) + 1, itemgetter(*side)
        else:
            cut, splits, pick = (
                str.rsplit,
                count - min(side),
                itemgetter(*(j - count for j in side)),
            )
        cells = np.empty((len(texts), len(side)), dtype=object)
        for row, text in enumerate(texts):
            cells[row] = pick(cut(text, SEPARATOR, splits))
        result.update(zip(side, map(Cells.of, cells.T), strict=True))
    return result


def _decimal_mark(records: Records, habits: Habits) -> str | None:
    """The decimal mark that a sample of cells proves, if it proves just one."""
    sample = {
        clean(cell)
        for text in spread(records.texts, min(MARK_SAMPLE, BLOCK_CELLS // width(records.texts[0])))
        for cell in spread(text.split(SEPARATOR), MARK_SAMPLE)
        if "," in cell or "." in cell
    }
    marks = proven_marks(sample)
    familiar = habits.decimal == "," or (habits.decimal and habits.delimiter == ";")
    # Where semicolons separate, points often group.
    if len(marks) != 1 and records.delimiter == ";" and not familiar:
        for text in sorted(sample):
            readings = {number(text, "."), number(text, ",")}
            if "." in text and len(readings - {None}) == 2:
                raise InputError(
                    f"the point in {quote(text)} could mark decimals or thousands; "
                    "give --decimal point or --decimal comma"
                )
    return marks.pop() if len(marks) == 1 else None


def from_records(
    names: list[str] | None, records: Records, dialect: Dialect, notes: list[str]
) -> Table:
    """The table that some records of equal width hold."""
    shape = len(records.texts), width(records.texts[0])
    limits.check_dense(*shape)
    mark = dialect.decimal or _decimal_mark(records, dialect.habits)
    plain_mark = mark or dialect.habits.decimal or "."
    if mark == "," and not dialect.decimal:
        notes.append("Read commas as decimal marks.")
    numbers = np.empty(shape, order="F")
    plain = np.ones(shape[1], bool)
    for rows, frame in _number_blocks(records.texts, plain_mark, dialect.missing):
        plain &= np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
        numbers[rows, plain] = frame.loc[:, plain].to_numpy(dtype=np.float64)
    numbers[:, ~plain] = np.nan
    words = _text_columns(records.texts, np.flatnonzero(~plain).tolist())
    return new_table(
        names, numbers, words, dialect, notes, mark=mark, plain_mark=plain_mark, records=records
    )
