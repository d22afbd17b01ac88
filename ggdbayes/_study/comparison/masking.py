"""A user's NumPyro function with some rows held out, and what one draw says of each row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer.util import constrain_fn
from numpyro.primitives import Messenger

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._ggd.ggd import GGD
from ggdbayes._ggd.reparam import GGDReparam
from ggdbayes._sampler.custom.program import Program
from ggdbayes._sampler.custom.step import uncentred
from ggdbayes._sampler.model import NormedGGD

LEAST_LOSS = 1e-7  # In float32, a log probability nearer to 0 than this is rounding error.


@dataclass(frozen=True)
class MaskedModel:
    """The user's function as a model of (X, y, mask), with its GGD sites reparameterised.

    Compiled code is looked up by equality. A function that has been sent to a worker is a new
    object each time, so `token` stands for it. `data`, if given, replaces X and y by constants.
    `likelihood` names the site to mask. A `plain` model has no site reparameterised, and a `sparse`
    one keeps only the default prior as it is, for `SparseGibbs`.
    """

    token: str
    function: Callable[..., Any] = field(compare=False)
    data: tuple[Array, Array] | None = field(default=None, compare=False)
    likelihood: str | None = None
    sparse: bool = False
    plain: bool = False

    def __call__(self, X: Any, y: Any, mask: Any) -> None:
        with _MaskRows(self.likelihood, mask), handlers.reparam(config=self._reparam_for):
            self.function(*(self.data or (X, y)))

    def _reparam_for(self, site: Mapping[str, Any]) -> GGDReparam | None:
        fn = innermost(site["fn"])
        wanted = isinstance(fn, GGD) or (isinstance(fn, NormedGGD) and not self.sparse)
        return GGDReparam() if wanted and not (site["is_observed"] or self.plain) else None


class _MaskRows(Messenger):
    """Drops rows from one site, and keeps its distribution as "whole".

    NumPyro's `mask` would drop priors too.
    """

    def __init__(self, name: str | None, mask: Any) -> None:
        super().__init__()
        self.name, self.mask = name, mask

    def process_message(self, msg: Any) -> None:
        if msg["type"] == "sample" and msg["name"] == self.name:
            msg["whole"] = innermost(msg["fn"]).expand(self.mask.shape)
            msg["fn"] = msg["whole"].mask(self.mask)


def likelihood_site(sites: list[dict[str, Any]], rows: int) -> dict[str, Any]:
    """The one observed site, or else the one factor with a term for each row."""
    found = [site for site in sites if is_data(site)]
    factors = [x for x in sites if x["is_observed"] and x["fn"].batch_shape == (rows,)]
    if len(found or factors) != 1:
        raise InputError(
            f"it must observe y at one site, and observes {len(found)} sites; end it with a line "
            'such as numpyro.sample("y", dist.Bernoulli(logits=...), obs=y)'
        )
    (site,) = found or factors
    fn = innermost(site["fn"])
    shapes = {fn.shape(), jnp.shape(site["value"])} - {(), (1,)} if found else {(rows,)}
    joint = bool(found and fn.event_shape) or isinstance(fn, dist.MaskedDistribution)
    if shapes != {(rows,)} or joint or site["scale"] is not None:
        raise InputError(
            f"the site {site['name']!r} must have one unweighted term for each of the {rows} rows, "
            f"but has shapes {sorted(shapes)}, a joint density, a mask or a scale; correct it"
        )
    return site


def innermost(fn: Any) -> Any:
    while isinstance(fn, dist.Independent | dist.ExpandedDistribution):
        fn = fn.base_dist
    return fn


def is_data(site: Mapping[str, Any]) -> bool:
    """Whether a site is observed, and is not a `numpyro.factor`."""
    observed = site["type"] == "sample" and site["is_observed"]
    return bool(observed) and not isinstance(innermost(site["fn"]), dist.Unit)


def _trace(model: MaskedModel | Program, sites: Mapping[str, Any], arguments: Any) -> Any:
    """The model's trace at one draw of NUTS, or at one position and scores of a `Program`."""
    replayed: Callable[..., Any]
    if isinstance(model, Program):
        replayed = model.given(uncentred(sites["scores"]))
        sites = constrain_fn(replayed, arguments, {}, model.sites(sites["position"]))
    else:
        replayed = model
    return handlers.trace(handlers.substitute(replayed, data=sites)).get_trace(*arguments)


def _scored_site(model: MaskedModel | Program, sites: Mapping[str, Any], arguments: Any) -> Any:
    return next(site for site in _trace(model, sites, arguments).values() if "whole" in site)


def named_sites(model: MaskedModel | Program, sites: Mapping[str, Any], inputs: Any) -> Any:
    """The latent and deterministic sites."""
    return {
        name: site["value"]
        for name, site in _trace(model, sites, inputs[0]).items()
        if site["type"] == "deterministic" or (site["type"] == "sample" and not site["is_observed"])
    }


def log_densities(model: MaskedModel | Program, sites: Mapping[str, Any], inputs: Any) -> Any:
    """Those of every row's own y, under a model that has not seen the held-out ones."""
    return _scored_site(model, sites, inputs[0])["whole"].log_prob(inputs[1])


def terms(model: MaskedModel | Program, sites: Mapping[str, Any], inputs: Any) -> Any:
    """Each row's term of the likelihood, for the y that the model is given."""
    site = _scored_site(model, sites, inputs[0])
    return site["whole"].log_prob(site["value"])


def margins(model: MaskedModel | Program, sites: Mapping[str, Any], inputs: Any) -> Any:
    """The log odds of each row's own class. Logits keep their digits where a probability cannot."""
    fn, y = innermost(_scored_site(model, sites, inputs[0])["whole"]), inputs[1]
    if isinstance(fn, dist.BernoulliLogits):
        return jnp.select([y == 0, y == 1], [-fn.logits, fn.logits], -jnp.inf)
    return log_odds(fn.log_prob(y), jnp)


def log_odds(log_p: Any, xp: Any) -> Any:
    return log_p - xp.log(-xp.expm1(xp.minimum(log_p, -LEAST_LOSS)))
