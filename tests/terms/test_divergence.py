import tracemalloc

import mpmath
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import ggdbayes as gb
from ggdbayes._ggd import formulas


def mpmath_kl(loc, log_scale, q, prior_log_scale, p):
    """−H(Q) + ln Z_P + E_Q|w/scale_P|^p, integrating over g = |ε|^q with 30 digits."""
    with mpmath.workdps(30):
        loc, log_scale, q, prior_log_scale, p = map(
            mpmath.mpf, (loc, log_scale, q, prior_log_scale, p)
        )
        d, tilted = abs(loc) / mpmath.exp(log_scale), (1 + p) / q

        def integrand(log_g):
            x = mpmath.exp(log_g / q)
            return ((d + x) ** p + abs(d - x) ** p) / 2 * x * mpmath.exp(-mpmath.exp(log_g))

        end = mpmath.log(3 * tilted + 100)
        knots = {
            -70 * q,
            -8 * q,
            -q,
            mpmath.log(1 / q),
            mpmath.log(tilted),
            mpmath.log(2 * tilted + 3),
        }
        knots = {k for k in knots | {q * mpmath.log(d), -4} if -70 * q <= k < end} | {end}
        moment = mpmath.quad(integrand, sorted(knots)) / mpmath.gamma(1 / q)
        r = log_scale - prior_log_scale
        normalisers = mpmath.loggamma(1 + 1 / p) - mpmath.loggamma(1 + 1 / q)
        return float(normalisers - r - 1 / q + mpmath.exp(p * r) * moment)


def matched_log_scale(q, p):
    """The scale of Q at which its penalty under GGD(q=p, scale=1) is that GGD's own."""
    return -(formulas.log_abs_moment(q, p) + np.log(p)) / p


@pytest.mark.parametrize(
    ("loc", "lam", "q", "prior_lam", "p", "exact", "bound"),
    [
        (0, 3, 0.8, 2, 0.5, 0.36402260008, 0.36402260008),
        (1, 1, 1, 1, 1, 0.36787944117, 1),
        (1.5, 2, 0.5, 2, 0.5, 0.73152879504, 2.4494897428),
        (0.01, 2, 0.5, 2, 0.5, 0.00035880629955, 0.2),
        (2, 4, 2, 1, 0.25, 4.6775608114, 5.3617619657),
        (-3, 20, 0.1, 10, 0.1, 8.0920000407, 13.092703546),
    ],
)
def test_known_values(loc, lam, q, prior_lam, p, exact, bound):
    Q, P = gb.GGD(loc, q=q, lam=lam), gb.GGD(q=p, lam=prior_lam)
    assert_allclose(
        [gb.kl(Q, P).value, gb.kl(Q, P, method="bound").value], [exact, bound], rtol=1e-10
    )


@pytest.mark.parametrize(
    ("q", "p"),
    [(0.05, 0.05), (0.05, 50), (50, 0.05), (50, 50), (2, 0.05), (2, 1), (0.5, 0.5), (1.3, 2)],
)
@pytest.mark.parametrize("log_shift", [-14, -2.5, 0.3, 35])
def test_exact_matches_mpmath_within_its_stated_error(q, p, log_shift):
    log_scale = matched_log_scale(q, p) - 100
    loc = np.exp(log_scale + formulas.log_abs_moment(q, 1) + log_shift / max(1, p / 10))
    result = gb.kl(gb.GGD(loc, q=q, log_scale=log_scale), gb.GGD(q=p, log_scale=-100))
    expected = mpmath_kl(loc, log_scale, q, -100, p)
    assert abs(result.value - expected) <= result.numerical_error <= max(1e-8 * expected, 1e-12)


def test_gaussians_and_laplaces_match_their_closed_forms():
    rng = np.random.default_rng(0)
    (a, b), (s, t) = rng.normal(size=(2, 300)), np.exp(3 * rng.normal(size=(2, 300)))
    gap = np.abs(a - b)
    normal = np.log(t / s) + (s**2 / 2 + gap**2) / t**2 - 0.5
    laplace = np.log(t / s) + (s * np.exp(-gap / s) + gap) / t - 1
    for q, expected in [(2, normal), (1, laplace)]:
        result = gb.kl(gb.GGD(a, q=q, scale=s), gb.GGD(b, q=q, scale=t))
        assert_allclose(result.per_coordinate, expected, rtol=1e-10)
        assert_allclose(result.value, expected.sum(), rtol=1e-10)


def test_a_million_coordinates_cost_only_where_they_differ():
    loc = np.zeros(1_000_000)
    loc[:100] = np.tile([1.5, 0.01], 50)
    P = gb.GGD(q=0.5, lam=2)
    result = gb.kl(gb.GGD(loc, q=0.5, lam=2), P)
    assert_allclose(result.value, 50 * (0.73152879504 + 0.00035880629955), rtol=1e-10)
    assert result.numerical_error < 1e-9
    same = gb.kl(P.expand((1000,)).to_event(1), P)
    assert (same.value, same.numerical_error, same.per_coordinate.shape) == (0, 0, (1000,))


def test_a_kl_too_large_for_a_float_is_infinite():
    for Q in (
        gb.GGD(1e200, q=1, scale=1),
        gb.GGD(1.0, q=2, log_scale=500),
        gb.GGD(q=1, log_scale=500),
    ):
        assert gb.kl(Q, gb.GGD(q=2, scale=1)).value == np.inf


@given(
    q=st.floats(0.05, 50),
    p=st.floats(0.05, 1),
    log_ratio=st.floats(-40, 10),
    log_shift=st.floats(-40, 60),
)
def test_eq_4_is_never_below_exact(q, p, log_ratio, log_shift):
    log_scale = matched_log_scale(q, p) + log_ratio
    Q = gb.GGD([0, np.exp(log_scale + log_shift)], q=q, log_scale=log_scale)
    exact, bound = (gb.kl(Q, gb.GGD(q=p, scale=1), method=m) for m in ("exact", "bound"))
    assert bound.per_coordinate[0] == exact.per_coordinate[0] >= 0
    assert bound.per_coordinate[1] >= exact.per_coordinate[1] >= exact.per_coordinate[0]


@given(seed=st.integers(0, 10_000))
def test_exact_and_sampled_agree_within_the_interval(seed):
    rng = np.random.default_rng(seed)
    q, p = np.exp(rng.uniform(np.log(0.05), [[np.log(20)], [0]], size=(2, 6)))
    p = np.minimum(p, 2 * q)  # Otherwise the terms are too skewed for a normal interval.
    log_scale = matched_log_scale(q, p) - rng.exponential(size=6)
    loc = rng.normal(size=(2, 6)) * np.exp(log_scale + formulas.log_abs_moment(q, p) / p)
    Q, P = gb.GGD(loc[0], q=q, log_scale=log_scale), gb.GGD(loc[1], q=p, scale=1)
    exact, sampled = gb.kl(Q, P), gb.kl(Q, P, method="sampled", delta=1e-4, seed=seed)
    assert sampled.lower <= exact.value <= sampled.upper
    assert exact.value <= gb.kl(Q, P, method="bound").value


def test_the_standard_error_is_right_and_memory_is_bounded():
    Q, P = gb.GGD(np.full(500, 0.1), q=2, scale=2**0.5), gb.GGD(q=2, scale=2**0.5)
    tracemalloc.start()
    result = gb.kl(Q, P, method="sampled", draws=30_000, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # ln Q − ln P is normal, with mean ½·|loc|² and standard deviation |loc|.
    expected = 0.1 * 500**0.5 / 30_000**0.5
    assert_allclose(result.standard_error, expected, rtol=4 / (2 * 30_000) ** 0.5)
    assert_allclose(result.upper - result.value, stats.norm.ppf(0.975) * expected, rtol=0.02)
    assert abs(result.value - 2.5) < 4 * expected
    assert peak < 30_000 * 500 * 8


def test_sampling_follows_the_seed():
    Q, P = gb.GGD(1, q=1, lam=1), gb.GGD(q=1, lam=1)
    first, again, other = (gb.kl(Q, P, method="sampled", seed=s) for s in (1, 1, 2))
    assert first.value == again.value != other.value
    assert "approximate 95% interval" in repr(first)


def test_eq_5_is_eq_4_with_the_prior_moved():
    loc = np.array([0, 4.0, -9.0])
    moved = gb.kl(gb.GGD(loc, q=0.5, lam=2), gb.GGD(q=0.5, lam=2), method="bound")
    assert_allclose([gb.kl_shift_bound(loc, q=0.5, lam=2), moved.value], 10, rtol=1e-14)


ONE = gb.GGD(q=1, lam=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gb.kl(ONE, gb.GGD(q=[1, 1.5], lam=1), method="bound"), "false for a prior"),
        (lambda: gb.kl(ONE, ONE, method="clt"), "method must be"),
        (lambda: gb.kl(ONE, np.ones(2)), "P must be a GGD"),
        (lambda: gb.kl(ONE, dist.Cauchy()), 'use method="sampled"'),
        (lambda: gb.kl(ONE.expand((2,)), ONE.expand((3,))), "shape"),
        (lambda: gb.kl(ONE, ONE, method="sampled", delta=1.5), "delta"),
        (lambda: gb.kl(ONE, ONE, method="sampled", draws=1), "draws"),
        (
            lambda: gb.kl(gb.GGD(1e200, q=1, lam=1), gb.GGD(q=2, lam=1), method="sampled"),
            "overflows",
        ),
        (lambda: gb.kl_shift_bound([1.0], q=2, lam=1), "q must be"),
        (lambda: gb.kl_shift_bound([np.nan], q=1, lam=1), "loc must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(gb.InputError, match=message):
        call()
