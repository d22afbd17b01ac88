"""The size and the sparsity of typical draws from a GGD prior, and the prior on lam that follows.

The standard deviation is the wrong yardstick at small q: it comes from tails that m draws never
reach. The typical draw here has its m weights placed at the quantiles (j − ½)/m of their size.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ggdbayes._base.arrays import Array

# The typical norm is log-normal, with this median and sd of its logarithm. On standardised columns
# it is about the sd of the scores, and its 95% range, 0.2 to 57, runs from no signal to separable.
NORM_MEDIAN, NORM_SPREAD = 3.0, 1.5
RANK_RATIO = 1.03  # Neighbouring ranks within this ratio share a quantile.
CARRIED_SHARE = 0.9  # The weights that "carry" a draw hold this share of its squared norm.
LOG_QS = np.linspace(np.log(0.01), np.log(100), 185)  # Where the norm is tabulated.


def _log_squares(q: Any, features: int) -> tuple[Array, Array]:
    """ln of the squared norm in each bin of ranks, as (…, bin) at scale 1, and the bins' ends."""
    count = int(np.log(features) / np.log(RANK_RATIO)) + 2
    ends = np.unique(np.geomspace(1, features, count).round())
    starts, shape = np.append(0, ends[:-1]), 1 / np.asarray(q, dtype=float)[..., None]
    powers = special.gammainccinv(shape, (starts + ends) / 2 / features)
    return 2 * shape * np.log(np.maximum(powers, 1e-300)) + np.log(ends - starts), ends


def log_typical_norm(q: Any, features: int) -> Array:
    """ln of the Euclidean norm of the typical draw, at scale 1."""
    return np.asarray(special.logsumexp(_log_squares(q, features)[0], axis=-1) / 2)


def carrying_features(q: Any, features: int) -> Array:
    """How many of the typical draw's weights hold `CARRIED_SHARE` of its squared norm."""
    log_squares, ends = _log_squares(q, features)
    shares = special.softmax(log_squares, axis=-1).cumsum(axis=-1)
    return np.asarray(ends[np.argmax(shares >= CARRIED_SHARE, axis=-1)])


def lam_prior(q: Any, log_norm: Any) -> dist.LogNormal:
    """The prior on lam = scale^(−q), where the typical norm is scale·exp(`log_norm`)."""
    return dist.LogNormal(q * (log_norm - np.log(NORM_MEDIAN)), q * NORM_SPREAD)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class TypicalNorm:
    """`lam_prior` for a q that is inferred too. `table` holds q·`log_typical_norm` at `LOG_QS`."""

    table: Array

    @classmethod
    def of(cls, features: int) -> "TypicalNorm":
        qs = np.exp(LOG_QS)
        return cls(qs * log_typical_norm(qs, features))

    def log_norm(self, q: Any) -> jax.Array:
        """`log_typical_norm`, as compiled code can compute it."""
        place = (jnp.log(q) - LOG_QS[0]) / (LOG_QS[1] - LOG_QS[0])
        node, table = jnp.clip(place.astype(int), 0, len(LOG_QS) - 2), jnp.asarray(self.table)
        return (table[node] + (place - node) * (table[node + 1] - table[node])) / q

    def given(self, q: Any) -> dist.LogNormal:
        """The prior on lam at one q."""
        return lam_prior(q, self.log_norm(q))
