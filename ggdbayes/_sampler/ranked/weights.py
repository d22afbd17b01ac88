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
from ggdbayes._model.weights import (
    PriorFill,
    in_each_class,
    less_mean,
    places_among,
    products,
    zeros_for,
)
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
        The small weights' sd, and in units of it their values as (…, class, seen direction).
    unseen
        For each class, a standard normal that stands for the noise in any one new row's score.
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

    The columns `covariates` of X have no small weight. With several classes, `columns`, `width`
    and the draws' places run over one class after another.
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

    @property
    def classes(self) -> int:
        """The number of scores that a row has."""
        return int(self.draws.normals.shape[2])

    def take(self, columns: Array) -> Array:
        """The noise is drawn for these columns together, so it differs between two lists."""
        result, draws = zeros_for(self, columns), self.draws
        flat, sds = result.reshape(draws.sds.size, len(columns)), draws.sds.reshape(-1, 1)
        places, sampled = places_among(self.columns, columns)
        first = int(draws.unseen[0, 0, :1].view(np.uint64)[0])  # It tells parts of the draws apart.
        for k in range(self.classes):
            held = sampled & (places // self.X.shape[1] == k)
            own, inverse = np.unique(places[held], return_inverse=True)
            of_x, large = own % self.X.shape[1], self._large(own)
            seen, is_feature = self._seen(of_x), ~np.isin(of_x, self.covariates)
            # With S = seen, the noise has the covariance I − S·Sᵀ, whose root is I − S·shrink·Sᵀ.
            shares, axes = np.linalg.eigh(seen.T @ seen)
            shrink = axes / (1 + np.sqrt(np.maximum(1 - shares, 0))) @ axes.T
            rng = np.random.default_rng([self.seed, first, len(own), int(own.sum())])
            normals = draws.normals[:, :, k].reshape(len(flat), -1)
            at = slice(None) if held.all() else held
            for part in blocks(len(flat), WORK_ARRAYS * max(len(own), 1)):
                small = rng.standard_normal((len(sds[part]), len(own))) * is_feature
                small += (normals[part] - small @ seen @ shrink) @ seen.T
                flat[part, at] = (sds[part] * small + large[part].toarray())[:, inverse]
        return result

    def scores(self, X: Matrix) -> Array:
        count, draws = self.X.shape[1], self.draws
        X = X if len(self.columns) == self.width else X[:, self.columns[:count]]
        fixed, own = (dense(rows[:, list(self.covariates)]) for rows in (X, self.X))
        seen = (dense(X @ self.X.T) - fixed @ own.T) @ self.duals
        squares = (X**2).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
        unseen = np.sqrt(np.maximum(squares - (fixed**2).sum(axis=1) - (seen**2).sum(axis=1), 0))
        scores = products(seen, draws.normals) + draws.unseen[..., None] * unseen
        scores *= draws.sds[..., None, None]
        visited = np.bincount(draws.places.ravel(), minlength=len(self.columns))
        for k, used in enumerate(map(np.flatnonzero, visited.reshape(self.classes, -1))):
            large = dense(self._large(k * count + used) @ X[:, used].T)
            scores[:, :, k] += large.reshape(*draws.sds.shape, -1)
        return scores.reshape(*draws.sds.shape, -1)

    def mean(self) -> Array:
        draws = self.draws
        normals = (draws.sds[..., None, None] * draws.normals).mean(axis=(0, 1))
        means = self._on_features(normals) + self._by_place(draws.values)
        return np.bincount(self.columns, means.ravel(), self.width)

    def part(self, draws: slice) -> Self:
        return replace(self, draws=RankedDraws(*(values[:, draws] for values in self.draws)))

    def among(self, columns: Array, width: int, fill: PriorFill | None) -> Self:
        return replace(self, columns=columns, width=width)

    def scaled(self, factor: float) -> Self:
        draws = self.draws._replace(values=factor * self.draws.values, sds=factor * self.draws.sds)
        return replace(self, draws=draws)

    def signs(self) -> Signs:
        """`Signs` with an axis for the class, for the columns of X, with the noise integrated out.

        Given a draw, a weight is normal. For all but the leading columns its mean is so small
        beside its sd that the draws can be averaged first.
        """
        draws, (chains, length, _), classes = self.draws, self.shape, self.classes
        variance = 1 - (classes > 1) / classes  # That of a standard normal, less the classes' mean.
        leaning = less_mean(draws.mean_sizes[..., None, None] * draws.normals, 2)
        means = special.erf(self._on_features(leaning.mean(axis=(0, 1))) / np.sqrt(2 * variance))
        visits = self._by_place(np.ones(draws.values.shape)).sum(axis=0)
        # A large weight puts its own class on one side of the mean, and the others on the other.
        large = self._by_place(np.sign(draws.values))
        means = np.clip((1 - visits) * means + 2 * large - large.sum(axis=0), -1, 1)
        order = np.argpartition(-np.abs(means).max(axis=0) - visits, min(LEADING, len(visits) - 1))
        leading = np.union1d(order[:LEADING], np.array(self.covariates, int))
        seen = self._seen(leading)
        spreads = np.sqrt(2 * variance * np.maximum(1 - (seen**2).sum(axis=1), LEAST_UNSEEN))
        explicit = self._large(in_each_class(leading, len(visits), classes)).toarray()
        explicit = less_mean(explicit.reshape(chains, length, classes, -1), 2)
        centres = products(seen, leaning) + explicit / draws.sds[..., None, None]
        by_draw = np.where(
            np.isin(leading, self.covariates), np.sign(explicit), special.erf(centres / spreads)
        )
        means[:, leading] = by_draw.mean(axis=(0, 1))
        batches = batch_shares(length) @ by_draw.reshape(chains, length, -1)
        return Signs(means, leading, batches.reshape(chains, -1, classes, len(leading)))

    def _seen(self, columns: Array) -> Array:
        """Some rows of V."""
        seen = np.asarray(self.X[:, columns].T @ self.duals)
        return np.asarray(seen * ~np.isin(columns, self.covariates)[:, None])

    def _on_features(self, normals: Array) -> Array:
        """V·normals, as (class, column)."""
        values = np.asarray((normals @ self.duals.T) @ self.X)
        values[:, list(self.covariates)] = 0.0
        return values

    def _by_place(self, values: Array) -> Array:
        """The mean over the draws of a value for each explicit weight, as (class, column)."""
        totals = np.bincount(self.draws.places.ravel(), values.ravel(), len(self.columns))
        return np.asarray(totals.reshape(self.classes, -1) / self.draws.sds.size)

    def _large(self, places: Array) -> sparse.csr_array:
        """The explicit weights in some sorted places, as (draw of any chain, place)."""
        shape, lookup = (self.draws.sds.size, len(places)), np.full(len(self.columns), -1)
        lookup[places] = np.arange(len(places))
        at = lookup[self.draws.places.reshape(shape[0], -1)]
        draws, ranks = np.nonzero(at >= 0)
        entries = self.draws.values.reshape(at.shape)[draws, ranks]
        return sparse.csr_array((entries, (draws, at[draws, ranks])), shape=shape)
