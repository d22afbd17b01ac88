"""The model of a hold-out certificate. This module never sees a held-out row."""

from collections.abc import Callable

import numpy as np
from scipy import special

from ggdbayes._certificates.search.fits import map_fits
from ggdbayes._data.inputs import Array, Matrix

FOLDS = 5


def choose_model(
    X: Matrix,
    signs: Array,
    *,
    q: float,
    fit_intercept: bool,
    max_features: int,
    seed: int,
    advance: Callable[[int], None],
) -> Array:
    """The MAP fit on these rows whose lam has the least cross-validated Brier score."""

    def path(rows: Array, lams: Array | None, most: int) -> tuple[Array, list[Array]]:
        return map_fits(
            X[rows], signs[rows], q=q, lams=lams, fit_intercept=fit_intercept, max_features=most
        )

    n = len(signs)
    lams, fits = path(np.arange(n), None, max_features)
    advance(1)
    # Dealing the shuffled rows out class by class gives every fold the same mix.
    order = np.random.default_rng(seed).permutation(n)
    order = order[np.argsort(signs[order], kind="stable")]
    losses = np.zeros(len(fits))
    for fold in range(FOLDS if len(fits) > 1 else 0):
        tested, trained = order[fold::FOLDS], np.delete(order, slice(fold, None, FOLDS))
        weights = path(trained, lams * len(trained) / n, X.shape[1])[1]
        margins = signs[tested, None] * (X[tested] @ np.transpose(weights))
        losses += (special.expit(-margins) ** 2).sum(axis=0)
        advance(1)
    return fits[int(np.argmin(losses))] if fits else np.zeros(X.shape[1])
