"""The hold-out model, which is chosen on the rows set aside and never sees another."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._bounds.accounting import wrong_rows
from ggdbayes._bounds.classes import require_class_rows, with_threshold
from ggdbayes._bounds.split import Split, observations
from ggdbayes._data.design import Design
from ggdbayes._data.folds import Fold, cross_validate, stratified_folds
from ggdbayes._data.matrices import with_ones
from ggdbayes._model.certified import Model, Settings, Steering
from ggdbayes._study.certificates.search.fits import balanced, map_fits, no_weights, starting_fits

FOLDS = 5
RIDGE_Q = 2.0
# How far another machine's rounding may move a refit's weights and scores, relative to the
# largest; and how close two cross-validated losses must be for it to pick either.
REFIT_TOLERANCE, TIE = 1e-4, 1e-7
# Another solver's fit of the same model to the same rows should not make under half the errors,
# by more than luck explains. Both numbers are rules of thumb.
FAR_WORSE, LUCK = 2, 1e-3
TIE_BREAK = 1e-9  # An intercept too small to decide any row but a tied one.


def search(split: Split, settings: Settings, progress: bool) -> list[Model]:
    """Exactly one model, since choosing among several by their held-out errors voids the bound."""
    require_class_rows(split, settings, {})
    return [Model(_train(split, settings, progress)[0])]


class Refit(NamedTuple):
    """Whether the rows set aside give some weights again, or else a far worse model."""

    agrees: bool = False
    far_worse: bool = False


def refit(split: Split, settings: Settings, weights: Array) -> Refit:
    """Train again, and compare the result with the weights that a certificate states."""
    try:
        refits = _train(split, settings, progress=True)
    except InputError:  # An earlier release may have fitted what this one refuses.
        return Refit()
    if any(_same_model(split, settings, weights, again) for again in refits):
        return Refit(agrees=True)
    ours, theirs = (wrong_rows(split.X, split.y, model) for model in (weights, refits[0]))
    # McNemar's exact test, on the held-out rows that just one of the two gets wrong.
    chance = special.bdtr(np.sum(ours & ~theirs), np.sum(ours != theirs), 0.5)
    return Refit(far_worse=bool(theirs.sum() > FAR_WORSE * ours.sum() and chance < LUCK))


def _train(split: Split, settings: Settings, progress: bool) -> list[Array]:
    """The model of the rows set aside, followed by any that tie with it."""
    training, steering = split.design.take(split.set_aside), settings.steering
    assert steering is not None
    if steering.lam is None:
        fits = _cross_validated(training, settings, steering, progress)
    else:
        fits = starting_fits(training, settings, None, progress)
    # A tie predicts the first of its classes, but the bound would count it as an error.
    for weights in fits if settings.fit_intercept else ():
        if weights.ndim == 2:
            weights[:, -1] -= TIE_BREAK * np.abs(weights).max(initial=1.0) * np.arange(len(weights))
        elif weights[-1] == 0:
            weights[-1] = -TIE_BREAK * np.abs(weights).max() if weights.any() else -1.0
    return [with_threshold(split, weights, settings, {}) for weights in fits]


def _cross_validated(
    training: Design, settings: Settings, steering: Steering, progress: bool
) -> list[Array]:
    """The MAP fits whose q and lam have the least cross-validated Brier score."""
    shapes = [steering.q, RIDGE_Q] if steering.ridge else [steering.q]
    paths = {q: map_fits(training, settings, q, None, steering.max_features) for q in shapes}
    fits = [fit for _, path in paths.values() for fit in path]
    if len(fits) < 2 or observations(training) < 2:
        return fits or [no_weights(training, settings)]
    folds = stratified_folds(training, FOLDS, settings.seed)
    scorers = [partial(_brier, settings, q, lams) for q, (lams, path) in paths.items() if path]
    by_fold = cross_validate(training, folds, scorers, relearn=False, progress=progress)
    losses = np.concatenate([np.sum(path_losses, axis=0) for path_losses in by_fold])
    order = np.argsort(losses, kind="stable")
    return [fits[i] for i in order if losses[i] <= losses[order[0]] * (1 + TIE)]


def _brier(settings: Settings, q: float, lams: Array, design: Design, fold: Fold) -> Array:
    """Each lam's summed squared error on a fold's test rows, where a group counts once."""
    part = design.take(fold.train)
    weights = map_fits(part, settings, q, lams * observations(part) / observations(design), None)[1]
    X = with_ones(design.X[fold.test]) if settings.fit_intercept else design.X[fold.test]
    y, counts = design.y[fold.test], balanced(design, settings).row_weights[fold.test]
    return np.broadcast_to([counts @ _squared_errors(X @ fit.T, y) for fit in weights], len(lams))


def _squared_errors(scores: Array, y: Array) -> Array:
    """Each row's Brier score, from its one score or from one for each of several classes."""
    if scores.ndim == 1:
        return np.asarray(special.expit(np.where(y == 1, -scores, scores)) ** 2)
    misses = special.softmax(scores, axis=1) - np.eye(scores.shape[1])[y]
    return np.asarray((misses**2).sum(axis=1))


def _same_model(split: Split, settings: Settings, stated: Array, again: Array) -> bool:
    """Whether weights differ from a refit by rounding alone, which has spared them no error."""
    X, y = split.X, split.y
    saved = wrong_rows(X, y, again).astype(int) - wrong_rows(X, y, stated)
    if (np.bincount(y, saved).max() if settings.per_class else saved.sum()) > 0:
        return False
    if stated.ndim == 2:  # Only the differences between classes are determined.
        stated, again = stated - stated[0], again - again[0]
    return all(
        np.abs(ours - theirs).max() <= REFIT_TOLERANCE * np.abs(theirs).max()
        for ours, theirs in ((stated, again), (X @ stated.T, X @ again.T))
    )
