"""The reparameterisation under which gradient samplers mix on a GGD site."""

from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.reparam import Reparam

from ggdbayes._base.errors import InputError
from ggdbayes._distribution.ggd import GGD
from ggdbayes._model.prior import LEAST_Q, MOST_Q
from ggdbayes._posterior.normal_scores import weights_from_normal


class GGDReparam(Reparam):
    """Sample a GGD site through a standard normal: w = F⁻¹(Φ(z)).

    For q < 1 the GGD's log density has infinite slope at its centre, and NUTS on w does not mix.
    This replaces the site NAME by a standard normal site NAME_base, and records NAME as a
    deterministic site with the same distribution as before. `loc`, `lam` and `q` may be arrays,
    and may themselves be latent.

    q must lie in [0.01, 100]. A latent q outside that range gives NaN, which NUTS rejects.

    Examples
    --------
    >>> model = numpyro.handlers.reparam(my_model, config={"coef": gb.GGDReparam()})
    """

    def __call__(self, name: str, fn: Any, obs: Any) -> tuple[None, jax.Array]:
        if obs is not None:
            raise InputError(f"site {name!r} is observed; use GGDReparam on latent sites only")
        shape, event_dim = fn.shape(), fn.event_dim
        while isinstance(fn, dist.Independent | dist.ExpandedDistribution):
            fn = fn.base_dist
        if not isinstance(fn, GGD):
            raise InputError(f"site {name!r} is a {type(fn).__name__}; GGDReparam needs a GGD")
        if not isinstance(fn.q, jax.Array) and not np.all((fn.q >= LEAST_Q) & (fn.q <= MOST_Q)):
            raise InputError(f"q at site {name!r} must be in [{LEAST_Q:g}, {MOST_Q:g}]")
        z: Any = numpyro.sample(f"{name}_base", dist.Normal().expand(shape).to_event(event_dim))
        return None, fn.loc + weights_from_normal(z, fn.q, fn.log_scale)
