"""One way in for every format: check the options, recognise the file and hand it to its reader."""

import numbers
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import printable
from ggdbayes._data.inputs import check_choice, check_count
from ggdbayes._readers import arff, delimited, excel, files, matrices, parquet
from ggdbayes._readers.layout import lay_out
from ggdbayes._readers.matrices import SparseFile
from ggdbayes._readers.options import FORMATS, Dialect
from ggdbayes._readers.table import Table, from_records

_MARKS = {".": ".", ",": ",", "point": ".", "comma": ","}
_APPLIES_TO = {
    "delimiter": ("text",),
    "header": ("text", "xlsx"),
    "sheet": ("xlsx",),
    "transpose": ("text", "xlsx", "parquet", "npz"),
}


def check_path(name: str, path: Any) -> str:
    """A path as a string."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(f"{name} must be the path of a file, not this {type(path).__name__}")
    return os.fsdecode(path)


def check_choices(name: str, choices: Any) -> list[str | int]:
    """Names or positions, from none, one or several of them."""
    if choices is None:
        return []
    several = isinstance(choices, Iterable) and not isinstance(choices, str | bytes)
    items = list(choices) if several else [choices]
    for item in items:
        if isinstance(item, bool) or not isinstance(item, str | numbers.Integral):
            raise InputError(f"{name} takes names or positions, not a {type(item).__name__}")
    return [str(item) if isinstance(item, str) else int(item) for item in items]


def check_one_choice(name: str, choice: Any) -> str | int | None:
    """A single name or position, or None."""
    return None if choice is None else check_choices(name, [choice])[0]


def check_dialect(**options: Any) -> Dialect:
    """The format options, checked and in their one spelling."""
    given = Dialect(**options)
    if given.format is not None:
        check_choice("--format", given.format, FORMATS)
    is_name = isinstance(given.encoding, str) and given.encoding.isprintable()
    if given.encoding is not None and not is_name:
        raise InputError(f"--encoding must be a name such as 'utf-8', not {given.encoding!r}")
    if given.first_index not in (None, 0, 1):
        raise InputError(f"--first-index must be 0 or 1, not {given.first_index!r}")
    delimiter, decimal, header = given.delimiter, given.decimal, given.header
    if delimiter is not None:
        delimiter = (delimited.DELIMITERS | {"\\t": "\t"}).get(str(delimiter), str(delimiter))
        if len(delimiter) != 1 or delimiter in '"\r\n' or not delimiter.isascii():
            raise InputError(
                f"--delimiter must be one character, or comma, semicolon, tab or space, "
                f"not {given.delimiter!r}"
            )
    if decimal is not None:
        decimal = _MARKS[check_choice("--decimal", decimal, _MARKS)]
    if header is not None:
        header = check_count("--header", int(header) if isinstance(header, bool) else header, 0)
    missing: Any = given.missing
    markers = (
        missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    )
    return replace(
        given,
        delimiter=delimiter,
        decimal=decimal,
        header=header,
        transpose=bool(given.transpose),
        sheet=check_one_choice("--sheet", given.sheet),
        missing=tuple(str(marker) for marker in markers if marker is not None),
    )


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Start each error with the name of the file at fault, and keep it to one printable line."""
    try:
        yield
    except InputError as error:
        raise InputError(printable(f"{path}: {error}")) from error.__cause__
    except MemoryError:
        raise InputError(printable(f"{path}: it does not fit in memory; give a subset")) from None


def load(
    path: str, dialect: Dialect, known: Collection[str], notes: list[str]
) -> Table | SparseFile:
    """A file's content. `known` holds the keys of names that would mark a row as the header."""
    data = files.read_bytes(path)
    kind = dialect.format or files.binary_format(data)
    if kind not in ("xlsx", "parquet", "npz"):
        data = files.as_utf8(data, dialect.encoding, notes)
        kind = kind or ("text" if dialect.delimiter else files.text_format(data))
    for option, kinds in _APPLIES_TO.items():
        if kind not in kinds and getattr(dialect, option) is not getattr(Dialect, option):
            raise InputError(f"--{option} does not apply to the {kind} format; leave it out")
    if kind == "npz":
        return matrices.read_npz(data, dialect, notes)
    if kind == "libsvm":
        return matrices.read_libsvm(data, dialect, notes)
    if kind == "arff":
        return arff.read_table(data, dialect, notes)
    if kind == "parquet":
        return parquet.read_table(data, dialect, known, notes)
    if kind == "xlsx":
        records = excel.read_records(data, dialect, notes)
    else:
        records = delimited.read_records(data, dialect, notes)
    del data  # As large as the records, and no longer needed.
    names, records = lay_out(records, dialect, known, notes)
    return from_records(names, records, dialect, notes)
