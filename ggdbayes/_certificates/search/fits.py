"""The weights that a search starts from: MAP fits, or the user's own model."""

from typing import Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import preview
from ggdbayes._data.encoder import Preprocessor
from ggdbayes._data.inputs import Array, Matrix
from ggdbayes._data.matrices import dense
from ggdbayes._solver.api import fit_map, fit_path

N_LAMS, LAM_RATIO = 24, 2e-3  # Coarser than a plotted path: the searches fill the gaps.


def map_fits(
    X: Matrix,
    signs: Array,
    *,
    q: float,
    lams: Array | None,
    fit_intercept: bool,
    max_features: int,
    progress: bool = False,
) -> tuple[Array, list[Array]]:
    """A MAP path's lams and weights, up to `max_features`. X ends in the intercept's ones."""
    features = X[:, :-1] if fit_intercept else X
    if len(np.unique(signs)) < 2:
        constant = np.zeros(X.shape[1])
        constant[features.shape[1] :] = signs[:1]
        return np.ones(1), [constant]
    options: dict[str, Any] = {"q": q, "fit_intercept": fit_intercept}
    if lams is not None and len(lams) == 1:
        fits = [fit_map(features, signs, lam=lams[0], **options)]
    else:
        options |= {"n_lams": N_LAMS, "lam_ratio": LAM_RATIO, "max_features": max_features}
        fits = list(fit_path(features, signs, lams=lams, progress=progress, **options))
    fits = [fit for fit in fits if np.count_nonzero(fit.coef) <= max_features]
    weights = [np.append(fit.coef, [fit.intercept] * fit_intercept) for fit in fits]
    return np.array([fit.lam for fit in fits]), weights


def user_weights(
    model: Any, preprocessor: Preprocessor, classes: Array, *, fit_intercept: bool
) -> Array:
    """The weights that give the user's own scores when they multiply the transformed rows."""
    names = preprocessor.feature_names
    coef, intercept = _coefficients(model, len(names))
    theirs = _attribute(model, "classes", "classes_")
    if theirs is not None and set(np.ravel(theirs).tolist()) == set(classes.tolist()):
        if np.ravel(theirs)[0] != classes[0]:
            coef, intercept = -coef, -intercept
    elif theirs is not None and set(np.ravel(theirs).tolist()) not in ({0, 1}, {-1, 1}):
        raise InputError(
            f"model predicts {preview(np.ravel(theirs))} but y holds {preview(classes)}; "
            "give the labels that it was fitted on"
        )
    columns = _attribute(model, "feature_names_in_", "_names")
    if columns is not None and preprocessor.named and set(columns) == set(names):
        position = {name: j for j, name in enumerate(columns)}
        coef = coef[[position[name] for name in names]]
    if intercept and not fit_intercept:
        raise InputError("model has an intercept; certify it with fit_intercept=True")
    centre, scale = preprocessor.offsets_and_scales()
    return np.append(coef * scale, [intercept + coef @ centre] * fit_intercept)


def _attribute(model: Any, *names: str) -> Any:
    return next((getattr(model, name) for name in names if hasattr(model, name)), None)


def _coefficients(model: Any, width: int) -> tuple[Array, float]:
    coef, intercept = _attribute(model, "coef", "coef_"), 0.0
    if coef is not None:
        intercept = _attribute(model, "intercept", "intercept_")
    elif isinstance(model, tuple) and len(model) == 2 and np.ndim(model[0]):
        coef, intercept = model
    else:
        coef = model
    try:
        values = np.array(dense(coef), dtype=np.float64)
        offset = np.asarray(0.0 if intercept is None else intercept, dtype=np.float64).item()
    except (TypeError, ValueError):
        raise InputError(
            "model must be a fit_map result, a fitted linear classifier of two classes, "
            f"its weights, or a pair (weights, intercept), not {type(model).__name__}"
        ) from None
    values = values[0] if values.ndim == 2 and len(values) == 1 else values
    if coef is model and values.shape == (width + 1,):
        values, offset = values[:-1], float(values[-1])
    if values.shape != (width,) or not np.isfinite([*values, offset]).all():
        raise InputError(
            f"model has weights of shape {values.shape}; give {width} finite ones, one for each "
            "feature as encoded, before any scaling"
        )
    return values, offset
