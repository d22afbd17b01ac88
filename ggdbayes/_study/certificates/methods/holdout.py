"""The test-set bound, on a model that is chosen on half the rows and scored once on the rest."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._base.progress import track
from ggdbayes._data.design import Design
from ggdbayes._data.folds import deal
from ggdbayes._data.matrices import with_ones
from ggdbayes._model.certified import Claim, Model, Settings, Steering
from ggdbayes._solver.fitting import row_counts
from ggdbayes._study.certificates.accounting import count_errors
from ggdbayes._study.certificates.classes import (
    counting_claims,
    require_class_rows,
    threshold_conditions,
    with_threshold,
)
from ggdbayes._study.certificates.method import Check, Method
from ggdbayes._study.certificates.search.fits import balanced, map_fits, starting_fits
from ggdbayes._study.certificates.split import Split, observations

FOLDS = 5
RIDGE_Q = 2.0
# How far another machine's rounding may move a refit's weights and scores, relative to the
# largest; and how close two cross-validated losses must be for it to pick either.
REFIT_TOLERANCE, TIE = 1e-4, 1e-7
TIE_BREAK = 1e-9  # An intercept too small to change any score but 0.


class Holdout(Method):
    """The model counts as the prior, so it must never see a held-out row."""

    error_name = "Held-out error"
    fit_q = 1.0
    by_class = True

    def set_aside_count(self, design: Design) -> int:
        return observations(design) // 2

    def search(self, split: Split, settings: Settings, progress: bool) -> list[Model]:
        require_class_rows(split, settings, {})
        return [Model(_train(split, settings, progress)[0])]

    def account(self, split: Split, model: Model, settings: Settings) -> tuple[Claim, ...]:
        return counting_claims(split, model.weights, settings, {})

    def conditions(self, split: Split, model: Model, settings: Settings) -> Iterator[Check]:
        return threshold_conditions(split, model.weights, settings, {})

    def audit(self, split: Split, model: Model, settings: Settings) -> Iterator[Check]:
        if settings.steering is not None:
            refits = _train(split, settings, progress=True)
            yield (
                "the model follows from the rows set aside alone",
                any(_same_model(split, settings, model.weights, refit) for refit in refits),
            )

    def unchecked(self, settings: Settings) -> str:
        if settings.steering is not None:
            return ""
        return "the model never saw the held-out rows, which a version 1 file cannot show"

    def limits(self, settings: Settings) -> list[str]:
        if settings.steering is None:
            return ["To be sure, certify again with the same settings and compare the weights."]
        q, lam, most = settings.steering.q, settings.steering.lam, settings.steering.max_features
        lam_text = "cross-validated" if lam is None else f"= {lam:g}"
        limit_text = "" if most is None else f", at most {most} features"
        q_text = f"{q:g} or {RIDGE_Q:g}" if settings.steering.ridge else f"{q:g}"
        return [
            "A refit shows that the model never saw the held-out rows, but not that its settings "
            f"(q = {q_text}, lam {lam_text}{limit_text}) were chosen without them."
        ]

    def split_note(self, count: int, unit: str) -> str:
        return f"The model saw only {count} {unit}. Refitting it on more voids the bound."


def _train(split: Split, settings: Settings, progress: bool) -> list[Array]:
    """The model of the rows set aside, followed by any that tie with it."""
    training, steering = split.design.take(split.set_aside), settings.steering
    assert steering is not None
    if steering.lam is None:
        fits = _cross_validated(training, settings, steering, progress)
    else:
        fits = starting_fits(training, settings, None, progress)
    for weights in fits:
        if settings.fit_intercept and weights[-1] == 0:
            # A score of 0 predicts the negative class, but the bound would count it as an error.
            weights[-1] = -TIE_BREAK * np.abs(weights).max() if weights.any() else -1.0
    return [with_threshold(split, weights, settings, {}) for weights in fits]


def _cross_validated(
    training: Design, settings: Settings, steering: Steering, progress: bool
) -> list[Array]:
    """The MAP fits whose q and lam have the least cross-validated Brier score."""
    shapes = [steering.q, RIDGE_Q] if steering.ridge else [steering.q]
    with track("Cross-validating", len(shapes) * (FOLDS + 1), show=progress) as advance:
        paths = [
            _scored_path(training, settings, q, steering.max_features, advance) for q in shapes
        ]
    fits = [fit for path, _ in paths for fit in path]
    if not fits:
        return [np.zeros(training.X.shape[1] + settings.fit_intercept)]
    losses = np.concatenate([losses for _, losses in paths])
    order = np.argsort(losses, kind="stable")
    return [fits[i] for i in order if losses[i] <= losses[order[0]] * (1 + TIE)]


def _scored_path(
    training: Design, settings: Settings, q: float, most: int | None, advance: Callable[[int], None]
) -> tuple[list[Array], Array]:
    """A path's fits, and each one's loss on the folds. Groups stay whole and count once."""
    n, counts = observations(training), row_counts(balanced(training, settings))
    lams, fits = map_fits(training, settings, q, None, most)
    advance(1)
    losses = np.zeros(len(fits))
    if len(fits) < 2 or n < 2:
        return fits, losses
    shuffled = np.random.default_rng(settings.seed).permutation(n)
    for train, test in deal(training.signs, FOLDS, shuffled, training.groups):
        fold = training.take(train)
        weights = map_fits(fold, settings, q, lams * observations(fold) / n, None)[1]
        X = with_ones(training.X[test]) if settings.fit_intercept else training.X[test]
        margins = training.signs[test, None] * (X @ np.transpose(weights))
        losses += (counts[test, None] * special.expit(-margins) ** 2).sum(axis=0)
        advance(1)
    return fits, losses


def _same_model(split: Split, settings: Settings, stated: Array, refit: Array) -> bool:
    """Whether weights differ from a refit by rounding alone, which has spared them no error."""
    X, signs = split.bound_data
    parts = [signs < 0, signs > 0] if settings.per_class else [slice(None)]
    spared = (
        count_errors(X[at], signs[at], stated) < count_errors(X[at], signs[at], refit)
        for at in parts
    )
    return not any(spared) and all(
        np.abs(ours - theirs).max() <= REFIT_TOLERANCE * np.abs(theirs).max()
        for ours, theirs in ((stated, refit), (X @ stated, X @ refit))
    )


METHOD = Holdout()
