"""Delimited text as records. CleverCSV finds the delimiter, and the csv module splits the cells."""

import csv
import re
from collections.abc import Iterable
from functools import partial
from itertools import chain, islice
from typing import Any

import clevercsv

from ggdbayes._base.errors import InputError
from ggdbayes._data.cells import counted
from ggdbayes._readers.options import Dialect
from ggdbayes._readers.records import COMMENT_MARKS, Records

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
SAMPLE_LINES = 60  # Enough for rows of data to outnumber a title and export details.
SAMPLE_CELLS = 30  # Of each line, roughly. The time that CleverCSV takes grows with them.

_DECLARATION = re.compile(r'"?sep=([\t -!#-~])"?[,;]*', re.IGNORECASE)
_SAMPLE = re.compile(rf'(?:(?:"[^"]*"|[^\t;,|\n])*+.?){{,{SAMPLE_CELLS}}}')


def _delimiter(lines: list[str]) -> str:
    filled = (line for line in lines if line.strip() and not line.startswith(COMMENT_MARKS))
    sample = list(islice(filled, SAMPLE_LINES)) or lines[:SAMPLE_LINES]
    text = "".join(f"{match[0][:2000]}\n" for match in map(_SAMPLE.match, sample) if match)
    found = clevercsv.Detector().detect(text, delimiters=list(DELIMITERS.values()))
    return (found and found.delimiter) or ","


def _quoted(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _split(delimiter: str, source: str) -> list[str]:
    """A record's cells. With no quotation mark in it, str.split does the same in half the time."""
    return next(_quoted([source], delimiter)) if '"' in source else source.split(delimiter)


def _quoted_record(lines: list[str], start: int, delimiter: str) -> tuple[list[str], list[str]]:
    """The cells and lines of a record with quotation marks, between which lines may break."""
    reader = _quoted(chain(map(lines.__getitem__, range(start, len(lines))), [""]), delimiter)
    try:
        cells = next(reader)
        taken = lines[start : start + reader.line_num]
        if reader.line_num > 1:  # A stray quotation mark would swallow rows.
            next(_quoted(taken, delimiter, strict=True))
    except csv.Error:
        raise InputError(
            f"a quotation mark on line {start + 1} is never closed properly; "
            "close or remove it, or check whether the file is truncated"
        ) from None
    return cells, taken


def read_records(lines: list[str], dialect: Dialect, notes: list[str]) -> Records:
    """The records in some lines of text."""
    declared = _DECLARATION.fullmatch(lines[0])
    start = max(bool(declared), (dialect.header or 1) - 1)
    delimiter = dialect.delimiter or (declared[1] if declared else _delimiter(lines[start:]))
    if delimiter not in (",", dialect.delimiter):
        name = {char: name for name, char in DELIMITERS.items()}.get(delimiter, delimiter)
        notes.append(f"Read the columns as {name}-separated.")
    if delimiter == " ":  # A run is one delimiter, and the space after a comment's mark is none.
        lines = [re.sub("^# ", "#\xa0", " ".join(line.split())) for line in lines]

    records, broken = Records(partial(_split, delimiter), delimiter=delimiter), 0
    while start < len(lines):
        source, taken, cells = lines[start], 1, None
        if '"' in source and source.startswith(COMMENT_MARKS) and source.count('"') % 2:
            source = source.replace('"', "")
        elif '"' in source:
            cells, parts = _quoted_record(lines, start, delimiter)
            source, taken, broken = " ".join(parts), len(parts), broken + (len(parts) > 1)
        if cells is not None or not source or source[-1] == delimiter or source[-1].isspace():
            records.add(start + 1, source, cells or records.split(source))
        else:  # Every cell counts, so there is no need to split it yet.
            width = source.count(delimiter) + 1
            first = source[: source.find(delimiter)] if width > 1 else source
            records.rows.fields.append((source, start + 1, width, width, first))
        start += taken
    if broken:
        notes.append(f"Read line breaks inside quotes as spaces, in {counted(broken, 'row')}.")
    return records
