"""From a model's parts to its bound, with no search. Certifying and verifying both end here."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ggdbayes._certificates.integer_prior import model_nats
from ggdbayes._certificates.split import Problem
from ggdbayes._data.inputs import Array, Matrix
from ggdbayes._terms.bounds import binomial_inverse, confidence_nats, kl_inverse

if TYPE_CHECKING:
    from ggdbayes._distribution.ggd import GGD

METHODS = ("paper", "tight", "occam", "holdout")
GIBBS_METHODS = ("paper", "tight")
# The greatest prior q: eq. (4) is false above 1, and the exact error is computed up to 2.
GREATEST_PRIOR_Q = {"paper": 1.0, "tight": 2.0}
LEAST_PRIOR_Q = 0.05
NATS_SLACK = 1e-7  # Covers the rounding of log-gamma functions of up to 1e7 features.


@dataclass(frozen=True, eq=False)
class Product:
    """A product of GGDs as plain arrays, so that loading and predicting need no NumPyro."""

    loc: Array
    q: Array
    log_scale: Array

    @classmethod
    def alike(cls, loc: Array, q: float, log_scale: float) -> "Product":
        """Coordinates of one shape and one scale."""
        return cls(loc, np.full(len(loc), q), np.full(len(loc), log_scale))

    def distribution(self) -> "GGD":
        from ggdbayes._distribution.ggd import GGD

        return GGD(self.loc, q=self.q, log_scale=self.log_scale)


@dataclass(frozen=True, eq=False)
class Model:
    """What a search returns: the weights and, for a Gibbs bound, the prior and Q."""

    weights: Array
    prior: Product | None = None
    posterior: Product | None = None


@dataclass(frozen=True, eq=False)
class Account:
    """A bound and what it is made of. `error` and the nats include their numerical error."""

    bound: float
    gibbs_bound: float | None
    error: float
    nats: dict[str, float]


def count_errors(X: Matrix, signs: Array, weights: Array) -> int:
    """Rows whose score is wrong, zero, or so near zero that rounding could decide its sign."""
    used = np.flatnonzero(weights)
    columns = X[:, used]
    rounding = 2 * (len(used) + 1) * np.finfo(float).eps * (abs(columns) @ np.abs(weights[used]))
    return int(np.count_nonzero(~(signs * (columns @ weights[used]) > rounding)))


def account(method: str, problem: Problem, model: Model, *, delta: float, grid: int) -> Account:
    """The bound on `model`, whose prior q, if it has one, is one of `grid` declared values."""
    X, signs = problem.bound_data
    if model.prior is not None and model.posterior is not None:
        return _gibbs_account(method, X, signs, model.prior, model.posterior, delta, grid)
    nats = {}
    if method == "occam":
        parts = model_nats(model.weights, problem.fit_intercept)
        nats = {name: value + NATS_SLACK for name, value in parts.items()}
    nats["confidence"] = -math.log(delta)
    errors, n = count_errors(X, signs, model.weights), len(signs)
    return Account(binomial_inverse(errors, n, -sum(nats.values())), None, errors / n, nats)


def _gibbs_account(
    method: str, X: Matrix, signs: Array, prior: Product, Q: Product, delta: float, grid: int
) -> Account:
    from ggdbayes._terms.divergence import kl
    from ggdbayes._terms.risk import gibbs_error

    n, posterior = len(signs), Q.distribution()
    risk = gibbs_error(X, signs, posterior, method="exact", progress=False)
    divergence = kl(
        posterior, prior.distribution(), method="bound" if method == "paper" else "exact"
    )
    # In this order min and max pass a NaN on, and kl_inverse refuses it.
    error = min(risk.value + risk.numerical_error, 1.0)
    nats = {
        "KL": max(divergence.value, 0.0) + divergence.numerical_error,
        "choice of q": math.log(grid),
        "confidence": confidence_nats(n, delta, maurer=method == "tight"),
    }
    gibbs_bound = kl_inverse(error, sum(nats.values()) / n)
    return Account(min(1.0, 2 * gibbs_bound), gibbs_bound, error, nats)


def delta_shares(delta: float, prior_q: tuple[float, ...] | None) -> dict[str, float]:
    """How δ is spent. The errors are exact, so sampling takes none of it."""
    if prior_q is None:
        return {"binomial tail": delta}
    return {f"prior q = {q!r}": delta / len(prior_q) for q in prior_q}
