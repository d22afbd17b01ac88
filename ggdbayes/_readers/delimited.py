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
from ggdbayes._base.text import clean
from ggdbayes._data.cells import any_number, counted
from ggdbayes._readers import limits
from ggdbayes._readers.options import Dialect
from ggdbayes._readers.records import SEPARATOR, Records, is_comment, join

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
SNIFF_LINES = 60  # Enough for rows of data to outnumber a title and export details.
SNIFF_CELLS = 30  # Of each line, to judge whether a delimiter leaves sensible cells.
UNSPLIT_CREDIT = 0.25  # Equal widths count for something even if cells hold other delimiters.
GOOD_SCORE = 0.6  # A delimiter that fits this well is not given up for spaces.

_QUOTED = re.compile(r'"[^"]*"')
_SPACES = re.compile(r"[ \t]{2,}|\t")
_DECLARATION = re.compile(rb'"?sep=([\t -!#-~])"?[,;]*\n', re.IGNORECASE)
_UNSPLIT = re.compile(r"[\t;,|]|\d +[-+]?\d")


def _lines(data: bytes) -> Iterator[str]:
    return (line.decode().replace(SEPARATOR, " ") for line in io.BytesIO(data))


def _score(lines: list[str], delimiter: str) -> float:
    """How well a delimiter fits: rows of equal width, whose cells hold no other delimiter."""
    counts = [line.count(delimiter) for line in lines]
    if not any(counts):
        return 0.0
    usual, fitting = Counter(filter(None, reversed(counts))).most_common(1)[0]
    if counts[-1] == 0 and fitting <= len(lines) / 2:
        return 0.0  # A single column, with a delimiter in its name or in a few cells.
    rows = (line for line, count in zip(lines, counts, strict=True) if count == usual)
    cells = [c.strip() for row in rows for c in row.split(delimiter, SNIFF_CELLS)[:SNIFF_CELLS]]
    sensible = sum(not _UNSPLIT.search(c) or any_number(clean(c)) is not None for c in cells)
    share = sensible / len(cells)
    if delimiter == " " and share < 1:  # Spaces occur in any text, so they must fit cleanly.
        share /= 2
    return fitting / len(lines) * (share + UNSPLIT_CREDIT) / (1 + UNSPLIT_CREDIT)


def _sniff(data: bytes, skip: int) -> str:
    filled = (line for line in islice(_lines(data), skip, None) if not line.isspace())
    plain = list(islice((line for line in filled if not is_comment(line)), SNIFF_LINES))
    lines = [_QUOTED.sub("x", line) for line in plain or islice(_lines(data), SNIFF_LINES)]
    scores = {char: _score(lines, char) for char in DELIMITERS.values() if char != " "}
    best = max(scores, key=scores.__getitem__)
    if scores[best] < (1 if best == "," else GOOD_SCORE):  # Commas may be decimal marks.
        scores[" "] = _score([_SPACES.sub(" ", line.strip()) for line in lines], " ")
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


def read_records(data: bytes, dialect: Dialect, notes: list[str]) -> Records:
    """The records of some UTF-8 text."""
    limits.check_dense(data.count(b"\n"), 1)
    declared = _DECLARATION.match(data)
    skip = min(len(data), max(bool(declared), (dialect.header or 1) - 1))
    delimiter = dialect.delimiter
    if delimiter is None:
        delimiter = declared[1].decode() if declared else _sniff(data, skip)
        if delimiter != ",":
            name = {char: name for name, char in DELIMITERS.items()}.get(delimiter, delimiter)
            notes.append(f"Read the columns as {name}-separated.")
    if delimiter != " ":
        limits.check_cells(data.count(delimiter.encode()))

    records = Records(delimiter=delimiter)
    lines = islice(_lines(data), skip, None)
    line, broken = skip, 0
    for text in lines:
        line += 1
        if '"' not in text or (is_comment(text) and text.count('"') % 2 == 1):
            if delimiter == " ":
                cells = text.split()
                comment = "# " if cells[:1] == ["#"] else ""
                records.add(line, comment + SEPARATOR.join(cells[bool(comment) :]))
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
