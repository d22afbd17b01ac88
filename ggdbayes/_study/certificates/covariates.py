"""How a GGD prior lets covariates in without charging for their choice.

Saved certificates are verified against this rule, so changing it needs a new format version.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._study.certificates.split import Split


def widening(split: Split, q: float) -> Array:
    """For each weight, ln of its prior's scale over the common one: 0 but for covariates.

    Together the covariates are a priori as large as all the other features together, so they
    need no luck to stand out from them. The ratio depends on q and the numbers of columns alone.
    """
    columns, result = split.covariates, np.zeros(split.n_features + split.fit_intercept)
    if 0 < len(columns) < (others := split.n_features - len(columns)):
        result[columns] = _log_norm(q, others) - _log_norm(q, len(columns))
    return result


@lru_cache(maxsize=64)
def _log_norm(q: float, count: int) -> float:
    """ln of the norm of `count` weights of scale 1, placed at the quantiles (j − ½)/count."""
    powers = special.gammainccinv(1 / q, (np.arange(count) + 0.5) / count)
    return float(special.logsumexp(2 / q * np.log(powers)) / 2)
