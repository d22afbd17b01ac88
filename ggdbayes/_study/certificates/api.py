"""`certify`: from rows and labels to a classifier with a guarantee."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ggdbayes._base.arguments import (
    check_choice,
    check_count,
    check_delta,
    check_number,
    check_seed,
)
from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._bounds.methods import LEAST_PRIOR_Q, METHODS
from ggdbayes._data.design import check_design
from ggdbayes._model.certified import Label, Model, Settings, Steering
from ggdbayes._model.predictor import check_two_classes
from ggdbayes._solver.api import check_q
from ggdbayes._study.certificates.certificate import Certificate
from ggdbayes._study.certificates.certifier import certify_design, check_certifiable, prepared
from ggdbayes._study.certificates.given import (
    check_model,
    check_own_q,
    errors_in_both_units,
    refuse_backwards,
)

# The default exponents of the MAP fits: sparse starts for the searches, and a lasso to hold out.
START_Q, HOLDOUT_Q = 0.5, 1.0


def certify(
    X: Any,
    y: Any,
    *,
    family: str | None = None,
    method: str | None = None,
    delta: float = 0.05,
    q: float | None = None,
    lam: float | None = None,
    prior_q: Any = None,
    model: Any = None,
    Q: Any = None,
    max_features: int | None = None,
    covariates: Any = None,
    groups: Any = None,
    positive: Any = None,
    keep: Any = None,
    per_class: bool = False,
    max_class_error: Mapping[Any, float] | None = None,
    correlated: bool = False,
    standardize: bool = True,
    fit_intercept: bool = True,
    seed: int = 0,
    progress: bool = True,
) -> Certificate:
    """Fit a sparse linear classifier and bound its risk on new rows, assumed i.i.d. with these.

    Fix `method`, `delta`, `prior_q`, `covariates`, `groups`, `per_class`, `max_class_error`,
    `standardize`, `fit_intercept` and `seed` before you see a bound: the best of K tries needs
    ``delta / K`` for each. With `holdout`, that goes for `q`, `lam` and `max_features` too; the
    other methods let you tune those freely.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
        A pandas, polars or Arrow frame may hold text, dates and missing values. Give every
        feature: choosing columns by their link to these labels voids the bound.
    y : labels of shape (rows,)
        Two or more classes. A continuous or a survival outcome is refused.
    family : "binomial" or "multinomial", optional
        By default it follows from y. Several classes that are coded as numbers need it.
    method : "occam", "tight", "paper" or "holdout", optional
        "occam" certifies a small integer scorecard. "tight" and "paper" are PAC-Bayes bounds on
        randomised weights, the second by the paper's recipe. "holdout" trains on half the rows
        and tests on the rest. The default is "occam" for two classes. Several classes have only
        "holdout", which then bounds each class's error too.
    delta : float
        The probability, over the draw of the rows, that the bound fails.
    q : float, optional
        The exponent of the MAP fits that the search starts from: 0.5, or 1 for "holdout". With
        `max_class_error` and no `lam` or `max_features`, "holdout" cross-validates 1 against 2.
    lam : float, optional
        Use this one MAP fit in place of a path.
    prior_q : float or sequence of float, optional
        The value or grid for the prior's q, paid for with ln(its length) nats. By default
        (0.25, 0.5, 1) for "paper" and (0.05, 0.1, 0.25, 0.5, 1, 2) for "tight".
    model : MapFit, classifier, pair or array of shape (features,), optional
        Your own classifier, for "paper" or "tight": a `fit_map` result, a scikit-learn linear
        classifier, a pair (weights, intercept), or weights, with any intercept last. Its weights
        are over X as you give it, by name if they have names, and it supplies only Q's centre.
    Q : GGD, Normal, Laplace or MultivariateNormal, optional
        Your own distribution over the weights, for "tight", which then only fits the prior. Like
        `Certificate.posterior`, it is over the columns of `Certificate.transform`: the features as
        encoded and standardised, and then any intercept. For X as given, use ``standardize=False``.
    max_features : int, optional
        The most non-zero weights, not counting the intercept and the covariates.
    covariates : list of names or positions, optional
        Columns of X that every model may use. They pay for their values, but not for being chosen.
    groups : name of a column of X, array of shape (rows,), or False, optional
        Marks the rows of one subject. Groups are then taken as i.i.d. in place of rows, each
        enters the bound as one row drawn by the seed, and the bound is for a random row of a new
        group. By default an identifier that repeats gives the groups, and copied rows are refused.
        False says that every row is independent.
    positive : label, optional
        The class that a positive score predicts. By default the one that the words imply, as
        "case" does beside "control", and otherwise the greater in sort order. Among several
        classes, it is set against the rest.
    keep : list of names or positions, optional
        Columns to use although they look like identifiers.
    per_class : bool
        Whether to bound each class's error too, in `class_bounds`, for "occam" or "holdout". All
        the bounds hold together, and the search aims at the mean of the two classes' errors.
    max_class_error : dict, optional
        One label and the error allowed in that class, such as ``{"cancer": 0.1}`` for a
        sensitivity of at least 90%. It sets the threshold, and implies `per_class`.
        "holdout" needs the fewest rows for it, and usually leaves the higher specificity.
    correlated : bool
        Whether Q may have a full covariance on its support, for "tight". It is never looser.
    standardize : bool
        Whether to scale columns, and centre dense ones, as learnt on a few random rows that are
        then left out of the bound. Read counts then become log counts per million, and sparse
        counts of words stay as they are.
    fit_intercept : bool
        Whether the classifier has an intercept, which pays like any weight.
    seed : int
        Fixes which rows are set aside.
    progress : bool
        Whether to show progress on standard error when the work is long.

    Returns
    -------
    Certificate
        The classifier, which takes raw rows, and its `bound`.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> X = np.random.default_rng(0).normal(size=(200, 10))
    >>> certificate = gb.certify(X, X[:, 7] > 0, progress=False)
    >>> certificate.features, certificate.bound < 0.1
    (('x7',), True)
    """
    design = check_design(
        X,
        y,
        standardize=standardize,
        covariates=covariates,
        groups=groups,
        positive=positive,
        keep=keep,
        family=family,
    )
    settings = check_settings(
        default_method(len(design.classes)) if method is None else method,
        delta=delta,
        q=q,
        lam=lam,
        prior_q=prior_q,
        max_features=max_features,
        seed=seed,
        per_class=per_class,
        max_class_error=max_class_error,
        correlated=correlated,
    )
    if len(design.classes) > 2 and (model is not None or Q is not None):
        raise InputError(
            "a model or Q of your own can be certified only for two classes; leave it out, or "
            "score it on new rows with evaluate(X, y, model=model)"
        )
    check_certifiable(design, settings)
    check_two_classes("certifying a given model", model)
    centred = design.standardize and not design.table.is_sparse
    # Centring moves part of a given model into an intercept, so one is needed to keep it whole.
    fit_intercept = bool(fit_intercept) or (model is not None and centred)
    settings = replace(settings, fit_intercept=fit_intercept)
    given: tuple[Array, float] | Model | None = None
    if model is not None and Q is not None:
        raise InputError("model and Q each give the weights; give one of them")
    if model is not None or Q is not None:
        split = METHODS[settings.method].split(prepared(design, settings), settings)
        if Q is None:
            given = check_model(model, split.design, fit_intercept)
            error = errors_in_both_units(split.design, *given)[1]
        else:
            given = check_own_q(Q, split, settings)
            coef, intercept = np.split(given.weights, [split.n_features])
            error = errors_in_both_units(split.design, coef, intercept.sum())[0]
        if positive is None:
            refuse_backwards("model" if Q is None else "Q's centre", error, design)
    return certify_design(design, settings, given, progress)


def default_method(classes: int) -> str:
    """The method for an outcome with this many classes."""
    return "occam" if classes == 2 else "holdout"


def check_settings(
    method: Any,
    *,
    delta: Any = 0.05,
    q: Any = None,
    lam: Any = None,
    prior_q: Any = None,
    max_features: Any = None,
    seed: Any = 0,
    fit_intercept: Any = True,
    per_class: Any = False,
    max_class_error: Any = None,
    correlated: Any = False,
) -> Settings:
    """The arguments of `certify` that can be checked without the data."""
    name = check_choice("method", method, METHODS)
    steering = Steering(
        (HOLDOUT_Q if name == "holdout" else START_Q) if q is None else check_q(q),
        None if lam is None else check_number("lam", lam, 0),
        None if max_features is None else check_count("max_features", max_features, 0),
    )
    grid = _check_prior_q(prior_q, name)
    target = check_max_class_error(max_class_error)
    if name == "holdout" and target and q is None and lam is None and max_features is None:
        steering = replace(steering, ridge=True)  # Weak features decide the rows near a threshold.
    per_class = bool(per_class) or target is not None
    if per_class and not METHODS[name].by_class:
        raise InputError(
            f"method {name!r} cannot bound each class's error; give per_class or max_class_error "
            'with "occam" or "holdout"'
        )
    if correlated and not METHODS[name].correlates:
        raise InputError(f'method {name!r} has no correlated Q; give correlated with "tight"')
    return Settings(
        method=name,
        delta=check_delta(delta),
        seed=check_seed(seed),
        standardize=True,  # The design has the last word on this.
        fit_intercept=bool(fit_intercept),
        prior_q=grid,
        steering=steering,
        per_class=per_class,
        max_class_error=target,
        correlated=bool(correlated),
    )


def check_max_class_error(target: Any) -> dict[Label, float] | None:
    """One label and a rate. The label is looked up later, among the design's classes."""
    if target is None:
        return None
    if not isinstance(target, Mapping) or len(target) != 1:
        raise InputError(
            "max_class_error sets one threshold, so it takes one label and its error; give it as "
            "in {'cancer': 0.1}"
        )
    ((label, error),) = target.items()
    return {label: check_number("max_class_error", error, 0, 1, ends="()")}


def _check_prior_q(prior_q: Any, name: str) -> tuple[float, ...]:
    """The sorted grid that a method pays for; empty if it has no GGD prior."""
    method = METHODS[name]
    if prior_q is None:
        return method.prior_q
    if not method.prior_q:
        raise InputError(f'method {name!r} has no GGD prior; give prior_q with "tight" or "paper"')
    values = list(prior_q) if np.iterable(prior_q) else [prior_q]
    if not values:
        raise InputError("prior_q is empty; give one value or more")
    limits = LEAST_PRIOR_Q, method.greatest_prior_q
    return tuple(sorted({check_number("prior_q", q, *limits, ends="[]") for q in values}))
