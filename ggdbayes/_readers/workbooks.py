"""A sheet of an xlsx, xls or ods workbook as records. Calamine opens all three."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

from ggdbayes._base.errors import InputError
from ggdbayes._data.cells import quote
from ggdbayes._readers import limits
from ggdbayes._readers.files import ZIP_ERRORS, open_zip, optional, parsing
from ggdbayes._readers.names import Lookup
from ggdbayes._readers.options import Dialect
from ggdbayes._readers.records import Records, as_text
from ggdbayes._readers.table import as_cell

PEEK_ROWS = 50  # Rows of each sheet whose cells are counted to find the one with the data.
LEAST_SHEET_SHARE = 0.25  # A sheet with under this share of the fullest one's cells holds notes.

_FILLED = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d+)"[^>]*[^/]>|<c r="([A-Z]{1,3})(\d+)">')
_UNCOMPUTED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*</f>(<v ?/>|<v></v>)?</c>')


def _sheet_xml(data: bytes, name: str) -> bytes:
    archive = open_zip(data)
    with parsing("xlsx", *ZIP_ERRORS, ElementTree.ParseError, KeyError, StopIteration):
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{part}"))
            for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        sheet = next(sheet for sheet in book.findall(".//{*}sheet") if sheet.get("name") == name)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = next(entry.get("Target", "") for entry in links if entry.get("Id") == link)
        return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


@contextmanager
def _without_panics() -> Iterator[None]:
    """Calamine is written in Rust, whose panics are no `Exception` and cannot be imported."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"the library that reads workbooks failed ({quote(str(error))}); save it as CSV"
        ) from error


def _check_extent(xml: bytes) -> None:
    """Calamine sets memory aside for the whole rectangle, which one far cell can make huge."""
    rows, last = 0, b""
    for cell in _FILLED.finditer(xml):
        rows, last = int(cell[2] or cell[4]), max(last, (cell[1] or cell[3]).rjust(3, b"@"))
    limits.check_dense(rows, sum((char - ord("@")) * 26**i for i, char in enumerate(last[::-1])))


def _choose_sheet(sizes: dict[str, int], notes: list[str]) -> str:
    enough = LEAST_SHEET_SHARE * max(sizes.values())
    name = next(name for name, size in sizes.items() if size >= enough)
    others = (other for other in sizes if other != name)
    notes.append(f"Read the sheet {quote(name)}, not {quote(*others)}; see --sheet.")
    return name


def read_records(data: bytes, kind: str, dialect: Dialect, notes: list[str]) -> Records:
    """The records of one sheet, all of the same width and with no empty margin on the left."""
    calamine = optional("python_calamine", "excel")

    def open_sheet(name: str) -> Any:
        if kind == "xlsx":
            _check_extent(_sheet_xml(data, name))
        return book.get_sheet_by_name(name, load_merged_cells=False)

    def size(sheet: Any) -> int:
        if sheet.visible != calamine.SheetVisibleEnum.Visible:
            return 0
        top = open_sheet(sheet.name).to_python(nrows=PEEK_ROWS)
        return sum(len(row) - row.count("") for row in top)

    with _without_panics(), parsing(kind, calamine.CalamineError):
        try:
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        except calamine.PasswordError:
            raise InputError("it is protected by a password; save a copy without one") from None
        except calamine.CalamineError:  # It gives no cause, and has a limit of its own for ods.
            raise InputError(
                f"it is not a whole, valid {kind} file of a size that can be opened; it may be "
                "truncated or damaged, or have a password, so save it again, or as CSV"
            ) from None
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        if not sheets:
            raise InputError("it has no sheet of cells; give a file with rows of data")
        name = sheets[0].name
        if dialect.sheet is not None:
            name = sheets[
                Lookup([s.name for s in sheets], "sheet").one(dialect.sheet, "--sheet")
            ].name
        elif len(sheets) > 1:
            name = _choose_sheet({sheet.name: size(sheet) for sheet in sheets}, notes)
        if kind == "xlsx" and (formula := _UNCOMPUTED.search(_sheet_xml(data, name))):
            raise InputError(  # It would pass for an empty cell.
                f"the formula in cell {formula[1].decode()} has no stored result; "
                "open the workbook in a spreadsheet program and save it"
            )
        sheet = open_sheet(name)
        limits.check_dense(sheet.height, sheet.width)
        rows = sheet.to_python()

    used = [j for j, column in enumerate(zip(*rows, strict=True)) if any(c != "" for c in column)]
    records = Records(unit="sheet row")
    for line, row in enumerate(rows if used else [], (sheet.start or (0, 0))[0] + 1):
        cells = map(as_cell, row[used[0] : used[-1] + 1])
        records.add(line, [as_text(cell, dialect.decimal or ".") for cell in cells])
    return records
