"""Delimited text as records.

Lines are split here and pandas converts the cells afterwards. On its own pandas would pad a short
row in silence, and it cannot say on which line a bad cell stands.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from ggdbayes._base.errors import InputError
from ggdbayes._readers import limits
from ggdbayes._readers.cells import any_number, clean, counted
from ggdbayes._readers.records import SEPARATOR, Records, is_comment, join

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
SNIFF_LINES = 60  # Enough for rows of data to outnumber a title and export details.
SNIFF_CELLS = 30  # Of each line, to judge whether a delimiter leaves sensible cells.

_DECLARATION = re.compile(rb'"?sep=(.)"?[,;]*\n', re.IGNORECASE)
_UNSPLIT = re.compile(r"[\t;,|]|\d \S*\d")


def _lines(data: bytes) -> Iterator[str]:
    return (line.decode().replace(SEPARATOR, " ") for line in io.BytesIO(data))


def _score(lines: list[str], delimiter: str) -> float:
    """How well a delimiter fits: rows of equal width, whose cells hold no other delimiter."""
    if delimiter == " ":
        lines = [" ".join(line.split()) for line in lines]
    rows = [re.sub(r'"[^"]*"', "x", line).split(delimiter) for line in lines]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0.0
    usual, count = widths.most_common(1)[0]
    cells = [cell.strip(" \n") for row in rows if len(row) == usual for cell in row[:SNIFF_CELLS]]
    sensible = sum(not _UNSPLIT.search(c) or any_number(clean(c)) is not None for c in cells)
    if len(rows[-1]) == 1 and count <= len(rows) / 2:
        return 0.0  # A single column, with a delimiter in its name or in a few cells.
    return count / len(rows) * (0.25 + sensible / len(cells))


def _sniff(data: bytes) -> str:
    filled = (line for line in _lines(data) if not line.isspace() and not is_comment(line))
    lines = list(islice(filled, SNIFF_LINES)) or list(islice(_lines(data), SNIFF_LINES))
    scores = {delimiter: _score(lines, delimiter) for delimiter in DELIMITERS.values()}
    # Spaces occur in any text, so they must fit clearly better than a real delimiter does.
    scores[" "] *= 0.75
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _quoted_cells(
    first: str, rest: Iterator[str], delimiter: str, line: int
) -> tuple[list[str], int]:
    """The cells of a record with quotes, and the number of lines that it takes."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for text in chain([first], rest, [""]):
            taken.append(text)
            yield text

    try:
        cells = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True))
        if len(taken) > 1:  # A stray quote would swallow rows, so a record of several is checked.
            next(csv.reader(taken, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise InputError(
            f"a quotation mark on line {line} is never closed properly; "
            "close or remove it, or check whether the file is truncated"
        ) from None
    return cells, len(taken)


def read_records(data: bytes, delimiter: str | None, notes: list[str]) -> Records:
    """The records of some UTF-8 text."""
    declared = _DECLARATION.match(data)
    if delimiter is None:
        delimiter = declared[1].decode() if declared else _sniff(data)
        if delimiter != ",":
            name = {char: name for name, char in DELIMITERS.items()}.get(delimiter, delimiter)
            notes.append(f"Read the columns as {name}-separated.")
    limits.check_dense(data.count(b"\n"), 1)
    if delimiter != " ":
        limits.check_cells(data.count(delimiter.encode()))

    records = Records(delimiter=delimiter)
    lines = _lines(data)
    line = broken = 0
    for text in lines:
        line += 1
        if declared and line == 1:
            continue
        if '"' not in text or (is_comment(text) and text.count('"') % 2):
            if delimiter == " ":
                records.add(line, SEPARATOR.join(text.split()))
            else:
                records.add(line, text.rstrip("\n").replace(delimiter, SEPARATOR))
            continue
        if delimiter == " ":
            text = text.replace("\t", " ").strip() + "\n"
        cells, taken = _quoted_cells(text, lines, delimiter, line)
        records.add(line, join(cells))
        line += taken - 1
        broken += taken > 1
    if broken:
        notes.append(f"Read line breaks inside quotes as spaces, in {counted(broken, 'row')}.")
    return records
