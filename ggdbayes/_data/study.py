"""The columns of a study that are not candidate features: its covariates and its groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError
from ggdbayes._base.text import preview, text_key
from ggdbayes._data.frames import column_names, is_frame
from ggdbayes._data.matrices import dense, with_ones


def find_column(argument: str, choice: Any, names: Sequence[str]) -> int:
    """The position of a column, given its name or its position from 0."""
    if isinstance(choice, str):
        found = [j for j, name in enumerate(names) if name == choice] or [
            j for j, name in enumerate(names) if text_key(name) == text_key(choice)
        ]
        if len(found) == 1:
            return found[0]
    elif (
        type(choice) is not bool
        and isinstance(choice, int | np.integer)
        and 0 <= choice < len(names)
    ):
        return int(choice)
    raise InputError(
        f"{argument} has {choice!r}, which is not one column of X; give a name from "
        f"{preview(names)}, or a position from 0 to {len(names) - 1}"
    )


def split_off_groups(X: Any, groups: Any) -> tuple[Any, Any, str | None]:
    """X without the column that `groups` names, each row's group, and that column's name."""
    if not isinstance(groups, str):
        return X, groups, None
    if not is_frame(X):
        raise InputError("groups can name a column only of a data frame; give one group a row")
    names = column_names(X) or ()
    j = find_column("groups", groups, names)
    return X.iloc[:, np.arange(len(names)) != j], X.iloc[:, j], names[j]


def check_covariates(covariates: Any, names: Sequence[str]) -> list[str]:
    """The names of the columns that `covariates` lists."""
    if covariates is None:
        return []
    if np.ndim(covariates) > 1:
        raise InputError("covariates is a table; put its columns in X, and give their names")
    several = np.iterable(covariates) and not isinstance(covariates, str)
    chosen = covariates if several else [covariates]
    return [names[j] for j in sorted({find_column("covariates", c, names) for c in chosen})]


def separate(X: Matrix, signs: Array) -> bool:
    """Whether some weights on these few columns, with an intercept, get every row right."""
    from scipy.optimize import linprog

    rows = np.unique(signs[:, None] * with_ones(dense(X)), axis=0)
    rows = rows / np.maximum(np.abs(rows).max(axis=0), np.finfo(float).tiny)
    found = linprog(np.zeros(rows.shape[1]), -rows, -np.ones(len(rows)), bounds=(None, None))
    return bool(found.success)
