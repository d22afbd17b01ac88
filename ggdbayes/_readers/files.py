"""From a path to bytes, their format, and their lines of text."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import re
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import IO, Any

import chardet

from ggdbayes._base.errors import InputError
from ggdbayes._data.cells import quote
from ggdbayes._readers import limits

HEAD_LINES = HEAD_CHARACTERS = 1_000  # Enough to pass the comments at the top of an ARFF file.
PIECE_BYTES = 2**24  # Streams are read in pieces, so that an endless one meets the limit.
# A table is not prose, so a choice among all the 8-bit encodings would often be wrong.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError)

_PACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_SIGNATURES = {
    rb"PAR1[\x00-\x08\x0e-\x19]": "parquet",  # PAR1 is a gene too.
    rb"\xd0\xcf\x11\xe0": "xls",
    rb"\$FL[23]": "spss",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00": "stata",
    rb"MATLAB \d\.\d MAT-file": "mat",
    rb"\x89HDF": "h5ad",
}
_ZIP_MEMBERS = {"xl/workbook.xml": "xlsx", "content.xml": "ods", ".npy": "npz"}
_AS_CSV = "save the table as CSV"
_FOREIGN = {
    rb"RD[ABX][23]\n": "an R workspace; in R, load() it and export the table with write.csv()",
    rb"[BX]\n\x00\x00": "an R object (RDS); in R, export it with write.csv(readRDS(file), 'x.csv')",
    rb"%PDF-": f"a PDF document; {_AS_CSV}",
    rb"\x93NUMPY": "a single NumPy array; save it with numpy.savez(file, X=X, y=y)",
    rb"\x80[\x04\x05]\x95": f"a Python pickle, which is never loaded; {_AS_CSV}",
    rb"SQLite format": f"an SQLite database; {_AS_CSV}",
    rb"\x6c\x1b\x01": "a binary PLINK file; export it with plink --recode A",
}
_CHILD = """
import io, pickle, sys
read, data, options = pickle.load(sys.stdin.buffer)
result, sys.stdout = sys.stdout.buffer, sys.stderr
try:
    outcome = read(io.BytesIO(data), **options)
except Exception as error:
    outcome = error
pickle.dump(outcome, result)
"""
_ARFF = re.compile(r"[ \t]*@(relation|attribute)\s", re.IGNORECASE)
_LIBSVM = re.compile(r"(?:[^\s:;,]+[ \t]+)?(?:qid:\d+[ \t]+)?\d+:[-+.\w]+(?:[ \t]+\d+:|\s*(?:#|$))")
_MARKUP = re.compile(r'\s*(<!doctype|<html|<\?xml|\[\s*[\[{]|\{\s*")', re.IGNORECASE)
_CLS = re.compile(r"\s*\d+\s+\d+\s+1\s+#")


@contextmanager
def parsing(kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Blame the file for the `errors` by which a library reports a bad one, and for no others."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        raise InputError(
            f"it is not a whole, valid {kind} file ({quote(str(error) or type(error).__name__)}); "
            "it may be truncated or damaged, so save or download it again"
        ) from error


def isolated(read: Callable[..., Any], data: bytes, **options: Any) -> Any:
    """``read(file, **options)`` in a process of its own, for a library that damage can crash."""
    child = subprocess.run(
        [sys.executable, "-P", "-c", _CHILD],
        input=pickle.dumps((read, data, options)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if child.returncode:
        complaint = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if child.returncode > 0 and complaint:  # It never reached the file.
            raise RuntimeError(complaint)
        raise InputError("its reader crashed, so it may be truncated or damaged; save it again")
    outcome = pickle.loads(child.stdout)  # What the child wrote, and nothing that the file held.
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def optional(module: str, extra: str) -> ModuleType:
    """Import a package that only some formats need."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"this format needs {module.partition('.')[0]}; pip install 'ggdbayes[{extra}]'"
        ) from None


def _drain(stream: IO[bytes]) -> bytes:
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
        if re.match(magic, data):
            errors = (OSError, EOFError, zlib.error, lzma.LZMAError)
            with parsing("compressed", *errors), unpack(io.BytesIO(data)) as stream:
                return _drain(stream)
    return data


def open_zip(data: bytes) -> zipfile.ZipFile:
    """A zip archive, such as xlsx or npz, whose unpacked size is within the limit."""
    with parsing("xlsx, ods or npz", *ZIP_ERRORS, NotImplementedError, UnicodeDecodeError):
        archive = zipfile.ZipFile(io.BytesIO(data))
    limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    return archive


def binary_format(data: bytes) -> str | None:
    """The binary format that the content announces, or None for what may be text."""
    if data.startswith(b"PK\x03\x04"):
        members = open_zip(data).namelist()
        for ending, kind in _ZIP_MEMBERS.items():
            if any(member.endswith(ending) for member in members):
                return kind
        raise InputError(f"it is a zip archive but not xlsx, ods or npz; unpack it, or {_AS_CSV}")
    for magic, refusal in _FOREIGN.items():
        if re.match(magic, data):
            raise InputError(f"it is {refusal}")
    return next((kind for magic, kind in _SIGNATURES.items() if re.match(magic, data)), None)


def text_format(lines: list[str]) -> str:
    """Which of the text formats some lines are in."""
    head = [line[:HEAD_CHARACTERS] for line in lines[:HEAD_LINES]]
    if any(map(_ARFF.match, head)):
        return "arff"
    if _CLS.match("\n".join(head)) and sum(bool(line.strip()) for line in head) == 3:
        return "cls"
    if _MARKUP.match("\n".join(head)):
        raise InputError(f"it is HTML, XML or JSON, not a table; {_AS_CSV}")
    # A LIBSVM row of zeros is a bare label, so only lines with more than that can tell.
    head = [line.partition("#")[0].strip() for line in head]
    telling = next((line for line in head if ":" in line or len(line.split()) > 1), "")
    return "libsvm" if _LIBSVM.match(telling) and not head[0][:1].isalpha() else "text"


def _encoding(data: bytes, notes: list[str]) -> str:
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)["encoding"]
    if found is None:
        raise InputError(f"it is binary, or truncated text; {_AS_CSV}, or give --encoding")
    if found.casefold() in ("windows-1252", "utf-16-le", "utf-16-be"):  # No mark announced these.
        notes.append(f"Read the text as {found}, as it is not UTF-8; --encoding names another.")
    return found


def read_lines(data: bytes, encoding: str | None, notes: list[str]) -> list[str]:
    """The lines of some text, without their ends or a byte-order mark."""
    limits.check_dense(data.count(b"\n") or data.count(b"\r"), 1)
    encoding = encoding or _encoding(data, notes)
    try:
        stream = io.TextIOWrapper(io.BytesIO(data), encoding)
        lines = [line.rstrip("\n").replace("\0", " ") for line in stream]
    except LookupError:
        raise InputError(f"--encoding {quote(encoding)} is unknown; try utf-8") from None
    except UnicodeError:
        raise InputError(
            f"it is not valid {encoding} text, so it may be binary or truncated; give --encoding"
        ) from None
    if lines:
        lines[0] = lines[0].lstrip("\ufeff")
        lines[-1] = lines[-1].removesuffix("\x1a")  # The end-of-file mark of DOS.
    if not any(map(str.strip, lines)):
        raise InputError("it is empty; give a file with rows of data")
    return lines
