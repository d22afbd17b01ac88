"""Sets of correlated features that matter together, though none reaches the threshold alone.

A set's probability is that of one feature, applied to the sum of its members' weights with signs
aligned. Compare the credible sets of SuSiE (Wang, Sarkar, Carbonetto and Stephens 2020).
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from ggdbayes._base.arrays import Array
from ggdbayes._data.design import Design
from ggdbayes._data.matrices import dense, with_ones
from ggdbayes._model.selected import FeatureSet
from ggdbayes._model.weights import Weights

LEAST_CORRELATION = 0.5  # Between any two members. It is SuSiE's default purity.
COPY_CORRELATION = 1 - 1e-9  # Columns this close are copies, and join a set together.
MOST_STEPS = 30  # A set that needs more members, copies apart, no longer points at anything.
POOL = 300  # The likeliest features, from which sets are made.
MOST_STARTS = 200  # The likeliest features, from which a set is tried.
CONSTANT = 1e-12  # A column with this share of its sum of squares left over has no variance.


class Correlations:
    """Correlations between columns, once the intercept and the covariates are taken out."""

    def __init__(self, design: Design, pool: Array) -> None:
        self._X = X = design.X[:, pool].tocsc() if sparse.issparse(design.X) else design.X[:, pool]
        basis = linalg.orth(with_ones(dense(design.X[:, design.covariate_columns])))
        self._explained = np.asarray(X.T @ basis)
        squares = np.asarray((X * X).sum(axis=0)).ravel()
        left = squares - (self._explained**2).sum(axis=1)
        self.spreads = np.sqrt(np.where(left > CONSTANT * squares, left, 0.0))

    def with_column(self, column: int, others: Array | None = None) -> Array:
        """The correlation of `others`, or of every column, with one. It is 0 for a constant."""
        X, at = (self._X, slice(None)) if others is None else (self._X[:, others], others)
        products = X.T @ dense(self._X[:, [column]]).ravel()
        products -= self._explained[at] @ self._explained[column]
        norms = self.spreads[at] * self.spreads[column]
        return np.asarray(np.divide(products, norms, out=np.zeros(len(norms)), where=norms > 0))


def find_sets(
    design: Design, weights: Weights, probabilities: Array, threshold: float
) -> tuple[FeatureSet, ...]:
    """Disjoint sets whose probability reaches `threshold`, among features whose own does not."""
    pool = np.argsort(-probabilities, kind="stable")[:POOL]
    correlations, coef, order = Correlations(design, pool), weights.take(pool), np.arange(len(pool))
    free = (probabilities[pool] < threshold) & (correlations.spreads > 0)
    free[np.isin(pool, design.covariate_columns)] = False
    found = []
    for start in order[free[order]][:MOST_STARTS]:
        if not free[start]:
            continue
        aligned = correlations.with_column(start)
        near = order[(free & (np.abs(aligned) >= LEAST_CORRELATION))[order]]
        near = np.append(start, near[near != start])
        factors = np.sign(aligned) * correlations.spreads
        if len(near) > 1 and (one := _grow(near, factors, coef, correlations, threshold)):
            free[list(one.columns)] = False
            found.append(replace(one, columns=tuple(pool[list(one.columns)].tolist())))
    return tuple(sorted(found, key=lambda one: -one.probability))


def _grow(
    candidates: Array,
    factors: Array,
    coef: Array,
    correlations: Correlations,
    threshold: float,
) -> FeatureSet | None:
    """Add candidates in order, each with its copies, until their sum's sign is sure enough."""
    members, total = np.zeros(0, int), np.zeros(coef.shape[:2])
    closeness, purity = np.ones(len(candidates)), 1.0  # A candidate's least with any member.
    for _ in range(MOST_STEPS):
        if not len(candidates):
            break
        with_next = np.abs(correlations.with_column(candidates[0], candidates))
        joining = with_next >= COPY_CORRELATION
        joining[0], purity = True, min(purity, closeness[0])
        members = np.append(members, candidates[joining])
        total += coef[..., candidates[joining]] @ factors[candidates[joining]]
        if len(members) > 1 and (probability := abs(float(np.sign(total).mean()))) >= threshold:
            return FeatureSet(tuple(members.tolist()), probability, float(purity))
        closeness = np.minimum(closeness, with_next)
        left = ~joining & (closeness >= LEAST_CORRELATION)
        candidates, closeness = candidates[left], closeness[left]
    return None
