"""From a path to bytes, their format, and their text."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ggdbayes._base.errors import InputError
from ggdbayes._data.cells import quote
from ggdbayes._readers import limits

SNIFF_BYTES = 65_536  # Enough to pass the comments at the top of an ARFF file.
PIECE_BYTES = 2**24  # Streams are read in pieces, so that an endless one meets the limit.
MOST_CONTROL_SHARE = 0.02  # Random bytes hold 10% control characters, and text almost none.

_PACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF-": "a PDF document",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a single NumPy array",
    b"\x80\x04\x95": "a Python pickle, which is never loaded",
    b"\x80\x05\x95": "a Python pickle, which is never loaded",
    b"RDX3\n": "an R workspace",
    b"X\n\x00\x00": "an R object",
    b"MATLAB 5": "a MATLAB file",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    b"SQLite format": "an SQLite database",
}
_MARKS = (  # UTF-32 comes first, because its mark starts with that of UTF-16.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_ARFF = re.compile(rb"^[ \t]*@(relation|attribute)\s", re.IGNORECASE | re.MULTILINE)
_LIBSVM = re.compile(
    rb"(?:[^\s:;,]+[ \t]+)?(?:qid:\d+[ \t]+)?\d+:[-+.\w]+(?:[ \t]+\d+:|\s*(?:#|$))"
)
_MARKUP = re.compile(rb'\s*(<!doctype|<html|<\?xml|\[\s*[\[{]|\{\s*")', re.IGNORECASE)


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Report a library's failure to parse a file, which can take any type, as bad input."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"it is not a whole, valid {kind} file ({quote(str(error) or type(error).__name__)}); "
            "it may be truncated or damaged, so save or download it again"
        ) from error


def optional(module: str, extra: str) -> Any:
    """Import a package that only one format needs."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"this format needs {module.partition('.')[0]}; pip install 'ggdbayes[{extra}]'"
        ) from None


def _drain(stream: Any) -> bytes:
    held = io.BytesIO()
    while piece := stream.read(PIECE_BYTES):
        limits.check_bytes(held.tell() + len(piece))
        held.write(piece)
    return held.getvalue()


def read_bytes(path: str) -> bytes:
    """The content of a file or pipe, decompressed."""
    try:
        with open(os.path.expanduser(path), "rb") as stream:
            limits.check_bytes(os.fstat(stream.fileno()).st_size)
            data = _drain(stream)
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None
    for magic, unpack in _PACKERS.items():
        if data.startswith(magic):
            with parsing("compressed"), unpack(io.BytesIO(data)) as stream:
                return _drain(stream)
    return data


def open_zip(data: bytes) -> zipfile.ZipFile:
    """A zip archive, such as xlsx or npz, whose unpacked size is within the limit."""
    with parsing("xlsx or npz"):
        archive = zipfile.ZipFile(io.BytesIO(data))
    limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    return archive


def binary_format(data: bytes) -> str | None:
    """The binary format that the content announces, or None for what may be text."""
    if data.startswith(b"PAR1") and _CONTROL.search(data[:SNIFF_BYTES]):  # PAR1 is a gene too.
        return "parquet"
    if data.startswith(b"PK\x03\x04"):
        members = open_zip(data).namelist()
        if "xl/workbook.xml" in members:
            return "xlsx"
        if any(member.endswith(".npy") for member in members):
            return "npz"
        raise InputError("it is a zip archive but not xlsx or npz; unpack it, or save it as CSV")
    for magic, kind in _FOREIGN.items():
        if data.startswith(magic):
            raise InputError(f"it is {kind}; save the table as CSV, xlsx, Parquet or npz")
    return None


def text_format(data: bytes) -> str:
    """Which of the text formats some UTF-8 is in."""
    head = data[:SNIFF_BYTES]
    if _ARFF.search(head):
        return "arff"
    if _MARKUP.match(head):
        raise InputError("it is HTML, XML or JSON, not a table; save the table as CSV")
    # A LIBSVM row of zeros is a bare label, so only lines with more than that can tell.
    lines = [line.partition(b"#")[0].strip() for line in head.splitlines()]
    telling = next((line for line in lines if b":" in line or len(line.split()) > 1), b"")
    headed = any(line[:1].isalpha() for line in lines[:1])
    return "libsvm" if _LIBSVM.match(telling) and not headed else "text"


def _guess_encoding(data: bytes, notes: list[str]) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:SNIFF_BYTES]
    for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if head[high::2].count(0) > len(head) / 4 and head[low::2].count(0) < len(head) / 100:
            notes.append("Read the text as UTF-16; --encoding names another encoding.")
            return encoding
    if len(_CONTROL.findall(head)) > max(1, MOST_CONTROL_SHARE * len(head)):
        raise InputError("it is binary, not a table in a known format; save the table as CSV")
    try:
        if not data.isascii():
            data.decode("utf-8")
    except UnicodeDecodeError:
        notes.append("Read the text as Windows-1252, as it is not UTF-8; --encoding names another.")
        return "cp1252"
    return "utf-8"


def as_utf8(data: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """Text as UTF-8, with no byte-order mark and with line feeds for line ends."""
    encoding = encoding or _guess_encoding(data, notes)
    if encoding != "utf-8" or not data.isascii():
        try:
            data = data.decode(encoding).lstrip("\ufeff").encode()
        except LookupError:
            raise InputError(f"--encoding {quote(encoding)} is unknown; try utf-8") from None
        except UnicodeError:
            raise InputError(
                f"it is not valid {encoding} text, so it may be binary or truncated; "
                "if it is whole text, name its encoding with --encoding"
            ) from None
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\0", b" ")
    data = data.removesuffix(b"\x1a")  # The end-of-file mark of DOS.
    if not data or data.isspace():
        raise InputError("it is empty; give a file with rows of data")
    return data
