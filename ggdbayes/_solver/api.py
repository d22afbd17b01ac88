"""The public solver: eq. (1) at one lam, and along a path of them."""

from typing import Any, cast

import numpy as np

from ggdbayes._base.arguments import check_count, check_number, check_vector, check_weights
from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._data.design import check_numeric_design
from ggdbayes._data.frames import in_column_order
from ggdbayes._data.schema import Schema
from ggdbayes._solver.fitting import LAM_RATIO, MAX_ITER, N_LAMS, TOL, fit_along, fit_at
from ggdbayes._solver.results import MapFit, MapPath


def fit_map(
    X: Any,
    y: Any,
    *,
    q: float,
    lam: float,
    family: str | None = None,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    penalty_weights: Any = None,
    warm_start: Any = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> MapFit:
    """Fit Lq-penalised logistic regression, eq. (1) of the paper.

    Minimises, over the weights w and the intercept b, with labels y_i = ±1,

        Σ_i sample_weight_i·ln(1 + exp(−y_i·(w·x_i + b))) + lam·Σ_j penalty_weights_j·|w_j|^q.

    For q ≥ 1 this is convex, and the result is its global minimum. For q < 1 the result is a
    **local** minimum of this kind: no small step lowers the objective, and neither does setting
    any one weight to zero, nor giving any one zero weight a value. The solver also tries adding,
    dropping and swapping features with the others refitted.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
        It is used as given, so standardise it if the penalty should treat features alike.
    y : labels or numbers of shape (rows,), or a data frame or record array of a time and an event
        Of two labels, the greater in sort order is the positive class.
    q : float
        The exponent, in (0, 2]. Up to 1 it gives exact zeros; 1 is the lasso and 2 is ridge.
    lam : float
        The penalty's strength, above 0. The loss is a sum, so lam = 1/C of scikit-learn.
    family : "binomial", "multinomial", "gaussian" or "cox", optional
        By default it follows from y. In place of the first sum, the last three have minus the log
        of the softmax, half of the squared residuals, and minus Cox's log partial likelihood with
        Efron's rule for ties. "cox" has no intercept.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    sample_weight : array of shape (rows,), optional
        A weight, 0 or more, for each row. A weight of 2 counts the row twice.
    penalty_weights : array of shape (features,), optional
        A factor, 0 or more, on each feature's penalty. 0 leaves it unpenalised. A Series that is
        indexed by the column names is matched by name.
    warm_start : MapFit or array of shape (features,), optional
        The weights to start from. A Series goes by name.
    max_iter : int
        The most Newton steps in one descent, and the most rounds of moves.
    tol : float
        The limit on the residual max_j |∂F/∂w_j| / √(F·c_j), where F is the objective and c_j its
        convex curvature in w_j. At q < 1 the maximum is over non-zero weights.

    Returns
    -------
    MapFit
        If its ``converged`` is false, a `ConvergenceWarning` was issued.

    Raises
    ------
    InputError
        If an argument is out of range, or X or y is malformed.

    Notes
    -----
    For q < 1, the Hessian is checked and features are swapped only for supports of up to 400
    weights (120 for the Hessian on sparse columns). A zero weight is searched to a resolution of
    2%. The moves are judged just before a last polish, which changes the objective by at most one
    part in a million. A `warm_start` replaces the solver's own starts, and may end at another
    minimum.

    For q ≤ 1, of columns that are multiples of one another only the cheapest gets weight. With an
    intercept, a constant column gets none. Unpenalised features that separate the classes have no
    finite best weight. Outliers a million times a feature's usual size can exhaust `max_iter`, so
    transform them first.

    Examples
    --------
    >>> import ggdbayes as gb
    >>> X, y = [[-2, 1], [-1, -1], [1, -1], [2, 1]], ["no", "no", "yes", "yes"]
    >>> gb.fit_map(X, y, q=0.5, lam=1).predict([[3, 0]]).tolist()
    ['yes']
    """
    q, lam = check_q(q), check_number("lam", lam, 0)
    max_iter, tol = check_limits(max_iter, tol)
    design = check_numeric_design(X, y, sample_weight=sample_weight, family=family)
    return fit_at(
        design,
        q,
        lam,
        fit_intercept=fit_intercept,
        penalty_weights=check_penalty_weights(penalty_weights, design.table.schema),
        start=check_start(warm_start, design.table.schema),
        max_iter=max_iter,
        tol=tol,
    )


def fit_path(
    X: Any,
    y: Any,
    *,
    q: float,
    lams: Any = None,
    family: str | None = None,
    fit_intercept: bool = True,
    n_lams: int = N_LAMS,
    lam_ratio: float = LAM_RATIO,
    max_features: int | None = None,
    sample_weight: Any = None,
    penalty_weights: Any = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    progress: bool = True,
) -> MapPath:
    """Fit eq. (1) along falling lam, starting each fit from the one before.

    For q < 1 each fit is a local minimum of the kind that `fit_map` describes, though not always
    the one that `fit_map` reaches from its own start.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
        Used as given.
    y : labels or numbers of shape (rows,), or a data frame or record array of a time and an event
        Of two labels, the greater in sort order is the positive class.
    q, family, fit_intercept, sample_weight, penalty_weights, max_iter, tol
        As in `fit_map`.
    lams : sequence of float, optional
        The strengths to fit, which are sorted largest first. By default they fall geometrically
        from the lam at which the first feature enters, so the first fit has no penalised weight.
        For q > 1 no weight is ever zero, and they start where the penalty keeps every feature's
        effect on the log odds below about 0.01.
    n_lams : int
        The length of the default grid.
    lam_ratio : float
        The default grid's last lam over its first. For q > 1 its qth power is used.
    max_features : int, optional
        Stop at the first fit with more non-zero weights, and leave that fit out.
    progress : bool
        Whether to show progress on standard error when the work is long.

    Returns
    -------
    MapPath
        One `ConvergenceWarning` names the lams of any fits that did not converge.

    Raises
    ------
    InputError
        If an argument is out of range, or X or y is malformed.

    Examples
    --------
    >>> import ggdbayes as gb
    >>> X, y = [[-2, 1], [-1, -1], [1, -1], [2, 1]], ["no", "no", "yes", "yes"]
    >>> gb.fit_path(X, y, q=1, n_lams=3).to_frame()["features"].tolist()
    [0, 1, 1]
    """
    q = check_q(q)
    max_iter, tol = check_limits(max_iter, tol)
    n_lams, lam_ratio = check_grid(n_lams, lam_ratio)
    if max_features is not None:
        max_features = check_count("max_features", max_features, 0)
    design = check_numeric_design(X, y, sample_weight=sample_weight, family=family)
    return fit_along(
        design,
        q,
        None if lams is None else check_lams(lams),
        fit_intercept=fit_intercept,
        n_lams=n_lams,
        lam_ratio=lam_ratio,
        max_features=max_features,
        progress=progress,
        penalty_weights=check_penalty_weights(penalty_weights, design.table.schema),
        max_iter=max_iter,
        tol=tol,
    )


def check_q(q: Any) -> float:
    """An exponent that the solver handles."""
    return check_number("q", q, 0, 2, ends="(]")


def check_lams(lams: Any) -> Array:
    """Penalty strengths, largest first."""
    values = check_vector("lams", lams)
    if not len(values) or (values <= 0).any():
        raise InputError("lams must hold one or more numbers, all above 0")
    return np.sort(values)[::-1].copy()


def check_grid(n_lams: Any, lam_ratio: Any) -> tuple[int, float]:
    """The length of the default grid of lam, and its last value over its first."""
    return check_count("n_lams", n_lams), check_number("lam_ratio", lam_ratio, 0, 1)


def check_limits(max_iter: Any, tol: Any) -> tuple[int, float]:
    """The solver's stopping rule."""
    return check_count("max_iter", max_iter), check_number("tol", tol, 0, 1)


def check_penalty_weights(penalty_weights: Any, schema: Schema) -> Array:
    """A factor on each column's penalty, in the columns' order."""
    ordered = in_column_order("penalty_weights", penalty_weights, schema.given_names)
    return check_weights("penalty_weights", ordered, schema.width, "feature")


def check_start(warm_start: Any, schema: Schema) -> MapFit | Array | None:
    """An earlier fit, or a weight for each column in the columns' order, or None."""
    if warm_start is None:
        return None
    fitted = isinstance(warm_start, MapFit)
    values = warm_start.coef if fitted else warm_start
    if fitted and np.shape(values)[-1] == schema.width:
        return cast(MapFit, warm_start)
    if isinstance(values, np.ndarray) and values.ndim == 2 and len(values) > 2:  # Several classes.
        return np.array([check_start(own, schema) for own in values])
    coef = check_vector("warm_start", in_column_order("warm_start", values, schema.given_names))
    if len(coef) != schema.width:
        raise InputError(
            f"warm_start has {len(coef)} weights; give {schema.width}, one for each feature"
        )
    return coef
