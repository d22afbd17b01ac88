"""LIBSVM and npz: formats that hold a matrix, and labels apart from it."""

import io
import math
import re
import zipfile
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import clean
from ggdbayes._data.cells import quote
from ggdbayes._data.inputs import Array, Matrix, default_names
from ggdbayes._readers import limits
from ggdbayes._readers.files import open_zip, parsing
from ggdbayes._readers.options import Dialect
from ggdbayes._readers.table import Cells, Table, new_table

LABEL_NAME = "y"

_UNLABELLED = re.compile(rb"^(?=[ \t]*\d+:)", re.MULTILINE)
_X_NAMES = ("X", "x", "data", "features", "arr_0")
_Y_NAMES = ("y", "Y", "labels", "label", "target", "arr_1")


@dataclass(frozen=True)
class SparseFile:
    """A CSR matrix and, if the file has labels, a table whose one column holds them."""

    X: Matrix
    labels: Table | None
    first_index: int | None = None  # Of a LIBSVM file, which does not state its width.


def _table(
    X: Array, names: list[str], y: Array | None, dialect: Dialect, notes: list[str]
) -> Table:
    """Dense features, followed by the labels if there are any."""
    if y is not None and y.shape not in ((len(X),), (len(X), 1)):
        raise InputError(
            f"its labels have shape {y.shape} for {len(X):,} rows; save one label for each row, "
            "or give --transpose if samples are in columns"
        )
    numbers = np.full((len(X), X.shape[1] + (y is not None)), np.nan)
    numbers[:, : X.shape[1]] = X
    if y is None:
        return new_table(names, numbers, {}, dialect, notes)
    words = {}
    if y.dtype.kind in "iuf":
        numbers[:, -1] = y.ravel()
    else:
        words[X.shape[1]] = Cells.of(y.ravel().astype(str).tolist())
    return new_table([*names, LABEL_NAME], numbers, words, dialect, notes, label=X.shape[1])


def _sparse_file(X: Any, y: Array | None, dialect: Dialect, notes: list[str]) -> SparseFile:
    limits.check_sparse(*X.shape)
    X = sparse.csr_array(X, dtype=np.float64)
    X.sum_duplicates()
    if 0 in X.shape:
        raise InputError("it has no rows or no features; give a file with rows of data")
    bad = np.flatnonzero(~np.isfinite(X.data))
    if len(bad):
        row = np.searchsorted(X.indptr, bad[0], side="right")
        raise InputError(f"row {row} holds {X.data[bad[0]]}; sparse data must be finite numbers")
    labels = None if y is None else _table(np.empty((X.shape[0], 0)), [], y, dialect, notes)
    return SparseFile(X, labels)


def _parse_libsvm(data: bytes) -> tuple[Any, Array] | None:
    from sklearn.datasets import load_svmlight_file  # Slow to import, and needed only here.

    try:
        X, y = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except (ValueError, OverflowError):
        return None
    return X, y


def _libsvm_fault(data: bytes) -> InputError:
    """The error for the first line that does not parse, which halving finds in linear time."""
    lines = data.split(b"\n")
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        if _parse_libsvm(b"\n".join(lines[low:middle])) is None:
            high = middle
        else:
            low = middle
    indices = re.findall(rb"\s(\d{1,30}):", lines[low])
    limits.check_sparse(1, max(map(int, indices), default=0))
    return InputError(
        f"line {low + 1} ({quote(lines[low].decode())}) is not a numeric label followed by "
        "index:value pairs in rising order; correct it, or give --format if this is not LIBSVM"
    )


def read_libsvm(data: bytes, dialect: Dialect, notes: list[str]) -> SparseFile:
    """The matrix and labels in some LIBSVM text. A line may lack its label."""
    data = _UNLABELLED.sub(b"nan ", data)
    parsed = _parse_libsvm(data)
    if parsed is None:
        raise _libsvm_fault(data)
    X, y = parsed
    has_zero = bool((X.indices == 0).any())
    if has_zero and dialect.first_index == 1:
        raise InputError("it has a feature with index 0; give --first-index 0")
    first = int(not has_zero) if dialect.first_index is None else dialect.first_index
    if dialect.first_index is None:
        notes.append(f"Read the LIBSVM indices as starting at {first}; see --first-index.")
    shape = X.shape[0], max(1, X.shape[1] - first)
    X = sparse.csr_array((X.data, X.indices - first, X.indptr), shape=shape)
    return replace(_sparse_file(X, y, dialect, notes), first_index=first)


def _array(archive: zipfile.ZipFile, name: str, kinds: str) -> Array:
    """One array of an npz file. Its header is checked before any memory is set aside."""
    with archive.open(f"{name}.npy") as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(stream)
        if dtype.hasobject:
            raise InputError(
                f"its array {quote(name)} holds pickled objects, which are never loaded; "
                "save it with astype(float) or astype(str)"
            )
        if dtype.kind not in kinds:
            raise InputError(f"its array {quote(name)} has type {dtype.name}; save real numbers")
        limits.check_cells(math.prod(shape))
        limits.check_bytes(math.prod(shape) * dtype.itemsize)
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def _sparse_matrix(archive: zipfile.ZipFile, members: list[str]) -> Any:
    """The matrix in one of the layouts that scipy.sparse.save_npz writes."""
    rows, columns = _array(archive, "shape", "iu").tolist()
    limits.check_sparse(rows, columns)
    layout = str(_array(archive, "format", "SU").astype(str)) if "format" in members else "csr"
    values = _array(archive, "data", "biuf").astype(np.float64)
    if layout == "coo":
        places = tuple(_array(archive, name, "iu") for name in ("row", "col"))
        return sparse.coo_array((values, places), shape=(rows, columns))
    if layout not in ("csr", "csc"):
        raise InputError(f"its sparse layout is {quote(layout)}; save the matrix as CSR")
    parts = (values, _array(archive, "indices", "iu"), _array(archive, "indptr", "iu"))
    X = (sparse.csr_array if layout == "csr" else sparse.csc_array)(parts, shape=(rows, columns))
    X.check_format(full_check=True)  # SciPy's compiled code trusts the indices.
    return X


def read_npz(data: bytes, dialect: Dialect, notes: list[str]) -> Table | SparseFile:
    """The dense or sparse matrix in an npz file, with its labels. Nothing is unpickled."""
    archive = open_zip(data)
    members = [name.removesuffix(".npy") for name in archive.namelist()]
    x_name, y_name = (
        next((n for n in names if n in members), None) for names in (_X_NAMES, _Y_NAMES)
    )
    if x_name is None:
        raise InputError(f"its arrays are {quote(*members)}; save them under the names X and y")
    with parsing("npz"):
        y = None if y_name is None else _array(archive, y_name, "biufSU")
        if x_name == "data" and "shape" in members:
            X = _sparse_matrix(archive, members)
            return _sparse_file(X.T if dialect.transpose else X, y, dialect, notes)
        X = _array(archive, x_name, "biuf")
        if X.ndim != 2:
            raise InputError(
                f"its array {quote(x_name)} has shape {X.shape}; save rows by features"
            )
        X = X.T if dialect.transpose else X
        limits.check_dense(*X.shape)
        if "feature_names" not in members:
            return replace(
                _table(X, list(default_names(X.shape[1])), y, dialect, notes), named=False
            )
        names = _array(archive, "feature_names", "SU").astype(str).ravel().tolist()
        if len(names) != X.shape[1]:
            raise InputError(f"it names {len(names):,} of {X.shape[1]:,} features; name each once")
        return _table(X, list(map(clean, names)), y, dialect, notes)
