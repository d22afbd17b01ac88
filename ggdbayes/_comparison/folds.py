"""Which rows each fit may learn from, and which it predicts."""

import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._data.encoder import Preprocessor
from ggdbayes._data.inputs import Array, Matrix, check_count
from ggdbayes._data.table import Table

FOLDS = 10  # Each fit then sees 90% of the rows, so the elpd is little below leave-one-out's.


class Fold(NamedTuple):
    """Indices of rows."""

    train: Array
    test: Array

    @classmethod
    def without(cls, test: Array, count: int) -> "Fold":
        return cls(np.setdiff1d(np.arange(count), test), test)


class Rows(NamedTuple):
    """Every row, prepared as the training rows dictate. All fits thus have the same shapes."""

    X: Matrix
    signs: Array
    training: Array


@dataclass(frozen=True, eq=False)
class Data:
    """Checked features, not yet scaled, and their labels."""

    table: Table
    signs: Array
    standardize: bool

    def rows(self, train: Array | None = None) -> Rows:
        """Scaling, imputation and open-ended levels are learnt on `train`, by default all rows."""
        every = np.arange(len(self.signs))
        train = every if train is None else train
        steps = Preprocessor.learn(self.table, standardize=self.standardize, rows=train)
        return Rows(steps.transform(self.table), self.signs, np.isin(every, train))


def make_folds(cv: Any, data: Data, y: Any, groups: Array | None, seed: int) -> list[Fold]:
    """The folds that `cv` names: None, a number, a scikit-learn splitter, or index pairs."""
    count = len(data.signs)
    if cv is None or isinstance(cv, numbers.Number):
        units = count if groups is None else int(groups.max()) + 1
        folds = min(FOLDS, units) if cv is None else check_count("cv", cv, 2)
        if folds > units:
            kind = "rows" if groups is None else "groups"
            raise InputError(f"cv asks for {folds} folds of only {units} {kind}; ask for fewer")
        place = _deal(data.signs, groups, folds, np.random.default_rng([seed, 4]))
        return [Fold.without(np.flatnonzero(place == k), count) for k in range(folds)]
    try:
        if isinstance(cv, str):
            raise TypeError("it is text")
        if hasattr(cv, "split"):
            cv = cv.split(data.table.numbers, y, *(() if groups is None else (groups,)))
        pairs = [Fold(np.asarray(train), np.asarray(test)) for train, test in cv]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"cv gave no folds ({' '.join(str(error).split())}); give a number, a scikit-learn "
            "splitter with the groups that it needs, or (train, test) pairs of row indices"
        ) from None
    if not pairs:
        raise InputError("cv gave no folds; give at least one (train, test) pair")
    for fold in pairs:
        _check_fold(fold, count, groups)
    return pairs


def _deal(signs: Array, groups: Array | None, folds: int, rng: np.random.Generator) -> Array:
    """Each row's fold. Rows, or whole groups, are dealt round in order of their class.

    scikit-learn's stratified splitters refuse or warn where a class has fewer rows than folds.
    """
    groups = np.arange(len(signs)) if groups is None else groups
    share = np.bincount(groups, signs) / np.bincount(groups)
    order = np.lexsort((rng.random(len(share)), share))
    return np.asarray((np.argsort(order) % folds)[groups])


def _check_fold(fold: Fold, count: int, groups: Array | None) -> None:
    for part in fold:
        indices = part.ndim == 1 and part.size and part.dtype.kind in "iu"
        if not indices or part.min() < 0 or part.max() >= count or len(set(part)) < len(part):
            raise InputError(
                f"each part of a fold must list distinct row indices from 0 to {count - 1}; "
                "correct cv"
            )
    if np.isin(fold.test, fold.train).any():
        raise InputError("a fold of cv trains on a row that it also tests; keep the two apart")
    if groups is not None and np.isin(groups[fold.test], groups[fold.train]).any():
        raise InputError(
            "a fold of cv splits a group between training and testing; use a splitter that "
            "keeps groups whole, such as GroupKFold, or leave cv out"
        )
