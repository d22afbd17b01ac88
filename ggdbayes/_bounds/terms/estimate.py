"""What the results of `gibbs_error` and `kl` share."""

from dataclasses import dataclass

import numpy as np

from ggdbayes._base.results import Result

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
