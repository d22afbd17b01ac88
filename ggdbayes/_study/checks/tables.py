"""The rows of the checks' tables: each term by each method, the worst rows, and the sweep."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.progress import track
from ggdbayes._bounds.terms.bounds import risk_bound
from ggdbayes._bounds.terms.coordinates import check_columns
from ggdbayes._bounds.terms.divergence import exact_kl, kl_upper_bound, sampled_kl
from ggdbayes._bounds.terms.estimate import Estimate
from ggdbayes._bounds.terms.risk import clt_gibbs_error, exact_gibbs_error, sampled_gibbs_error
from ggdbayes._data.matrices import dense
from ggdbayes._ggd.characteristic import LEAST_Q, MOST_Q
from ggdbayes._ggd.formulas import log_abs_moment, log_sd
from ggdbayes._ggd.ggd import GGD
from ggdbayes._model.coordinates import Coordinates

Record = dict[str, Any]
"""One row of a data frame, by column name."""
SweepPoint = tuple[float | None, float | None, int | None]
"""q̃, λ̃ and the number of features, each None if it is not swept."""

CLOSE = 0.05  # A relative gap below this moves a bound by less than its second digit.
LEAST_GAP = 1e-6  # A smaller absolute gap counts as none: it is the exact error's own promise.
WORST_ROWS = 5
# The KL's relative error falls with the weights as it does with the draws, so many weights get
# fewer draws: about this many numbers in all.
KL_VALUES, LEAST_KL_DRAWS = 4_000_000, 100
FEW_FEATURES = 10  # With fewer equal Laplace terms, eq. (3) is off by over 25% at 3 sd.
HEAVY_KURTOSIS = 3.5  # Excess kurtosis above the Laplace distribution's 3.


@dataclass(frozen=True)
class Sampling:
    """How to sample, in the keywords of the two sampled terms."""

    draws: int
    delta: float
    seed: int
    progress: bool


class Subject(NamedTuple):
    """A distribution over weights, its prior, and the labelled rows that the weights multiply.

    `rows` are their places in the user's X, and `row_weights` make each group count once.
    """

    name: str
    X: Matrix
    signs: Array
    rows: Array
    row_weights: Array | None
    Q: GGD
    P: Coordinates
    has_intercept: bool
    covariates: tuple[int, ...] = ()

    def coordinates(self) -> Coordinates:
        return check_columns("Q", self.Q, self.X.shape[1])

    @property
    def has_exact_error(self) -> bool:
        q = self.coordinates().q
        return bool(q.min() >= LEAST_Q and q.max() <= MOST_Q)

    @property
    def observations(self) -> int:
        """The n of eq. (2): the number of rows, or of groups."""
        return len(self.rows) if self.row_weights is None else round(self.row_weights.sum())


class Comparison(NamedTuple):
    """The error's and the KL's rows of the table, and the errors by row of X."""

    error: Record
    kl: Record
    per_row: dict[str, Array]


def judged(term: str, analytic: float, exact: float, sampled: Estimate | None = None) -> Record:
    """A shortcut and its verdict. Without an exact value, the sampled one is the reference."""
    reference, noise = exact, 0.0
    if (
        math.isnan(exact)
        and sampled is not None
        and sampled.lower is not None
        and sampled.upper is not None
    ):
        reference = sampled.value
        noise = sampled.upper - reference if analytic > reference else reference - sampled.lower
    gap = analytic - reference
    if math.isnan(analytic):
        verdict = "reference"
    elif abs(gap) <= max(CLOSE * reference, LEAST_GAP):
        verdict = "accurate" if term == "error" else "tight"
    elif abs(gap) <= noise:
        verdict = "unresolved"
    elif term == "error":
        verdict = "optimistic" if gap < 0 else "pessimistic"
    else:
        verdict = "loose"
    return {"term": term, "analytic": analytic, "exact": exact, "gap": gap, "verdict": verdict}


def _record(name: str, term: str, analytic: float, sampled: Estimate, exact: float) -> Record:
    """A row of the table."""
    return judged(term, analytic, exact, sampled) | {
        "Q": name,
        "sampled": sampled.value,
        "lower": sampled.lower,
        "upper": sampled.upper,
        "mcse": sampled.standard_error,
    }


def analytic_kl(Q: Coordinates, P: Coordinates) -> float:
    """Eq. (4), or NaN for a prior with q above 1, where it is false."""
    return np.nan if P.q.max() > 1 else kl_upper_bound(Q, P).value


def compare(subject: Subject, sampling: Sampling) -> Comparison:
    """Both terms of the bound by all three methods."""
    name, X, signs, Q, P = subject.name, subject.X, subject.signs, subject.coordinates(), subject.P
    clt = clt_gibbs_error(X, signs, Q)
    sampled = sampled_gibbs_error(X, signs, Q, **vars(sampling))
    exact = np.full(len(signs), np.nan)
    if subject.has_exact_error:
        exact = exact_gibbs_error(X, signs, Q, sampling.progress).per_row
    draws = min(sampling.draws, max(KL_VALUES // X.shape[1], LEAST_KL_DRAWS))
    divergence = sampled_kl(Q, P, **vars(replace(sampling, draws=draws)))
    return Comparison(
        _record(name, "error", clt.value, sampled, float(exact.mean())),
        _record(name, "KL", analytic_kl(Q, P), divergence, exact_kl(Q, P).value),
        {"analytic": clt.per_row, "sampled": sampled.per_row, "exact": exact},
    )


def estimate_record(
    name: str, terms: tuple[float, float], errors: tuple[float, float], n: int, delta: float
) -> Record:
    """Eq. (2) at an error and a KL. Their Monte Carlo errors add as at the worst correlation."""
    (error, kl), estimate, spread = terms, np.nan, np.nan
    if not np.isnan([*terms, *errors]).any():
        estimate = risk_bound(min(error, 1.0), max(kl, 0.0), n, delta)
        spread = (
            risk_bound(min(error + errors[0], 1.0), max(kl, 0.0) + errors[1], n, delta) - estimate
        )
    return {"Q": name, "error": error, "kl": kl, "n": n, "estimate": estimate, "mcse": spread}


def worst_rows(subject: Subject, per_row: dict[str, Array]) -> Iterator[Record]:
    """The rows of X where eq. (3) is furthest off, and why.

    If feature j has a share s_j of the variance of a row's score and excess kurtosis κ_j, then
    the row has 1/Σs_j² effective features, and its score has excess kurtosis Σκ_j·s_j². The
    Gaussian fits when that is near 0: when the features are many, or their tails are light.
    """
    Q = subject.coordinates()
    reference = np.where(np.isnan(per_row["exact"]), per_row["sampled"], per_row["exact"])
    gaps = per_row["analytic"] - reference
    log_kurtoses = log_abs_moment(Q.q, 4) - 2 * log_abs_moment(Q.q, 2)
    for row in np.argsort(-np.abs(gaps), kind="stable")[:WORST_ROWS]:
        if abs(gaps[row]) <= LEAST_GAP:
            return
        x = dense(subject.X[row : row + 1])[0]
        used = x != 0
        shares = special.softmax(2 * (np.log(np.abs(x[used])) + log_sd(Q.q, Q.log_scale)[used]))
        effective = float(1 / np.sum(shares**2))
        kurtosis = float(shares**2 @ (np.exp(log_kurtoses[used]) - 3))
        reasons = []
        if effective < FEW_FEATURES:
            reasons.append("few effective features")
        if kurtosis * effective > HEAVY_KURTOSIS:
            reasons.append("heavy tails")
        yield {
            "Q": subject.name,
            "row": int(subject.rows[row]),
            **{method: float(errors[row]) for method, errors in per_row.items()},
            "gap": float(gaps[row]),
            "effective_features": effective,
            "excess_kurtosis": kurtosis,
            "reason": " and ".join(reasons) or "nearly Gaussian noise",
        }


def _variant(subject: Subject, q: float | None, lam: float | None, count: int | None) -> Subject:
    """The subject with another shape, width or number of features."""
    X, Q = subject.X, subject.coordinates()
    if count is not None:
        features = X.shape[1] - subject.has_intercept
        effects = (np.abs(Q.loc) * abs(X).sum(axis=0))[:features]
        effects[list(subject.covariates)] = np.inf
        kept = np.sort(np.argsort(-effects, kind="stable")[:count])
        kept = np.append(kept, np.arange(features, X.shape[1]))
        X, Q, subject = X[:, kept], Q.take(kept), subject._replace(P=subject.P.take(kept))
    shape: Array | float = Q.q if q is None else q
    if lam is None:
        log_scale = Q.log_scale + (log_sd(Q.q, 0) - log_sd(shape, 0))
        return subject._replace(X=X, Q=GGD(Q.loc, q=shape, log_scale=log_scale))
    return subject._replace(X=X, Q=GGD(Q.loc, q=shape, lam=lam))


def _common(values: Array) -> float:
    """The value that every coordinate has, or NaN if they differ."""
    return float(values[0]) if (values == values[0]).all() else np.nan


def sweep_records(
    subject: Subject, grid: Sequence[SweepPoint], sampling: Sampling
) -> Iterator[Record]:
    """Two rows of the table, the error and the KL, for each point of the grid."""
    with track("Sweep", len(grid), show=sampling.progress) as advance:
        for q, lam, count in grid:
            variant = _variant(subject, q, lam, count)
            Q = variant.coordinates()
            point = {
                "q": _common(Q.q),
                "lam": _common(np.exp(-Q.q * Q.log_scale)) if lam is None else lam,
                "features": variant.X.shape[1] - variant.has_intercept,
            }
            comparison = compare(variant, replace(sampling, progress=False))
            yield point | comparison.error
            yield point | comparison.kl
            advance(1)
