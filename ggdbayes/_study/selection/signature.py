"""A small model that stands in for the posterior."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.results import Result, json_values
from ggdbayes._data.cells import counted
from ggdbayes._model.predictor import Predictor
from ggdbayes._model.selected import Projection
from ggdbayes._study.selection.odds import units_of
from ggdbayes._study.selection.projection import explained

if TYPE_CHECKING:
    import pandas as pd

CAVEAT = (
    "Its features and weights were chosen on these rows, so its fit to them is no estimate of its "
    "error on new ones."
)


@dataclass(frozen=True, eq=False, repr=False)
class Signature(Result):
    """A logistic regression on a few features, as `Selection.signature` returns it.

    Attributes
    ----------
    size : int
        The number of features, covariates apart.
    caveats : tuple of str
        What to know before relying on it.
    predictor
        The model as a classifier of raw rows, which needs only the columns that it uses.
    """

    size: int
    caveats: tuple[str, ...]
    predictor: Predictor
    _projection: Projection
    _covariates: tuple[int, ...]

    @classmethod
    def of(
        cls,
        whole: Predictor,
        projection: Projection,
        covariates: tuple[int, ...],
        size: int,
        caveats: list[str],
    ) -> "Signature":
        """The model of some size along the projection of the posterior `whole`."""
        coef = np.zeros(len(whole.encoder.feature_names))
        coef[[*covariates, *projection.columns]] = projection.weights[size, 1:]
        predictor = replace(whole, weights=coef, intercept=float(projection.weights[size, 0]))
        return cls(size, (CAVEAT, *caveats), predictor, projection, covariates)

    @property
    def classes(self) -> Array:
        """The labels in sort order, which is that of the columns of `predict_proba`."""
        return np.sort(self.predictor.classes)

    @property
    def positive(self) -> Any:
        """The label that a positive weight favours."""
        return self.predictor.classes.tolist()[1]

    @property
    def features(self) -> list[str]:
        """The names of its encoded columns, in the order in which they were added."""
        return [
            self.predictor.encoder.feature_names[j] for j in self._projection.columns[: self.size]
        ]

    @property
    def coef(self) -> Array:
        """A weight for each encoded column, zero outside the features and the covariates."""
        return np.array(self.predictor.weights)

    @property
    def intercept(self) -> float:
        """The score of a row whose encoded columns are all zero."""
        return float(self.predictor.intercept)

    @property
    def path(self) -> "pd.DataFrame":
        """For each size from 0: the feature added, and the model's fit to the rows it was made on.

        "divergence" is the mean KL divergence from the posterior's predictions, in nats a row.
        "explained" is the share of it gone since size 0, and "gain" is the last feature's part.
        """
        import pandas as pd

        projection, shares = self._projection, explained(self._projection.divergences)
        columns = {
            "feature": ["", *(self.predictor.encoder.feature_names[j] for j in projection.columns)],
            "gain": np.diff(shares, prepend=shares[0]),
            "explained": shares,
            "divergence": projection.divergences,
            "training_error": projection.errors,
        }
        return pd.DataFrame(columns, index=pd.Index(np.arange(len(shares)), name="size"))

    def predict_proba(self, X: Any) -> Array:
        """Probabilities for raw rows, as (row, 2), with the classes in sort order."""
        return self.predictor.predict_proba(X)

    def predict(self, X: Any) -> Array:
        """The more probable label for each raw row."""
        return self.predictor.predict(X)

    def to_frame(self) -> "pd.DataFrame":
        """The covariates and then the features: each one's weight, and what adding it bought."""
        import pandas as pd

        kept = len(self._covariates)
        columns = [*self._covariates, *self._projection.columns[: self.size]]
        weights, steps = self.coef[columns], self.path.iloc[1 : self.size + 1]
        table = {
            "weight": weights,
            "favours": self.predictor.classes[(weights > 0).astype(int)],
            **{c: np.append(np.full(kept, np.nan), steps[c]) for c in ("gain", "explained")},
        }
        names = [self.predictor.encoder.feature_names[j] for j in columns]
        return pd.DataFrame(table, index=pd.Index(names, name="feature"))

    def to_dict(self) -> dict[str, Any]:
        """The model and its path as plain JSON values."""
        content = {
            "size": self.size,
            "features": self.features,
            "intercept": self.intercept,
            "weights": self.to_frame().reset_index().to_dict("records"),
            "path": self.path.reset_index().to_dict("records"),
            "caveats": self.caveats,
        }
        return dict(json_values(content))

    def _headline(self) -> str:
        kept = " and the covariates" if self._covariates else ""
        used = [*self._covariates, *self._projection.columns[: self.size]]
        units = units_of(self.predictor.encoder, used)
        share = explained(self._projection.divergences)[self.size]
        return (
            f"A signature of {counted(self.size, 'feature')}{kept}, which explains "
            f"{share:.0%} of what the features add to the "
            f"posterior's predictions. Weights are log odds of {self.positive!r} "
            f"{units}, and the intercept is {self.intercept:.3g}.\n" + "\n".join(self.caveats)
        )
