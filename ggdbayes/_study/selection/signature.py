"""A small model that stands in for the posterior."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.results import Result, json_values
from ggdbayes._data.cells import counted
from ggdbayes._data.encoder import Encoder
from ggdbayes._model.predictor import Predictor
from ggdbayes._model.selected import Projection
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
    classes : array of the two labels
        A positive weight favours ``classes[1]``.
    caveats : tuple of str
        What to know before relying on it.
    projection, encoder, covariate_columns
        For the package's own use.
    """

    size: int
    classes: Array
    caveats: tuple[str, ...]
    projection: Projection
    encoder: Encoder
    covariate_columns: tuple[int, ...]

    @property
    def features(self) -> list[str]:
        """The features' names, in the order in which they were added."""
        return [self.encoder.feature_names[j] for j in self.projection.columns[: self.size]]

    @property
    def coef(self) -> Array:
        """A weight for each encoded column, zero outside the features and the covariates."""
        coef = np.zeros(len(self.encoder.feature_names))
        columns = [*self.covariate_columns, *self.projection.columns]
        coef[columns] = self.projection.weights[self.size, 1:]
        return coef

    @property
    def intercept(self) -> float:
        """The score of a row whose encoded columns are all zero."""
        return float(self.projection.weights[self.size, 0])

    @property
    def predictor(self) -> Predictor:
        """The model as a classifier. For the package's own use."""
        return Predictor(self.encoder, self.coef, self.intercept, self.classes)

    @property
    def path(self) -> "pd.DataFrame":
        """For each size from 0: the feature added, and the model's fit to the rows it was made on.

        "divergence" is the mean KL divergence from the posterior's predictions, in nats a row.
        "explained" is the share of it gone since size 0, and "gain" is the last feature's part.
        """
        import pandas as pd

        projection, shares = self.projection, explained(self.projection.divergences)
        columns = {
            "feature": ["", *(self.encoder.feature_names[j] for j in projection.columns)],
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

        kept = len(self.covariate_columns)
        columns = [*self.covariate_columns, *self.projection.columns[: self.size]]
        weights, steps = self.coef[columns], self.path.iloc[1 : self.size + 1]
        table = {
            "weight": weights,
            "favours": self.classes[(weights > 0).astype(int)],
            **{c: np.append(np.full(kept, np.nan), steps[c]) for c in ("gain", "explained")},
        }
        names = [self.encoder.feature_names[j] for j in columns]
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
        kept = " and the covariates" if self.covariate_columns else ""
        share = explained(self.projection.divergences)[self.size]
        return (
            f"A signature of {counted(self.size, 'feature')}{kept}, which explains "
            f"{share:.0%} of what the features add to the "
            f"posterior's predictions. Weights are log odds of {self.classes.tolist()[1]!r} "
            f"{self.encoder.units}, and the intercept is {self.intercept:.3g}.\n"
            + "\n".join(self.caveats)
        )
