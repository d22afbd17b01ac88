"""P(w > 0) − P(w < 0) for each weight, Rao-Blackwellised from posterior draws.

The prior is symmetric, so given a weight's size and all the other weights, only the likelihood ℓ
tells its two signs apart:

    E[sign(w_j) | |w_j|, the rest] = sign(w_j)·tanh((ℓ(w) − ℓ(w with w_j negated)) / 2)

This has the same posterior mean as the sign itself, and is near 0 for a weight too small to
matter, where the sign is ±1 at random.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import sparse

from ggdbayes._base.memory import blocks
from ggdbayes._data.design import Design
from ggdbayes._data.inputs import Array
from ggdbayes._data.matrices import dense
from ggdbayes._model.likelihood import log_loss, log_loss_derivatives
from ggdbayes._model.predictor import linear_scores

# The third derivative of the log loss is at most 1/(6√3), so the second-order expansion of a flip
# errs by at most this times Σ_i |w·x_i|³ nats, and the conditional mean by half of that.
REMAINDER = 8 / 6 / (6 * np.sqrt(3))
NEGLIGIBLE_ERROR = 1e-4  # Below this bound in nats, the exact value would add nothing.
TOLERABLE_ERROR = 0.02  # Above it, a weight that is not flipped exactly counts by its own sign.
# Each draw's largest weights are flipped exactly: this many, or as many as have this many entries.
LEAST_EXACT, EXACT_ENTRIES = 50, 20_000
WORK_ARRAYS = 16  # Blocks this much smaller than the usual stay in the processor's cache.


class Signs:
    """Conditional means of signs, for the draws `sites` of a model of `design`."""

    def __init__(self, design: Design, sites: Mapping[str, Array]) -> None:
        self._coef, self._design = sites["coef"], design
        self._intercept = sites.get("intercept", np.zeros(self._coef.shape[:2]))
        weights = design.group_weights
        self._row_weights = np.ones(len(design)) if weights is None else weights

    @cached_property
    def margins(self) -> Array:
        """Each row's score times its label, as (chain, draw, row)."""
        return linear_scores(self._design.X, self._coef, self._intercept) * self._design.signs

    @cached_property
    def log_likelihood(self) -> Array:
        """The weighted log-likelihood of each draw, as (chain, draw)."""
        return np.array([-log_loss(chain) @ self._row_weights for chain in self.margins])

    def by_chain(self) -> Array:
        """Each chain's estimate of P(w > 0) − P(w < 0), as (chain, feature)."""
        chains, draws, width = self._coef.shape
        totals = np.zeros((chains, width))
        for chain in range(chains):
            for part in blocks(draws, WORK_ARRAYS * max(width, len(self._design))):
                means = self._means(self._coef[chain, part], self.margins[chain, part])
                totals[chain] += means.sum(axis=0)
        return totals / draws

    def of_sum(self, columns: Array, factors: Array) -> Array:
        """The conditional mean of sign(Σ factors·w[columns]), as (chain, draw). It is exact.

        The weights are negated together, which leaves the prior unchanged too.
        """
        coef, rows = self._coef[..., columns], dense(self._signed_columns[columns])
        flipped = [
            -log_loss(margins - 2 * chain @ rows) @ self._row_weights
            for margins, chain in zip(self.margins, coef, strict=True)
        ]
        return np.asarray(np.sign(coef @ factors) * np.tanh((self.log_likelihood - flipped) / 2))

    @cached_property
    def _signed_columns(self) -> Array | sparse.csr_array:
        """y_i·x_ij as (feature, row)."""
        X, signs = self._design.X, self._design.signs
        if sparse.issparse(X):
            return sparse.csr_array(sparse.csr_array(X.T) * signs)
        return np.ascontiguousarray(X.T * signs)

    @cached_property
    def _squared_columns(self) -> Array | sparse.csr_array:
        return self._signed_columns**2

    @cached_property
    def _error_scales(self) -> Array:
        """For each feature, the s for which (s·|w|)³ bounds the error of the expansion."""
        return np.cbrt(REMAINDER * (abs(self._signed_columns) ** 3 @ self._row_weights))

    def _means(self, coef: Array, margins: Array) -> Array:
        """The conditional mean of each sign, as (draw, feature).

        Which formula a weight gets depends on sizes alone, so the choice adds no bias.
        """
        slopes, curvatures = (d * self._row_weights for d in log_loss_derivatives(margins))
        gradient, hessian = slopes @ self._signed_columns.T, curvatures @ self._squared_columns.T
        sizes = np.abs(coef)
        means = np.tanh(sizes * (gradient + coef * hessian))
        reach = sizes * self._error_scales
        rough = reach > np.cbrt(TOLERABLE_ERROR)
        means[rough] = np.sign(coef[rough])
        draws, columns = np.nonzero(reach > self._exact_cut(reach))
        weights = coef[draws, columns]
        drops = self._drops(margins, draws, columns, weights)
        means[draws, columns] = np.sign(weights) * np.tanh(drops / 2)
        return np.asarray(means)

    def _exact_cut(self, reach: Array) -> Array:
        """For each draw, the reach above which a weight is flipped exactly, as (draw, 1)."""
        width, least = reach.shape[1], np.cbrt(NEGLIGIBLE_ERROR)
        count = max(LEAST_EXACT, EXACT_ENTRIES * width // max(self._signed_columns.size, 1))
        cut = np.full((len(reach), 1), least)
        crowded = (reach > least).sum(axis=1) > count
        if crowded.any():
            cut[crowded, 0] = np.partition(reach[crowded], -count - 1, axis=1)[:, -count - 1]
        return cut

    def _drops(self, margins: Array, draws: Array, columns: Array, weights: Array) -> Array:
        """ℓ(w) − ℓ(w with one weight negated), for each listed weight of a block of draws."""
        losses, drops = log_loss(margins), np.empty(len(draws))
        for part in blocks(len(draws), WORK_ARRAYS * margins.shape[1]):
            entries, draw, weight = self._signed_columns[columns[part]], draws[part], weights[part]
            if isinstance(entries, np.ndarray):
                flipped = log_loss(margins[draw] - 2 * weight[:, None] * entries)
                drops[part] = (flipped - losses[draw]) @ self._row_weights
            else:
                pair, row = (entries := entries.tocoo()).coords
                flipped = log_loss(margins[draw[pair], row] - 2 * weight[pair] * entries.data)
                changes = (flipped - losses[draw[pair], row]) * self._row_weights[row]
                drops[part] = np.bincount(pair, changes, len(draw))
        return drops
