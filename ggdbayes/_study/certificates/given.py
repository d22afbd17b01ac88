"""The user's own classifier, in any of the forms that `certify` takes."""

from typing import Any

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError, warn
from ggdbayes._base.text import preview
from ggdbayes._data.design import Design
from ggdbayes._data.frames import in_column_order
from ggdbayes._data.matrices import dense
from ggdbayes._solver.results import MapFit


def check_model(model: Any, design: Design, fit_intercept: bool) -> tuple[Array, float]:
    """A model's weights and intercept, over the design's features before any scaling."""
    names = design.encoder.feature_names if design.table.schema.named else None
    coef, intercept = _coefficients(model, names, design.X.shape[1])
    if names is not None:
        coef = _by_name(coef, model, names)
    if intercept and not fit_intercept:
        raise InputError("model has an intercept; certify it with fit_intercept=True")
    theirs, ours = _attribute(model, "classes", "classes_"), design.classes.tolist()
    theirs = None if theirs is None else np.ravel(theirs).tolist()
    if theirs is not None and set(theirs) == set(ours):
        return (coef, intercept) if theirs == ours else (-coef, -intercept)
    if theirs is not None and set(theirs) not in ({0, 1}, {-1, 1}):
        raise InputError(
            f"model predicts {preview(theirs)} but y holds {preview(ours)}; "
            "give the labels that it was fitted on"
        )
    # Nothing says which class a positive score stands for, so see whether the guess makes sense.
    centre, scale = design.encoder.offsets_and_scales()
    margins = design.signs * (design.X @ (coef * scale) + intercept + coef @ centre)
    if (wrong := np.mean(margins < 0)) > 0.5:
        warn(
            f"model is wrong on {wrong:.0%} of the rows if a positive score means {ours[1]!r}; if "
            f"it means {ours[0]!r}, give positive={ours[0]!r}, or the labels that it was fitted on"
        )
    return coef, intercept


def _attribute(model: Any, *names: str) -> Any:
    return next((getattr(model, name) for name in names if hasattr(model, name)), None)


def _by_name(coef: Array, model: Any, names: tuple[str, ...]) -> Array:
    """A fitted model's weights in the order of `names`, if it knows its features by those."""
    if isinstance(model, MapFit):
        columns = model.predictor.encoder.schema.given_names
    else:
        columns = getattr(model, "feature_names_in_", None)
    position = {} if columns is None else {name: j for j, name in enumerate(columns)}
    if position.keys() == set(names):
        return coef[[position[name] for name in names]]
    if moved := [name for j, name in enumerate(names) if position.get(name, j) != j]:
        warn(
            f"model has {preview(moved)} in another place than X, but not all of X's names, so its "
            "weights are matched by position; give X the columns that it was fitted on"
        )
    return coef


def _coefficients(model: Any, names: tuple[str, ...] | None, width: int) -> tuple[Array, float]:
    # A Series may have a label such as "coef", which would pass for an attribute.
    coef, intercept = None if hasattr(model, "iloc") else _attribute(model, "coef", "coef_"), 0.0
    bare = False
    if coef is not None:
        intercept = _attribute(model, "intercept", "intercept_")
    elif isinstance(model, tuple) and len(model) == 2 and np.ndim(model[0]):
        coef, intercept = model
    else:
        coef, bare = model, True
    if names is not None and hasattr(coef, "iloc"):  # One further label is the intercept's.
        others = list(set(map(str, coef.index)) - set(names))
        coef = in_column_order("model", coef, [*names, *others] if len(others) == 1 else names)
    try:
        values = np.array(dense(coef), dtype=np.float64)
        offset = np.asarray(0.0 if intercept is None else intercept, dtype=np.float64).item()
    except (TypeError, ValueError):
        raise InputError(
            "model must be a fit_map result, a fitted linear classifier of two classes, "
            f"its weights, or a pair (weights, intercept), not {type(model).__name__}"
        ) from None
    values = values[0] if values.ndim == 2 and len(values) == 1 else values
    if bare and values.shape == (width + 1,):
        values, offset = values[:-1], float(values[-1])
    if values.shape != (width,) or not np.isfinite([*values, offset]).all():
        raise InputError(
            f"model has weights of shape {values.shape}; give {width} finite ones, one for each "
            "feature as encoded, before any scaling"
        )
    return values, offset
