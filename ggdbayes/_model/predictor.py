"""From users' rows to scores, probabilities and labels. Every result predicts through this."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError
from ggdbayes._base.memory import blocks
from ggdbayes._data.encoder import Encoder
from ggdbayes._model.families import Family
from ggdbayes._model.families.binomial import Binomial
from ggdbayes._model.weights import Weights, products

WORK_ARRAYS = 4  # About how many arrays the size of a block of scores a caller holds at once.


def linear_scores(X: Matrix, weights: Array | Weights, intercept: Array | float) -> Array:
    """X·weights + intercept on encoded rows, as (…, row) for weights of shape (…, feature)."""
    scores = products(X, weights) if isinstance(weights, np.ndarray) else weights.scores(X)
    return np.asarray(scores + np.asarray(intercept)[..., None])


def score_blocks(
    X: Matrix, weights: Weights, intercept: Array | float
) -> Iterator[tuple[slice, Array]]:
    """`linear_scores` for one block of each chain's draws at a time, as (chain, draw, row)."""
    chains, draws, _ = weights.shape
    intercepts = np.broadcast_to(intercept, (chains, draws))
    for part in blocks(draws, WORK_ARRAYS * chains * X.shape[0]):
        yield part, linear_scores(X, weights.part(part), intercepts[:, part])


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear model of raw rows, or draws of one.

    Attributes
    ----------
    weights
        One for each encoded column, or draws of those. A single model needs only the columns
        that it uses.
    intercept
        One number, or one for each draw.
    classes
        The negative label, then the positive one.
    family
        It turns scores into predictions.
    complete
        Whether to refuse a gap in a column that the model uses and that had none in training.
    """

    encoder: Encoder
    weights: Array | Weights
    intercept: Array | float
    classes: Array
    family: type[Family] = Binomial
    complete: bool = False

    @property
    def columns(self) -> Array | None:
        """The encoded columns that a single model uses, or None for draws, which use them all."""
        return np.flatnonzero(self.weights) if isinstance(self.weights, np.ndarray) else None

    def decision_function(self, X: Any) -> Array:
        """Each row's score, which is above 0 for the positive class. For draws, the log odds."""
        if isinstance(self.weights, np.ndarray):
            return self._over_draws(X, lambda scores: scores[0])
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
        ends, predict = [(1 - prob) / 2, (1 + prob) / 2], self.family.predict
        return self._over_draws(X, lambda scores: np.quantile(predict(scores)[..., 1], ends, 0).T)

    def _probabilities(self, X: Any) -> Array:
        return self._over_draws(X, lambda scores: self.family.predict(scores).mean(axis=0))

    def _over_draws(self, X: Any, summary: Callable[[Array], Array]) -> Array:
        """Summarise the scores, which are (draw, row), for one block of rows at a time."""
        columns, weights, parts = self.columns, self.weights, []
        matrix = self.encoder.transform(X, columns, self.complete)
        if isinstance(weights, np.ndarray):
            weights = weights[columns]
        draws = int(np.prod(weights.shape[:-1]))
        for rows in blocks(matrix.shape[0], draws):
            with np.errstate(over="ignore", invalid="ignore"):
                scores = linear_scores(matrix[rows], weights, self.intercept).reshape(draws, -1)
            if not (finite := np.isfinite(scores).all(axis=0)).all():
                raise InputError(
                    f"the score of row {rows.start + finite.argmin()} (counting from 0) overflows; "
                    "correct its values, or if the model came from a file, get a fresh copy"
                )
            parts.append(summary(scores))
        return np.concatenate(parts)
