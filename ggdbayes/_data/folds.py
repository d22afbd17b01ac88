"""Which rows each fit of a cross-validation may learn from, and which it predicts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.progress import run_jobs
from ggdbayes._data.design import Design

Outcome = TypeVar("Outcome")


class Fold(NamedTuple):
    """Indices of rows."""

    train: Array
    test: Array

    @classmethod
    def without(cls, test: Array, count: int) -> "Fold":
        """The fold that trains on all the other rows."""
        return cls(np.setdiff1d(np.arange(count), test), test)


def cross_validate(
    design: Design,
    folds: Sequence[Fold],
    procedures: Sequence[Callable[[Design, Fold], Outcome]],
    *,
    relearn: bool = True,
    n_jobs: int | None = None,
    progress: bool = False,
    label: str = "Cross-validation",
) -> list[list[Outcome]]:
    """What each procedure gives on each fold, as [procedure][fold]. They run through joblib.

    A procedure is given every row, and fits to the fold's training rows alone. With `relearn`, the
    rows are encoded with the means, scales and levels of those training rows.
    """
    tasks = [(procedure, design, fold, relearn) for procedure in procedures for fold in folds]
    outcomes = iter(run_jobs(label, _on_fold, tasks, n_jobs=n_jobs, show=progress))
    return [[next(outcomes) for _ in folds] for _ in procedures]


def _on_fold(
    procedure: Callable[[Design, Fold], Outcome], design: Design, fold: Fold, relearn: bool
) -> Outcome:
    return procedure(design.learnt_on(fold.train) if relearn else design, fold)


def deal(signs: Array, count: int, shuffled: Array, groups: Array | None = None) -> list[Fold]:
    """Stratified folds: rows, or whole groups, are dealt round in order of their class.

    `shuffled` is a random order of the rows or of the groups. Unlike scikit-learn's splitters,
    this serves a class with fewer rows than there are folds.
    """
    groups = np.arange(len(signs)) if groups is None else groups
    share = np.bincount(groups, signs) / np.bincount(groups)
    order = shuffled[np.argsort(share[shuffled], kind="stable")]
    place = (np.argsort(order) % count)[groups]
    return [Fold.without(np.flatnonzero(place == k), len(signs)) for k in range(count)]


def smaller_class(signs: Array, groups: Array | None) -> int:
    """The number of rows in the smaller class, or the fewest groups in which a class occurs."""
    groups = np.arange(len(signs)) if groups is None else groups
    return min(len(np.unique(groups[signs == sign])) for sign in (-1, 1))


def stratified_folds(design: Design, count: int, seed: int) -> list[Fold]:
    """Shuffled, stratified folds of the rows that have weight. Groups stay whole.

    There are no more folds than the `smaller_class`, and none if that is 1. So both parts of
    every fold hold both classes.
    """
    from sklearn.model_selection import StratifiedKFold

    rows = np.arange(len(design)) if design.weights is None else design.weights.nonzero()[0]
    signs, groups = design.signs[rows], design.groups
    if groups is not None:
        groups = np.unique(groups[rows], return_inverse=True)[1]
    count, positive = min(count, smaller_class(signs, groups)), signs > 0
    if count < 2:
        return []
    if groups is not None:
        shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)
        return [Fold(rows[a], rows[b]) for a, b in deal(signs, count, shuffled, groups)]
    splitter = StratifiedKFold(count, shuffle=True, random_state=seed)
    return [Fold(rows[train], rows[test]) for train, test in splitter.split(rows, positive)]


def given_folds(cv: Any, design: Design, *, strict: bool = True) -> list[Fold]:
    """The folds of a scikit-learn splitter, or of (train, test) pairs.

    Unless `strict` is off, they must be indices, and may neither test a training row nor split a
    group. scikit-learn's own estimators allow all of that.
    """
    groups = design.groups
    try:
        if isinstance(cv, str):
            raise TypeError("it is text")
        if hasattr(cv, "split"):
            cv = cv.split(
                design.table.numbers, design.labels, *([] if groups is None else [groups])
            )
        folds = [Fold(np.asarray(train), np.asarray(test)) for train, test in cv]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"cv gave no folds ({' '.join(str(error).split())}); give a number, a scikit-learn "
            "splitter with the groups that it needs, or (train, test) pairs of row indices"
        ) from None
    if not folds:
        raise InputError("cv gave no folds; give at least one (train, test) pair")
    for fold in folds if strict else ():
        _check_fold(fold, len(design), groups)
    return folds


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
