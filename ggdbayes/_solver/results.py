"""What the solver returns."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import preview
from ggdbayes._data.frames import column_names
from ggdbayes._data.inputs import Array, check_matrix, default_names
from ggdbayes._model.likelihood import class_probabilities
from ggdbayes._show.results import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class _Labelled(Result):
    coef: Array
    q: float
    classes: Array
    _names: tuple[str, ...] | None

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The column names of a data frame, or else x0, x1 and so on."""
        return self._names or default_names(self.coef.shape[-1])


@dataclass(frozen=True, eq=False, repr=False)
class MapFit(_Labelled):
    """The estimate of eq. (1) at one q and lam, in the units of X as it was given.

    Attributes:
        coef: One weight for each feature. For q ≤ 1, those left out are exactly zero.
        intercept: The unpenalised intercept, or 0.0 if none was fitted.
        objective: The sum of log losses plus the penalty, at these weights.
        converged: Whether the stopping rule of `fit_map` was met.
        n_iter: The Newton iterations taken, over all starts and moves.
        q, lam: The penalty's exponent and strength.
        classes: The two labels, sorted. A positive score predicts ``classes[1]``.
        feature_names: One name for each weight.
    """

    intercept: float
    objective: float
    converged: bool
    n_iter: int
    lam: float

    def decision_function(self, X: Any) -> Array:
        """The log odds of ``classes[1]`` for each row of X."""
        matrix = check_matrix(X, columns=len(self.coef))
        names = column_names(X)
        if names and self._names and names != self._names:
            raise InputError(
                f"X has the columns {preview(names)} but the fit had {preview(self._names)}; "
                "give the same columns in the same order"
            )
        return matrix @ self.coef + self.intercept

    def predict(self, X: Any) -> Array:
        """The likelier label for each row of X; ``classes[0]`` in a tie."""
        return self.classes[(self.decision_function(X) > 0).astype(int)]

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes`, as (row, class)."""
        return class_probabilities(self.decision_function(X))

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
            f"{self.objective:.6g}. Positive weights favour {preview(self.classes[1:])}."
            + ("" if self.converged else "\nThe solver did NOT converge.")
        )


@dataclass(frozen=True, eq=False, repr=False)
class MapPath(_Labelled):
    """Fits at one q along falling lam. ``path[i]`` is the `MapFit` at ``lams[i]``.

    Attributes:
        lams: The penalty strengths, largest first.
        coef: The weights, as (lam, feature).
        intercept, objective, converged, n_iter: As in `MapFit`, one for each lam.
        q, classes, feature_names: As in `MapFit`.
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
            classes=self.classes,
            _names=self._names,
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
