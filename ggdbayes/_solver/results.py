"""What the solver returns."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.results import Result
from ggdbayes._base.text import preview
from ggdbayes._data.encoder import Encoder
from ggdbayes._model.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class _Labelled(Result):
    coef: Array
    q: float
    _classes: Array  # The negative label, then the positive one.
    encoder: Encoder

    @property
    def classes(self) -> Array:
        """The labels in sort order, which is that of `predict_proba`."""
        return np.sort(self._classes)

    @property
    def positive(self) -> Any:
        """The class that a positive weight favours. From `fit_map` it is the greater label."""
        return self._classes.tolist()[1]

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The column names of a data frame, or else x0, x1 and so on."""
        return self.encoder.feature_names


@dataclass(frozen=True, eq=False, repr=False)
class MapFit(_Labelled):
    """The estimate of eq. (1) at one q and lam, in the units of X as it was given.

    Attributes
    ----------
    coef
        One weight for each feature. For q ≤ 1, those left out are exactly zero.
    intercept
        The unpenalised intercept, or 0.0 if none was fitted.
    objective
        The sum of log losses plus the penalty, at these weights.
    converged
        Whether the stopping rule of `fit_map` was met.
    n_iter
        The Newton iterations taken, over all starts and moves.
    q, lam
        The penalty's exponent and strength.
    encoder, predictor
        How new rows are checked and scored, for the package's own use.
    """

    intercept: float
    objective: float
    converged: bool
    n_iter: int
    lam: float

    @property
    def predictor(self) -> Predictor:
        """The encoder, weights and classes, through which the fit predicts."""
        return Predictor(self.encoder, self.coef, self.intercept, self._classes)

    def decision_function(self, X: Any) -> Array:
        """The log odds of `positive` for each row of X."""
        return self.predictor.decision_function(X)

    def predict(self, X: Any) -> Array:
        """The likelier label for each row of X; the negative one in a tie."""
        return self.predictor.predict(X)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities as (row, class), with the classes in sort order."""
        return self.predictor.predict_proba(X)

    def to_frame(self) -> "pd.DataFrame":
        """The features with non-zero weight, largest weight first."""
        import pandas as pd

        order = np.argsort(-np.abs(self.coef), kind="stable")[: np.count_nonzero(self.coef)]
        names = self.feature_names
        return pd.DataFrame({"feature": [names[j] for j in order], "coef": self.coef[order]})

    def _headline(self) -> str:
        return (
            f"MAP fit at q = {self.q:g}, lam = {self.lam:.4g}: {np.count_nonzero(self.coef)} of "
            f"{len(self.coef)} weights non-zero, intercept {self.intercept:.4g}, objective "
            f"{self.objective:.6g}. Positive weights favour {preview([self.positive])}."
            + ("" if self.converged else "\nThe solver did NOT converge.")
        )


@dataclass(frozen=True, eq=False, repr=False)
class MapPath(_Labelled):
    """Fits at one q along falling lam. ``path[i]`` is the `MapFit` at ``lams[i]``.

    Attributes
    ----------
    lams
        The penalty strengths, largest first.
    coef
        The weights, as (lam, feature).
    intercept, objective, converged, n_iter
        As in `MapFit`, one for each lam.
    q
        As in `MapFit`.
    """

    lams: Array
    intercept: Array
    objective: Array
    converged: Array
    n_iter: Array

    def __len__(self) -> int:
        return len(self.lams)

    def __getitem__(self, position: int) -> MapFit:
        i = operator.index(position)
        return MapFit(
            coef=self.coef[i],
            intercept=float(self.intercept[i]),
            objective=float(self.objective[i]),
            converged=bool(self.converged[i]),
            n_iter=int(self.n_iter[i]),
            q=self.q,
            lam=float(self.lams[i]),
            _classes=self._classes,
            encoder=self.encoder,
        )

    def __iter__(self) -> Iterator[MapFit]:
        return (self[i] for i in range(len(self)))

    def to_frame(self) -> "pd.DataFrame":
        """One row for each lam."""
        import pandas as pd

        return pd.DataFrame(
            {
                "lam": self.lams,
                "features": np.count_nonzero(self.coef, axis=1),
                "intercept": self.intercept,
                "objective": self.objective,
                "converged": self.converged,
            }
        )

    def _headline(self) -> str:
        failed = np.count_nonzero(~self.converged)
        return f"Path of {len(self)} MAP fits at q = {self.q:g}." + (
            f" {failed} did NOT converge." if failed else ""
        )
