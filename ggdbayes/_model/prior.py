"""The Bayesian model's prior: a GGD on each weight, and a distribution for the intercept."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import jax
import numpy as np
import numpyro.distributions as dist

from ggdbayes._base.arguments import check_number
from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._ggd.reparam import LEAST_Q, MOST_Q
from ggdbayes._model import typical_norm
from ggdbayes._model.typical_norm import TypicalNorm

INTERCEPT_SD = 10.0  # Weak on the logit scale, and proper, so that the evidence exists.
COVARIATE_SD = 5.0  # Of a covariate's normal prior. A weight of 5 is an odds ratio of 150.
COVARIATE_LAM = 0.5 / COVARIATE_SD**2  # The same prior as a GGD, with q = 2.
LEARNT_QS = (0.02, 2.0)  # From one or two features that matter to all of them.
EXPECTED_RANGE = 3.0  # An expected number of features is trusted to within this factor.
LEAST_Q_RANGE = 2.0  # It never narrows the range of q below this ratio.

Hyperparameter: TypeAlias = float | dist.Distribution
"""A fixed value, or a prior under which the value is inferred."""


@dataclass(frozen=True, eq=False)
class Prior:
    """Each weight has density ∝ exp(−lam·|w|^q).

    `intercept` is None if there is no intercept. The weights of the columns `covariates` are
    Normal(0, `COVARIATE_SD`) instead.
    """

    q: Hyperparameter
    lam: Hyperparameter | TypicalNorm
    intercept: dist.Distribution | None
    covariates: tuple[int, ...] = ()

    def on_columns(self, columns: Array) -> "Prior":
        """The prior of some weights, whose sorted `columns` include the covariates."""
        return replace(self, covariates=tuple(np.searchsorted(columns, self.covariates).tolist()))

    def difference(self, other: "Prior") -> str | None:
        """The first part in which two priors differ: "q", "lam" and so on, or None."""
        for name in ("q", "lam", "intercept", "covariates"):
            if not _same(getattr(self, name), getattr(other, name)):
                return name
        return None


def check_prior(
    *,
    q: Any,
    lam: Any,
    fit_intercept: bool = True,
    intercept_prior: Any = None,
    columns: int = 1,
    covariates: Iterable[int] = (),
    expected_features: Any = None,
) -> Prior:
    """The prior that a public function's arguments describe, for X with this many `columns`.

    A q of None is log-uniform on `LEARNT_QS`, or on the part that suits `expected_features`. A lam
    of None follows from the prior on the typical norm.
    """
    kept = tuple(int(j) for j in covariates)
    if (features := columns - len(kept)) < 1:
        raise InputError("every column is a covariate, so there is no feature to judge; add some")
    q = learnt_q(features, expected_features) if q is None else check_hyperparameter("q", q)
    if not isinstance(q, dist.Distribution | jax.core.Tracer):
        check_number("q", q, LEAST_Q, MOST_Q, ends="[]")
    lam = learnt_lam(q, features) if lam is None else check_hyperparameter("lam", lam)
    return Prior(q, lam, check_intercept_prior(fit_intercept, intercept_prior), kept)


def learnt_q(features: int, expected_features: Any = None) -> dist.LogUniform:
    """The default prior on q. `expected_features` says how many weights carry a typical draw."""
    low, high = LEARNT_QS
    if expected_features is not None:
        expected = check_number("expected_features", expected_features, 1, features, ends="[]")
        qs = np.geomspace(low, high, 101)
        counts = typical_norm.carrying_features(qs, features)
        ends = np.searchsorted(counts, [expected / EXPECTED_RANGE, expected * EXPECTED_RANGE])
        least, most = qs[np.minimum(ends, len(qs) - 1)]
        low = min(least, high / LEAST_Q_RANGE)
        high = max(most, low * LEAST_Q_RANGE)
    # NumPyro would take these logarithms in float32.
    with jax.enable_x64(True):
        return dist.LogUniform(float(low), float(high))


def learnt_lam(q: Any, features: int) -> dist.Distribution | TypicalNorm:
    """The default prior on lam, under which the typical norm has the same prior at every q."""
    if isinstance(q, float):
        return typical_norm.lam_prior(q, float(typical_norm.log_typical_norm(q, features)))
    return TypicalNorm.of(features)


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


def _same(one: object, other: object) -> bool:
    leaves, others = jax.tree.leaves(one), jax.tree.leaves(other)
    return (
        type(one) is type(other)
        and len(leaves) == len(others)
        and all(map(np.array_equal, leaves, others))
    )
