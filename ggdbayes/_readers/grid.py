"""Records of data as a table, with the samples in its rows or in its columns."""

import io
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any

import fastnumbers
import numpy as np
import pandas as pd
from numpy.lib import NumpyVersion

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.text import clean
from ggdbayes._data.cells import (
    MISSING,
    MISSING_AMONG_NUMBERS,
    any_number,
    is_word,
    number,
    proven_marks,
    quote,
    spread,
)
from ggdbayes._data.identifiers import suggests_identifier
from ggdbayes._readers import limits
from ggdbayes._readers.names import suggests_label
from ggdbayes._readers.options import Dialect
from ggdbayes._readers.records import Cell, Records, Rows
from ggdbayes._readers.table import SAMPLE_COLUMN, Cells, Table, new_table

BLOCK_CELLS = 30_000  # Cells held as Python strings at a time; few enough to stay in the cache.
FRAME_CELLS = 500_000  # Cells that pandas converts at a time.
MOST_FRAME_COLUMNS = 500  # It pays for each column of each run, so is the slower past this many.
MARK_SAMPLE = 100  # Rows, and cells of each, that are searched for the file's decimal mark.
MARK_CELLS = 1_000_000  # No more are split for that search.
ANNOTATION_SAMPLE = 200  # Features looked at to tell a column of descriptions from a sample.

# Spellings that leave a column plain. Any other still counts, when its text is interpreted.
_PLAINLY_MISSING = {*MISSING, *MISSING_AMONG_NUMBERS, *(word.upper() for word in MISSING), "NaN"}
# Before 3.1, pandas rounds the last digit of a number wrongly unless it is asked not to.
_EXACT = {"float_precision": "round_trip"} if NumpyVersion(pd.__version__) < "3.1.0" else {}


def _plain(cell: Cell, mark: str) -> Cell:
    """A cell as fastnumbers should see it. It knows only the point, and takes "Ⅱ" for 2."""
    if not isinstance(cell, str):
        return cell
    if not cell.isascii() or (mark == "," and "." in cell):
        return ""
    return cell.replace(mark, ".")


class Grid:
    """Records cut or padded to one width, with `numbers` where their cells are plain numbers."""

    def __init__(
        self, records: Records, rows: Rows, width: int, dialect: Dialect, notes: list[str]
    ) -> None:
        limits.check_dense(len(rows), width)
        if not rows:
            raise InputError("it has a header but no rows of data; give a file with rows of data")
        self.records, self.rows, self.width = records, rows, width
        self.dialect, self.notes = dialect, notes
        self.mark = dialect.decimal or self._decimal_mark()
        self.plain_mark = self.mark or dialect.habits.decimal or "."
        if self.mark == "," and not dialect.decimal:
            notes.append("Read commas as decimal marks.")
        self.numbers = np.empty((len(rows), width), order="C" if dialect.transpose else "F")
        self.is_text = np.zeros((len(rows), width), bool)  # Neither a plain number nor a gap.
        self._gaps = _PLAINLY_MISSING | set(dialect.missing)
        self._kept = self._convert()

    def _decimal_mark(self) -> str | None:
        """The decimal mark that a sample of cells proves, if it proves just one."""
        habits, columns = self.dialect.habits, spread(range(self.width), MARK_SAMPLE)
        rows = spread(self.rows, min(MARK_SAMPLE, MARK_CELLS // self.width))
        cells = chain.from_iterable(self.records.cells(row, columns) for row in rows)
        sample = {cell for cell in cells if "," in cell or "." in cell}
        marks = proven_marks(sample)
        familiar = habits.decimal == "," or (habits.decimal and habits.delimiter == ";")
        # Where semicolons separate, points often group.
        if len(marks) != 1 and self.records.delimiter == ";" and not familiar:
            for text in sorted(sample):
                if "." in text and len({number(text, "."), number(text, ",")} - {None}) == 2:
                    raise InputError(
                        f"the point in {quote(text)} could mark decimals or thousands; "
                        "give --decimal point or --decimal comma"
                    )
        return marks.pop() if len(marks) == 1 else None

    def _runs(self, start: int, stop: int, cells: int) -> Iterator[slice]:
        """The rows from `start` to `stop`, in runs of about that many cells."""
        step, stop = max(1, cells // self.width), min(stop, len(self.rows))
        return (slice(at, min(at + step, stop)) for at in range(start, stop, step))

    def _cells(self, rows: slice) -> list[Cell]:
        """All the cells of some rows, in one list."""
        cells: list[Cell] = []
        for record in self.rows[rows]:
            row = self.records.split(record.source)
            cells += row if len(row) == self.width else (row + [""] * self.width)[: self.width]
        return cells

    def _convert(self) -> dict[int, Cells]:
        """Fill in the numbers. The columns that have text from the start are kept as text."""
        top = next(self._runs(0, len(self.rows), BLOCK_CELLS))
        cells = self._convert_cells(top)
        kept = np.flatnonzero(self.is_text[top].any(axis=0)).tolist()
        kept = kept[:1] if self.dialect.transpose else kept
        pieces = [self._pick(cells, kept)]
        for run in self._runs(top.stop, len(self.rows), FRAME_CELLS):
            if (texts := self._convert_columns(run, kept)) is not None:
                pieces.append(texts)
                continue
            blocks = self._runs(run.start, run.stop, BLOCK_CELLS)
            pieces += [self._pick(self._convert_cells(rows), kept) for rows in blocks]
        return self._as_columns(pieces, kept)

    def _convert_cells(self, rows: slice) -> list[Cell]:
        """Convert some rows cell by cell, and return their cells."""
        cells, mark = self._cells(rows), self.plain_mark
        simple = all(isinstance(r.source, str) and r.source.isascii() for r in self.rows[rows])
        plain = cells if simple and mark == "." else [_plain(cell, mark) for cell in cells]
        values = fastnumbers.try_array(plain, on_fail=np.nan)
        self.numbers[rows] = values.reshape(-1, self.width)
        failed = np.flatnonzero(np.isnan(values)).tolist()
        texts = [at for at in failed if str(cells[at]).strip() not in self._gaps]
        self.is_text[rows].flat[texts] = True
        return cells

    def _convert_columns(self, rows: slice, kept: list[int]) -> Array | None:
        """Convert lines of a narrow table at twice the speed, and return the columns `kept`.

        None means that they need `_convert_cells`, as when another column holds a word.
        """
        records, delimiter = self.rows[rows], self.records.delimiter
        if not delimiter or self.width > MOST_FRAME_COLUMNS or self.dialect.transpose:
            return None
        if any(record.width != self.width for record in records):
            return None
        plain = sorted(set(range(self.width)) - set(kept))
        frame = pd.read_csv(
            io.BytesIO("\n".join(record.source for record in records).encode(errors="replace")),
            sep=delimiter,
            header=None,
            skipinitialspace=True,
            decimal=self.plain_mark,
            dtype=dict.fromkeys(kept, object),
            na_values=dict.fromkeys(plain, self._gaps),
            keep_default_na=False,
            low_memory=False,
            **_EXACT,
        )
        if frame.shape != (len(records), self.width):
            return None
        if any(dtype.kind not in "iuf" for dtype in frame.dtypes[plain]):
            return None
        self.numbers[rows, plain] = frame[plain].to_numpy(np.float64)
        return np.asarray(frame[kept].to_numpy(object))

    def _pick(self, cells: list[Cell], columns: list[int]) -> Array:
        places = np.add.outer(np.arange(0, len(cells), self.width), np.array(columns, int))
        picked = map(cells.__getitem__, places.ravel().tolist())
        return np.fromiter(picked, object).reshape(places.shape)

    def _as_columns(self, pieces: list[Array], columns: list[int]) -> dict[int, Cells]:
        cells, mark = np.concatenate(pieces).T, self.records.stored_mark
        return {j: Cells.of(column, mark) for j, column in zip(columns, cells, strict=True)}

    def columns(self, wanted: Sequence[int]) -> dict[int, Cells]:
        """Some columns as they are written."""
        if rest := [j for j in wanted if j not in self._kept]:
            blocks = map(self._cells, self._runs(0, len(self.rows), BLOCK_CELLS))
            self._kept |= self._as_columns([self._pick(cells, rest) for cells in blocks], rest)
        return {j: self._kept[j] for j in wanted}

    def _table(
        self, names: list[str] | None, numbers: Array, words: dict[int, Cells], **details: Any
    ) -> Table:
        numbers[:, list(words)] = np.nan
        form = {"mark": self.mark, "plain_mark": self.plain_mark, **details}
        delimiter = self.records.delimiter
        return new_table(
            names, numbers, words, self.dialect, self.notes, delimiter=delimiter, **form
        )

    def by_rows(self, names: list[str] | None) -> Table:
        """The table in which each record is a sample."""
        return self._table(
            names,
            self.numbers,
            self.columns(np.flatnonzero(self.is_text.any(axis=0)).tolist()),
            written=self.columns,
            place=lambda row: self.records.place(self.rows[row]),
        )

    def by_columns(
        self, header: list[str] | None, features: int | None, samples: list[int], corner: str
    ) -> Table:
        """The table in which each of the columns `samples` is one.

        The column `features` names the records. The header becomes a first column, `corner`.
        """
        start = int(header is not None)

        def written(columns: list[int]) -> dict[int, Cells]:
            rows = {j: self.rows[j - start] for j in columns}
            return {j: Cells.of(self.records.cells(row, samples)) for j, row in rows.items()}

        numbers = np.empty((len(samples), start + len(self.rows)), order="F")
        np.take(self.numbers, samples, axis=1, out=numbers[:, start:].T, mode="clip")
        words = written((start + np.flatnonzero(self.is_text[:, samples].any(axis=1))).tolist())
        names = None if header is None else [""] * len(self.rows)
        if features is not None:
            column = self.columns([features])[features]
            names = [clean(column.texts[code]) for code in column.codes]
        if header is not None:
            names, words[0] = [corner, *(names or [])], Cells.of(header[j] for j in samples)
        table = self._table(names, numbers, words, written=written)
        table.place = lambda row: f"file column {samples[row] + 1}"
        table.assay, table.naming = True, 0 if start and corner == SAMPLE_COLUMN else None
        self.numbers = self.is_text = np.empty((0, 0))  # The table keeps the grid for its text.
        return table

    def transposed(self, header: list[str] | None, described: Collection[int] = ()) -> Table:
        """`by_columns`, for a file that does not say which of its columns are samples.

        The columns `described` are known to describe the features.
        """
        rows = list(spread(range(len(self.rows)), ANNOTATION_SAMPLE))
        numbers, words = (~np.isnan(self.numbers[rows])).sum(axis=0), np.zeros(self.width, int)
        kind = cache(lambda text: (is_word(text), any_number(text) is not None))
        for i in rows:
            if columns := np.flatnonzero(self.is_text[i]).tolist():
                kinds = np.array([kind(text) for text in self.records.cells(self.rows[i], columns)])
                words[columns] += kinds[:, 0]
                numbers[columns] += kinds[:, 1]
        filled = np.asarray((self.is_text | ~np.isnan(self.numbers)).any(axis=0))
        first, *rest = [j for j in range(self.width) if filled[j] or (header and header[j])] or [0]

        corner = None if header is None else header[first]
        naming = words[first] > numbers[first] or corner == "" or suggests_identifier(corner or "")
        # Every sample has words where features are categorical; a description has them throughout.
        usual = words[numbers > 0].min() if numbers.any() else words.max()
        is_sample = (words <= np.maximum(numbers, 2 * usual)) & (numbers + words > 0)
        is_sample[list(described)] = False
        columns = rest if naming else [first, *rest]
        if others := [
            (header and header[j]) or f"column{j + 1}" for j in columns if not is_sample[j]
        ]:
            self.notes.append(
                f"Left out columns that hold no sample's numbers: {quote(*dict.fromkeys(others))}."
            )
        if not (corner and suggests_label(corner)):
            corner = SAMPLE_COLUMN
        samples = [j for j in columns if is_sample[j]]
        return self.by_columns(
            header,
            first if naming else None,
            samples,
            corner if naming or corner == SAMPLE_COLUMN else "",
        )
