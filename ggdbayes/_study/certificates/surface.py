"""A paper certificate's bound over a grid of λ̃ and q̃."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.progress import track
from ggdbayes._bounds.methods import METHODS, widening
from ggdbayes._bounds.terms.tuning import SHAPE_RANGE
from ggdbayes._ggd.formulas import log_abs_moment
from ggdbayes._model.coordinates import Coordinates
from ggdbayes._study.certificates.certificate import Certificate
from ggdbayes._study.certificates.verification import certified_split

WIDEST_REACH = 0.6  # In ln q̃ and ln λ̃, either way from the tuned values.


class Surface(NamedTuple):
    """Gibbs bounds as (q̃, λ̃), in the units where the prior has lam = 1."""

    qs: Array
    lams: Array
    bounds: Array
    tuned: tuple[float, float]


def width_surface(
    certificate: Certificate, X: Any, y: Any, points: int, groups: Any = None
) -> Surface:
    """The grid follows the valley of eq. (4), along which E|w|^q is constant."""
    model = certificate.model
    if certificate.method != "paper" or model.prior is None or model.posterior is None:
        raise InputError('only a certificate of method "paper" has one λ̃ and q̃; give one of those')
    split = certified_split(certificate, X, y, groups)
    p, q = model.prior.q[0], model.posterior.q[0]
    wider = widening(split, float(p))
    unit, log_scale = (part.log_scale[0] - wider[0] for part in (model.prior, model.posterior))
    # The KL grows as m·step², and matters once it nears n.
    reach = min(WIDEST_REACH, math.sqrt(len(certificate.rows) / len(model.weights)) / 3)
    steps = np.linspace(-reach, reach, points)
    shapes = np.clip(q * np.exp(steps), *SHAPE_RANGE)
    qs = np.repeat(shapes[:, None], points, axis=1)
    log_scales = log_scale + (log_abs_moment(q, p) - log_abs_moment(qs, p)) / p - steps / qs

    bounds, method = np.empty(qs.shape), METHODS["paper"]
    with track("Bound surface", bounds.size) as advance:
        for at in np.ndindex(qs.shape):
            posterior = Coordinates.alike(model.weights, qs.item(at), log_scales.item(at))
            posterior = posterior._replace(log_scale=posterior.log_scale + wider)
            moved = replace(model, posterior=posterior)
            bounds[at] = method.account(split, moved, certificate.settings)[0].gibbs_bound
            advance(1)
    lams = np.exp(qs * (unit - log_scales))
    return Surface(qs, lams, bounds, (math.exp(q * (unit - log_scale)), q))
