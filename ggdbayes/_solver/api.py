"""The public solver: eq. (1) at one lam, and along a path of them."""

import warnings
from typing import Any

import numpy as np

from ggdbayes._base.errors import ConvergenceWarning, InputError
from ggdbayes._base.text import preview
from ggdbayes._data.frames import column_names
from ggdbayes._data.inputs import (
    Array,
    check_count,
    check_labels,
    check_matrix,
    check_number,
    check_vector,
    check_weights,
)
from ggdbayes._show.progress import track
from ggdbayes._solver.design import Design, make_design
from ggdbayes._solver.results import MapFit, MapPath
from ggdbayes._solver.search import entry_lam, solve, within_reach

MAX_ITER = 500  # Ordinary problems need tens of steps in a descent, and of rounds.
TOL = 1e-7  # Its square is close to the rounding error of the objective.
N_LAMS, LAM_RATIO = 30, 1e-3  # Steps of about a fifth, down to a nearly unpenalised fit.


def fit_map(
    X: Any,
    y: Any,
    *,
    q: float,
    lam: float,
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
    dropping and swapping features with the others refitted. docs/solver.md has the tolerances.

    Args:
        X: Rows by features: an array, a SciPy sparse matrix or a data frame. It is used as
            given, so standardise it if the penalty should treat features alike.
        y: Any two labels. The greater in sort order is the positive class.
        q: The exponent, in (0, 2]. Up to 1 it gives exact zeros; 1 is the lasso and 2 is ridge.
        lam: The penalty's strength, above 0. The loss is a sum, so lam = 1/C of scikit-learn.
        fit_intercept: Whether to fit an unpenalised intercept.
        sample_weight: A weight, 0 or more, for each row. A weight of 2 counts the row twice.
        penalty_weights: A factor, 0 or more, on each feature's penalty. 0 leaves it unpenalised.
        warm_start: A `MapFit`, or one weight for each feature, to start from.
        max_iter: The most Newton steps in one descent, and the most rounds of moves.
        tol: The limit on the residual max_j |∂F/∂w_j| / √(F·c_j), where F is the objective and
            c_j its convex curvature in w_j. At q < 1 the maximum is over non-zero weights.

    Returns:
        A `MapFit`. If its ``converged`` is false, a `ConvergenceWarning` was issued.

    Raises:
        InputError: If an argument is out of range, or X or y is malformed.
    """
    q, lam = check_q(q), check_number("lam", lam, 0)
    limits = _check_limits(max_iter, tol)
    design, classes = _prepare(X, y, q, fit_intercept, sample_weight, penalty_weights)
    start = None
    if warm_start is not None:
        start = within_reach(design.problem(q, lam), _check_start(warm_start, design))
    point = solve(design, q, lam, start, *limits)
    if not point.converged:
        _warn([lam], q, max_iter)
    coef, intercept = design.to_caller(point.w)
    return MapFit(
        coef=coef,
        intercept=intercept,
        objective=point.objective,
        converged=point.converged,
        n_iter=point.steps,
        q=q,
        lam=lam,
        classes=classes,
        _names=column_names(X),
    )


def fit_path(
    X: Any,
    y: Any,
    *,
    q: float,
    lams: Any = None,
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

    Args:
        X, y, q, fit_intercept, sample_weight, penalty_weights, max_iter, tol: As in `fit_map`.
        lams: The strengths to fit, which are sorted largest first. By default they fall
            geometrically from the lam at which the first feature enters, so the first fit has no
            penalised weight. For q > 1 no weight is ever zero, and they start where the penalty
            keeps every feature's effect on the log odds below about 0.01.
        n_lams: The length of the default grid.
        lam_ratio: The default grid's last lam over its first. For q > 1 its qth power is used.
        max_features: Stop at the first fit with more non-zero weights, and leave that fit out.
        progress: Whether to show progress on standard error when the work is long.

    Returns:
        A `MapPath`. One `ConvergenceWarning` names the lams of any fits that did not converge.

    Raises:
        InputError: If an argument is out of range, or X or y is malformed.
    """
    q = check_q(q)
    limits = _check_limits(max_iter, tol)
    shares = lam_shares(q, n_lams, lam_ratio)
    most = np.inf if max_features is None else check_count("max_features", max_features, 0)
    design, classes = _prepare(X, y, q, fit_intercept, sample_weight, penalty_weights)
    start: Array | None = None
    if lams is None:
        first, start = entry_lam(design, q, *limits)
        grid = first * shares
    else:
        grid = check_lams(lams)

    coef, intercept = np.zeros((len(grid), len(design.scales))), np.zeros(len(grid))
    objective, converged, n_iter = (np.zeros(len(grid), kind) for kind in (float, bool, int))
    done = 0
    with track(f"Path at q = {q:g}", len(grid), show=progress) as advance:
        for lam in grid:
            point = solve(design, q, lam, start, *limits)
            start, objective[done], converged[done], n_iter[done] = point
            coef[done], intercept[done] = design.to_caller(point.w)
            if np.count_nonzero(coef[done]) > most:
                break
            done += 1
            advance(1)
    if not converged[:done].all():
        _warn(grid[:done][~converged[:done]].tolist(), q, max_iter)
    return MapPath(
        lams=grid[:done],
        coef=coef[:done],
        intercept=intercept[:done],
        objective=objective[:done],
        converged=converged[:done],
        n_iter=n_iter[:done],
        q=q,
        classes=classes,
        _names=column_names(X),
    )


def lam_shares(q: float, n_lams: Any, lam_ratio: Any) -> Array:
    """The default grid of lam, as shares of its first value."""
    last = check_number("lam_ratio", lam_ratio, 0, 1) ** max(q, 1)
    return np.geomspace(1, last, check_count("n_lams", n_lams))


def check_q(q: Any) -> float:
    """An exponent that the solver handles."""
    return check_number("q", q, 0, 2, ends="(]")


def check_lams(lams: Any) -> Array:
    """Penalty strengths, largest first."""
    values = check_vector("lams", lams)
    if not len(values) or (values <= 0).any():
        raise InputError("lams must hold one or more numbers, all above 0")
    return np.sort(values)[::-1].copy()


def _check_limits(max_iter: Any, tol: Any) -> tuple[int, float]:
    return check_count("max_iter", max_iter), check_number("tol", tol, 0, 1)


def _check_start(warm_start: Any, design: Design) -> Array:
    fitted = isinstance(warm_start, MapFit)
    coef = check_vector("warm_start", warm_start.coef if fitted else warm_start)
    if len(coef) != len(design.scales):
        raise InputError(
            f"warm_start has {len(coef)} weights; give {len(design.scales)}, one for each feature"
        )
    return design.to_solver(coef, warm_start.intercept if fitted else -float(coef @ design.centres))


def _prepare(
    X: Any, y: Any, q: float, fit_intercept: bool, sample_weight: Any, penalty_weights: Any
) -> tuple[Design, Array]:
    matrix = check_matrix(X)
    rows, width = matrix.shape
    signs, classes = check_labels(y, rows)
    counts = check_weights("sample_weight", sample_weight, rows, "row")
    if not (counts[signs > 0].any() and counts[signs < 0].any()):
        raise InputError("sample_weight is zero for a whole class; give weight to both classes")
    factors = check_weights("penalty_weights", penalty_weights, width, "feature")
    design = make_design(matrix, signs, counts, factors, q=q, fit_intercept=bool(fit_intercept))
    return design, classes


def _warn(lams: list[float], q: float, max_iter: int) -> None:
    shown = preview([float(f"{lam:.6g}") for lam in lams])
    warnings.warn(
        f"the fit at q = {q:g}, lam = {shown} did not converge (max_iter = {max_iter}); "
        "raise max_iter, tol or lam",
        ConvergenceWarning,
        stacklevel=3,
    )
