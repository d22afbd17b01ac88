"""From a model's parts to its bound, with no search. Certifying and verifying both end here."""

import math

import numpy as np

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._bounds.terms.bounds import binomial_inverse, kl_inverse
from ggdbayes._bounds.terms.estimate import Estimate
from ggdbayes._model.certified import Claim, Model, Observed, Settings
from ggdbayes._study.certificates.split import Split


def count_errors(X: Matrix, signs: Array, weights: Array) -> int:
    """Rows whose score is wrong, zero, or so near zero that rounding could decide its sign."""
    used = np.flatnonzero(weights)
    columns = X[:, used]
    rounding = 2 * (len(used) + 1) * np.finfo(float).eps * (abs(columns) @ np.abs(weights[used]))
    return int(np.count_nonzero(~(signs * (columns @ weights[used]) > rounding)))


def observed_errors(split: Split, weights: Array) -> Observed:
    """What `predict` gets wrong in each class of the bound's rows. It bounds nothing."""
    X, signs = split.bound_data
    positive = signs > 0
    errors = np.bincount(positive[(X @ weights > 0) != positive], minlength=2)
    return Observed(tuple(errors.tolist()), tuple(np.bincount(positive, minlength=2).tolist()))


def counting_claim(split: Split, weights: Array, delta: float, charges: dict[str, float]) -> Claim:
    """Binomial tail inversion, for a model whose prior probability is exp(−Σ charges)."""
    nats = {**charges, "confidence": -math.log(delta)}
    errors, n = count_errors(*split.bound_data, weights), len(split.rows)
    bound = binomial_inverse(errors, n, -sum(nats.values()))
    return Claim("error", split.rows, errors / n, nats, {"binomial tail": delta}, bound)


def gibbs_claim(
    split: Split, model: Model, divergence: Estimate, confidence: float, settings: Settings
) -> Claim:
    """Eq. (2) with the exact error of Q, doubled for Q's centre.

    `divergence` is KL(Q‖P) or more, and `confidence` the inequality's nats at the whole δ. The
    error is exact, so sampling takes none of δ, and the prior's grid of q shares it equally.
    """
    from ggdbayes._bounds.terms.correlated import joint_gibbs_error
    from ggdbayes._bounds.terms.risk import exact_gibbs_error

    Q, grid = model.posterior, settings.prior_q
    assert Q is not None
    if model.correlation is None:
        risk = exact_gibbs_error(*split.bound_data, Q)
    else:
        risk = joint_gibbs_error(*split.bound_data, Q, model.correlation)
    # In this order min and max pass a NaN on, and kl_inverse refuses it.
    error = min(risk.value + risk.numerical_error, 1.0)
    nats = {
        "KL": max(divergence.value, 0.0) + divergence.numerical_error,
        "choice of q": math.log(len(grid)),
        "confidence": confidence,
    }
    shares = {f"prior q = {q!r}": settings.delta / len(grid) for q in grid}
    gibbs_bound = kl_inverse(error, sum(nats.values()) / len(split.rows))
    return Claim("error", split.rows, error, nats, shares, min(1.0, 2 * gibbs_bound), gibbs_bound)
