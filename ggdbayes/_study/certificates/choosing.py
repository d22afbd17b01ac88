"""The best of several certificates, with the choice paid for by a union bound."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ggdbayes._bounds.terms.bounds import binomial_inverse, kl_inverse
from ggdbayes._study.certificates.certificate import Certificate


class Choice(NamedTuple):
    """A certificate that was picked by its bound, and what can still be said of it.

    Attributes
    ----------
    among
        The number of certificates from which it was picked.
    delta
        The probability that `bound`, or any of the certificate's class bounds, is false.
    useful
        Whether the claim is better than a guess that ignores the features.
    """

    certificate: Certificate
    among: int
    delta: float
    bound: float
    useful: bool


def beats_guessing(certificate: Certificate) -> bool:
    """By its sensitivity and specificity if it has them, and otherwise by its error."""
    if bounds := certificate.class_bounds:
        return sum(bounds.values()) < 1
    return certificate.beats_majority


def bound_among(certificate: Certificate, count: int) -> float:
    """The bound of the same model at δ/`count`, for a certificate without class bounds.

    Every method charges ln(1/δ), so this adds ln `count` nats. The search may have seen δ, since
    the bounds hold for every model at once, or else the model never saw the bound's rows.
    """
    assert not certificate.class_bounds
    n, error = len(certificate.rows), certificate.empirical_error
    nats = sum(certificate.nats.values()) + math.log(count)
    if certificate.gibbs_bound is None:
        return binomial_inverse(round(error * n), n, -nats)
    return min(1.0, 2 * kl_inverse(error, nats / n))


def choose(certificates: Mapping[str, Certificate]) -> Choice:
    """The least bound of K, each taken at δ/K.

    If some have class bounds, the choice is among those alone. Their thresholds may have been set
    for δ, so they keep their numbers, and the claim fails with probability K·δ instead.
    """
    found = list(certificates.values())
    if by_class := [c for c in found if c.class_bounds]:
        best = min(by_class, key=lambda c: sum(c.class_bounds.values()))
        delta = sum(c.delta for c in by_class)
        return Choice(best, len(by_class), delta, best.bound, delta < 1 and beats_guessing(best))
    bounds = [bound_among(c, len(found)) for c in found]
    # A model with no features is itself a guess, however lucky its rows.
    best, bound = min(zip(found, bounds, strict=True), key=lambda p: (not p[0].features, p[1]))
    useful = best.beats_majority and bound < best.majority_error
    return Choice(best, len(found), max(c.delta for c in found), bound, useful)
