"""Users' features before encoding: numbers, text and missing values."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import spelling, text_key
from ggdbayes._data.inputs import Array, Matrix, check_matrix, default_names, is_frame, preview


@dataclass(frozen=True, eq=False)
class TextColumn:
    """Distinct levels in key order, and each row's index among them (−1 when missing)."""

    levels: tuple[str, ...]
    codes: Array


@dataclass(frozen=True, eq=False)
class Table:
    """Checked features. `numbers` holds the columns that are not in `texts`, NaN when missing."""

    names: tuple[str, ...]
    named: bool
    numbers: Matrix
    texts: dict[str, TextColumn]

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.numbers))

    @property
    def has_missing_numbers(self) -> bool:
        return not self.is_sparse and bool(np.isnan(self.numbers).any())


def check_table(X: Any, *, text: Collection[str] | None = None) -> Table:
    """X as a `Table`. Only a data frame may hold text and missing values.

    `text` names the text columns when a model has already fixed them.
    """
    if isinstance(X, Table):
        return X
    if not is_frame(X):
        matrix = check_matrix(X)
        return Table(default_names(matrix.shape[1]), False, matrix, {})
    import pandas as pd

    names = tuple(str(name) for name in X.columns)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"X has more than one column named {preview(repeated)}; rename them")
    if 0 in X.shape:
        raise InputError(f"X has shape {X.shape}; give at least one row and one feature")
    named = not isinstance(X.columns, pd.RangeIndex)
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in X.dtypes):
        return Table(names, named, check_matrix(X.sparse.to_coo()), {})

    texts = {}
    for position, (name, dtype) in enumerate(zip(names, X.dtypes, strict=True)):
        if text is not None and name in text:
            texts[name] = _text_column(X.iloc[:, position])
        elif dtype.kind not in "biuf" or isinstance(dtype, pd.CategoricalDtype):
            column = X.iloc[:, position]
            if _is_text(name, column, expect_numbers=text is not None):
                texts[name] = _text_column(column)
    numeric = X.iloc[:, [name not in texts for name in names]] if texts else X
    if any(dtype.kind == "O" for dtype in numeric.dtypes):
        numeric = numeric.astype(object).where(numeric.notna(), np.nan)
    numbers = numeric.to_numpy(dtype=np.float64, na_value=np.nan)
    if np.isinf(numbers).any():
        row, column = np.argwhere(np.isinf(numbers))[0]
        raise InputError(
            f"X holds infinity at row {row}, column {str(numeric.columns[column])!r}; "
            "drop the row or give a finite value"
        )
    return Table(names, named, numbers, texts)


def _is_text(name: str, column: Any, *, expect_numbers: bool) -> bool:
    """Whether a column without a numeric type is text. Numbers with a stray word are an error."""
    import pandas as pd

    if column.dtype.kind in "mMc":
        raise InputError(
            f"column {name!r} holds {column.dtype} values; turn it into real numbers or drop it"
        )
    if isinstance(column.dtype, pd.CategoricalDtype) and not expect_numbers:
        return True
    present = column.notna().to_numpy()
    words = present & pd.to_numeric(column.astype(object), errors="coerce").isna().to_numpy()
    if not words.any():
        return False
    if expect_numbers or words.sum() < present.sum() / 2:
        row = int(words.argmax())
        raise InputError(
            f"column {name!r} holds numbers, but row {row} has {column.iloc[row]!r}; correct it"
            + ("" if expect_numbers else ', or mark the column with .astype("category")')
        )
    return True


def _text_column(column: Any) -> TextColumn:
    codes, values = column.factorize()
    spellings = [spelling(str(value)) for value in values]
    shown = {text_key(s): s for s in sorted(spellings, reverse=True) if s}
    position = {key: index for index, key in enumerate(sorted(shown))}
    recode = np.array([position.get(text_key(s), -1) for s in spellings] + [-1])
    return TextColumn(tuple(shown[key] for key in position), recode[codes])


def select_columns(frame: Any, names: Sequence[str]) -> Any:
    """A frame's columns in the order of `names`: the exact name first, else one like it."""
    found = [str(name) for name in frame.columns]
    exact: dict[str, list[int]] = {}
    alike: dict[str, list[int]] = {}
    for position, name in enumerate(found):
        exact.setdefault(name, []).append(position)
        alike.setdefault(text_key(name), []).append(position)
    matches = [exact.get(name) or alike.get(text_key(name), []) for name in names]
    if absent := [name for name, match in zip(names, matches, strict=True) if not match]:
        raise InputError(f"X lacks the model's column {preview(absent)}; add it, or rename yours")
    if unclear := [name for name, match in zip(names, matches, strict=True) if len(match) > 1]:
        raise InputError(f"X has more than one column named {preview(unclear)}; rename them")
    return frame.iloc[:, [match[0] for match in matches]].set_axis(list(names), axis=1)
