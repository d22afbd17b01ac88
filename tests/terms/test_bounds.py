import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ggdbayes as gb
from ggdbayes._bounds.terms.bounds import (
    KINDS,
    binomial_inverse,
    confidence_nats,
    kl_inverse_estimate,
)


def coin_kl(p, u):
    with mpmath.workdps(80):
        p, u = mpmath.mpf(p), mpmath.mpf(u)
        return (p * mpmath.log(p / u) if p else 0) + (1 - p) * mpmath.log((1 - p) / (1 - u))


@pytest.mark.parametrize(
    ("error", "kl", "n", "delta", "expected"),
    [
        (0.1, 5, 1000, 0.05, 0.159576),
        (0.1, 5, 1000, 0.005, 0.164613),
        (0, 0, 100, 0.05, 0.0732844),
        (1, 0, 100, 0.05, 1),
        (0.1, 1e300, 100, 0.05, 1),
        (0.1, math.inf, 100, 0.05, 1),
    ],
)
def test_eq_2_matches_known_values(error, kl, n, delta, expected):
    assert gb.pac_bayes_bound(error, kl, n, delta=delta) == pytest.approx(expected, abs=1e-6)


@given(st.floats(0, 0.999), st.floats(-40, 0))
def test_kl_inverse_is_rounded_up_and_no_further(p, log_c):
    c = math.exp(log_c)
    u = gb.kl_inverse(p, c)
    assert u == 1 or coin_kl(p, u) >= c
    assert coin_kl(p, max(p, u * (1 - 1e-10))) <= c


@given(st.floats(0, 0.9), st.floats(1e-5, 2))
def test_the_quick_inverse_agrees_with_the_safe_one(p, c):
    assert kl_inverse_estimate(p, c) == pytest.approx(gb.kl_inverse(p, c), rel=1e-8)


@pytest.mark.parametrize(("errors", "n"), [(0, 1), (0, 50), (3, 31), (49, 50), (7000, 48842)])
def test_binomial_bound_is_clopper_pearson_rounded_up(errors, n):
    exact = stats.beta.isf(0.05, errors + 1, n - errors)
    assert exact <= gb.binomial_bound(errors, n) <= exact * (1 + 1e-8)


def test_binomial_inverse_works_where_delta_underflows():
    assert binomial_inverse(0, 10_000, -2000.0) == pytest.approx(-math.expm1(-0.2), rel=1e-9)


@pytest.mark.parametrize("n", [1, 2, 3, 7, 8, 100])
def test_maurers_term_covers_the_moment_that_it_stands_for(n):
    k = np.arange(n + 1)
    moment = stats.binom.pmf(k, n, k / n).sum()  # E exp(n·kl), whatever the true rate.
    assert math.log(moment) <= confidence_nats(n, 1.0, maurer=True) + 1e-12


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: gb.pac_bayes_bound(0.1, 1, 10, delta=1.5), "delta"),
        (lambda: gb.pac_bayes_bound(math.nan, 1, 10), "error"),
        (lambda: gb.pac_bayes_bound(0.1, -1, 10), "kl"),
        (lambda: gb.pac_bayes_bound(0.1, 1, 0), "n must"),
        (lambda: gb.kl_inverse(0.1, math.nan), "c must"),
        (lambda: gb.binomial_bound(11, 10), "errors"),
    ],
)
def test_bad_arguments_are_named(call, word):
    with pytest.raises(gb.InputError, match=word):
        call()


def inequality(kind, error, kl, n, delta, C):
    """Each inequality's right answer, in 50 digits."""
    p, kl, delta = mpmath.mpf(error), mpmath.mpf(kl), mpmath.mpf(delta)
    if kind == "catoni":
        nats = kl + mpmath.log(len(C) / delta)
        return min(1, *((1 - mpmath.exp(-c * p - nats / n)) / (1 - mpmath.exp(-c)) for c in C))
    budget = (kl + mpmath.log((n + 1 if kind == "langford" else 2 * mpmath.sqrt(n)) / delta)) / n
    if kind == "mcallester":
        return min(1, p + mpmath.sqrt(budget / 2))
    low, high = p, mpmath.mpf(1)
    for _ in range(120):
        u = (low + high) / 2
        gap = (p * mpmath.log(p / u) if p else 0) + (1 - p) * mpmath.log((1 - p) / (1 - u))
        low, high = (low, u) if gap > budget else (u, high)
    return low


@pytest.mark.parametrize(
    ("kind", "C"),
    [*((kind, None) for kind in KINDS), ("catoni", 0.7), ("catoni", [0.1, 1.0, 5.0])],
)
@pytest.mark.parametrize(
    "case", [(0, 0, 10**7, 0.5), (0.05, 20, 1000, 0.05), (0.4, 1e-3, 3, 1e-9), (0.9, 7, 50, 0.1)]
)
def test_each_inequality_is_just_above_its_true_value(kind, C, case):
    grid = [2.0**k for k in range(-7, 5)] if C is None else C if isinstance(C, list) else [C]
    found = gb.pac_bayes_bound(*case[:3], delta=case[3], kind=kind, C=C)
    with mpmath.workdps(50):
        truth = inequality(kind, *case, grid)
        assert truth <= found <= truth * (1 + 1e-10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [1, 2, 7, 60])
def test_each_inequality_holds_for_one_fixed_classifier(kind, n):
    """With Q = P on one classifier the errors are binomial, so the chance of failure is exact."""
    counts = np.arange(n + 1)
    bounds = np.array([gb.pac_bayes_bound(k / n, 0, n, delta=0.3, kind=kind) for k in counts])
    risks = np.nextafter(bounds[bounds < 1], 2)[:, None]
    assert ((stats.binom.pmf(counts, n, risks) * (bounds < risks)).sum(axis=1) <= 0.3).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "seeger"}, "kind must be"),
        ({"C": 1}, "Catoni's parameter"),
        ({"kind": "catoni", "C": [1, 0]}, "C must be"),
        ({"kind": "catoni", "C": []}, "empty"),
    ],
)
def test_a_bad_kind_or_parameter_is_named(options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.pac_bayes_bound(0.1, 1, 100, **options)
