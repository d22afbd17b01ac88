"""An xlsx workbook's sheet as records."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from ggdbayes._base.errors import InputError
from ggdbayes._data.cells import from_number, quote
from ggdbayes._readers import limits
from ggdbayes._readers.files import open_zip, optional, parsing
from ggdbayes._readers.names import Lookup
from ggdbayes._readers.options import Dialect
from ggdbayes._readers.records import SEPARATOR, Records, join, width

PEEK_ROWS = 50  # Rows of each sheet whose cells are counted to find the one with the data.
LEAST_SHEET_SHARE = 0.25  # A sheet with under this share of the fullest one's cells holds notes.

_UNCOMPUTED = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")
_LOOKS_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def _text(value: Any, mark: str) -> str:
    if value is None:
        return ""
    if isinstance(value, float):  # A fourth decimal shows that the point is not for thousands.
        text = from_number(value)
        return (text + "0" if _LOOKS_GROUPED.fullmatch(text) else text).replace(".", mark)
    return str(value).replace(SEPARATOR, " ")


def _rows(sheet: Any, **options: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    return iter(sheet.iter_rows(**options))


def _choose_sheet(sheets: list[Any], choice: str | int | None, notes: list[str]) -> int:
    titles = [sheet.title for sheet in sheets]
    if choice is not None:
        return Lookup(titles, "sheet").one(choice, "--sheet")
    if len(sheets) == 1:
        return 0
    sizes = [
        (sheet.sheet_state == "visible")
        * sum(
            len(row) - row.count(None) for row in islice(_rows(sheet, values_only=True), PEEK_ROWS)
        )
        for sheet in sheets
    ]
    index = next(i for i, size in enumerate(sizes) if size >= LEAST_SHEET_SHARE * max(sizes))
    others = titles[:index] + titles[index + 1 :]
    notes.append(f"Read the sheet {quote(titles[index])}, not {quote(*others)}; see --sheet.")
    return index


def _check_formulas(openpyxl: Any, data: bytes, values: Any, index: int) -> None:
    """Refuse formulas that have no stored result, which would pass for empty cells."""
    archive = open_zip(data)
    sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
    if not any(_UNCOMPUTED.search(archive.read(name)) for name in sheets):
        return
    with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True)) as book:
        for written, results in zip(_rows(book.worksheets[index]), _rows(values), strict=True):
            for cell, result in zip(written, results, strict=True):
                if cell.data_type == "f" and result.value is None and result.data_type == "n":
                    raise InputError(
                        f"the formula in cell {cell.coordinate} has no stored result; "
                        "open the workbook in a spreadsheet program and save it"
                    )


def read_records(data: bytes, dialect: Dialect, notes: list[str]) -> Records:
    """The records of one sheet, all of the same width and with no empty margin on the left."""
    openpyxl = optional("openpyxl", "excel")
    records = Records(unit="sheet row")
    with parsing("xlsx"), warnings.catch_warnings():
        open_zip(data)
        warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles that it skips.
        with closing(
            openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        ) as book:
            index = _choose_sheet(book.worksheets, dialect.sheet, notes)
            _check_formulas(openpyxl, data, book.worksheets[index], index)
            count = 0
            for line, row in enumerate(_rows(book.worksheets[index], values_only=True), 1):
                text = join(_text(value, dialect.decimal or ".") for value in row).rstrip()
                records.add(line, text)
                count = max(count, width(text))
                limits.check_dense(line, 1)
                limits.check_dense(len(records.texts), count)
    margin = min((len(text) - len(text.lstrip(SEPARATOR)) for text in records.texts), default=0)
    records.texts = [text[margin:] + SEPARATOR * (count - width(text)) for text in records.texts]
    return records
