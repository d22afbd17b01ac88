"""`check_approximations`: the paper's eqs. (3) and (4) beside sampled and exact values."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ggdbayes._base.errors import InputError
from ggdbayes._data.design import Design, check_design
from ggdbayes._data.inputs import (
    Array,
    Matrix,
    check_choice,
    check_count,
    check_delta,
    check_number,
    check_seed,
)
from ggdbayes._data.matrices import with_ones
from ggdbayes._distribution.characteristic import MOST_Q
from ggdbayes._distribution.fitting import LEAST_FITTED_Q, fit_sorted
from ggdbayes._distribution.ggd import GGD
from ggdbayes._jobs.checks.result import (
    COLUMNS,
    FAILED,
    ROW_COLUMNS,
    SWEEP_COLUMNS,
    WORST_COLUMNS,
    Checks,
)
from ggdbayes._jobs.checks.tables import (
    Record,
    Sampling,
    Subject,
    SweepPoint,
    compare,
    draws_record,
    sweep_records,
    worst_rows,
)
from ggdbayes._model.coordinates import Coordinates
from ggdbayes._solver.fitting import fit_at
from ggdbayes._solver.results import MapFit
from ggdbayes._terms.coordinates import check_columns, check_ggd
from ggdbayes._terms.tuning import tune_width

if TYPE_CHECKING:
    from ggdbayes._posterior.result import Posterior

__all__ = ["Checks", "check_approximations", "run_checks"]

CHECK_DRAWS = 4000  # As many as a default posterior holds.
# The fit passes over the draws hundreds of times, so a wide posterior is thinned to about this
# many numbers, though never to fewer draws than pin each q to about a tenth.
FIT_VALUES, LEAST_FIT_DRAWS = 2_000_000, 500
AXES = ("q", "lam", "features")


def check_approximations(
    X: Any,
    y: Any,
    *,
    q: float,
    lam: float,
    Q: Any = None,
    posterior: "Posterior | None" = None,
    fit: MapFit | None = None,
    sweep: Mapping[str, Any] | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    draws: int = CHECK_DRAWS,
    delta: float = 0.05,
    seed: int = 0,
    progress: bool = True,
) -> Checks:
    """Set the paper's eqs. (3) and (4) beside sampled and exact values, on your data.

    Eq. (3) approximates the Gibbs error of a distribution Q over the weights, and eq. (4) bounds
    its KL from the prior. This measures them; it certifies nothing. For a bound, use `certify`.

    Parameters
    ----------
    X, y
        Features, as an array, a sparse matrix or a data frame; and any two labels.
    q, lam : float
        The prior, for every weight and here for the intercept too. Eq. (4) needs q ≤ 1.
    Q : GGD, optional
        The distribution to check, over the standardised columns if `standardize` is set. It has
        one coordinate for each, and then one for the intercept if it has one. By default Q is
        centred on the MAP estimate, with the λ̃ and q̃ of `tune_pac_posterior`.
    posterior : Posterior, optional
        A result of `sample_posterior` on these rows. It adds a GGD fitted to the draws by maximum
        likelihood, with q at most 2, and the Gibbs error of the draws themselves. If it was
        sampled on X as given, nothing is standardised.
    fit : MapFit, optional
        The MAP estimate, if you have it, in the same units as Q. It saves a refit.
    sweep : dict, optional
        Lists of values under any of the keys "q", "lam" and "features". The tuned or given Q is
        checked again at every combination, in the result's `sweep`. "q" and "lam" are Q's own q̃
        and λ̃; without "lam", each coordinate keeps its standard deviation. "features" keeps that
        many columns, those with the largest effect under Q's centre first, without a refit.
    standardize : bool
        Whether to centre and scale the dense numeric columns, on all rows.
    fit_intercept : bool
        Whether the MAP estimate has an intercept, and whether Q may have one.
    draws, delta, seed
        The sampled values use `draws` weight vectors, and intervals of level 1 − `delta`.
    progress : bool
        Whether long work reports to standard error.

    Returns
    -------
    Checks
        With `table`, `verdict`, `worst_rows` and `sweep`.
    """
    q, lam = check_number("q", q, 0, 1, ends="(]"), check_number("lam", lam, 0)
    delta, draws, seed = check_delta(delta), check_count("draws", draws, 2), check_seed(seed)
    if Q is not None and fit is not None:
        raise InputError("give Q or fit, not both: fit only supplies the centre of a tuned Q")
    design = check_design(X, y, standardize=standardize)
    if posterior is not None:
        design = _as_sampled(design, posterior)
    features = design.X.shape[1]
    grid = _check_sweep(sweep, features)
    if fit is not None and (not isinstance(fit, MapFit) or len(fit.coef) != features):
        raise InputError(f"fit must be a result of fit_map on these {features} features")
    return run_checks(
        design,
        q=q,
        lam=lam,
        Q=None if Q is None else _check_given(Q, features, fit_intercept),
        fit=fit,
        posterior=posterior,
        sweep=grid,
        fit_intercept=bool(fit_intercept),
        draws=draws,
        delta=delta,
        seed=seed,
        progress=progress,
    )


def _as_sampled(design: Design, posterior: Any) -> Design:
    """The design in the units of the posterior's draws: as asked for, or else as given."""
    from ggdbayes._posterior.result import Posterior

    if not isinstance(posterior, Posterior):
        raise InputError(
            f"posterior must be a result of sample_posterior, not {type(posterior).__name__}; "
            "give a GGD as Q"
        )
    if design.difference(posterior.design) is None:
        return design
    as_given = replace(design, standardize=False)
    if as_given.difference(posterior.design) is None:
        return as_given
    raise InputError("posterior was sampled on other data; give the X and y that it was given")


def _check_given(Q: Any, features: int, fit_intercept: bool) -> Coordinates:
    """One coordinate for each feature, and then one for the intercept if Q has one."""
    if fit_intercept and check_ggd("Q", Q).q.shape != (features,):
        return check_columns("Q", Q, features + 1)
    return check_columns("Q", Q, features)


def _check_sweep(sweep: Any, features: int) -> list[SweepPoint]:
    """Every combination (q̃, λ̃, features), with None for an axis that is not swept."""
    if sweep is None:
        return []
    if not isinstance(sweep, Mapping) or not sweep:
        raise InputError('sweep must be a dict with values to try, such as {"q": [0.5, 1, 2]}')
    axes: dict[str, list[Any]] = {axis: [None] for axis in AXES}
    for axis, values in sweep.items():
        name = f"sweep[{check_choice('a key of sweep', axis, AXES)!r}]"
        values = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
        if not values:
            raise InputError(f"{name} is empty; give one or more values")
        if axis == "features":
            counts = [check_count(name, value) for value in values]
            check_number(name, max(counts), 1, features, ends="[]")
            axes[axis] = counts
        else:
            axes[axis] = [check_number(name, value, 0) for value in values]
    return list(itertools.product(axes["q"], axes["lam"], axes["features"]))


def run_checks(
    design: Design,
    *,
    q: float,
    lam: float,
    fit_intercept: bool,
    delta: float,
    seed: int,
    progress: bool,
    fit: MapFit | None = None,
    posterior: "Posterior | None" = None,
    Q: Coordinates | None = None,
    sweep: Sequence[SweepPoint] = (),
    draws: int = CHECK_DRAWS,
) -> Checks:
    """The core of `check_approximations`. `fit`, `posterior` and Q are over ``design.X``."""
    matrix, signs = design.X, design.signs
    prior, sampling = GGD(q=q, lam=lam), Sampling(draws, delta, seed, progress)
    if Q is not None:
        subjects = [_given(matrix, Q)]
    else:
        if fit is None:
            fit = fit_at(design, q, lam, fit_intercept=fit_intercept)
        subjects = [_tuned(matrix, signs, fit, fit_intercept, prior, delta)]
    last_rows = []
    if posterior is not None:
        fitted, record = _from_posterior(matrix, signs, posterior, delta)
        subjects += [fitted] if fitted else []
        last_rows.append(record)

    rows: list[Record] = []
    worst: list[Record] = []
    per_row = []
    for subject in subjects:
        found = compare(subject, signs, prior, sampling)
        rows += [found.error, found.kl]
        worst += worst_rows(subject, found.per_row)
        columns = {"Q": subject.name, "row": np.arange(len(signs)), **found.per_row}
        per_row.append(pd.DataFrame(columns, columns=ROW_COLUMNS))
    rows += last_rows
    if posterior is not None and not posterior.diagnostics.ok:
        for record in (*rows, *worst):
            if record["Q"] != subjects[0].name:
                record["verdict" if "verdict" in record else "reason"] += FAILED

    swept = list(sweep_records(subjects[0], signs, prior, sweep, sampling))
    return Checks(
        table=pd.DataFrame(rows, columns=COLUMNS),
        per_row=pd.concat(per_row, ignore_index=True),
        worst_rows=pd.DataFrame(worst, columns=WORST_COLUMNS),
        sweep=pd.DataFrame(swept, columns=SWEEP_COLUMNS),
        distributions={subject.name: subject.Q for subject in subjects},
        prior=prior,
        units=design.encoder.units,
        delta=delta,
    )


def _given(X: Matrix, Q: Coordinates) -> Subject:
    has_intercept = len(Q.loc) > X.shape[1]
    return Subject("given", with_ones(X) if has_intercept else X, Q.distribution(), has_intercept)


def _tuned(
    X: Matrix, signs: Array, fit: MapFit, fit_intercept: bool, prior: GGD, delta: float
) -> Subject:
    has_intercept = fit_intercept or fit.intercept != 0
    X, loc = (with_ones(X), np.append(fit.coef, fit.intercept)) if has_intercept else (X, fit.coef)
    best = tune_width(X, signs, loc, float(prior.q), float(prior.log_scale), delta)
    return Subject("tuned", X, GGD(loc, q=best.q, log_scale=best.log_scale), has_intercept)


def _from_posterior(
    X: Matrix, signs: Array, posterior: "Posterior", delta: float
) -> tuple[Subject | None, Record]:
    """The GGD fitted to the draws, unless some weight never moved, and the draws' own row."""
    weights = posterior.coef
    if posterior.intercept is not None:
        X, weights = with_ones(X), np.concatenate([weights, posterior.intercept[..., None]], -1)
    record = draws_record(X, signs, weights, delta)
    flat = weights.reshape(-1, X.shape[1])
    flat = flat[:: max(1, len(flat) // max(FIT_VALUES // X.shape[1], LEAST_FIT_DRAWS))]
    if not np.ptp(flat, axis=0).all():
        return None, record
    samples = np.sort(flat.T.astype(np.float64), axis=1)
    Q = Coordinates(*fit_sorted(samples, None, (LEAST_FITTED_Q, MOST_Q))).distribution()
    return Subject("fitted", X, Q, posterior.intercept is not None), record
