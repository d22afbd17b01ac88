"""The user's own Q, and the priors that suit it best."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError, warn
from ggdbayes._bounds.terms.coordinates import check_analytic, known_shape
from ggdbayes._bounds.terms.divergence import exact_kl
from ggdbayes._bounds.terms.multivariate import Gaussian, marginals
from ggdbayes._ggd.characteristic import LEAST_Q, MOST_Q
from ggdbayes._ggd.formulas import entropy, log_abs_moment, log_normaliser
from ggdbayes._model.certified import Correlation, Model, Settings
from ggdbayes._model.coordinates import Coordinates
from ggdbayes._study.certificates.covariates import widening
from ggdbayes._study.certificates.search.fits import feature_count
from ggdbayes._study.certificates.split import Split

MISMATCH = 0.02  # Q looks misread if its centre errs on this share more of the rows than it might.


def check_own_q(Q: Any, split: Split, settings: Settings) -> Model:
    """A model with no prior yet, from a distribution over the columns that the weights multiply."""
    if settings.method != "tight":
        raise InputError(f'method {settings.method!r} does not take a Q; give it with "tight"')
    if known_shape(Q) is None:
        raise InputError(
            f"Q must be a GGD, Normal, Laplace or MultivariateNormal, not {type(Q).__name__}, "
            "since only those have exact terms; to certify weights, give them as model"
        )
    width = split.n_features + split.fit_intercept
    if Q.shape() != (width,):
        last = " and then the intercept, unless fit_intercept=False" if split.fit_intercept else ""
        raise InputError(
            f"Q has shape {Q.shape()}; give {width} coordinates, one for each encoded feature{last}"
        )
    found, correlation = check_analytic("Q", Q, width), None
    if isinstance(found, Gaussian):
        factor = found.factor * np.sign(np.diag(found.factor))  # The same covariance.
        found, correlation = marginals(found)[0], Correlation(np.arange(width), factor)
    elif settings.correlated:
        raise InputError("Q is certified as given; leave out correlated, or give its loc as model")
    posterior = Coordinates(*(np.array(values) for values in found))
    if not LEAST_Q <= posterior.q.min() <= posterior.q.max() <= MOST_Q:
        raise InputError(
            f"Q's Gibbs error is exact only for q from {LEAST_Q:g} to {MOST_Q:g}; give those"
        )
    most = settings.steering.max_features if settings.steering else None
    if most is not None and (size := feature_count(split.design, posterior.loc)) > most:
        raise InputError(f"Q's centre has {size} features but max_features is {most}; raise it")
    _warn_if_misread(split, posterior.loc)
    return Model(posterior.loc, None, posterior, correlation)


def with_priors(split: Split, settings: Settings, model: Model) -> list[Model]:
    """The model under the prior of least KL: a q of the grid, at its best common scale."""
    Q = model.posterior
    assert Q is not None
    priors = [_best_prior(Q, q, widening(split, q)) for q in settings.prior_q]
    return [replace(model, prior=min(priors, key=lambda P: exact_kl(Q, P).value))]


def _best_prior(Q: Coordinates, q: float, wider: Array) -> Coordinates:
    """The KL is least at scale^q = q·mean E|w|^q. That mean is read off the KL at a near scale."""
    count = len(wider)
    with np.errstate(divide="ignore"):
        powers = np.logaddexp(q * np.log(np.abs(Q.loc)), q * Q.log_scale + log_abs_moment(Q.q, q))
    guess = (special.logsumexp(powers - q * wider) + math.log(q / count)) / q
    near = Coordinates(np.zeros(count), guess + wider, np.full(count, q))
    constants = log_normaliser(q) + near.log_scale - entropy(Q.q, Q.log_scale)
    penalty = exact_kl(Q, near).value - constants.sum()
    return near._replace(log_scale=near.log_scale + math.log(q * penalty / count) / q)


def _warn_if_misread(split: Split, centre: Array) -> None:
    """The bound would be true all the same, but of another classifier than the user meant."""
    (X, signs), encoder = split.bound_data, split.design.encoder
    coef, (offsets, scales) = centre[: split.n_features], encoder.offsets_and_scales()
    on_raw = X @ np.append(coef * scales, centre[len(coef) :]) + coef @ offsets
    wrong, wrong_on_raw = (np.mean(signs * scores < 0) for scores in (X @ centre, on_raw))
    positive = split.design.classes.tolist()[1]
    if wrong_on_raw < min(wrong, 1 - wrong) - MISMATCH:
        warn(
            f"Q is taken to be over the standardised columns, where its centre is wrong on "
            f"{wrong:.0%} of the rows, against {wrong_on_raw:.0%} on X as given; if it is over X "
            "as given, use standardize=False"
        )
    elif wrong > 0.5:
        warn(
            f"Q's centre is wrong on {wrong:.0%} of the rows if a positive score means "
            f"{positive!r}; check positive, and that Q is over the columns of transform"
        )
