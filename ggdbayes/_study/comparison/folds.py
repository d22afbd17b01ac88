"""The folds that `compare` is asked for, and the rows as each of its fits sees them."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from ggdbayes._base.arguments import check_count
from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError
from ggdbayes._data.design import Design
from ggdbayes._data.folds import Fold, deal, given_folds

FOLDS = 10  # Each fit then sees 90% of the rows, so the elpd is little below leave-one-out's.


class MaskedRows(NamedTuple):
    """Every row, and a mask of the training rows. All fits thus have the same shapes.

    `covariates` are columns of X, and `row_weights` make each group count once.
    """

    X: Matrix
    signs: Array
    training: Array
    covariates: tuple[int, ...] = ()
    row_weights: Array | None = None

    @classmethod
    def of(cls, design: Design, train: Array | None = None) -> "MaskedRows":
        """Scaling, imputation and open-ended levels are learnt on `train`, by default all rows."""
        training = np.ones(len(design), bool)
        if train is not None:
            design, training = design.learnt_on(train), np.isin(np.arange(len(design)), train)
        covariates = tuple(design.covariate_columns.tolist())
        return cls(design.X, design.signs, training, covariates, design.group_weights)


def check_folds(cv: Any, design: Design, seed: int) -> list[Fold]:
    """The folds that `cv` names: None, a number, a scikit-learn splitter, or index pairs."""
    if cv is not None and not isinstance(cv, numbers.Number):
        return given_folds(cv, design)
    units = len(design) if design.groups is None else int(design.groups.max()) + 1
    count = min(FOLDS, units) if cv is None else check_count("cv", cv, 2)
    if count > units:
        kind = "rows" if design.groups is None else "groups"
        raise InputError(f"cv asks for {count} folds of only {units} {kind}; ask for fewer")
    shuffled = np.argsort(np.random.default_rng([seed, 4]).random(units))
    return deal(design.signs, count, shuffled, design.groups)
