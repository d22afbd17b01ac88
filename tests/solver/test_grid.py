import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ggdbayes as gb
from ggdbayes._data.design import check_numeric_design
from ggdbayes._solver.fitting import default_lams, fit_along

FORMS = [np.asarray, sparse.csr_array]
QS = [0.25, 0.5, 1, 1.5, 2]


def signal_beside_noise(scales):
    X = np.random.default_rng(0).normal(size=(200, 2))
    return X * scales, X[:, 0] > 0


def grids(X, y, q, **given):
    """The default grid, and the one that reaches small columns."""
    design = check_numeric_design(X, y, **given)
    return [
        default_lams(design, q, fit_intercept=True, reach_small_columns=reach)
        for reach in (False, True)
    ]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("q", "scales"), [(1, [1, 1e5]), (1, [1e-5, 1]), (0.5, [1, 1e12]), (2, [1, 1e7])]
)
def test_cross_validation_finds_a_signal_beside_noise_on_a_huge_scale(form, q, scales):
    X, y = signal_beside_noise(scales)
    model = gb.LqLogisticRegressionCV(qs=q).fit(form(X), y)
    assert model.lams_.shape == (1, 20)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("form", FORMS)
def test_only_a_path_that_asks_is_stretched(form):
    X, y = signal_beside_noise([1, 1e5])
    plain = gb.fit_path(form(X), y, q=1)
    design = check_numeric_design(form(X), y)
    stretched = fit_along(design, 1, None, fit_intercept=True, reach_small_columns=True)
    assert_allclose(plain.lams[-1] / plain.lams[0], 1e-3)
    assert not plain.coef[:, 0].any()
    assert (len(stretched), stretched.lams[0]) == (len(plain), plain.lams[0])
    assert stretched.coef[-1, 0] > 0


@pytest.mark.parametrize("form", FORMS)
def test_a_small_column_is_reached_despite_an_offset_and_tiny_row_weights(form):
    X, y = signal_beside_noise([1, 1e6])
    X[:, 0] -= X[:, 0].min()
    plain, stretched = grids(form(X), y, 1, sample_weight=np.full(200, 1e-4))
    assert stretched[-1] < plain[-1] / 1000


@pytest.mark.parametrize("q", QS)
@pytest.mark.parametrize("scales", [[1, 1e-12], [1, 50]], ids=["small noise", "mild scales"])
def test_noise_and_mild_scales_leave_the_grid_alone(q, scales):
    assert_array_equal(*grids(*signal_beside_noise(scales), q))


@pytest.mark.parametrize("q", QS)
def test_standardised_columns_leave_the_grid_alone(q, wdbc):
    assert_array_equal(*grids(*wdbc, q))


@pytest.mark.parametrize("q", QS)
def test_a_rare_telling_word_leaves_the_grid_alone(q):
    rng = np.random.default_rng(0)
    y = np.arange(5000) < 500
    common = rng.poisson(np.where(y, 40, 10))
    rare = np.arange(5000) < 4
    assert_array_equal(*grids(sparse.csr_array(np.c_[common, rare]), y, q))
