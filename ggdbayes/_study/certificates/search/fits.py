"""The one recipe for the MAP fits that every search starts from, with any intercept last."""

from dataclasses import replace

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._bounds.split import signs_of
from ggdbayes._data.design import Design
from ggdbayes._model.certified import Settings
from ggdbayes._solver.fitting import fit_along, fit_at

N_LAMS, LAM_RATIO = 24, 2e-3  # Coarser than a plotted path: the searches fill the gaps.


def feature_count(design: Design, weights: Array) -> int:
    """The non-zero weights that were chosen: neither the intercept nor a covariate's."""
    return int(np.count_nonzero(np.delete(weights[: design.X.shape[1]], design.covariate_columns)))


def balanced(design: Design, settings: Settings) -> Design:
    """The design, weighted under `per_class` so that the two classes count alike."""
    if not settings.per_class or np.ptp(design.y) == 0:
        return design
    totals = np.bincount(design.y, replace(design, weights=None).row_weights)
    return replace(design, weights=totals.mean() / totals[design.y], fixed=design.encoder)


def map_fits(
    design: Design,
    settings: Settings,
    q: float,
    lams: Array | None,
    max_features: int | None,
    progress: bool = False,
) -> tuple[Array, list[Array]]:
    """A path's lams and weights, up to `max_features`. Rows of one class give a constant model."""
    fit_intercept = settings.fit_intercept
    if np.ptp(design.y) == 0:
        constant = np.append(np.zeros(design.X.shape[1]), signs_of(design)[:fit_intercept])
        return np.ones(1), [constant]
    design, kept = balanced(design, settings), len(design.covariate_columns)
    width, columns = design.X.shape[1], design.informative_columns
    if 2 * len(columns) > width:
        columns = np.arange(width)
    else:  # Most columns are empty, as hashed features are, and would fill memory along a path.
        design = design.with_columns(columns)
    if lams is not None and len(lams) == 1:
        fits = [fit_at(design, q, lams[0], fit_intercept=fit_intercept)]
    else:
        path = fit_along(
            design,
            q,
            lams,
            fit_intercept=fit_intercept,
            n_lams=N_LAMS,
            lam_ratio=LAM_RATIO,
            max_features=None if max_features is None else max_features + kept,
            progress=progress,
            reach_small_columns=not settings.standardize,
        )
        fits = list(path)
    fits = [
        f for f in fits if max_features is None or feature_count(design, f.coef) <= max_features
    ]
    weights = [np.zeros(width + fit_intercept) for _ in fits]
    for whole, fit in zip(weights, fits, strict=True):
        used = np.flatnonzero(fit.coef)
        whole[columns[used]], whole[width:] = fit.coef[used], fit.intercept
    return np.array([fit.lam for fit in fits]), weights


def starting_fits(
    design: Design, settings: Settings, path_features: int | None, progress: bool
) -> list[Array]:
    """The one fit that the settings' lam names, or a path that stops at `path_features`."""
    assert settings.steering is not None
    q, lam, most = settings.steering.q, settings.steering.lam, settings.steering.max_features
    if lam is None and q <= 1:
        limits = [limit for limit in (most, path_features) if limit is not None]
        fits = map_fits(design, settings, q, None, min(limits, default=None), progress)[1]
        return fits or [np.zeros(design.X.shape[1] + settings.fit_intercept)]
    lams = None if lam is None else np.array([lam])
    fits = map_fits(design, settings, q, lams, most, progress)[1]
    if not fits:
        raise InputError(
            f"the fit has more than max_features = {most} features; "
            "raise it, or use q ≤ 1 and a greater lam or none"
        )
    return fits


def feature_limit(design: Design, settings: Settings) -> int:
    """The most features that a search may use."""
    most = settings.steering.max_features if settings.steering else None
    return int(design.X.shape[1]) if most is None else most
