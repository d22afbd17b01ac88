"""The ranked sampler's draws as weights, and what they say of each weight's sign.

A draw holds the large weights, and the small ones only in the directions V = Xᵀ·duals that the
training rows see. In every other direction their posterior is their prior, a normal. So the small
weights are sd·(V·normals + (I − V·Vᵀ)·noise), where the noise is drawn when it is needed.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.memory import blocks
from ggdbayes._data.matrices import dense
from ggdbayes._model.weights import PriorFill, places_among, products, zeros_for
from ggdbayes._sampler.signs import Signs, batch_shares

LEADING = 100  # This many of the likeliest features have their signs averaged draw by draw.
LEAST_UNSEEN = 1e-6  # Stands in for 0, where the rows see all of a column's small weight.
WORK_ARRAYS = 4  # About how many arrays the size of a block of draws are held at once.


class RankedDraws(NamedTuple):
    """Arrays with leading axes (chain, draw).

    Attributes
    ----------
    places, values
        The columns of the large weights and of the covariates, and those weights.
    sds, normals
        The small weights' sd, and their values in the seen directions in units of that sd.
    unseen
        A standard normal that stands for the noise, in the score of any one new row.
    mean_sizes
        The mean size of a small weight under the GGD, over that of a normal with its sd. To first
        order, the mean of a weight's sign is proportional to its mean size.
    """

    places: Array
    values: Array
    sds: Array
    normals: Array
    unseen: Array
    mean_sizes: Array


@dataclass(frozen=True, eq=False)
class RankedWeights:
    """`Weights` of the columns of the training rows X, which are `columns` out of `width`.

    The columns `covariates` of X have no small weight.
    """

    X: Matrix
    duals: Array
    covariates: tuple[int, ...]
    draws: RankedDraws
    columns: Array
    width: int
    seed: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.draws.sds.shape[0], self.draws.sds.shape[1], self.width

    def take(self, columns: Array) -> Array:
        """The noise is drawn for these columns together, so it differs between two lists."""
        result, draws = zeros_for(self, columns), self.draws
        places, held = places_among(self.columns, columns)
        own, inverse = np.unique(places[held], return_inverse=True)
        seen, is_feature = self._seen(own), ~np.isin(own, self.covariates)
        # With S = seen, the noise has the covariance I − S·Sᵀ, whose root is I − S·shrink·Sᵀ.
        shares, axes = np.linalg.eigh(seen.T @ seen)
        shrink = axes / (1 + np.sqrt(np.maximum(1 - shares, 0))) @ axes.T
        first = int(draws.unseen[0, :1].view(np.uint64)[0])  # It tells parts of the draws apart.
        rng = np.random.default_rng([self.seed, first, len(own), int(own.sum())])
        flat, large = result.reshape(draws.sds.size, len(columns)), self._large(own)
        sds, normals = draws.sds.reshape(-1, 1), draws.normals.reshape(len(flat), -1)
        at = slice(None) if held.all() else held
        for part in blocks(len(flat), WORK_ARRAYS * max(len(own), 1)):
            small = rng.standard_normal((len(sds[part]), len(own))) * is_feature
            small += (normals[part] - small @ seen @ shrink) @ seen.T
            flat[part, at] = (sds[part] * small + large[part].toarray())[:, inverse]
        return result

    def scores(self, X: Matrix) -> Array:
        X, draws = X if len(self.columns) == self.width else X[:, self.columns], self.draws
        fixed, own = (dense(rows[:, list(self.covariates)]) for rows in (X, self.X))
        seen = (dense(X @ self.X.T) - fixed @ own.T) @ self.duals
        squares = (X**2).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
        unseen = np.sqrt(np.maximum(squares - (fixed**2).sum(axis=1) - (seen**2).sum(axis=1), 0))
        scores = products(seen, draws.normals) + draws.unseen[..., None] * unseen
        scores *= draws.sds[..., None]
        used = np.flatnonzero(np.bincount(draws.places.ravel()))
        return scores + dense(self._large(used) @ X[:, used].T).reshape(scores.shape)

    def mean(self) -> Array:
        draws = self.draws
        small = self._on_features((draws.sds[..., None] * draws.normals).mean(axis=(0, 1)))
        large = np.bincount(draws.places.ravel(), draws.values.ravel(), len(small)) / draws.sds.size
        return np.bincount(self.columns, small + large, self.width)

    def part(self, draws: slice) -> Self:
        return replace(self, draws=RankedDraws(*(values[:, draws] for values in self.draws)))

    def among(self, columns: Array, width: int, fill: PriorFill | None) -> Self:
        return replace(self, columns=columns, width=width)

    def signs(self) -> Signs:
        """P(w > 0) − P(w < 0) for the columns of X, with the noise integrated out.

        Given a draw, a weight is normal. For all but the leading columns its mean is so small
        beside its sd that the draws can be averaged first.
        """
        draws, (chains, length, _) = self.draws, self.shape
        leaning = draws.mean_sizes[..., None] * draws.normals
        means = special.erf(self._on_features(leaning.mean(axis=(0, 1))) / np.sqrt(2))
        places = draws.places.ravel()
        visits = np.bincount(places, minlength=len(means)) / draws.sds.size
        large = np.bincount(places, np.sign(draws.values).ravel(), len(means)) / draws.sds.size
        means = (1 - visits) * means + large
        order = np.argpartition(-np.abs(means) - visits, min(LEADING, len(means) - 1))
        leading = np.union1d(order[:LEADING], np.array(self.covariates, int))
        seen = self._seen(leading)
        spreads = np.sqrt(2 * np.maximum(1 - (seen**2).sum(axis=1), LEAST_UNSEEN))
        explicit = self._large(leading).toarray().reshape(chains, length, -1)
        centres = products(seen, leaning) + explicit / draws.sds[..., None]
        by_draw = np.where(
            np.isin(leading, self.covariates), np.sign(explicit), special.erf(centres / spreads)
        )
        means[leading] = by_draw.mean(axis=(0, 1))
        return Signs(means, leading, batch_shares(length) @ by_draw)

    def _seen(self, columns: Array) -> Array:
        """Some rows of V."""
        seen = np.asarray(self.X[:, columns].T @ self.duals)
        return np.asarray(seen * ~np.isin(columns, self.covariates)[:, None])

    def _on_features(self, normals: Array) -> Array:
        """V·normals."""
        values = np.asarray((self.duals @ normals) @ self.X)
        values[list(self.covariates)] = 0.0
        return values

    def _large(self, columns: Array) -> sparse.csr_array:
        """The explicit weights on some sorted columns, as (draw of any chain, column)."""
        places, values, shape = *self.draws[:2], (self.draws.sds.size, len(columns))
        lookup = np.full(self.X.shape[1], -1)
        lookup[columns] = np.arange(len(columns))
        at = lookup[places.reshape(shape[0], -1)]
        draws, ranks = np.nonzero(at >= 0)
        entries = values.reshape(at.shape)[draws, ranks]
        return sparse.csr_array((entries, (draws, at[draws, ranks])), shape=shape)
