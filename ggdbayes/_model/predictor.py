"""From users' rows to scores, probabilities and labels. Every result predicts through this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError
from ggdbayes._base.memory import blocks
from ggdbayes._data.encoder import Encoder
from ggdbayes._data.matrices import used_columns
from ggdbayes._model.families.binomial import class_probabilities
from ggdbayes._model.padded_draws import PaddedDraws


def reached(X: Matrix, coef: Array) -> tuple[Matrix, Array]:
    """X and the weights, without the columns of `PaddedDraws` that are empty in these rows too."""
    if not isinstance(coef, PaddedDraws):
        return X, coef
    if coef.fill is None:
        return X[:, coef.columns], coef.held
    columns = np.union1d(used_columns(X), coef.columns)
    return X[:, columns], coef.held if len(columns) == len(coef.columns) else coef[..., columns]


def linear_scores(X: Matrix, coef: Array, intercept: Array | float) -> Array:
    """X·coef + intercept on encoded rows, as (…, row) for weights of shape (…, feature)."""
    if coef.ndim == 1:
        return np.asarray(X @ coef + intercept)
    X, coef = reached(X, coef)
    scores = (X @ coef.reshape(-1, coef.shape[-1]).T).T.reshape(*coef.shape[:-1], -1)
    return np.asarray(scores + np.asarray(intercept)[..., None])


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear classifier, or draws of one.

    Attributes
    ----------
    coef
        Weights over the encoded columns, as (feature,), or (…, feature) for draws.
    intercept
        One number, or one for each draw.
    classes
        The negative label, then the positive one.
    """

    encoder: Encoder
    coef: Array
    intercept: Array | float
    classes: Array

    def decision_function(self, X: Any) -> Array:
        """Each row's score, whose sign gives its label. For draws, the predictive log odds."""
        if self.coef.ndim == 1:
            return self._scores(self.encoder.transform(X))
        log_probabilities = np.log(np.maximum(self._probabilities(X), np.finfo(float).tiny))
        return np.asarray(log_probabilities[:, 1] - log_probabilities[:, 0])

    def labels(self, scores: Array) -> Array:
        """The label of each score; the negative one in a tie."""
        return np.asarray(self.classes[(scores > 0).astype(int)])

    def predict(self, X: Any) -> Array:
        """The likelier label for each row."""
        return self.labels(self.decision_function(X))

    def predict_proba(self, X: Any) -> Array:
        """Probabilities as (row, class), with the classes in sort order; for draws, their mean."""
        return self._probabilities(X)[:, np.argsort(self.classes)]

    def predict_interval(self, X: Any, prob: float) -> Array:
        """Equal-tailed intervals for the positive class's probability, as (row, 2)."""
        ends = [(1 - prob) / 2, (1 + prob) / 2]
        return self._over_draws(X, lambda chances: np.quantile(chances[..., 1], ends, axis=0).T)

    def _probabilities(self, X: Any) -> Array:
        return self._over_draws(X, lambda chances: chances.mean(axis=0))

    def _over_draws(self, X: Any, summary: Callable[[Array], Array]) -> Array:
        """Summarise (draw, row, class) probabilities, for one block of rows at a time."""
        matrix, draws = self.encoder.transform(X), self.coef[..., 0].size
        parts = (self._scores(matrix[rows], rows.start) for rows in blocks(matrix.shape[0], draws))
        return np.vstack([summary(class_probabilities(s.reshape(draws, -1))) for s in parts])

    def _scores(self, X: Matrix, first_row: int = 0) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            scores = linear_scores(X, self.coef, self.intercept)
        if not np.isfinite(scores).all():
            row = first_row + np.argwhere(~np.isfinite(scores))[0, -1]
            raise InputError(
                f"the score of row {row} (counting from 0) overflows; correct its values, or if "
                "the model came from a file, get a fresh copy"
            )
        return scores
