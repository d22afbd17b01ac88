"""Checking a certificate against its data, with no search and no trust in its numbers."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import text_key
from ggdbayes._certificates.accounting import (
    GREATEST_PRIOR_Q,
    LEAST_PRIOR_Q,
    account,
    delta_shares,
)
from ggdbayes._certificates.certificate import Certificate, percent_up
from ggdbayes._certificates.split import Problem, data_hash, majority_error, prepare
from ggdbayes._data.encoder import Preprocessor
from ggdbayes._data.frames import is_frame
from ggdbayes._data.inputs import Array, check_labels
from ggdbayes._data.matrices import dense
from ggdbayes._show.results import Result

if TYPE_CHECKING:
    import pandas as pd

# How far another machine's arithmetic may move a recomputed number. The Gibbs error comes from
# quadrature that is good to 1e-6; everything else is plain rounding.
QUADRATURE_TOLERANCE, ROUNDING_TOLERANCE = 2e-6, 1e-9

CANNOT_PROVE = (
    "No check can prove that the rows are i.i.d., or that the seed, the grid of q, the method "
    "and the columns were chosen honestly, before the data were seen."
)


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Result):
    """What `verify` found. It is true only when every check passed.

    Attributes:
        checks: Whether each claim held. Checking stops at the first that did not.
        bound: The recomputed bound; None if an earlier check failed.
        terms: The method, confidence, seed and grid for which the bound is claimed.
        limits: What no check can prove, a sentence each.
    """

    checks: dict[str, bool]
    bound: float | None
    terms: str
    limits: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return all(self.checks.values())

    def __bool__(self) -> bool:
        return self.ok

    def to_frame(self) -> "pd.DataFrame":
        """One row for each check."""
        import pandas as pd

        return pd.DataFrame(self.checks.items(), columns=["check", "passed"])

    def _headline(self) -> str:
        if self.ok and self.bound is not None:
            verdict = f"Verified: the risk is at most {percent_up(self.bound)} ({self.terms})."
            return "\n".join([verdict, *self.limits])
        found = "" if self.bound is None else f" The parts give {percent_up(self.bound)}."
        return f"NOT verified: it is not true that {list(self.checks)[-1]}.{found}"


def verify(certificate: Certificate | str | os.PathLike[str], X: Any, y: Any) -> Verification:
    """Recompute a certificate, or the file of one, from its parts and the data it was made on.

    The rows and the preprocessing are derived afresh from the seed. It cannot prove that the
    seed and the grid of q were chosen before the data were seen.
    """
    c = certificate if isinstance(certificate, Certificate) else Certificate.load(certificate)
    checks: dict[str, bool] = {}
    recomputed: list[float] = []
    for claim, held in _claims(c, X, y, recomputed):
        checks[claim] = bool(held)
        if not held:
            break
    terms = f"{c.method}, {c._confidence} confidence, seed {c.seed}"
    if c.prior_q:
        terms += f", prior q among {', '.join(f'{q:g}' for q in c.prior_q)}"
    return Verification(checks, recomputed[0] if recomputed else None, terms, _limits(c, X))


def _limits(c: Certificate, X: Any) -> tuple[str, ...]:
    limits = [CANNOT_PROVE]
    if c.method == "holdout":
        limits.append(
            "Nor can it prove that the model never saw the held-out rows, and the bound rests on "
            "that. To be sure, certify again with the same settings and compare the weights."
        )
    if is_frame(X) and (extra := X.shape[1] - len(c._preprocessor.columns)) > 0:
        limits.append(
            f"Warning: the data have {extra:,} columns that the certificate does not know. If "
            "these labels helped to choose the others, the bound is void."
        )
    return tuple(limits)


def _rederived(c: Certificate, X: Any, y: Any) -> Problem | None:
    """The problem that the certificate's seed gives, or None if these are not its data."""
    table = c._preprocessor.conform(X)
    signs, classes = check_labels(y, len(table))
    # Labels that were read from a file may differ in type or letter case, and so in order.
    ours, theirs = c.classes.tolist(), classes.tolist()
    if ours not in (theirs, theirs[::-1]):
        ours, theirs = list(map(text_key, ours)), list(map(text_key, theirs))
    signs = signs if ours == theirs else -signs
    if ours not in (theirs, theirs[::-1]) or data_hash(table, signs) != c.data_hash:
        return None
    if c.standardize:  # Sparse storage would be left unscaled.
        table = replace(table, numbers=dense(table.numbers))
    settings = {"standardize": c.standardize, "fit_intercept": c.fit_intercept}
    return prepare(table, signs, method=c.method, seed=c.seed, **settings)


def certified_problem(certificate: Certificate, X: Any, y: Any) -> Problem:
    """The rows and the matrix on which a certificate was made."""
    if (problem := _rederived(certificate, X, y)) is None:
        raise InputError("X and y are not the data that were certified; give those")
    return problem


def _claims(c: Certificate, X: Any, y: Any, recomputed: list[float]) -> Iterator[tuple[str, Any]]:
    """Each claim and whether it holds. A claim may rely on those before it."""
    problem = _rederived(c, X, y)
    yield "the data are those that were certified", problem and len(problem.signs) == c.n_rows
    assert problem is not None
    yield "the rows follow from the seed", np.array_equal(problem.rows, c.rows)
    yield (
        "the preprocessing follows from the rows set aside",
        _same_preprocessing(problem.preprocessor, c._preprocessor),
    )
    yield from _model_claims(c)
    yield "the shares of delta add up", _close(c.delta_shares, delta_shares(c.delta, c.prior_q), 0)

    try:
        found = account(c.method, problem, c._model, delta=c.delta, grid=len(c.prior_q or ()))
    except InputError:
        yield "the error and the KL can be computed", False
        return
    recomputed.append(found.bound)
    tolerance = ROUNDING_TOLERANCE if found.gibbs_bound is None else QUADRATURE_TOLERANCE
    stated = {"error": c.empirical_error, "majority": c.majority_error, **c.nats}
    actual = {"error": found.error, "majority": majority_error(problem.signs), **found.nats}
    yield "the stated error and charges are right", _close(stated, actual, tolerance)
    yield (
        "the parts support the bound",
        c.bound >= found.bound - 2 * tolerance
        and (c.gibbs_bound or 0.0) >= (found.gibbs_bound or 0.0) - tolerance,
    )


def _model_claims(c: Certificate) -> Iterator[tuple[str, Any]]:
    prior, posterior, grid = c._model.prior, c._model.posterior, c.prior_q or ()
    if c.method == "occam":
        yield "the weights are integers", np.array_equal(c.weights, np.round(c.weights))
    if prior is not None and posterior is not None:
        yield "the prior is zero-centred", not prior.loc.any()
        yield "the prior has one scale", np.ptp(prior.log_scale) == 0
        allowed = all(LEAST_PRIOR_Q <= q <= GREATEST_PRIOR_Q[c.method] for q in grid)
        yield (
            "the prior has one q, from the declared grid",
            allowed and np.ptp(prior.q) == 0 and prior.q[0] in grid,
        )
        yield "the weights are Q's centre", np.array_equal(posterior.loc, c.weights)


def _same_preprocessing(derived: Preprocessor, stored: Preprocessor) -> bool:
    def keys(steps: Preprocessor) -> dict[str, list[str]]:
        return {name: [text_key(v) for v in levels] for name, levels in steps.levels.items()}

    unit = np.where(derived.scale == 1, 0.0, derived.scale)  # A scale of 1 is a stand-in.

    def near(a: Array | None, b: Array | None) -> bool:
        if a is None or b is None:
            return a is b
        return bool((np.abs(a - b) <= 1e-12 * (np.abs(a) + unit)).all())

    return (
        keys(derived) == keys(stored)
        and near(derived.centre, stored.centre)
        and near(derived.scale, stored.scale)
        and near(derived.fill, stored.fill)
    )


def _close(stated: dict[str, float], actual: dict[str, float], tolerance: float) -> bool:
    return stated.keys() == actual.keys() and all(
        math.isclose(stated[name], value, rel_tol=1e-7, abs_tol=tolerance)
        for name, value in actual.items()
    )
