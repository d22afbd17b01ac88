"""Rows of text cells: the one form that delimited text, workbooks and ARFF all take."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ggdbayes._base.text import clean

SEPARATOR = "\x1f"  # The ASCII unit separator, which no cell keeps. str.strip() counts it a space.
COMMENT_MARKS = ("#", "%", "//", "!", "```")
BLOCK_CELLS = 1_000_000  # Cells handled at a time, which bounds the working memory.


def join(cells: Iterable[str]) -> str:
    """One record. A line break inside a cell becomes a space."""
    return SEPARATOR.join(cells).replace("\n", " ").replace("\r", " ")


def split(record: str) -> list[str]:
    """The cleaned cells of a record."""
    return [clean(cell) for cell in record.split(SEPARATOR)]


def width(record: str) -> int:
    """The number of cells in a record."""
    return record.count(SEPARATOR) + 1


def span(record: str) -> int:
    """The number of cells up to the last that is not empty."""
    return width(record.rstrip())


def is_comment(record: str) -> bool:
    """Whether a line starts as comments do. A header or a row may start so too."""
    return record.startswith(COMMENT_MARKS)


@dataclass
class Records:
    """Records that are not blank, each a string of cells joined by `SEPARATOR`."""

    texts: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # Where each stands in the file, from 1.
    unit: str = "line"  # What `lines` counts.
    delimiter: str | None = None
    blanks: list[int] = field(default_factory=list)  # The lines that were blank.

    def add(self, line: int, record: str) -> None:
        """Append a record, unless it is blank."""
        if record and not record.isspace():
            self.texts.append(record)
            self.lines.append(line)
        else:
            self.blanks.append(line)

    def transposed(self) -> "Records":
        """Records of equal width, with rows and columns exchanged."""
        count = width(self.texts[0])
        step = max(1, BLOCK_CELLS // count)
        pieces: list[list[str]] = [[] for _ in range(count)]
        for start in range(0, len(self.texts), step):
            cells = SEPARATOR.join(self.texts[start : start + step]).split(SEPARATOR)
            for j, piece in enumerate(pieces):
                piece.append(SEPARATOR.join(cells[j::count]))
        result = Records(unit="file column", delimiter=self.delimiter)
        for j, piece in enumerate(pieces, 1):
            result.add(j, SEPARATOR.join(piece))
        return result
