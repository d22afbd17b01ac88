"""`evaluate`: cross-validation in which everything is redone inside each fold."""

import numbers
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ggdbayes._base.arguments import check_count, check_seed
from ggdbayes._base.errors import ConvergenceWarning, InputError, warn
from ggdbayes._data.design import Design, check_design
from ggdbayes._data.folds import Fold, given_folds, smaller_class, stratified_folds
from ggdbayes._data.folds import cross_validate as run_folds
from ggdbayes._data.subjects import repeated_subject_notes
from ggdbayes._solver.api import check_q
from ggdbayes._solver.covariates import separation_notes
from ggdbayes._study.evaluation.intervals import inflation
from ggdbayes._study.evaluation.metrics import OutOfFold, measure
from ggdbayes._study.evaluation.models import Fitted, Model, check_model
from ggdbayes._study.evaluation.result import Evaluation

FOLDS = 5  # As in scikit-learn. Each fold tunes on five more, so this is already 30 paths or fits.
LEAST_CLASS = 3  # Every fold then trains on two rows of each class, which is enough to tune on.


def evaluate(
    X: Any,
    y: Any,
    *,
    model: Any = None,
    covariates: Any = None,
    groups: Any = None,
    positive: Any = None,
    cv: Any = None,
    q: float = 0.5,
    standardize: bool = True,
    fit_intercept: bool = True,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Evaluation:
    """Estimate how a model would do on new rows, by cross-validation.

    Encoding, the choice of lam and the fit are all redone inside each fold. So give every feature:
    choosing some by the labels beforehand makes the estimates too good.

    Parameters
    ----------
    X : data frame, array or sparse matrix of shape (rows, features)
        Raw rows, which may hold text, dates and missing values.
    y : labels of shape (rows,)
        Any two labels.
    model : "map", "select" or a scikit-learn classifier, optional
        By default the MAP estimate, with lam tuned by an inner cross-validation. "select" is the
        posterior of `select`. A classifier is cloned, and is given each fold's encoded columns as
        a matrix. With `groups`, its own `cv` is replaced by folds that keep them whole.
    covariates : list of column names or positions, optional
        Columns that stay in every model, free of the sparse penalty.
    groups : a value for each row, or the name of a column, optional
        Marks the rows of one subject. Folds keep a group whole, and it counts once in every
        measure and interval.
    positive : label, optional
        The class of the sensitivity and the probabilities. By default the greater in sort order.
    cv : int, scikit-learn splitter or iterable of (train, test) indices, optional
        By default 5 shuffled folds, balanced by class, or fewer if a class is smaller than that.
    q : float
        The exponent of the MAP's penalty.
    standardize : bool
        Whether to centre and scale dense columns, other than 0/1 ones, on each fold's own rows.
    fit_intercept : bool
        Whether "map" and "select" have an intercept.
    seed : int
        Fixes the folds, and any `random_state` of a classifier that is None.
    n_jobs : int, optional
        The number of joblib processes over which folds are spread; −1 is one a core.
    progress : bool
        Whether a long run shows progress on standard error.

    Returns
    -------
    Evaluation
        Estimates with approximate 95% intervals. For a guarantee, see `certify`. Its `table` is
        (7 measures, 3): the "value", "lower" and "upper" of the error, sensitivity, specificity,
        AUC, log loss, Brier score and calibration slope. Its `confusion` is (2, 2), and its
        out-of-fold `probabilities` are (rows,). `plots.roc` and `plots.calibration` draw it.

    Warns
    -----
    InputWarning
        If a column looks like a repeated subject's identifier and `groups` is not given, or if the
        covariates nearly separate the classes.
    ConvergenceWarning
        If the fit in some fold failed its checks.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(60, 100))
    >>> y = 4 * X[:, 7] > rng.logistic(size=60)
    >>> result = gb.evaluate(X, y, progress=False)
    >>> bool(result.table.loc["auc", "lower"] > 0.5), result.kept.index[0]
    (True, 'x7')
    """
    design = check_design(
        X, y, standardize=standardize, covariates=covariates, groups=groups, positive=positive
    )
    seed = check_seed(seed)
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of processes, or -1 for all, not {n_jobs!r}")
    procedure = check_model(model, q=check_q(q), fit_intercept=bool(fit_intercept))
    folds = check_folds(cv, design, seed)
    warnings = warn_of_study(design)
    result = cross_validate(
        design, procedure, folds, seed=seed, n_jobs=n_jobs, progress=progress, warnings=warnings
    )
    for fault in result.faults:
        warn(fault, ConvergenceWarning)
    return result


def warn_of_study(design: Design) -> tuple[str, ...]:
    """Warn of repeated subjects and of covariates that nearly separate. Return what was said."""
    notes = (*repeated_subject_notes(design), *separation_notes(design))
    for note in notes:
        warn(note)
    return notes


def too_few(design: Design) -> str | None:
    """Why the design is too small to cross-validate, if it is."""
    if (count := smaller_class(design)) >= LEAST_CLASS:
        return None
    unit = "row" if design.groups is None else "group"
    return (
        f"a class occurs in only {count} {unit}{'s' if count > 1 else ''}, and cross-validation "
        f"needs {LEAST_CLASS}"
    )


def check_folds(cv: Any, design: Design, seed: int) -> list[Fold]:
    """The folds that `cv` names. They train on both classes, and together they test both."""
    if reason := too_few(design):
        raise InputError(f"{reason}; give more of that class")
    if cv is None:
        return stratified_folds(design, min(FOLDS, smaller_class(design)), seed)
    if isinstance(cv, numbers.Number):
        count, most = check_count("cv", cv, 2), smaller_class(design)
        if count > most:
            raise InputError(
                f"cv asks for {count} folds, but a class occurs in only {most} "
                f"{'rows' if design.groups is None else 'groups'}, so some folds could not test "
                f"it; ask for at most {most}"
            )
        return stratified_folds(design, count, seed)
    folds = given_folds(cv, design)
    tested = np.concatenate([fold.test for fold in folds])
    if any(np.ptp(design.signs[fold.train]) == 0 for fold in folds):
        raise InputError("a fold of cv trains on one class only; use stratified or shuffled folds")
    if np.ptp(design.signs[tested]) == 0:
        raise InputError("the folds of cv test one class only; use stratified or shuffled folds")
    return folds


def cross_validate(
    design: Design,
    model: Model,
    folds: Sequence[Fold],
    *,
    seed: int,
    n_jobs: int | None = None,
    progress: bool = False,
    warnings: Sequence[str] = (),
) -> Evaluation:
    """`evaluate` on checked arguments. `warnings` are sentences on the data, to show with it."""
    procedure = partial(_fit_fold, model, seed, progress and n_jobs is None)
    [fits] = run_folds(design, folds, [procedure], n_jobs=n_jobs, progress=progress)
    rows = np.concatenate([fold.test for fold in folds])
    chances = [f.scores * np.nan if f.probabilities is None else f.probabilities for f in fits]
    units = np.arange(len(design)) if design.groups is None else design.groups
    trained = float(np.mean([len(np.unique(units[fold.train])) for fold in folds]))
    tested = OutOfFold(
        rows=rows,
        folds=np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds]),
        units=units[rows],
        positive=design.signs[rows] > 0,
        predicted=np.concatenate([fit.predicted for fit in fits]),
        scores=np.concatenate([fit.scores for fit in fits]),
        probabilities=np.concatenate(chances),
        inflation=inflation(len(np.unique(units[rows])), trained),
    )
    notes = model.notes(design)
    faults = Counter(fit.fault for fit in fits if fit.fault)
    return Evaluation(
        table=measure(tested),
        kept=_kept(design, fits),
        model=model.name,
        classes=design.classes,
        covariates=design.covariates,
        n_rows=len(design),
        n_groups=None if design.groups is None else int(design.groups.max()) + 1,
        seed=seed,
        faults=tuple(
            f"In {count} of the {len(folds)} folds {fault}, so these estimates may be off."
            for fault, count in faults.items()
        ),
        _tested=tested,
        _warnings=tuple(warnings),
        _remarks=tuple(notes),
    )


def _fit_fold(model: Model, seed: int, progress: bool, design: Design, fold: Fold) -> Fitted:
    return model.fit_fold(design.take(fold.train), design.take(fold.test), seed, progress)


def _kept(design: Design, fits: Sequence[Fitted]) -> pd.Series | None:
    """The share of the folds that kept each feature, the most often kept first."""
    if any(fit.kept is None for fit in fits):
        return None
    counts = Counter(name for fit in fits for name in fit.kept or ())
    names = np.delete(np.array(design.encoder.feature_names, object), design.covariate_columns)
    shares = [counts[name] / len(fits) for name in names]
    kept = pd.Series(shares, pd.Index(names, name="feature"), float, name="kept")
    return kept.sort_values(ascending=False, kind="stable")
