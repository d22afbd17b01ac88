"""The Bayesian model as NumPyro programs: the paper's own, and the form that NUTS samples."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln, logsumexp
from numpyro.distributions import constraints

from ggdbayes._data.inputs import check_labels, check_matrix, check_signs
from ggdbayes._ggd.ggd import GGD
from ggdbayes._ggd.reparam import weights_from_normal
from ggdbayes._model.families import Family
from ggdbayes._model.prior import COVARIATE_SD, NormPrior, Prior, check_prior
from ggdbayes._sampler.matrices import DeviceMatrix, device_matrix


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

    Its sites are "coef", "intercept" and the observed "y", with "q" and "lam" where they are
    inferred. Given q and lam, the negative log density in coef is the objective of `fit_map`, up to
    a constant and the intercept's prior. If lam is left out, it is integrated out and has no site:
    coef has the direction of a draw from the GGD, and a norm that is HalfNormal(5).
    To run NUTS on it yourself, reparameterise "coef" with `GGDReparam`.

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
    rows, features = X.shape
    prior = check_prior(
        q=q, lam=lam, fit_intercept=fit_intercept, intercept_prior=intercept_prior, columns=features
    )
    q = _site("q", prior.q)
    if isinstance(prior.lam, NormPrior):
        weights = NormedGGD(q, prior.lam.scale, features)
    else:
        weights = GGD(q=q, lam=_site("lam", prior.lam)).expand([features]).to_event(1)
    scores = X @ jnp.asarray(numpyro.sample("coef", weights))
    if prior.intercept is not None:
        scores = scores + numpyro.sample("intercept", prior.intercept)
    with numpyro.plate("row", rows):
        labels = None if y is None else _is_positive(y, rows)
        numpyro.sample("y", dist.BernoulliLogits(scores, validate_args=False), obs=labels)


class NormedGGD(dist.Distribution):
    """The weights under a `NormPrior`, with lam integrated out.

    They are norm·u/‖u‖, where u holds `size` GGD draws and the norm is HalfNormal(`scale`).
    """

    arg_constraints = {"q": constraints.positive, "scale": constraints.positive}  # noqa: RUF012
    support = constraints.real_vector
    reparametrized_params = ["q", "scale"]  # noqa: RUF012

    def __init__(self, q: float | jax.Array, scale: float | jax.Array, size: int) -> None:
        self.q, self.scale = q, scale
        super().__init__(event_shape=(size,))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        for_direction, for_norm = jax.random.split(key)
        direction = GGD(q=self.q, lam=1 / self.q).sample(for_direction, self.shape(sample_shape))
        norm = dist.HalfNormal(self.scale).sample(for_norm, (*sample_shape, 1))
        return direction * (norm / _norm(direction))

    def log_prob(self, value: Any) -> jax.Array:
        """The density of ln ‖w‖, times the integral of the GGD's density over ln(scale)."""
        q, (size,), norm = self.q, self.event_shape, _norm(value)[..., 0]
        log_sizes = jnp.log(jnp.maximum(abs(value), jnp.finfo(norm.dtype).tiny))
        constant = gammaln(size / q) - jnp.log(q) - size * (np.log(2) + gammaln(1 + 1 / q))
        of_norm = dist.HalfNormal(self.scale).log_prob(norm) + jnp.log(norm)
        return jnp.asarray(of_norm + constant - size / q * logsumexp(q * log_sizes, axis=-1))

    def from_normals(self, name: str) -> jax.Array:
        """The weights, made from the sites NAME_base and NAME_norm. `GGDReparam` calls this."""
        normals = numpyro.sample(f"{name}_base", dist.Normal().expand(self.event_shape).to_event(1))
        return _normed_weights(name, normals, self.q, self.scale)[0]


def normal_model(X: DeviceMatrix, family: Family, prior: Prior) -> None:
    """The posterior of any family, with the weights made from the standard normals "coef_base"."""
    coef, intercept = prior_model(X.columns, prior, X.width)
    scores = (X @ coef).reshape(X.width, -1) + jnp.reshape(intercept, (-1, 1))
    numpyro.factor("y", family.log_likelihood(scores.ravel()))


def prior_model(columns: int, prior: Prior, width: int = 1) -> tuple[jax.Array, jax.Array | float]:
    """The sites of `normal_model` but its likelihood. Returns the weights and the intercept."""
    base = dist.Normal().expand([width * columns]).to_event(1)
    normals, q = jnp.asarray(numpyro.sample("coef_base", base)), _site("q", prior.q)
    features = np.flatnonzero(~np.isin(np.arange(width * columns) % columns, prior.covariates))
    if isinstance(prior.lam, NormPrior):
        weights, log_scale = _normed_weights("coef", normals[features], q, prior.lam.scale)
        numpyro.deterministic("lam", jnp.exp(-q * log_scale))
    else:
        weights = weights_from_normal(normals[features], q, -jnp.log(_site("lam", prior.lam)) / q)
    coef = (COVARIATE_SD * normals).at[features].set(weights) if prior.covariates else weights
    numpyro.deterministic("coef", coef)
    if prior.intercept is None:
        return coef, 0.0
    return coef, _site("intercept", prior.intercept.expand([width] if width > 1 else []))


def _normed_weights(
    name: str, normals: Any, q: float | jax.Array, norm_scale: float | jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Weights with the direction that `normals` give and the norm NAME_norm, and their ln scale."""
    log_scale = jnp.log(q) / q  # With lam = 1/q, the direction stays within the range of float32.
    direction = weights_from_normal(normals, q, log_scale)
    factor = numpyro.sample(f"{name}_norm", dist.HalfNormal(norm_scale)) / _norm(direction)
    return factor * direction, log_scale + jnp.log(factor[0])


def _norm(weights: jax.Array) -> jax.Array:
    """The Euclidean norm over the last axis, which is kept. No square overflows."""
    largest = jax.lax.stop_gradient(jnp.abs(weights).max(axis=-1, keepdims=True))
    return jnp.asarray(largest * jnp.linalg.norm(weights / largest, axis=-1, keepdims=True))


def _site(name: str, value: Any) -> Any:
    """A fixed value itself, or a sample site if it is a prior."""
    return numpyro.sample(name, value) if isinstance(value, dist.Distribution) else value


def _is_positive(y: Any, rows: int) -> Any:
    if isinstance(y, jax.core.Tracer):
        labels = jnp.asarray(y)
        return (labels > jnp.where(labels.min() < labels.max(), labels.min(), 0)).astype(int)
    values = np.ravel(y)
    one_class = values.size > 0 and all(values == values[0])
    return (check_signs(y, rows) > 0).astype(int) if one_class else check_labels(y, rows)[0]
