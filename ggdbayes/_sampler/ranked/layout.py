"""From X and a prior to the ranked sampler's arrays, and from its states back to weights."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from scipy import linalg, special

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.memory import blocks, check_fits
from ggdbayes._data.matrices import dense
from ggdbayes._model.families import Family
from ggdbayes._model.prior import COVARIATE_SD, NormPrior, Prior, value_range
from ggdbayes._model.weights import in_each_class, less_mean
from ggdbayes._sampler.chains import Draws
from ggdbayes._sampler.ranked.model import (
    Model,
    log_moment_below,
    size_table,
    spacings,
    tail_probabilities,
)
from ggdbayes._sampler.ranked.weights import RankedDraws, RankedWeights

Tree = TypeVar("Tree")

RANK_TOLERANCE = 1e-10  # A direction with this share of the greatest variance is rounding error.
WORK_ARRAYS = 8  # About how many arrays the size of a block of columns are held at once.


class Layout(NamedTuple):
    """The `model` of X under `prior`. The model's columns are the `features` of X.

    Xᵀ·duals are the directions of the small weights that the rows see, and are orthonormal.
    """

    model: Model
    X: Matrix
    prior: Prior
    features: Array
    duals: Array

    @classmethod
    def of(cls, X: Matrix, family: Family, prior: Prior, ranks: int) -> "Layout":
        """Only rows of positive weight shape it, and X is read once."""
        assert isinstance(prior.lam, NormPrior)
        rows, weights = X.shape[0], family.weights
        features = np.delete(np.arange(X.shape[1]), prior.covariates)
        count = family.width * len(features)
        free, sds = dense(X[:, list(prior.covariates)]), [COVARIATE_SD] * len(prior.covariates)
        if prior.intercept is not None:
            free, sds = np.column_stack([free, np.ones(rows)]), [*sds, float(prior.intercept.scale)]
        curvatures = family.derivatives(np.zeros(family.width * rows))[1][:rows]
        precision = (free.T * curvatures) @ free + np.diag(np.power(sds, -2.0))
        free_effects = np.vstack([free, np.eye(len(sds))]).T
        fits = np.linalg.solve(precision, free.T * curvatures).T

        def effects_of(columns: Array) -> Array:
            return np.asarray(
                np.pad(columns, ((0, 0), (0, len(sds)))) - columns @ fits @ free_effects
            )

        effects, gram = _room_for(len(features), rows + len(sds)), np.zeros((rows, rows))
        for part in blocks(len(features), WORK_ARRAYS * rows):
            columns = dense(X[:, features[part]]).T * (weights > 0)
            effects[: len(features)][part] = effects_of(columns)
            gram += columns.T @ columns
        squares, vectors = np.linalg.eigh(gram)
        seen = squares > RANK_TOLERANCE * max(squares[-1], np.finfo(float).tiny)
        lengths = np.sqrt(np.where(seen, squares, 1))
        small = effects_of((vectors * lengths * seen).T) / np.sqrt(count)
        # The directions are turned so that their effects are uncorrelated, for a diagonal mass.
        turn = np.linalg.eigh((small[:, :rows] * weights) @ small[:, :rows].T)[1]
        log_qs = np.log(value_range(prior.q))
        sizes, arrival_step = size_table(count, ranks, log_qs)
        root = linalg.cholesky(precision, lower=True)
        model = Model(
            effects=effects,
            free_effects=linalg.solve_triangular(root, free_effects, lower=True),
            small_effects=turn.T @ small,
            free_sds=np.array(sds),
            columns=np.array(len(features), np.int32),
            spacings=spacings(count, ranks),
            sizes=sizes,
            arrival_step=np.array(arrival_step),
            log_qs=log_qs,
            norm_scale=np.array(prior.lam.scale),
        )
        return cls(in_single(model), X, prior, features, (vectors / lengths * seen) @ turn)

    def draws(self, states: Draws, seed: int) -> Draws:
        """What the sweep recorded, as weights and as "intercept", "lam" and "q"."""
        found: Mapping[str, Array] = {
            name: x.astype(float) if x.dtype.kind == "f" else x for name, x in states.sites.items()
        }
        signed, sizes, prior = found["signed"], found["sizes"], self.prior
        free, kept = found["effects"][..., self.model.rows :], len(prior.covariates)
        classes, width = free.shape[2], self.X.shape[1]
        count, q = classes * len(self.features), np.exp(found["log_q"])
        # The last explicit weight is the cut. At scale 1 its q-th power would be `cuts`.
        cuts = special.gammainccinv(1 / q, tail_probabilities(found["last_arrival"], count))
        log_first, log_second = (log_moment_below(power, 1 / q, cuts) for power in (1, 2))
        sites = {"lam": cuts / sizes[..., -1] ** q}
        if prior.intercept is not None:
            sites = {"intercept": free[..., -1] if classes > 1 else free[..., 0, -1]} | sites
        if prior.learns_q:
            sites["q"] = q
        features = in_each_class(self.features, width, classes)
        covariates = in_each_class(np.array(prior.covariates, int), width, classes)
        covariates = np.broadcast_to(covariates, (*q.shape, classes * kept))
        fixed = less_mean(free[..., :kept], 2).reshape(covariates.shape)
        draws = RankedDraws(
            places=np.concatenate([features[signed >> 1], covariates], axis=2),
            values=np.concatenate([sizes * (1 - 2 * (signed & 1)), fixed], axis=2),
            sds=found["small_norm"] / np.sqrt(count),
            normals=found["normals"],
            unseen=np.random.default_rng([seed, 6]).standard_normal((*q.shape, classes)),
            mean_sizes=np.exp(log_first - log_second / 2) * np.sqrt(np.pi / 2),
        )
        weights = RankedWeights(
            self.X,
            self.duals,
            prior.covariates,
            draws,
            np.arange(classes * width),
            classes * width,
            seed,
        )
        return Draws(sites, states.stats, states.thin, weights)


def in_single(tree: Tree) -> Tree:
    """A pytree with its real numbers in single precision, which is all that the moves need."""

    def single(leaf: Array) -> Array:
        return np.asarray(leaf, np.float32) if np.asarray(leaf).dtype.kind == "f" else leaf

    result: Tree = jax.tree.map(single, tree)
    return result


def _room_for(columns: int, length: int) -> Array:
    """Zeros for `Model.effects`, in one of eight sizes an octave so that folds share their code.

    They start on a 64-byte boundary, since JAX then uses them without a copy.
    """
    unit = 2 ** max(columns.bit_length() - 4, 0)
    size = -(-columns // unit) * unit * length
    check_fits(f"a dense copy of {columns:,} columns", size // 2, "give fewer columns or rows")
    cells = np.zeros(size + 16, np.float32)
    start = -cells.ctypes.data % 64 // 4
    return cells[start : start + size].reshape(-1, length)
