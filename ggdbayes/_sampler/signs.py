"""P(w > 0) − P(w < 0) for each weight, Rao-Blackwellised from posterior draws.

The prior is symmetric, so given a weight's size and all the other weights, only the likelihood ℓ
tells its two signs apart:

    E[sign(w_j) | |w_j|, the rest] = sign(w_j)·tanh((ℓ(w) − ℓ(w with w_j negated)) / 2)

This has the same posterior mean as the sign itself, and is near 0 for a weight too small to
matter, where the sign is ±1 at random.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from ggdbayes._base.arrays import Array
from ggdbayes._base.memory import blocks
from ggdbayes._data.design import Design
from ggdbayes._data.matrices import dense
from ggdbayes._model.families.binomial import log_loss, log_loss_derivatives
from ggdbayes._model.predictor import linear_scores

# The third derivative of the log loss is at most 1/(6√3), so the second-order expansion of a flip
# errs by at most this times Σ_i |w·x_i|³ nats, and the conditional mean by half of that.
REMAINDER = 8 / 6 / (6 * np.sqrt(3))
NEGLIGIBLE_ERROR = 1e-4  # Below this bound in nats, the exact value would add nothing.
TOLERABLE_ERROR = 0.02  # Above it, a weight that is not flipped exactly counts by its own sign.
# Each draw's largest weights are flipped exactly: this many, or as many as have this many entries.
LEAST_EXACT, EXACT_ENTRIES = 50, 20_000
WORK_ARRAYS = 6  # About how many arrays the size of a block of draws are held at once.
KEPT_MARGINS = 2**24  # Up to 128 MB of margins are kept. More are computed anew for each pass.
SAME_PROBE = 1e-12  # Columns whose random projections agree this closely are compared in full.


class Signs:
    """Conditional means of signs, for the draws `sites` of a model of `design`."""

    def __init__(self, design: Design, sites: Mapping[str, Array]) -> None:
        self._design, self._shape = design, sites["coef"].shape[:2]
        self._coef = sites["coef"].reshape(-1, design.X.shape[1])
        self._intercept = sites.get("intercept", np.zeros(self._shape)).ravel()
        weights = design.group_weights
        self._row_weights = np.ones(len(design)) if weights is None else weights

    @cached_property
    def log_likelihood(self) -> Array:
        """The weighted log-likelihood of each draw, as (chain, draw)."""
        parts = [-log_loss(margins) @ self._row_weights for _, margins in self._blocks()]
        return np.concatenate(parts).reshape(self._shape)

    @cached_property
    def predictions(self) -> Array:
        """Each row's posterior predictive probability of the positive class."""
        signs = self._design.signs
        sums = [expit(margins * signs).sum(axis=0) for _, margins in self._blocks()]
        return np.asarray(np.sum(sums, axis=0) / len(self._coef))

    @cached_property
    def separated(self) -> float:
        """The share of draws that get every row right."""
        counts = [(margins > 0).all(axis=1).sum() for _, margins in self._blocks()]
        return float(np.sum(counts) / len(self._coef))

    @cached_property
    def by_half_chain(self) -> Array:
        """Estimates of P(w > 0) − P(w < 0) from each half of each chain, as (chain, 2, feature).

        Exact copies of a column have the same probability by symmetry, so they share their mean.
        """
        chains, draws = self._shape
        halves = (2 * np.arange(chains)[:, None] + (np.arange(draws) >= draws // 2)).ravel()
        totals = np.zeros((2 * chains, self._coef.shape[1]))
        for part, margins in self._blocks():
            means = self._means(self._coef[part], margins)
            for half in np.unique(halves[part]):
                totals[half] += means[halves[part] == half].sum(axis=0)
        for columns, factors in self._copies():
            totals[:, columns] = np.outer(totals[:, columns] @ factors / len(columns), factors)
        counts = np.bincount(halves, minlength=2 * chains)[:, None]
        return np.asarray(totals / np.maximum(counts, 1)).reshape(chains, 2, -1)

    @property
    def means(self) -> Array:
        """P(w > 0) − P(w < 0) for each feature."""
        first, draws = self._shape[1] // 2, self._shape[1]
        means = np.average(self.by_half_chain.mean(axis=0), axis=0, weights=[first, draws - first])
        return np.asarray(np.clip(means, -1, 1))

    def of_sum(self, columns: Array, factors: Array) -> Array:
        """The conditional mean of sign(Σ factors·w[columns]), as (chain, draw). It is exact.

        The weights are negated together, which leaves the prior unchanged too.
        """
        coef, rows = self._coef[:, columns], dense(self._signed_columns[columns])
        flipped = [
            -log_loss(margins - 2 * coef[part] @ rows) @ self._row_weights
            for part, margins in self._blocks()
        ]
        drops = self.log_likelihood.ravel() - np.concatenate(flipped)
        return np.asarray(np.sign(coef @ factors) * np.tanh(drops / 2)).reshape(self._shape)

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        """Blocks of draws, each with its margins as (draw, row)."""
        keep = len(self._coef) * len(self._design) <= KEPT_MARGINS
        for part in blocks(len(self._coef), WORK_ARRAYS * max(self._design.X.shape)):
            yield part, self._all_margins[part] if keep else self._margins(part)

    def _margins(self, part: slice) -> Array:
        scores = linear_scores(self._design.X, self._coef[part], self._intercept[part])
        return np.ascontiguousarray(scores * self._design.signs)

    @cached_property
    def _all_margins(self) -> Array:
        parts = blocks(len(self._coef), self._coef.shape[1])
        return np.vstack([self._margins(part) for part in parts])

    def _copies(self) -> Iterator[tuple[Array, Array]]:
        """Each group of features whose columns are equal up to sign, and those signs."""
        probes = self._signed_columns @ np.random.default_rng(0).normal(size=len(self._design))
        probes[self._design.covariate_columns] = 0.0
        order = np.argsort(np.abs(probes))[np.count_nonzero(probes == 0) :]
        sizes = np.abs(probes[order])
        ends = np.flatnonzero(
            np.diff(sizes, prepend=0, append=np.inf) > SAME_PROBE * np.append(sizes, 0)
        )
        for k in np.flatnonzero(np.diff(ends) > 1):
            columns = order[ends[k] : ends[k + 1]]
            factors = np.sign(probes[columns])
            aligned = sparse.diags_array(factors) @ self._signed_columns[columns]
            if not abs(aligned[1:] - aligned[:-1]).sum():
                yield columns, factors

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

        To second order it is tanh(|w|·(g + w·h)), for the gradient g of ℓ and the diagonal h of
        minus its Hessian. Which formula a weight gets depends on sizes alone, so the choice adds
        no bias.
        """
        slopes, curvatures = (d * self._row_weights for d in log_loss_derivatives(margins))
        means = curvatures @ self._squared_columns.T  # Updated in place, since it is large.
        means *= coef
        means += slopes @ self._signed_columns.T
        means *= (reach := np.abs(coef))
        np.tanh(means, out=means)
        reach *= self._error_scales
        np.sign(coef, out=means, where=reach > np.cbrt(TOLERABLE_ERROR))
        draws, columns = np.divmod(np.flatnonzero(reach > self._exact_cut(reach)), coef.shape[1])
        weights = coef[draws, columns]
        drops = self._drops(margins, draws, columns, weights)
        means[draws, columns] = np.sign(weights) * np.tanh(drops / 2)
        return np.asarray(means)

    def _exact_cut(self, reach: Array) -> Array:
        """For each draw, the reach above which a weight is flipped exactly, as (draw, 1)."""
        width, least = reach.shape[1], np.cbrt(NEGLIGIBLE_ERROR)
        count = max(LEAST_EXACT, EXACT_ENTRIES * width // max(self._signed_columns.size, 1))
        cut = np.full((len(reach), 1), least)
        crowded = np.count_nonzero(reach > least, axis=1) > count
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
