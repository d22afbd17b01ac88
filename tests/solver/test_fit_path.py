import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize_scalar

import ggdbayes as gb


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("q", [0.05, 0.5, 0.95, 1])
def test_a_path_starts_just_where_the_first_feature_enters(wdbc, q, fit_intercept):
    options = {"q": q, "fit_intercept": fit_intercept}
    path = gb.fit_path(*wdbc, n_lams=2, lam_ratio=0.99, **options)
    assert not path.coef[0].any()
    assert path.coef[1].any()


def test_the_lasso_enters_at_the_largest_gradient(wdbc):
    X, y = wdbc
    expected = np.abs((y - y.mean()) @ X).max()
    assert gb.fit_path(X, y, q=1, n_lams=1).lams[0] == pytest.approx(expected, rel=1e-5)


def test_a_concave_penalty_enters_at_the_best_ratio_of_gain_to_penalty(toy):
    X, y = toy
    best = minimize_scalar(
        lambda w: (np.logaddexp(0, -y * X[:, 0] * w).sum() - 4 * np.log(2)) / w**0.5,
        bounds=(0.01, 10),
    )
    path = gb.fit_path(X, y, q=0.5, fit_intercept=False)
    assert path.lams[0] == pytest.approx(-best.fun, rel=1e-5)


@pytest.mark.parametrize("q", [1, 1.5, 2])
def test_a_convex_path_equals_separate_fits(wdbc, q):
    weights = {"sample_weight": np.linspace(0, 2, 569), "penalty_weights": np.linspace(0, 2, 30)}
    path = gb.fit_path(*wdbc, q=q, lams=[0.5, 20, 3], **weights)
    assert_array_equal(path.lams, [20, 3, 0.5])
    for fit in path:
        alone = gb.fit_map(*wdbc, q=q, lam=fit.lam, **weights)
        assert fit.objective == pytest.approx(alone.objective, rel=1e-10)
        assert_allclose(fit.predict_proba(wdbc[0]), alone.predict_proba(wdbc[0]), atol=1e-5)


def test_a_ridge_path_starts_with_small_effects(wdbc):
    path = gb.fit_path(*wdbc, q=2, n_lams=5)
    effects = np.abs(path.coef * np.abs(wdbc[0]).max(axis=0)).max(axis=1)
    assert 0.005 < effects[0] < 0.0101
    assert effects[-1] > 5


@pytest.mark.parametrize("q", [0.5, 1])
def test_max_features_cuts_the_path_before_the_first_larger_fit(wdbc, q):
    whole = gb.fit_path(*wdbc, q=q, n_lams=10)
    cut = gb.fit_path(*wdbc, q=q, n_lams=10, max_features=5)
    first_larger = np.argmax(np.count_nonzero(whole.coef, axis=1) > 5)
    assert len(cut) == first_larger > 1
    assert_array_equal(cut.coef, whole.coef[:first_larger])


def test_a_path_cut_to_nothing_is_still_a_path(toy):
    path = gb.fit_path(*toy, q=1, lams=[0.1], max_features=0)
    assert path.coef.shape == (0, 1)
    assert list(path) == []
    assert "0 MAP fits" in repr(path)


@pytest.mark.parametrize("q", [0.25, 1])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_path_converges_on_separable_data_with_degenerate_columns(q, container):
    X = np.random.default_rng(0).normal(size=(25, 40))
    y = X[:, 0] > 0
    X = np.column_stack([X * np.geomspace(1e3, 1e-3, 40), X[:, :3], np.ones(25), np.zeros(25)])
    path = gb.fit_path(container(X), y, q=q, n_lams=12, lam_ratio=1e-8)
    assert path.converged.all()
    assert (np.diff(path.objective) < 0).all()
    assert_array_equal(path[-1].predict(X), y)


@pytest.mark.parametrize("q", [0.5, 1])
@pytest.mark.parametrize("column", [[0, 0, 0, 0], [3, 3, 3, 3], [1, -1, 1, -1]])
def test_useless_features_give_a_path_of_empty_fits(q, column):
    path = gb.fit_path(np.array(column)[:, None], [0, 0, 1, 1], q=q, n_lams=3)
    assert not path.coef.any()
    assert_allclose(path.objective, 4 * np.log(2))


def test_one_warning_names_the_unconverged_lams(wdbc):
    with pytest.warns(gb.ConvergenceWarning, match="lam = 2.0, 0.5") as caught:
        path = gb.fit_path(*wdbc, q=0.5, lams=[2, 0.5], max_iter=1)
    assert len(caught) == 1
    assert not path.to_frame()["converged"].any()


@pytest.mark.parametrize(
    "bad",
    [
        {"lams": []},
        {"lams": [1, 0]},
        {"lams": "a"},
        {"n_lams": 0},
        {"lam_ratio": 2},
        {"max_features": -1},
    ],
)
def test_bad_input_is_refused_by_name(toy, bad):
    with pytest.raises(gb.InputError, match=next(iter(bad))):
        gb.fit_path(*toy, q=0.5, **bad)
