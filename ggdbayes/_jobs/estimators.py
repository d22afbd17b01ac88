"""The solver as scikit-learn classifiers."""

import numbers
import warnings
from typing import Any, Self, TypeAlias

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ggdbayes._base.errors import InputError
from ggdbayes._data.inputs import (
    Array,
    Matrix,
    check_count,
    check_labels,
    check_seed,
    check_weights,
)
from ggdbayes._model.likelihood import class_probabilities, log_loss
from ggdbayes._show.progress import track
from ggdbayes._solver.api import (
    LAM_RATIO,
    MAX_ITER,
    TOL,
    check_lams,
    check_q,
    fit_map,
    fit_path,
    lam_shares,
)
from ggdbayes._solver.results import MapFit

QS = (0.25, 0.5, 1.0)  # From nearly best-subset selection to the lasso.
N_LAMS = 20  # Steps of about 30%, finer than a few folds can tell apart.
FOLDS = 5

Fold: TypeAlias = tuple[Array, Array]


class _LqClassifier(ClassifierMixin, BaseEstimator):
    """What both estimators share: input checks, fitted attributes and predictions."""

    class_weight: Any
    fit_intercept: bool
    penalty_weights: Any
    max_iter: int
    tol: float

    def decision_function(self, X: Any) -> Array:
        """The log odds of ``classes_[1]`` for each row of X."""
        check_is_fitted(self)
        return self._validate(X, reset=False) @ self.coef_[0] + self.intercept_[0]

    def predict(self, X: Any) -> Array:
        """The likelier label for each row of X; ``classes_[0]`` in a tie."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of ``classes_``, as (row, class)."""
        return class_probabilities(self.decision_function(X))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, finite even where that underflows."""
        return -log_loss(np.outer(self.decision_function(X), [-1, 1]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    def _validate(self, *data: Any, reset: bool) -> Any:
        try:
            return validate_data(self, *data, accept_sparse="csr", dtype=np.float64, reset=reset)
        except ValueError as error:
            # scikit-learn's checks, and code written for its estimators, match this exact text.
            raise InputError(str(error)) from None

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Array, Array]:
        """X, y, and each row's sample weight times the weight of its class."""
        X, y = self._validate(X, y, reset=True)
        if len(found := set(y.tolist())) > 2:
            check_classification_targets(y)
            raise InputError(
                f"Only binary classification is supported, but y has {len(found)} classes; "
                "wrap the estimator in OneVsRestClassifier"
            )
        signs, classes = check_labels(y, X.shape[0])
        weights = check_weights("sample_weight", sample_weight, len(y), "row")
        labels = (signs > 0).astype(int)
        if self.class_weight == "balanced":  # By weight, which scikit-learn 1.6 does not do.
            totals = np.bincount(labels, weights)
            factors = totals.mean() / np.where(totals > 0, totals, 1.0)
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=y)
        return X, y, weights * check_weights("class_weight", factors, 2, "class")[labels]

    def _solver_options(self, weights: Array) -> dict[str, Any]:
        return {
            "sample_weight": weights,
            "fit_intercept": self.fit_intercept,
            "penalty_weights": self.penalty_weights,
            "max_iter": self.max_iter,
            "tol": self.tol,
        }

    def _adopt(self, fit: MapFit) -> Self:
        self.classes_ = fit.classes
        self.coef_ = fit.coef[None, :].copy()
        self.intercept_ = np.array([fit.intercept])
        self.objective_ = fit.objective
        self.converged_ = fit.converged
        self.n_iter_ = fit.n_iter
        return self


class LqLogisticRegression(_LqClassifier):
    """Two-class logistic regression with an Lq penalty, fitted by `fit_map`.

    Minimises Σ_i s_i·ln(1 + exp(−y_i·(w·x_i + b))) + lam·Σ_j |w_j|^q, where s_i is the row's
    sample weight times its class weight. For q < 1 the result is a local minimum. X is used as
    given, so put a scaler before it in a pipeline. In ``SelectFromModel``, pass
    ``threshold=numpy.finfo(float).tiny`` to keep every feature whose weight is not zero.

    Args:
        q: The exponent, in (0, 2]. Up to 1 it gives exact zeros.
        lam: The penalty's strength, above 0. At q = 1 it is 1/C of ``LogisticRegression``.
        fit_intercept: Whether to fit an unpenalised intercept.
        class_weight: None, "balanced", or a dict from label to weight.
        warm_start: Whether `fit` starts from the weights of the previous `fit`.
        penalty_weights, max_iter, tol: As in `fit_map`.

    Attributes:
        coef_: The weights, with shape (1, features).
        intercept_: The intercept, with shape (1,).
        classes_: The two labels, sorted.
        objective_, converged_, n_iter_: As in `MapFit`.
        n_features_in_, feature_names_in_: As everywhere in scikit-learn.
    """

    def __init__(
        self,
        q: float = 0.5,
        lam: float = 1.0,
        fit_intercept: bool = True,
        *,
        class_weight: Any = None,
        penalty_weights: Any = None,
        warm_start: bool = False,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
    ) -> None:
        self.q = q
        self.lam = lam
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.penalty_weights = penalty_weights
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X and two-class y, with an optional weight for each row."""
        X, y, weights = self._training_data(X, y, sample_weight)
        start = self.coef_[0] if self.warm_start and hasattr(self, "coef_") else None
        options = self._solver_options(weights)
        return self._adopt(fit_map(X, y, q=self.q, lam=self.lam, warm_start=start, **options))


class LqLogisticRegressionCV(_LqClassifier):
    """`LqLogisticRegression` with q and lam chosen by cross-validation.

    For each q, `fit_path` runs on each fold's training rows. The (q, lam) with the best mean
    score is then fitted on all rows by `fit_map`; a tie goes to the earlier q and the greater lam.

    Args:
        qs: The exponents to try, or just one.
        lams: The strengths to try. By default each q gets its own grid from `fit_path`.
        n_lams, lam_ratio: The length of that grid, and its last lam over its first.
        cv: A number of folds, or a scikit-learn splitter or list of (train, test) indices. A
            number gives shuffled, stratified folds, and is lowered to the size of the smaller
            class. With one row in a class nothing can be scored: the first q and the greatest
            lam are kept, with a warning.
        scoring: A scikit-learn scorer or its name. By default, minus the mean log loss, which
            is defined even for a fold that holds one class. Scores use sample and class weights.
        n_jobs: How many paths joblib runs at once, on whichever backend is active.
        seed: Fixes the folds when `cv` is a number.
        progress: Whether to show progress on standard error when the work is long.
        fit_intercept, class_weight, penalty_weights, max_iter, tol: As in `LqLogisticRegression`.

    Attributes:
        q_, lam_: The chosen values.
        best_score_: Their mean score. Being the best of many, it flatters the model.
        qs_, lams_: What was tried, with shapes (q,) and (q, lam).
        scores_: The scores, as (q, lam, fold).
        coef_, intercept_, classes_, objective_, converged_, n_iter_: As in `LqLogisticRegression`.
    """

    def __init__(
        self,
        qs: Any = QS,
        lams: Any = None,
        fit_intercept: bool = True,
        *,
        n_lams: int = N_LAMS,
        lam_ratio: float = LAM_RATIO,
        cv: Any = FOLDS,
        scoring: Any = None,
        class_weight: Any = None,
        penalty_weights: Any = None,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        n_jobs: int | None = None,
        seed: int = 0,
        progress: bool = True,
    ) -> None:
        self.qs = qs
        self.lams = lams
        self.fit_intercept = fit_intercept
        self.n_lams = n_lams
        self.lam_ratio = lam_ratio
        self.cv = cv
        self.scoring = scoring
        self.class_weight = class_weight
        self.penalty_weights = penalty_weights
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.seed = seed
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose q and lam, and fit on all rows. `groups` goes to the splitter in `cv`."""
        X, y, weights = self._training_data(X, y, sample_weight)
        qs = np.array([check_q(q) for q in np.atleast_1d(self.qs)])
        if not len(qs):
            raise InputError("qs is empty; give one or more exponents in (0, 2]")
        lams = np.array([self._grid(X, y, weights, q) for q in qs])
        folds = self._folds(X, y, weights, groups)
        if folds:
            scores = self._cross_validate(X, y, weights, qs, lams, folds)
            means = scores.mean(axis=2)
            if np.isnan(means).all():
                raise InputError("scoring gave NaN at every q and lam; use another or fewer folds")
        else:
            warnings.warn(
                "a class has only one row, so lam cannot be cross-validated and the greatest is "
                "kept; set lam yourself, or give more rows",
                stacklevel=2,
            )
            scores, means = np.empty((*lams.shape, 0)), np.full(lams.shape, np.nan)
        row, column = divmod(int(np.nanargmax(means)) if folds else 0, lams.shape[1])
        self.qs_, self.lams_, self.scores_ = qs, lams, scores
        self.q_, self.lam_ = float(qs[row]), float(lams[row, column])
        self.best_score_ = float(means[row, column])
        return self._adopt(fit_map(X, y, q=self.q_, lam=self.lam_, **self._solver_options(weights)))

    def _grid(self, X: Matrix, y: Array, weights: Array, q: float) -> Array:
        if self.lams is not None:
            return check_lams(np.atleast_1d(self.lams))
        first = fit_path(X, y, q=q, n_lams=1, **self._solver_options(weights))
        return first.lams[0] * lam_shares(q, self.n_lams, self.lam_ratio)

    def _folds(self, X: Matrix, y: Array, weights: Array, groups: Any) -> list[Fold]:
        if self.cv is not None and not isinstance(self.cv, numbers.Number):
            folds = list(check_cv(self.cv).split(X, y, groups))
            if not folds or any(
                len(np.unique(y[train][weights[train] > 0])) < 2 or not weights[test].any()
                for train, test in folds
            ):
                raise InputError(
                    "cv must give folds that each train on both classes and test on some row; "
                    "give a number of folds or a stratified splitter"
                )
            return folds
        if groups is not None:
            raise InputError("groups needs a splitter that uses them; give cv=GroupKFold()")
        rows = weights.nonzero()[0]
        _, labels, sizes = np.unique(y[rows], return_inverse=True, return_counts=True)
        count = min(check_count("cv", FOLDS if self.cv is None else self.cv, 2), sizes.min())
        if count < 2:
            return []
        splitter = StratifiedKFold(count, shuffle=True, random_state=check_seed(self.seed))
        return [(rows[train], rows[test]) for train, test in splitter.split(rows, labels)]

    def _cross_validate(
        self, X: Matrix, y: Array, weights: Array, qs: Array, lams: Array, folds: list[Fold]
    ) -> Array:
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)
        options = self._solver_options(weights)
        tasks = [
            delayed(_score_path)(X, y, fold, scorer, q=q, lams=grid, **options)
            for q, grid in zip(qs, lams, strict=True)
            for fold in folds
        ]
        try:
            parallel = Parallel(self.n_jobs, return_as="generator")
        except ValueError:  # The backend cannot hand over results as they come.
            parallel = Parallel(self.n_jobs)
        scores = []
        with track("Cross-validation", len(tasks), show=self.progress) as advance:
            for row in parallel(tasks):
                scores.append(row)
                advance(1)
        return np.reshape(scores, (len(qs), len(folds), -1)).transpose(0, 2, 1)


def _score_path(
    X: Matrix, y: Array, fold: Fold, scorer: Any, *, sample_weight: Array, **options: Any
) -> Array:
    """The test score at each lam of a path fitted on one fold's training rows."""
    train, test = fold
    path = fit_path(
        X[train], y[train], sample_weight=sample_weight[train], progress=False, **options
    )
    X, y, weights = X[test], y[test], sample_weight[test]
    if scorer is None:
        signs = np.where(y == path.classes[1], 1.0, -1.0)
        margins = signs[:, None] * (X @ path.coef.T + path.intercept)
        return -np.average(log_loss(margins), axis=0, weights=weights)
    extra = {"sample_weight": weights} if np.ptp(weights) else {}
    models = (LqLogisticRegression(fit.q, fit.lam)._adopt(fit) for fit in path)
    return np.array([scorer(model, X, y, **extra) for model in models])
