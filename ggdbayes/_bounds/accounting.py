"""From a model's parts to its bound, with no search. Certifying, loading and verifying end here.

Each kind of claim has two steps. One measures an error on the rows, and the other turns that
error and some charges into a bound without looking at the rows again.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._bounds.split import Split
from ggdbayes._bounds.terms.bounds import binomial_inverse, kl_inverse
from ggdbayes._bounds.terms.estimate import Estimate
from ggdbayes._bounds.terms.risk import exact_gibbs_error, joint_gibbs_error
from ggdbayes._model.certified import Claim, Model, Observed, Settings

Check: TypeAlias = tuple[str, bool | np.bool]
"""A sentence that `verify` reports, and whether it is true."""
Charges: TypeAlias = dict[str, float]
"""The parts of −ln(a model's prior probability), by name."""


class Measured(NamedTuple):
    """The indices of some rows, and a model's error rate on them."""

    rows: Array
    error: float

    @property
    def errors(self) -> int:
        """The number of rows that are wrong, for a model that is not random."""
        return round(self.error * len(self.rows))


def count_errors(X: Matrix, signs: Array, weights: Array) -> int:
    """Rows whose score is wrong, zero, or so near zero that rounding could decide its sign."""
    used = np.flatnonzero(weights)
    columns = X[:, used]
    rounding = 2 * (len(used) + 1) * np.finfo(float).eps * (abs(columns) @ np.abs(weights[used]))
    return int(np.count_nonzero(~(signs * (columns @ weights[used]) > rounding)))


def counted_error(split: Split, weights: Array, sign: int | None = None) -> Measured:
    """The error on the bound's rows, or on those of the class with this sign."""
    (X, signs), rows = split.bound_data, split.rows
    if sign is not None:
        places = np.flatnonzero(signs == sign)
        X, signs, rows = X[places], signs[places], rows[places]
    return Measured(rows, count_errors(X, signs, weights) / max(len(rows), 1))


def counting_claim(risk: str, measured: Measured, delta: float, charges: Charges) -> Claim:
    """Binomial tail inversion, for a model whose prior probability is exp(−Σ charges)."""
    nats, errors, n = (
        {**charges, "confidence": -math.log(delta)},
        measured.errors,
        len(measured.rows),
    )
    bound = binomial_inverse(errors, n, -sum(nats.values()))
    return Claim(risk, measured.rows, errors / max(n, 1), nats, {"binomial tail": delta}, bound)


def error_of_q(split: Split, model: Model) -> Measured:
    """Q's exact Gibbs error on the bound's rows, plus its numerical error."""
    Q = model.posterior
    assert Q is not None
    if model.correlation is None:
        risk = exact_gibbs_error(*split.bound_data, Q)
    else:
        risk = joint_gibbs_error(*split.bound_data, Q, model.correlation)
    # In this order min and max pass a NaN on, and kl_inverse refuses it.
    return Measured(split.rows, min(risk.value + risk.numerical_error, 1.0))


def gibbs_claim(
    measured: Measured, divergence: Estimate, confidence: float, settings: Settings
) -> Claim:
    """Eq. (2) for Q, and twice that for Q's centre, about which Q is symmetric.

    `divergence` is KL(Q‖P) or more, and `confidence` the inequality's nats at the whole δ. The
    error is exact, so sampling takes none of δ, and the prior's grid of q shares it equally.
    """
    (rows, error), grid = measured, settings.prior_q
    nats = {
        "KL": max(divergence.value, 0.0) + divergence.numerical_error,
        "choice of q": math.log(len(grid)),
        "confidence": confidence,
    }
    shares = {f"prior q = {q!r}": settings.delta / len(grid) for q in grid}
    gibbs_bound = kl_inverse(error, sum(nats.values()) / len(rows))
    return Claim("error", rows, error, nats, shares, min(1.0, 2 * gibbs_bound), gibbs_bound)


def observed_errors(split: Split, weights: Array) -> Observed:
    """What `predict` gets wrong in each class of the bound's rows. It bounds nothing."""
    X, signs = split.bound_data
    positive = signs > 0
    errors = np.bincount(positive[(X @ weights > 0) != positive], minlength=2)
    return Observed(tuple(errors.tolist()), tuple(np.bincount(positive, minlength=2).tolist()))
