"""The results of `gibbs_error` and `kl`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.results import Result

if TYPE_CHECKING:
    import pandas as pd

ERROR_METHODS = {"exact": "exact", "clt": "by eq. (3), an approximation", "sampled": "sampled"}
KL_METHODS = {"exact": "exact", "bound": "by eq. (4), an upper bound", "sampled": "sampled"}
DRAWS = 10_000  # Pins an error rate to about ±0.01, in a second for 2000 features.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate(Result):
    """One term of the bound, by one method.

    Attributes
    ----------
    value, method
        The number, and how it was computed.
    numerical_error
        A cautious estimate of the absolute error from quadrature and rounding. It leaves out
        the error of an approximation and of sampling. Under JAX's tracing it is unknown, and NaN.
    lower, upper, standard_error, draws, delta
        If sampled: an interval of level 1 − delta, and the Monte Carlo standard error of
        `value`. Otherwise None.
    """

    value: float
    method: str
    numerical_error: float = 0.0
    lower: float | None = None
    upper: float | None = None
    standard_error: float | None = None
    draws: int | None = None
    delta: float | None = None

    def __float__(self) -> float:
        return float(self.value)

    def _sentence(self, subject: str, methods: dict[str, str], interval_kind: str) -> str:
        if not isinstance(self.value, float):  # It came through JAX, and may be a batch.
            with np.printoptions(precision=6, threshold=6):
                return f"{subject}: {self.value} ({methods[self.method]}, in JAX's precision)."
        text = f"{subject}: {self.value:.6g} ({methods[self.method]}"
        if self.delta is not None:
            text += (
                f"; {self.draws} draws; {interval_kind} {100 * (1 - self.delta):g}% interval "
                f"{self.lower:.4g} to {self.upper:.4g}"
            )
        elif self.method == "exact":
            text += f", to within {self.numerical_error:.1g}"
        return text + ")."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GibbsError(Estimate):
    """The result of `gibbs_error`: an `Estimate` whose `value` is the mean of `per_row`."""

    per_row: Array

    def _headline(self) -> str:
        interval = "approximate" if self.method == "draws" else "rigorous"
        methods = ERROR_METHODS | {"draws": "of the given draws"}
        return self._sentence("Gibbs error, averaged over the rows", methods, interval)

    def to_frame(self) -> "pd.DataFrame":
        """Each row's probability of being misclassified."""
        import pandas as pd

        return pd.DataFrame({"row": np.arange(len(self.per_row)), "error": self.per_row})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Divergence(Estimate):
    """The result of `kl`: an `Estimate` whose `value` is the sum of `per_coordinate`, in nats."""

    per_coordinate: Array

    def _headline(self) -> str:
        return self._sentence("KL in nats, summed over the coordinates", KL_METHODS, "approximate")

    def to_frame(self) -> "pd.DataFrame":
        """Each coordinate's share of the KL."""
        import pandas as pd

        shares = self.per_coordinate.ravel()
        return pd.DataFrame({"coordinate": np.arange(len(shares)), "kl": shares})
