"""From how sure an effect's sign is to the probability that the effect is there at all.

An effect's sureness is s = |P(w > 0) − P(w < 0)|. Where the posterior is sparse, a weight is either
too small to have a sign or large enough to have a sure one, and s is its inclusion probability.
Where many features matter, the prior has no mass left near zero. The s of a feature that does
nothing is then about uniform, like one minus a p-value, and one in ten would reach 0.9.

In that case the posterior is about normal, with its mean z = Φ⁻¹((1 + s)/2) standard deviations
from zero. By the Savage-Dickey ratio, the Bayes factor for a weight of exactly zero is exp(−z²/2)
times what it is at z = 0. Efron's (2004) zero assumption, that features at z = 0 do nothing, makes
exp(−z²/2) the local false discovery rate. The probability moves from s to one minus that rate as
the typical feature's sureness rises from 0 to the uniform's.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array


class Background(NamedTuple):
    """How sure the typical feature's sign is: `density` is 0 if sparse, and 1 if uniform."""

    density: float

    @classmethod
    def of(cls, sureness: Array, tests: Array) -> "Background":
        """From each feature's greatest sureness among so many `tests`."""
        return cls(min(2 * float(np.median(sureness**tests)), 1.0) if len(sureness) else 0.0)

    def probability(self, sureness: Array, tests: Array | float = 1) -> Array:
        """That of a variable, given the greatest sureness among its `tests` effects.

        The greatest of several uniforms is uniform again once raised to their number.
        """
        dense = -np.expm1(-(special.erfinv(np.minimum(sureness, 1) ** tests) ** 2))
        return np.asarray(sureness + self.density * (dense - sureness))

    def expected_false(self, sureness: Array, tests: Array, threshold: float) -> float:
        probabilities = self.probability(sureness, tests)
        return float((1 - probabilities[probabilities >= threshold]).sum())
