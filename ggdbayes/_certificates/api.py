"""`certify`: from rows and labels to a classifier with a guarantee."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import preview
from ggdbayes._certificates.accounting import (
    GIBBS_METHODS,
    GREATEST_PRIOR_Q,
    LEAST_PRIOR_Q,
    METHODS,
    Model,
    account,
    delta_shares,
)
from ggdbayes._certificates.certificate import Certificate
from ggdbayes._certificates.methods import holdout
from ggdbayes._certificates.methods.occam import OccamSearch
from ggdbayes._certificates.methods.paper import paper_models
from ggdbayes._certificates.methods.tight import TightSearch
from ggdbayes._certificates.search.fits import map_fits, user_weights
from ggdbayes._certificates.split import (
    Problem,
    data_hash,
    duplicate_rows,
    majority_error,
    prepare,
)
from ggdbayes._data.encoder import open_ended_columns
from ggdbayes._data.inputs import (
    Array,
    Matrix,
    check_choice,
    check_count,
    check_delta,
    check_labels,
    check_number,
    check_seed,
)
from ggdbayes._data.table import Table, check_table
from ggdbayes._show.progress import track
from ggdbayes._solver.api import check_q

PRIOR_Q = {"paper": (0.25, 0.5, 1.0), "tight": (0.05, 0.1, 0.25, 0.5, 1.0, 2.0)}
FIT_Q = {"paper": 0.5, "tight": 0.5, "occam": 0.5, "holdout": 1.0}
# Where a searched path stops. Beyond these sizes the charges have always outgrown the gain, and
# the local searches may still add features.
PATH_FEATURES = {"paper": 64, "tight": 64, "occam": 40}


@dataclass(frozen=True)
class _Settings:
    method: str
    delta: float
    q: float
    lam: float | None
    prior_q: tuple[float, ...]
    max_features: int
    seed: int
    progress: bool


def certify(
    X: Any,
    y: Any,
    *,
    method: str = "occam",
    delta: float = 0.05,
    q: float | None = None,
    lam: float | None = None,
    prior_q: Any = None,
    model: Any = None,
    max_features: int | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    seed: int = 0,
    progress: bool = True,
) -> Certificate:
    """Fit a sparse linear classifier and bound its risk on new rows, assumed i.i.d. with these.

    Fix `method`, `delta`, `prior_q`, `standardize`, `fit_intercept` and `seed` before you see a
    bound: the best of K tries needs ``delta / K`` for each. With `holdout`, that goes for `q`,
    `lam` and `max_features` too; the other methods let you tune those freely.

    Args:
        X: An array, a sparse matrix or a data frame. A frame may hold text and missing values.
            Give every feature: choosing columns by their link to these labels voids the bound.
        y: Any two labels. The greater in sort order is the positive class.
        method: "occam" certifies a small integer scorecard. "tight" and "paper" are PAC-Bayes
            bounds on randomised weights, the second by the paper's recipe. "holdout" trains on
            half the rows and tests on the rest.
        delta: The probability, over the draw of the rows, that the bound fails.
        q: The exponent of the MAP fits that the search starts from: 0.5, or 1 for "holdout".
        lam: Use this one MAP fit in place of a path.
        prior_q: The value or grid for the prior's q, paid for with ln(its length) nats. By
            default (0.25, 0.5, 1) for "paper" and (0.05, 0.1, 0.25, 0.5, 1, 2) for "tight".
        model: Your own classifier, for "paper" or "tight": a `fit_map` result, a scikit-learn
            linear classifier, a pair (weights, intercept), or weights, with any intercept last.
            Its weights are over X as you give it, and it supplies only Q's centre.
        max_features: The most non-zero weights, not counting the intercept.
        standardize: Whether to centre and scale dense columns, as learnt on a few random rows
            that are then left out of the bound.
        fit_intercept: Whether the classifier has an intercept, which pays like any weight.
        seed: Fixes which rows are set aside.
        progress: Whether to show progress on standard error when the work is long.
    """
    method = check_choice("method", method, METHODS)
    table = check_table(X)
    signs, classes = check_labels(y, len(table))
    delta, seed = check_delta(delta), check_seed(seed)
    q = FIT_Q[method] if q is None else check_q(q)
    lam = None if lam is None else check_number("lam", lam, 0)
    grid = check_prior_q(prior_q, method)
    most = None if max_features is None else check_count("max_features", max_features, 0)
    if model is not None and method not in GIBBS_METHODS:
        raise InputError(f'method {method!r} builds its own model; certify yours with "tight"')

    standardize = bool(standardize) and not table.is_sparse
    # Centring moves part of a given model into an intercept, so one is needed to keep it whole.
    fit_intercept = bool(fit_intercept) or (model is not None and standardize)
    problem = prepare(
        table, signs, method=method, standardize=standardize, fit_intercept=fit_intercept, seed=seed
    )
    most = problem.n_features if most is None else most
    settings = _Settings(method, delta, q, lam, grid, most, seed, progress)
    if model is None:
        models = _search(problem, settings)
    else:
        centre = user_weights(model, problem.preprocessor, classes, fit_intercept=fit_intercept)
        if (size := np.count_nonzero(centre[: problem.n_features])) > most:
            raise InputError(f"model has {size} features but max_features is {most}; raise it")
        models = _around(problem, centre, settings)

    # The bounds hold for every Q and every prior in the grid at once, so the least may be taken.
    found, chosen = min(
        ((account(method, problem, m, delta=delta, grid=len(grid)), m) for m in models),
        key=lambda pair: pair[0].gibbs_bound or pair[0].bound,
    )
    return Certificate(
        method=method,
        bound=found.bound,
        gibbs_bound=found.gibbs_bound,
        delta=delta,
        empirical_error=found.error,
        rows=problem.rows,
        nats=found.nats,
        delta_shares=delta_shares(delta, grid or None),
        majority_error=majority_error(signs),
        prior_q=grid or None,
        classes=classes,
        n_rows=len(table),
        seed=seed,
        standardize=standardize,
        fit_intercept=fit_intercept,
        data_hash=data_hash(table, signs),
        notes=_notes(table, problem, method),
        _model=chosen,
        _preprocessor=problem.preprocessor,
    )


def check_prior_q(prior_q: Any, method: str) -> tuple[float, ...]:
    """The sorted grid that `method` pays for; empty if it has no GGD prior."""
    if prior_q is None:
        return PRIOR_Q.get(method, ())
    if method not in GIBBS_METHODS:
        raise InputError(
            f'method {method!r} has no GGD prior; give prior_q with "tight" or "paper"'
        )
    values = list(prior_q) if np.iterable(prior_q) else [prior_q]
    if not values:
        raise InputError("prior_q is empty; give one value or more")
    limits = LEAST_PRIOR_Q, GREATEST_PRIOR_Q[method]
    return tuple(sorted({check_number("prior_q", q, *limits, ends="[]") for q in values}))


def _fits(X: Matrix, signs: Array, fit_intercept: bool, s: _Settings) -> list[Array]:
    """The path that a search starts from, or the one fit that `lam` names."""
    searched = s.lam is None and s.q <= 1
    fits = map_fits(
        X,
        signs,
        q=s.q,
        lams=None if s.lam is None else np.array([s.lam]),
        fit_intercept=fit_intercept,
        max_features=min(s.max_features, PATH_FEATURES[s.method]) if searched else s.max_features,
        progress=s.progress,
    )[1]
    if not fits and not searched:
        raise InputError(
            f"the fit has more than max_features = {s.max_features} features; "
            "raise it, or use q ≤ 1 and a greater lam or none"
        )
    return fits or [np.zeros(X.shape[1])]


def _search(problem: Problem, s: _Settings) -> list[Model]:
    if s.method == "holdout":
        return [Model(_train(problem, s))]
    fits = _fits(problem.matrix, problem.signs, problem.fit_intercept, s)
    if s.method == "paper":
        return paper_models(problem, fits, prior_q=s.prior_q, delta=s.delta)
    if s.method == "tight":
        with track("Tightening the bound", 2 * len(s.prior_q), show=s.progress) as advance:
            return _tight(problem, s).search(fits, s.seed, advance)
    search = OccamSearch(problem, delta=s.delta, max_features=s.max_features)
    starts, cards = search.starts(fits), []
    with track("Searching scorecards", len(starts), show=s.progress) as advance:
        for start in starts:
            cards.append(search.improve(start))
            advance(1)
    return [Model(search.weights(min(cards, key=lambda card: card.bound)))]


def _around(problem: Problem, centre: Array, s: _Settings) -> list[Model]:
    if s.method == "paper":
        return paper_models(problem, [centre], prior_q=s.prior_q, delta=s.delta)
    return _tight(problem, s).around(centre)


def _tight(problem: Problem, s: _Settings) -> TightSearch:
    return TightSearch(problem, prior_q=s.prior_q, delta=s.delta, max_features=s.max_features)


def _train(problem: Problem, s: _Settings) -> Array:
    """The one model that a hold-out certificate scores, from the rows set aside alone."""
    X, signs = problem.matrix[problem.set_aside], problem.signs[problem.set_aside]
    if s.lam is not None:
        return _fits(X, signs, problem.fit_intercept, s)[0]
    with track("Cross-validating", holdout.FOLDS + 1, show=s.progress) as advance:
        return holdout.choose_model(
            X,
            signs,
            q=s.q,
            fit_intercept=problem.fit_intercept,
            max_features=s.max_features,
            seed=s.seed,
            advance=advance,
        )


def _notes(table: Table, problem: Problem, method: str) -> tuple[str, ...]:
    notes, aside = [], len(problem.set_aside)
    if method == "holdout":
        notes.append(f"The model saw only {aside} rows. Refitting it on more voids the bound.")
    elif aside:
        notes.append(f"{aside} random rows taught the preprocessing and are not in the bound.")
    if table.has_missing_numbers:
        count = np.isnan(table.numbers).sum()
        notes.append(f"{count} missing numbers are filled in with means of the rows set aside.")
    notes.append("It assumes that the schema (columns, types, levels, gaps) was fixed in advance.")
    if open_ended := open_ended_columns(table):
        notes.append(
            f"The levels of {preview(open_ended)} are open-ended, so only those in the "
            f"{aside} rows set aside are used."
        )
    if repeats := duplicate_rows(table):
        notes.append(
            f"{repeats} of the {len(table)} rows duplicate another's features. If they are "
            "copies, or the same subject, the rows are not independent and the bound may fail."
        )
    return tuple(notes)
