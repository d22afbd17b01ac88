"""What the readers return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.results import Result, text_html, wrap
from ggdbayes._base.text import printable
from ggdbayes._data.cells import counted, quote
from ggdbayes._data.frames import is_frame


def sparse_frame(X: Matrix, names: Sequence[str]) -> pd.DataFrame:
    """A sparse matrix as a data frame of sparse columns, in which what is not stored is 0."""
    X = X.tocsc()
    columns = (pd.arrays.SparseArray.from_spmatrix(X[:, j : j + 1]) for j in range(X.shape[1]))
    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Result):
    """Labelled rows read from a file.

    Attributes
    ----------
    X
        A data frame of float64 and categorical columns, with NaN where a value is missing.
        Nothing is imputed or encoded yet. A sparse file gives a float64 CSR array. An
        identifier that repeats is the index, by which the whole jobs group the rows.
    y
        One of two labels for each row. They are the file's own, unless `positive` reverses their
        sort order or pools classes: then they are 0 and 1.
    feature_names
        The names of the columns of `X`.
    target
        The name of the column that held the labels.
    class_names
        The negative and the positive class in the file's words, whichever way `y` codes them.
    notes
        A sentence on each thing that was guessed, dropped or changed.
    groups, covariates
        The column of `X` that marks each row's subject, and those that stay in every model. Pass
        them on under the same names, as in ``certify(data.X, data.y, groups=data.groups)``.
    """

    X: Any
    y: Array
    feature_names: tuple[str, ...]
    target: str
    class_names: tuple[str, str]
    notes: tuple[str, ...]
    groups: str | None = None
    covariates: tuple[str, ...] = ()

    @property
    def classes(self) -> Array:
        """The two values of `y`: the negative class, then the positive."""
        values = np.unique(self.y)
        return values[::-1] if values.tolist() == list(self.class_names[::-1]) else values

    def summary(self) -> str:
        """Rows, features and class counts, followed by the notes."""
        rows, features = self.X.shape
        features -= self.groups is not None
        kind = " (sparse)"
        if is_frame(self.X):
            dtypes = self.X.dtypes[self.X.columns != self.groups]
            text = sum(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes)
            kind = f" ({text:,} categorical)" if text else ""
        positives = int((self.y == self.classes[1]).sum())
        negative, positive = map(quote, self.class_names)
        lines = [
            f"Read {counted(rows, 'row')} and {counted(features, 'feature')}{kind}.",
            f"Target {quote(self.target)}: {rows - positives:,} of {negative} "
            f"and {positives:,} of {positive} (positive).",
            *self.notes,
        ]
        return "\n".join(map(printable, lines))

    def own_labels(self) -> tuple[Array, object]:
        """`y` and its positive class as the file has them, even where `positive` recoded them."""
        recoded = self.classes.tolist() == [0, 1] and self.class_names != ("0", "1")
        classes = np.array(self.class_names) if recoded else self.classes
        return classes[(self.y == self.classes[1]).astype(int)], classes.tolist()[1]

    def to_frame(self) -> pd.DataFrame:
        """The features, followed by the labels in the file's words."""
        frame = self.X
        if not is_frame(frame):
            frame = sparse_frame(frame, self.feature_names)
        words = np.array(self.class_names)[(self.y == self.classes[1]).astype(int)]
        return pd.concat([frame, pd.Series(words, frame.index, name=self.target)], axis=1)

    def _headline(self) -> str:
        return self.summary()

    def __repr__(self) -> str:  # The rows themselves would bury the summary.
        return wrap(self.summary())

    def _repr_html_(self) -> str:
        return f"<div>{text_html(self.summary())}</div>"
