import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, sparse, special, stats

import ggdbayes as gb
from ggdbayes._ggd import formulas

METHODS = ["exact", "clt", "sampled"]


def errors_at(margins, x, q, log_scale):
    """The exact result for copies of one row, whose margins come from a noiseless last column."""
    X = np.column_stack([np.tile(x, (len(margins), 1)), margins])
    q, log_scale = np.broadcast_arrays(q, log_scale, x)[:2]
    Q = gb.GGD(np.append(0 * q, 1), q=np.append(q, 2), log_scale=np.append(log_scale, -700))
    return gb.gibbs_error(X, np.ones(len(X)), Q)


def assert_within_stated_error(result, expected):
    assert np.abs(result.per_row - expected).max() <= result.numerical_error < 1e-7


@pytest.mark.parametrize(
    ("x", "margin", "q", "exact", "clt"),
    [
        ([1], 2, 1, 0.06766764162, 0.07864960353),
        ([1], 2, 0.5, 0.2934678588, 0.4275660703),
        ([1], 100, 0.5, 2.497e-4, 3.466e-20),
        ([1, 1], 3, 1, 0.06223383546, 0.06680720127),
        ([0], 0, 0.5, 1, 1),
    ],
)
def test_known_values(x, margin, q, exact, clt):
    Q = gb.GGD(margin / len(x), q=q, lam=1)
    assert_allclose(gb.gibbs_error([x], [1], Q).value, exact, atol=1e-9, rtol=0)
    approximate = gb.gibbs_error([x], [1], Q, method="clt").value
    assert_allclose(approximate, clt, rtol=1e-9 if clt > 1e-10 else 1e-4)


@pytest.mark.parametrize(
    "q", [0.05, 0.0731, 0.1, 0.25, 0.5, 0.87, 1, 1.5, 1.9, 1.99, 1.9999, 2 - 1e-9, 2]
)
def test_one_feature_matches_the_incomplete_gamma_at_every_margin(q):
    margins = np.exp(np.linspace(-45, 140, 3001))
    tails = special.gammaincc(1 / q, margins**q) / 2
    result = errors_at(np.append(margins, -margins), [1.0], q, 0.0)
    assert_within_stated_error(result, np.append(tails, 1 - tails))


@pytest.mark.parametrize(
    ("q", "ratio"),
    [((0.05, 0.05), 1), ((0.1, 2), 1e-3), ((0.5, 1.7), 1), ((1.99, 0.25), 1e-8), ((2, 0.5), 0.1)],
)
def test_two_features_match_their_convolution(q, ratio):
    q = np.array(q, dtype=float)
    log_scale = -formulas.log_abs_moment(q, 0.5) / 0.5
    margins = np.array([1e-9, 1e-3, 0.4, 3, 1e3])
    first = stats.gennorm(q[0], scale=np.exp(log_scale[0]))
    second = stats.gennorm(q[1], scale=ratio * np.exp(log_scale[1]))

    def integrand(tail, margin):
        w = second.isf(tail)
        return first.sf(margin - w) + first.sf(margin + w)

    kinks = second.sf(margins)
    pieces = [(0, kinks), (kinks, 0.5)]
    expected = sum(
        integrate.tanhsinh(integrand, a, b, args=(margins,), atol=1e-12, minlevel=6).integral
        for a, b in pieces
    )
    assert_within_stated_error(errors_at(margins, [1, -ratio], q, log_scale), expected)


def test_laplace_features_from_1e_minus_8_to_1e8_match_partial_fractions():
    sizes, margins = np.geomspace(1e-8, 1e8, 33), np.geomspace(1e-9, 1e12, 64)
    weights = [np.prod(a**2 / (a**2 - sizes[sizes != a] ** 2)) for a in sizes]
    expected = np.exp(-margins[:, None] / sizes) @ weights / 2
    assert_within_stated_error(errors_at(margins, sizes, 1.0, 0.0), expected)


def test_many_equal_features_match_a_difference_of_gammas():
    count = 3000
    margins = (2 * count) ** 0.5 * np.array([1e-6, 0.5, 2, 5, 1000])
    gamma = stats.gamma(count)
    expected = integrate.tanhsinh(
        lambda p, margin: gamma.sf(gamma.ppf(p) + margin), 0, 1, args=(margins,), atol=1e-12
    ).integral
    assert_within_stated_error(errors_at(margins, np.ones(count), 1.0, 0.0), expected)


def mixed_case(seed, rows=12, columns=8):
    rng = np.random.default_rng(seed)
    q = rng.choice([0.05, 0.3, 1.0, 2.0, rng.uniform(0.05, 2)], columns)
    units = 10 ** rng.uniform(-8, 8, columns)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.5) * units
    log_scale = rng.normal(-1, 1, columns) - formulas.log_abs_moment(q, 0.5) / 0.5 - np.log(units)
    Q = gb.GGD(rng.normal(size=columns) / units, q=q, log_scale=log_scale)
    return X, rng.choice([-1, 1], rows), Q


@given(seed=st.integers(0, 10_000))
def test_exact_and_sampled_agree_within_their_stated_errors(seed):
    case = mixed_case(seed)
    exact = gb.gibbs_error(*case)
    sampled = gb.gibbs_error(*case, method="sampled", draws=20_000, delta=1e-5, seed=seed)
    assert sampled.lower <= exact.value <= sampled.upper
    assert abs(sampled.value - exact.value) < 4.5 * sampled.standard_error
    low, high = stats.binom.interval(1 - 1e-6, 20_000, exact.per_row)
    counts = np.rint(20_000 * sampled.per_row)
    assert ((low <= counts) & (counts <= high)).all()


def test_the_sampled_interval_covers_when_all_rows_err_together():
    # One draw shared by 50 equal rows is one trial. An interval that counted 50 would miss.
    X, Q, truth = np.ones((50, 1)), gb.GGD(1.0, q=1, lam=1), np.exp(-1) / 2
    runs = [
        gb.gibbs_error(X, np.ones(50), Q, method="sampled", draws=200, delta=0.2, seed=seed)
        for seed in range(150)
    ]
    misses = sum(not run.lower <= truth <= run.upper for run in runs)
    assert stats.binom.ppf(1e-4, 150, 0.12) <= misses <= stats.binom.isf(1e-4, 150, 0.2)
    expected = stats.binomtest(round(200 * runs[0].value), 200).proportion_ci(0.8)
    assert_allclose([runs[0].lower, runs[0].upper], expected, rtol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_containers_codings_and_a_common_scale_change_nothing(method):
    X, y, Q = mixed_case(0, rows=700)
    X[3] = 0
    stored_zeros = sparse.csr_array(np.ones_like(X))
    stored_zeros.data[:] = X.ravel()
    expected = gb.gibbs_error(X, y, Q, method=method, draws=50).per_row
    assert expected[3] == 1
    cases = [(form, y, Q) for form in (sparse.csc_matrix(X), stored_zeros, pd.DataFrame(X))]
    cases += [(X, y > 0, Q.to_event(1))]
    for factor in (1e-150, 1e150):
        cases += [(X, y, gb.GGD(Q.loc * factor, q=Q.q, log_scale=Q.log_scale + np.log(factor)))]
    for case in cases:
        assert_allclose(gb.gibbs_error(*case, method=method, draws=50).per_row, expected, atol=1e-9)
    assert stored_zeros.nnz == X.size


@pytest.mark.parametrize("method", METHODS)
def test_a_score_of_exactly_zero_is_an_error(method):
    for X in (np.zeros((2, 3)), sparse.csr_array((2, 3))):
        assert gb.gibbs_error(X, [-1, 1], gb.GGD(1.0, q=0.5, lam=1), method=method).value == 1


@pytest.mark.parametrize("method", METHODS)
def test_under_a_narrow_q_the_true_sign_of_the_margin_decides(method):
    # Summed from the left in floating point, these rows give 0, 1e-17, 0 and 0.
    X = np.array([[1, -1e-17, -1], [1, -2e-17, -1], [1, 0, -1], [1, 1e-17, -1]])
    X = np.column_stack([X, [0, 1e-17, 0, 0]])
    assert [mpmath.sign(mpmath.fsum(row)) for row in X] == [-1, -1, 0, 1]
    result = gb.gibbs_error(X, np.ones(4), gb.GGD(1.0, q=0.5, scale=1e-60), method=method)
    assert_allclose(result.per_row, [1, 1, 0.5, 0], atol=0.02 if method == "sampled" else 1e-9)


def test_a_margin_lost_to_underflow_is_covered_by_the_stated_error():
    result = gb.gibbs_error([[1e-200]], [-1], gb.GGD(1e-200, q=1, log_scale=-600))
    assert result.value + result.numerical_error >= 1


def test_eq_3_is_exact_for_gaussian_weights():
    X, y, Q = mixed_case(1)
    Q = gb.GGD(Q.loc, q=2, scale=np.abs(Q.loc))
    expected = stats.norm.sf(y * (X @ Q.loc) / np.linalg.norm(X * Q.scale / 2**0.5, axis=1))
    assert_allclose(gb.gibbs_error(X, y, Q, method="clt").per_row, expected, rtol=1e-10)
    assert_within_stated_error(gb.gibbs_error(X, y, Q), expected)


def test_sampling_takes_any_shape_follows_the_seed_and_stays_in_bounded_memory():
    X, y, Q = np.ones((3000, 1)), np.ones(3000), gb.GGD(0.5, q=8, lam=1)
    tracemalloc.start()
    result = gb.gibbs_error(X, y, Q, method="sampled", delta=1e-4, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.lower < stats.gennorm.sf(0.5, 8) < result.upper
    assert peak < 3000 * result.draws
    first, again, other = (
        gb.gibbs_error(X[:2], y[:2], Q, method="sampled", seed=s) for s in (1, 1, 2)
    )
    assert first.value == again.value != other.value
    assert "rigorous 95% interval" in repr(first)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Q": gb.GGD(q=[1, 2.5], lam=1)}, 'method="sampled"'),
        ({"Q": gb.GGD(q=0.04, lam=1)}, 'method="sampled"'),
        ({"Q": gb.GGD(np.ones(3), q=1, lam=1)}, "2 columns"),
        ({"Q": gb.GGD(1e308, q=1, lam=1)}, "overflows"),
        ({"Q": np.ones(2)}, "two or more draws"),
        ({"X": [[1, np.nan]]}, "NaN"),
        ({"y": [2]}, "code it as"),
        ({"y": [1, 1]}, "1 rows"),
        ({"method": "bound"}, "method must be"),
        ({"delta": 1.5}, "delta"),
        ({"draws": 0}, "draws"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"X": [[1, 2]], "y": [1], "Q": gb.GGD(q=1, lam=1)}
    with pytest.raises(gb.InputError, match=message):
        gb.gibbs_error(**(arguments | change))
