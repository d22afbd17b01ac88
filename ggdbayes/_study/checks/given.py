"""The user's own Q, from any of its forms to a distribution over the weights or draws of them."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.infer import MCMC, autoguide

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.text import preview
from ggdbayes._bounds.terms.inputs import (
    check_columns,
    check_draws,
    is_product,
    over_weights,
    require_distribution,
)
from ggdbayes._bounds.terms.sampled import Sampling

Given: TypeAlias = dist.Distribution | Array
"""A distribution with a coordinate for each weight, or draws as (draw, weight)."""

GAUSSIAN_GUIDES = (
    autoguide.AutoDiagonalNormal,
    autoguide.AutoMultivariateNormal,
    autoguide.AutoLowRankMultivariateNormal,
    autoguide.AutoLaplaceApproximation,
)


def check_given(Q: Any, features: int, fit_intercept: bool, sampling: Sampling) -> Given:
    """Q over the features and then the intercept, if it has one. A product of GGDs is a `GGD`."""
    if isinstance(Q, autoguide.AutoGuide):
        raise InputError("a guide does not hold what SVI fitted; give Q=(guide, result.params)")
    if isinstance(Q, tuple) and len(Q) == 2 and isinstance(Q[0], autoguide.AutoGuide):
        Q = _of_guide(Q[0], getattr(Q[1], "params", Q[1]), features, fit_intercept, sampling)
    if isinstance(Q, MCMC):
        Q = Q.get_samples()
    if isinstance(Q, Mapping):
        Q = _of_sites(Q, features, fit_intercept)
    if hasattr(Q, "__array__") or isinstance(Q, list):
        return check_draws(Q, (features, features + 1) if fit_intercept else (features,))
    others = ", a pair (guide, params) or draws (a result of sample_posterior goes in posterior)"
    require_distribution("Q", Q, others)
    width = features + (fit_intercept and Q.shape() != (features,))
    if is_product(Q):
        return check_columns("Q", Q, width).distribution()
    return over_weights("Q", Q, (width,))


def _weight_sites(
    shapes: Mapping[str, tuple[int, ...]], features: int, fit_intercept: bool
) -> list[str]:
    """The site of the weights, and then that of the intercept if there is one."""
    found = [name for name, shape in shapes.items() if shape in ((features,), (features + 1,))]
    found = ["coef"] if "coef" in found else found
    if len(found) != 1:
        raise InputError(
            f"Q has {len(found)} sites with a weight for each of the {features} features, among "
            f'{preview(list(shapes))}; name that site "coef", or give its draws as an array'
        )
    if shapes[found[0]] != (features,):
        return found
    if shapes.get("intercept") in ((), (1,)):
        return [*found, "intercept"]
    # Without a name to go by, a lone number may be an intercept or a hyperparameter.
    if fit_intercept and (scalars := [name for name in shapes if shapes[name] == ()]):
        raise InputError(
            f"Q has no site named intercept, but has {preview(scalars)}; if one of those is the "
            'intercept, name it "intercept", and otherwise give fit_intercept=False'
        )
    return found


def _of_sites(samples: Mapping[str, Any], features: int, fit_intercept: bool) -> Array:
    """Draws as (draw, weight), from NumPyro's samples by site."""
    shapes = {name: np.shape(draws)[1:] for name, draws in samples.items()}
    names = _weight_sites(shapes, features, fit_intercept)
    return np.column_stack([np.asarray(samples[name]) for name in names])


def _of_guide(
    guide: autoguide.AutoGuide, params: Any, features: int, fit_intercept: bool, sampling: Sampling
) -> Given | Mapping[str, Any]:
    """A guide's law of the weights: a Gaussian where it is one, and otherwise draws."""
    if not guide.prototype_trace or not isinstance(params, Mapping):
        raise InputError("the guide is not fitted; run SVI, and give Q=(guide, result.params)")
    sites = {
        name: site
        for name, site in guide.prototype_trace.items()
        if site["type"] == "deterministic" or (site["type"] == "sample" and not site["is_observed"])
    }
    shapes = {name: np.shape(site["value"]) for name, site in sites.items()}
    names = _weight_sites(shapes, features, fit_intercept)
    try:
        if all(_is_unconstrained(sites[name]) for name in names):
            if isinstance(guide, autoguide.AutoNormal):
                loc, scale = (
                    np.hstack([params[f"{name}_{guide.prefix}_{part}"] for name in names])
                    for part in ("loc", "scale")
                )
                return dist.Normal(loc, scale)
            if isinstance(guide, GAUSSIAN_GUIDES):
                return _marginal(guide, params, names)
        key, shape = jax.random.key(sampling.seed), (sampling.draws,)
        samples = guide.sample_posterior(key, params, sample_shape=shape)
        return {name: samples[name] for name in names}
    except KeyError as error:
        raise InputError(
            f"params lack {error}; give those that SVI fitted for this guide"
        ) from None


def _is_unconstrained(site: Mapping[str, Any]) -> bool:
    """Whether the guide's own variables are the site's values, with no transform between."""
    if site["type"] != "sample":
        return False
    support = site["fn"].support
    return getattr(support, "base_constraint", support) is dist.constraints.real


def _marginal(
    guide: autoguide.AutoContinuous, params: Mapping[str, Any], names: list[str]
) -> dist.Distribution:
    """The Gaussian of some sites, from that of all the guide's variables in one vector."""
    # A guide whose centre holds 0, 1, 2, … shows where in that vector each site lies.
    places = guide.median({**params, f"{guide.prefix}_loc": np.arange(float(guide.latent_dim))})
    at = np.hstack([places[name] for name in names]).round().astype(int)
    whole = guide.get_posterior(params)
    loc = np.asarray(whole.loc, float)[at]
    with jax.enable_x64(True):
        if isinstance(whole, dist.Normal):
            return dist.Normal(loc, np.asarray(whole.scale, float)[at])
        if isinstance(whole, dist.LowRankMultivariateNormal):
            factor, variances = (np.asarray(v, float) for v in (whole.cov_factor, whole.cov_diag))
            return dist.LowRankMultivariateNormal(loc, factor[at], variances[at])
        root = np.asarray(whole.scale_tril, float)[at]
        return dist.MultivariateNormal(loc, covariance_matrix=root @ root.T)
