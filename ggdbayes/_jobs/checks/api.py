"""`check_approximations`: the paper's eqs. (3) and (4) beside sampled and exact values."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ggdbayes._base.errors import InputError
from ggdbayes._data.encoder import Preprocessor
from ggdbayes._data.inputs import (
    Array,
    Matrix,
    check_count,
    check_delta,
    check_labels,
    check_number,
    check_seed,
)
from ggdbayes._data.matrices import with_ones
from ggdbayes._data.table import check_table
from ggdbayes._distribution.characteristic import MOST_Q
from ggdbayes._distribution.fitting import fit_ggd
from ggdbayes._distribution.ggd import GGD
from ggdbayes._jobs.checks.result import (
    COLUMNS,
    FAILED,
    ROW_COLUMNS,
    SWEEP_COLUMNS,
    WORST_COLUMNS,
    Checks,
)
from ggdbayes._jobs.checks.rows import Record, Sampling, Subject, compare, draws_record, worst_rows
from ggdbayes._jobs.checks.sweep import check_sweep, sweep_records
from ggdbayes._solver.api import fit_map
from ggdbayes._solver.results import MapFit
from ggdbayes._terms.coordinates import check_columns, check_ggd
from ggdbayes._terms.tuning import tune_pac_posterior

if TYPE_CHECKING:
    from ggdbayes._posterior.result import Posterior

__all__ = ["Checks", "check_approximations"]

CHECK_DRAWS = 4000  # As many as a default posterior holds.
# The fit passes over the draws hundreds of times, so a wide posterior is thinned to about this
# many numbers, though never to fewer draws than pin each q to about a tenth.
FIT_VALUES, LEAST_FIT_DRAWS = 2_000_000, 500
SAME_DATA = 1e-6  # Matrices this close, relative to their largest entry, differ by rounding.


def _sampled_on(posterior: "Posterior", X: Matrix, signs: Array) -> bool:
    theirs = posterior._problem
    return bool(
        theirs.X.shape == X.shape
        and (theirs.signs == signs).all()
        and abs(theirs.X - X).max() <= SAME_DATA * abs(X).max()
    )


def _prepare(X: Any, y: Any, standardize: bool, posterior: Any) -> tuple[Matrix, Array, str]:
    """The matrix that every weight refers to, the labels as signs, and the weights' units."""
    table = check_table(X)
    signs = check_labels(y, len(table))[0]
    if posterior is not None:
        from ggdbayes._posterior.result import Posterior

        if not isinstance(posterior, Posterior):
            raise InputError(
                f"posterior must be a result of sample_posterior, not {type(posterior).__name__}; "
                "give a GGD as Q"
            )
    for attempt in (True, False) if standardize else (False,):
        preprocessor = Preprocessor.learn(table, standardize=attempt)
        matrix = preprocessor.transform(table)
        if posterior is None or _sampled_on(posterior, matrix, signs):
            return matrix, signs, preprocessor.units
    raise InputError("posterior was sampled on other data; give the X and y that it was given")


def _given(X: Matrix, Q: Any, fit_intercept: bool) -> Subject:
    has_intercept = fit_intercept and check_ggd("Q", Q).q.shape != (X.shape[1],)
    X = with_ones(X) if has_intercept else X
    loc, log_scale, q = check_columns("Q", Q, X.shape[1])
    return Subject("given", X, GGD(loc, q=q, log_scale=log_scale), has_intercept)


def _tuned(
    X: Matrix, signs: Array, fit: Any, fit_intercept: bool, prior: GGD, delta: float
) -> Subject:
    if not isinstance(fit, MapFit) or len(fit.coef) != X.shape[1]:
        raise InputError(f"fit must be a result of fit_map on these {X.shape[1]} features")
    has_intercept = fit_intercept or fit.intercept != 0
    X, loc = (with_ones(X), np.append(fit.coef, fit.intercept)) if has_intercept else (X, fit.coef)
    return Subject("tuned", X, tune_pac_posterior(X, signs, loc, prior, delta=delta), has_intercept)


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
    Q = fit_ggd(flat, q_max=MOST_Q)
    return Subject("fitted", X, Q, posterior.intercept is not None), record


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
    delta = check_delta(delta)
    sampling = Sampling(check_count("draws", draws, 2), delta, check_seed(seed), progress)
    if Q is not None and fit is not None:
        raise InputError("give Q or fit, not both: fit only supplies the centre of a tuned Q")
    matrix, signs, units = _prepare(X, y, standardize, posterior)
    grid = check_sweep(sweep, matrix.shape[1])
    prior = GGD(q=q, lam=lam)

    if Q is not None:
        subjects = [_given(matrix, Q, bool(fit_intercept))]
    else:
        if fit is None:
            fit = fit_map(matrix, signs, q=q, lam=lam, fit_intercept=fit_intercept)
        subjects = [_tuned(matrix, signs, fit, bool(fit_intercept), prior, delta)]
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

    swept = list(sweep_records(subjects[0], signs, prior, grid, sampling))
    return Checks(
        table=pd.DataFrame(rows, columns=COLUMNS),
        per_row=pd.concat(per_row, ignore_index=True),
        worst_rows=pd.DataFrame(worst, columns=WORST_COLUMNS),
        sweep=pd.DataFrame(swept, columns=SWEEP_COLUMNS),
        distributions={subject.name: subject.Q for subject in subjects},
        prior=prior,
        units=units,
        delta=delta,
    )
