"""The package's own models, as procedures that are fitted to one fold and predict its test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from ggdbayes._data.design import Design
from ggdbayes._data.encoder import Encoder
from ggdbayes._data.folds import Fold
from ggdbayes._data.schema import Schema
from ggdbayes._model.families import family_of
from ggdbayes._model.predictor import Predictor
from ggdbayes._solver.fitting import fit_at
from ggdbayes._solver.tuning import tune
from ggdbayes._study.evaluation.held_out import Predictions


class Fitted(NamedTuple):
    """What one fold's model says of the test rows.

    Attributes
    ----------
    kept
        The names of the features that it uses, or None if it does not show them.
    fault
        Any check that it failed, as the end of the sentence "In some folds, …".
    signature
        The same for the small model that it offers in its place, if any.
    """

    predictions: Predictions
    kept: Sequence[str] | None = None
    fault: str = ""
    signature: "Fitted | None" = None


class Model(Protocol):
    """A whole procedure, from training rows to predictions."""

    @property
    def name(self) -> str:
        """A phrase that names it in a sentence."""

    def notes(self, design: Design) -> list[str]:
        """What a user should know of how it treats these data."""
        return []

    def candidates(self, design: Design) -> Sequence[str]:
        """The names among which it chooses the features that it keeps."""
        return design.encoder.feature_names

    def fit_fold(self, design: Design, fold: Fold, seed: int) -> Fitted:
        """Learn from the fold's training rows alone. Every row is encoded as learnt on those."""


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

    def fit_fold(self, design: Design, fold: Fold, seed: int) -> Fitted:
        train, lam = design.take(fold.train), self.lam
        if lam is None:
            lam = tune(train, [self.q], fit_intercept=self.fit_intercept, seed=seed).lam
        fit = fit_at(train, self.q, lam, fit_intercept=self.fit_intercept)
        kept = [fit.feature_names[j] for j in np.flatnonzero(fit.coef)]
        fault = "" if fit.converged else "the solver did not converge"
        return Fitted(predictions_on(design, fold, fit.predictor), kept, fault)


@dataclass(frozen=True)
class Select(Model):
    """The posterior of `select`, and its signature."""

    fit_intercept: bool
    kernel: str = "auto"

    @property
    def name(self) -> str:
        return "the posterior of select"

    def candidates(self, design: Design) -> Sequence[str]:
        return design.table.schema.names

    def fit_fold(self, design: Design, fold: Fold, seed: int) -> Fitted:
        from ggdbayes._study.selection.api import select_on_fold  # Importing JAX is slow.

        found = select_on_fold(
            design, fold, fit_intercept=self.fit_intercept, seed=seed, kernel=self.kernel
        )
        signature = found.signature()
        posterior, small = (predictions_on(design, fold, m.predictor) for m in (found, signature))
        fault = "" if found.reliable else "the chains failed their checks"
        return Fitted(posterior, found.features, fault, Fitted(small, signature.features, fault))


def predictions_on(design: Design, fold: Fold, predictor: Predictor) -> Predictions:
    """What a predictor says of the fold's test rows, which the design has already encoded."""
    as_given = replace(predictor, encoder=Encoder.identity(Schema(design.X.shape[1])))
    scores = as_given.decision_function(design.X[fold.test])
    probabilities = family_of(design).predict(scores)
    return Predictions(probabilities.argmax(axis=1), scores, probabilities)
