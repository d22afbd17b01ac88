import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ggdbayes as gb


def log_likelihood(samples, q, loc, scale):
    return stats.gennorm.logpdf(samples, q, loc, scale).sum(axis=0)


@pytest.mark.parametrize("q", [0.1, 0.3, 0.7, 1.0, 2.0, 8.0])
def test_the_fit_is_at_least_as_likely_as_the_truth_and_as_scipys(q):
    samples = stats.gennorm.rvs(q, 3, 0.5, size=1500, random_state=1)
    fit = gb.fit_ggd(samples)
    ours = log_likelihood(samples, fit.q, fit.loc, fit.scale)
    truth = log_likelihood(samples, q, 3, 0.5)
    assert fit.batch_shape == ()
    assert 0 <= 2 * (ours - truth) < stats.chi2.isf(1e-5, 3)
    with np.errstate(all="ignore"):
        assert ours >= log_likelihood(samples, *stats.gennorm.fit(samples)) - 1e-6


def test_fixed_shapes_give_the_textbook_estimates():
    samples = np.random.default_rng(0).exponential(size=(201, 3))
    normal, laplace = gb.fit_ggd(samples, q=2), gb.fit_ggd(samples, q=1)
    assert_allclose(normal.loc, samples.mean(axis=0), rtol=1e-7)
    assert_allclose(normal.scale, 2**0.5 * samples.std(axis=0), rtol=1e-7)
    assert_allclose(laplace.loc, np.median(samples, axis=0))
    assert_allclose(laplace.scale, np.abs(samples - laplace.loc).mean(axis=0))


def test_the_search_for_loc_finds_the_best_sample_of_a_skewed_set():
    samples = np.random.default_rng(0).exponential(size=(300, 1))
    costs = (np.abs(samples - samples.T) ** 0.6).sum(axis=0)
    assert_allclose(gb.fit_ggd(samples, q=0.6).loc, samples[costs.argmin()])


def test_a_fixed_loc_is_kept_and_the_rest_matches_scipy():
    samples = stats.gennorm.rvs(0.6, size=500, random_state=2)
    fit = gb.fit_ggd(samples, loc=0)
    assert_allclose([fit.q, fit.loc, fit.scale], stats.gennorm.fit(samples, floc=0), rtol=1e-3)


def test_chains_are_pooled_and_units_do_not_matter():
    samples = stats.gennorm.rvs([0.5, 3.0], size=(4, 100, 2), random_state=3)
    fit = gb.fit_ggd(samples * [1e-150, 1e150], axis=(0, 1))
    alone = [gb.fit_ggd(samples[..., j].ravel()) for j in range(2)]
    assert_allclose(fit.q, [one.q for one in alone], rtol=1e-5)
    assert_allclose(fit.scale * [1e150, 1e-150], [one.scale for one in alone], rtol=1e-5)


def test_q_stays_in_its_range():
    rng = np.random.default_rng(0)
    samples = np.column_stack([rng.uniform(size=400), rng.standard_cauchy(400) ** 3])
    assert_allclose(gb.fit_ggd(samples, q_min=0.5, q_max=2).q, [2, 0.5])


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([1.0, np.nan], {}, "NaN"),
        ([1.0], {}, "at least 2"),
        ([], {}, "at least 2"),
        (["a", "b"], {}, "real numbers"),
        ([1.0, 2.0], {"axis": 1}, "axis 1"),
        ([[1.0, 1.0], [2.0, 1.0]], {}, "variable 1 are all equal"),
        ([1.0, 2.0], {"q": 0}, "q must"),
        ([1.0, 2.0], {"q_min": 2, "q_max": 1}, "q_max must"),
        ([1.0, 2.0], {"loc": [0, 1]}, "loc has shape"),
    ],
)
def test_bad_input_is_named(samples, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.fit_ggd(samples, **options)
