"""Logistic regression with a GGD prior, as a NumPyro model."""

from contextlib import nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ggdbayes._data.inputs import check_labels, check_matrix, check_signs
from ggdbayes._ggd.ggd import GGD
from ggdbayes._ggd.reparam import GGDReparam
from ggdbayes._model.prior import (
    COVARIATE_LAM,
    check_hyperparameter,
    check_intercept_prior,
    learnt_lam,
    learnt_q,
)
from ggdbayes._model.typical_norm import TypicalNorm
from ggdbayes._sampler.matrices import device_matrix


def logistic_model(
    X: Any,
    y: Any = None,
    *,
    q: Any = None,
    lam: Any = None,
    fit_intercept: bool = True,
    intercept_prior: dist.Distribution | None = None,
) -> None:
    """The NumPyro model of Lq logistic regression.

        coef_j ~ GGD(q, lam), with density ∝ exp(−lam·|coef_j|^q)
        y_i ~ Bernoulli(sigmoid(X_i·coef + intercept))

    Its sites are "coef", "intercept" and the observed "y", with "q" and "lam" if they have priors.
    The negative log density in coef is the objective of `fit_map`, up to a constant and the
    intercept's prior. To run NUTS on it yourself, reparameterise "coef" with `GGDReparam`.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
        Used as given.
    y : labels of shape (rows,), optional
        Any two labels; the greater is the positive class, which the site "y" codes as 1. Labels
        of one class must be coded 0/1 or −1/+1. Leave y out to sample it.
    q, lam : positive number, or a NumPyro distribution over one, optional
        The prior's shape and strength. What is left out has the default prior of
        `sample_posterior`.
    fit_intercept : bool
        Whether there is an intercept.
    intercept_prior : NumPyro distribution, optional
        Normal(0, 10) unless given.

    Returns
    -------
    None
        Like every NumPyro model, it only records its sites.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> from numpyro import handlers
    >>> model = handlers.seed(gb.logistic_model, 0)
    >>> sites = handlers.trace(model).get_trace(np.ones((5, 3)), q=1, lam=1)  # A prior draw.
    >>> sites["coef"]["value"].shape, sites["y"]["value"].shape
    ((3,), (5,))
    """
    if not isinstance(X, jax.core.Tracer):
        X = device_matrix(check_matrix(X))
    q = learnt_q(X.shape[1]) if q is None else check_hyperparameter("q", q)
    bare_model(
        X,
        None if y is None else _is_positive(y, X.shape[0]),
        q,
        learnt_lam(q, X.shape[1]) if lam is None else check_hyperparameter("lam", lam),
        check_intercept_prior(fit_intercept, intercept_prior),
    )


def bare_model(
    X: Any,
    y: Any,
    q: Any,
    lam: Any,
    intercept_prior: Any,
    is_covariate: Any = None,
    strengths: Any = 1,
    row_weights: Any = None,
) -> None:
    """`logistic_model` on checked arguments. y is 0/1.

    `is_covariate` marks the columns with a normal prior. `strengths` multiply the rows' scores,
    and `row_weights` their log-likelihoods.
    """
    if isinstance(q, dist.Distribution):
        q = numpyro.sample("q", q)
    if isinstance(lam, TypicalNorm):
        lam = lam.given(q)
    if isinstance(lam, dist.Distribution):
        lam = numpyro.sample("lam", lam)
    if is_covariate is not None:
        q, lam = jnp.where(is_covariate, 2.0, q), jnp.where(is_covariate, COVARIATE_LAM, lam)
    coef = numpyro.sample("coef", GGD(q=q, lam=lam).expand(X.shape[1:]).to_event(1))
    scores = X @ jnp.asarray(coef)
    if intercept_prior is not None:
        scores = scores + numpyro.sample("intercept", intercept_prior)
    likelihood = dist.BernoulliLogits(strengths * scores, validate_args=False)
    weighting = nullcontext() if row_weights is None else numpyro.handlers.scale(scale=row_weights)
    with numpyro.plate("row", X.shape[0]), weighting:
        numpyro.sample("y", likelihood, obs=y)


def normal_model(*arguments: Any) -> None:
    """`bare_model` with "coef" sampled through the standard normal site "coef_base"."""
    with numpyro.handlers.reparam(config={"coef": GGDReparam()}):
        bare_model(*arguments)


def _is_positive(y: Any, rows: int) -> Any:
    if isinstance(y, jax.core.Tracer):
        labels = jnp.asarray(y)
        return (labels > jnp.where(labels.min() < labels.max(), labels.min(), 0)).astype(int)
    values = np.ravel(y)
    one_class = values.size > 0 and all(values == values[0])
    return (check_signs(y, rows) > 0).astype(int) if one_class else check_labels(y, rows)[0]
