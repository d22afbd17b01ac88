"""What the draws of q say of the signal: whether a few features carry it, or many."""

from dataclasses import dataclass

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._model.typical_norm import carrying_features
from ggdbayes._study.selection.odds import INTERVAL

SPARSE_Q = 0.2  # The default prior's median, so it gives sparse and spread out even odds.
DECISIVE = 0.9  # The probability at which the signal is called one or the other.


@dataclass(frozen=True, eq=False)
class Sparsity:
    """Summaries of the draws of q, or of its fixed value."""

    q: Array | float

    @property
    def probability(self) -> float:
        return float(np.mean(self.q < SPARSE_Q))

    @property
    def verdict(self) -> str:
        if self.probability >= DECISIVE:
            return "sparse"
        return "spread out" if 1 - self.probability >= DECISIVE else "undecided"

    @property
    def quantiles(self) -> Array:
        """The interval's lower end, the median and the upper end."""
        return np.quantile(self.q, [INTERVAL[0], 0.5, INTERVAL[1]])

    def describe(self, features: int) -> str:
        """The verdict and its grounds in words, for a model of this many features."""
        low, median, high = self.quantiles
        few, many = carrying_features(np.array([low, high]), features)
        span = f"{few:,.0f}" if few == many else f"{few:,.0f} to {many:,.0f}"
        found = {
            "sparse": "The signal is sparse",
            "spread out": "The signal is spread out",
            "undecided": "The data do not say whether the signal is sparse or spread out",
        }[self.verdict]
        return (
            f"{found}: q is about {median:.2g} (90% interval {low:.2g} to {high:.2g}), at which "
            f"about {span} of the features would carry most of it. The probability that q is "
            f"below {SPARSE_Q:g} is {self.probability:.2f}; {DECISIVE:g} or more counts as "
            f"sparse, and {1 - DECISIVE:.1g} or less as spread out."
        )
