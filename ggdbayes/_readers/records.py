"""Rows of cells before any is known to be the header: delimited text, a sheet, or ARFF's data."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ggdbayes._base.text import clean
from ggdbayes._data.cells import from_number

COMMENT_MARKS = ("#", "%", "//", "!", "```")

Cell = str | float
"""Text, or a number that the format stores as one."""

_LOOKS_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def as_text(cell: Cell, mark: str = ".") -> str:
    """A cell as text under a decimal mark."""
    if isinstance(cell, str):
        return cell
    text = from_number(cell)  # A fourth decimal shows that the point is not for thousands.
    return (text + "0" if _LOOKS_GROUPED.fullmatch(text) else text).replace(".", mark)


class Record(NamedTuple):
    """One row that is not blank. Its source is kept, which takes far less memory than its cells."""

    source: Any
    line: int  # Where it starts in the file, from 1.
    width: int  # The number of cells.
    span: int  # The number of cells up to the last that is not empty.
    first: str  # The first cell.

    @property
    def is_comment(self) -> bool:
        """Whether it starts as comments do. A header or a row may start so too."""
        return self.first.startswith(COMMENT_MARKS)


Rows = list[Record]


@dataclass
class Records:
    """A file's records, and the function that turns a record's source into its cells."""

    split: Callable[[Any], list[Any]] = list
    unit: str = "line"  # What `Record.line` counts.
    delimiter: str | None = None
    stored_mark: str = "."  # The decimal mark under which stored numbers become text.
    rows: Rows = field(default_factory=list)
    blanks: list[int] = field(default_factory=list)  # The lines that were blank.

    def add(self, line: int, source: Any, cells: list[Any]) -> None:
        """Append a record, unless it is blank."""
        span = len(cells)
        while span and not str(cells[span - 1]).strip():
            span -= 1
        if span:
            self.rows.append(Record(source, line, len(cells), span, as_text(cells[0])))
        else:
            self.blanks.append(line)

    def cells(self, record: Record, columns: Iterable[int] | None = None) -> list[str]:
        """All of a record's cells, or some, cleaned. Any past its ends are empty."""
        cells = self.split(record.source)
        if columns is not None:
            cells = [cells[j] if 0 <= j < len(cells) else "" for j in columns]
        return [clean(as_text(cell, self.stored_mark)) for cell in cells]

    def lead(self, record: Record) -> str:
        """The first cell that is not empty."""
        return clean(record.first) or next(filter(None, self.cells(record)), "")

    def place(self, record: Record) -> str:
        """Where a record stands, as in "line 7"."""
        return f"{self.unit} {record.line}"
