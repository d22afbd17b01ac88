"""The models that can be evaluated. Each is fitted to one fold, and predicts its test rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._data.design import Design
from ggdbayes._data.folds import smaller_class, stratified_folds
from ggdbayes._solver.fitting import fit_at
from ggdbayes._solver.tuning import FOLDS, tune


class Fitted(NamedTuple):
    """What one fold's model says of the test rows, and the features that it kept.

    `probabilities` and `kept` are None if the model does not give them. `fault` completes the
    sentence "In some folds, …".
    """

    scores: Array
    probabilities: Array | None
    predicted: Array
    kept: list[str] | None
    fault: str = ""


class Model(Protocol):
    """A whole procedure, from training rows to predictions."""

    @property
    def name(self) -> str:
        """A phrase that names it in a sentence."""

    def notes(self, design: Design) -> list[str]:
        """What a user should know of how it treats these data."""
        return []

    def fit_fold(self, train: Design, test: Design, seed: int, progress: bool) -> Fitted:
        """Learn from `train` alone. Both are encoded as learnt on it."""


@dataclass(frozen=True)
class Map(Model):
    """The MAP estimate. Without `lam`, each fold chooses its own by cross-validation."""

    q: float
    lam: float | None
    fit_intercept: bool

    @property
    def name(self) -> str:
        lam = "lam tuned in each fold" if self.lam is None else f"lam = {self.lam:.3g}"
        return f"the MAP fit (q = {self.q:g}, {lam})"

    def fit_fold(self, train: Design, test: Design, seed: int, progress: bool) -> Fitted:
        lam, intercept = self.lam, self.fit_intercept
        if lam is None:
            lam = tune(train, [self.q], fit_intercept=intercept, seed=seed, progress=False).lam
        fit = fit_at(train, self.q, lam, fit_intercept=intercept)
        scores = fit.decision_function(test.table)
        kept = [fit.feature_names[j] for j in np.flatnonzero(fit.coef)]
        fault = "" if fit.converged else "the solver did not converge"
        return Fitted(scores, expit(scores), scores > 0, kept, fault)


@dataclass(frozen=True)
class Select(Model):
    """The posterior of `select`, at its defaults."""

    fit_intercept: bool

    @property
    def name(self) -> str:
        return "the posterior of select"

    def fit_fold(self, train: Design, test: Design, seed: int, progress: bool) -> Fitted:
        from ggdbayes._study.selection.api import select_features

        found = select_features(
            train, fit_intercept=self.fit_intercept, seed=seed, progress=progress
        )
        scores = found.predictor.decision_function(test.table)
        fault = "" if found.reliable else "the sampler failed its checks"
        return Fitted(scores, expit(scores), scores > 0, found.features, fault)


@dataclass(frozen=True, eq=False)
class Classifier(Model):
    """A scikit-learn classifier. It is cloned, and given encoded columns and the user's labels."""

    estimator: Any

    @property
    def name(self) -> str:
        return f"{type(_final_step(self.estimator)).__name__}"

    def notes(self, design: Design) -> list[str]:
        notes = []
        if design.covariates:
            notes.append(f"{self.name} treats the covariates like any other column.")
        if design.groups is not None and _tunes_itself(_final_step(self.estimator)):
            notes.append(f"The cv of {self.name} was replaced by folds that keep groups whole.")
        return notes

    def fit_fold(self, train: Design, test: Design, seed: int, progress: bool) -> Fitted:
        estimator, positive = self._prepared(train, seed), train.classes[1]
        try:
            estimator.fit(train.X, train.labels)
            predicted = np.asarray(estimator.predict(test.X)) == positive
            place = list(estimator.classes_).index(positive)
            scores, probabilities = predicted.astype(float), None
            if hasattr(estimator, "predict_proba"):
                scores = probabilities = estimator.predict_proba(test.X)[:, place].astype(float)
            elif hasattr(estimator, "decision_function"):
                scores = np.ravel(estimator.decision_function(test.X)) * (1 if place else -1)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} failed on a fold ({' '.join(str(error).split())}); it is given a "
                "matrix of encoded columns without names, scaled unless standardize=False"
            ) from error
        if not np.isfinite(scores).all():
            raise InputError(f"{self.name} predicted NaN or infinity on a fold; check its settings")
        kept = _kept(estimator, train.encoder.feature_names)
        return Fitted(scores, probabilities, predicted, kept)

    def _prepared(self, train: Design, seed: int) -> Any:
        """A copy whose random choices follow the seed, and whose own folds keep groups whole."""
        from sklearn.base import clone

        estimator = clone(self.estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, seed))
        if train.groups is not None and _tunes_itself(final := _final_step(estimator)):
            count = final.cv if isinstance(final.cv, int) else getattr(final.cv, "n_splits", FOLDS)
            count = min(count, smaller_class(train))
            final.set_params(cv=[tuple(fold) for fold in stratified_folds(train, count, seed)])
        return estimator


def check_model(model: Any, *, q: float, fit_intercept: bool) -> Model:
    """The model that `evaluate` is asked for."""
    if model is None or (isinstance(model, str) and model == "map"):
        return Map(q, None, fit_intercept)
    if isinstance(model, str) and model == "select":
        return Select(fit_intercept)
    from sklearn.base import is_classifier

    is_estimator = not isinstance(model, type) and hasattr(model, "__sklearn_tags__")
    if not (is_estimator and is_classifier(model)):
        raise InputError(
            f'model is {" ".join(repr(model).split())}; give "map", "select", or an instance of a '
            "scikit-learn classifier"
        )
    if any(type(part).__name__ == "FrozenEstimator" for part in _parts(model)):
        raise InputError(
            "model holds a FrozenEstimator, which is not refitted and so may have seen the test "
            "rows; give the estimator itself"
        )
    return Classifier(model)


def _parts(estimator: Any) -> list[Any]:
    return [estimator, *estimator.get_params().values()]


def _final_step(estimator: Any) -> Any:
    return _final_step(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator


def _tunes_itself(estimator: Any) -> bool:
    return "cv" in estimator.get_params(deep=False) and not isinstance(estimator.cv, str)


def _kept(estimator: Any, names: Any) -> list[str] | None:
    """The features with a non-zero weight or importance, if they can be traced through."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if hasattr(estimator, "steps"):
        for _, step in estimator.steps[:-1]:
            if step in (None, "passthrough"):
                continue
            if not hasattr(step, "get_feature_names_out"):
                return None
            passed = step.get_feature_names_out(np.asarray(names, object))
            if not set(passed) <= set(names):  # It makes features of its own, as PCA does.
                return None
            names = passed
        return _kept(estimator.steps[-1][1], names)
    sizes = getattr(estimator, "coef_", getattr(estimator, "feature_importances_", None))
    if not isinstance(sizes, np.ndarray) or sizes.size != len(names):
        return None
    return [str(names[j]) for j in np.flatnonzero(sizes)]
