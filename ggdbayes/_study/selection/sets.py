"""Sets of correlated features that matter together, though none reaches the threshold alone.

A set is judged as one feature is, by the sign of its members' summed effect. Compare the credible
sets of SuSiE (Wang, Sarkar, Carbonetto and Stephens 2020).
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._data.matrices import dense, with_ones
from ggdbayes._model.selected import FeatureSet

# The least correlation between any two members. Tight sets are sought first, so that a looser
# neighbour does not keep near copies apart. The last is SuSiE's default purity.
PURITIES = (0.9, 0.7, 0.5)
COPY_CORRELATION = 1 - 1e-9  # Columns this close are copies, and join a set together.
MOST_STEPS = 30  # A set that needs more members, copies apart, no longer points at anything.
POOL = 300  # The likeliest features, from which sets are made.
LEAST_TOTAL = 0.5  # A set is tried only if its members' own sureness adds up to this.
CONSTANT = 1e-12  # A column with this share of its sum of squares left over has no variance.


def find_sets(
    X: Matrix,
    covariates: Matrix,
    coef: Array,
    sureness: Array,
    probability: Callable[[Array], Array],
    threshold: float,
) -> list[tuple[FeatureSet, Array]]:
    """Disjoint sets among the columns of X, which come likeliest first, as `coef`'s do.

    `coef` is (chain, draw, class, column), and centred over any classes. `probability` turns the
    sureness of a sum's sign, in the class where that is greatest, into the set's probability. Each
    set comes with that sign in every draw, as (chain, draw).
    """
    correlations, spreads = _correlations(X, covariates)
    closeness, free, found = np.abs(correlations), set(np.flatnonzero(spreads).tolist()), []
    copies = _partners(closeness >= COPY_CORRELATION)
    by_column = np.ascontiguousarray(coef.transpose(3, 2, 0, 1))
    for purity in PURITIES:
        near = closeness >= purity
        partners = _partners(near)
        for start in np.flatnonzero((near @ sureness >= LEAST_TOTAL) & (near.sum(axis=1) > 1)):
            if start not in free:
                continue
            members, ends = _nested(int(start), free, partners, copies)
            if len(members) < 2 or sureness[members].sum() < LEAST_TOTAL:
                continue
            factors = np.sign(correlations[start, members]) * spreads[members]
            signs = np.sign(np.cumsum(by_column[members] * factors[:, None, None, None], axis=0))
            by_class = np.abs(signs.mean(axis=(2, 3)))
            chances = probability(by_class.max(axis=1))
            # A set that stopped just at the threshold would often leave out the member that
            # matters. So where it can, it grows until half of that doubt is gone.
            enough = [end for end in ends if end > 1 and chances[end - 1] >= threshold]
            surer = [end for end in enough if chances[end - 1] >= (1 + threshold) / 2]
            for size in (surer or enough)[:1]:
                chosen = np.sort(members[:size])
                least = float(min(closeness[np.ix_(chosen, chosen)].min(), 1))
                one = FeatureSet(tuple(chosen.tolist()), float(chances[size - 1]), least)
                found.append((one, signs[size - 1, by_class[size - 1].argmax()]))
                free -= set(chosen.tolist())
    return sorted(found, key=lambda pair: -pair[0].probability)


def _partners(paired: Array) -> list[set[int]]:
    """The columns that are true in each row. Small sets are faster to intersect than arrays."""
    return [set(np.flatnonzero(row).tolist()) for row in paired]


def _nested(
    start: int, free: set[int], near: list[set[int]], copies: list[set[int]]
) -> tuple[Array, list[int]]:
    """Members in order, each `near` all before it; and the sizes that split no group of copies."""
    members: list[int] = []
    ends: list[int] = []
    allowed, column = near[start] & free, start
    while allowed and len(ends) < MOST_STEPS:
        members += sorted(allowed & copies[column])
        ends.append(len(members))
        allowed = (allowed & near[column]) - copies[column]
        column = min(allowed, default=start)
    return np.array(members, int), ends


def _correlations(X: Matrix, covariates: Matrix) -> tuple[Array, Array]:
    """The columns' correlations and lengths, once the intercept and covariates are taken out."""
    explained = np.asarray(X.T @ linalg.orth(with_ones(dense(covariates))))
    products = dense(X.T @ X)
    left = products - explained @ explained.T
    varies = np.diag(left) > CONSTANT * np.diag(products)
    spreads = np.sqrt(np.where(varies, np.diag(left), np.inf))
    correlations = left / np.outer(spreads, spreads)
    np.fill_diagonal(correlations, varies)
    return correlations, np.where(varies, spreads, 0.0)
