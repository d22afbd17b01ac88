"""The Bayesian model's prior: a GGD on each weight, and a distribution for the intercept."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import numpy as np
import numpyro.distributions as dist

from ggdbayes._base.errors import InputError
from ggdbayes._data.inputs import check_number

LEAST_Q, MOST_Q = 0.01, 100.0  # Below 0.01, weights overflow float64 at ordinary lam.
INTERCEPT_SD = 10.0  # Weak on the logit scale, and proper, so that the evidence exists.

Hyperparameter: TypeAlias = float | dist.Distribution
"""A fixed value, or a prior under which the value is inferred."""


@dataclass(frozen=True, eq=False)
class Prior:
    """Each weight has density ∝ exp(−lam·|w|^q). `intercept` is None if there is no intercept."""

    q: Hyperparameter
    lam: Hyperparameter
    intercept: dist.Distribution | None

    def difference(self, other: "Prior") -> str | None:
        """The first part in which two priors differ: "q", "lam", "intercept" or None."""
        for name in ("q", "lam", "intercept"):
            if not _same(getattr(self, name), getattr(other, name)):
                return name
        return None


def check_prior(
    *, q: Any, lam: Any, fit_intercept: bool = True, intercept_prior: Any = None
) -> Prior:
    """The prior that a public function's arguments describe."""
    q, lam = check_hyperparameter("q", q), check_hyperparameter("lam", lam)
    if not isinstance(q, dist.Distribution):
        check_number("q", q, LEAST_Q, MOST_Q, ends="[]")
    return Prior(q, lam, check_intercept_prior(fit_intercept, intercept_prior))


def check_hyperparameter(name: str, value: Any) -> Any:
    """q or lam: a positive number, a traced value, or a prior over one positive number."""
    if isinstance(value, jax.core.Tracer):
        return value
    if not isinstance(value, dist.Distribution):
        return check_number(name, value, 0)
    _check_scalar_prior(f"the prior of {name}", value)
    least = getattr(value.support, "lower_bound", -np.inf)
    if not isinstance(least, jax.core.Tracer) and least < 0:
        raise InputError(
            f"the prior of {name}, a {type(value).__name__}, allows negative values; "
            "give one on positive numbers, such as a LogNormal or a Uniform"
        )
    return value


def check_intercept_prior(fit_intercept: bool, prior: Any) -> dist.Distribution | None:
    """The intercept's prior, or None if there is no intercept."""
    if prior is None:
        return dist.Normal(0.0, INTERCEPT_SD) if fit_intercept else None
    if not fit_intercept:
        raise InputError("intercept_prior is given but fit_intercept is false; drop one of them")
    _check_scalar_prior("intercept_prior", prior)
    return prior


def _check_scalar_prior(name: str, prior: Any) -> None:
    if not isinstance(prior, dist.Distribution) or prior.shape() or prior.support.is_discrete:
        raise InputError(f"{name} must be a continuous NumPyro distribution over one number")


def _same(one: Hyperparameter | None, other: Hyperparameter | None) -> bool:
    leaves, others = jax.tree.leaves(one), jax.tree.leaves(other)
    return (
        type(one) is type(other)
        and len(leaves) == len(others)
        and all(map(np.array_equal, leaves, others))
    )
