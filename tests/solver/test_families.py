"""The solver on several classes, a continuous outcome and survival."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.linear_model import Lasso, LogisticRegression

import ggdbayes as gb
from ggdbayes._model.families.cox import Cox
from ggdbayes._model.families.gaussian import LeastSquares as Gaussian
from ggdbayes._model.families.multinomial import Multinomial
from ggdbayes._solver.grid import default_grid
from ggdbayes._solver.rescaling import rescale
from ggdbayes._solver.search import solve

ROWS, COLUMNS = 60, 8


def problem(kind):
    """X, in which columns 0 and 1 matter; the family; and whether it has an intercept."""
    rng, weights = np.random.default_rng(0), np.ones(ROWS)
    X = rng.normal(size=(ROWS, COLUMNS)) * (rng.random((ROWS, COLUMNS)) < 0.7)
    scores = 2 * (X[:, 0] - X[:, 1])
    if kind is Gaussian:
        return X, Gaussian(1 + scores + rng.normal(size=ROWS), weights), True
    if kind is Cox:
        times = rng.exponential(np.exp(-scores))
        return X, Cox.of(times.round(1), rng.random(ROWS) < 0.8, weights), False
    y = (X[:, :3] * [3, 3, 0] + rng.gumbel(size=(ROWS, 3))).argmax(axis=1)
    return X, Multinomial(np.eye(3)[:, y], weights), True


def fit(X, family, intercept, q, lam):
    """The fit with the last column as a covariate, and the objective written out anew."""
    rescaled = rescale(X, family, np.ones(COLUMNS), np.array([7]), q=q, fit_intercept=intercept)
    point = solve(rescaled, q, lam, None, 500, 1e-7)
    assert point.converged
    X = X.toarray() if sparse.issparse(X) else X

    def objective(flat):
        w = flat.reshape(family.width, -1)
        scores = w[:, :-1] @ X.T + intercept * w[:, -1:]
        prior = ((w[:, 7] * X[:, 7].std() / 5) ** 2).sum() / 2
        return lam * (np.abs(w[:, :7]) ** q).sum() + prior - family.log_likelihood(scores.ravel())

    coef, offset = rescaled.to_caller(point.w)
    assert_allclose(rescaled.to_caller(rescaled.to_solver(coef, offset))[1], offset, atol=1e-12)
    w = np.column_stack([np.atleast_2d(coef), np.atleast_1d(offset)])
    assert point.objective * rescaled.unit**2 == pytest.approx(objective(w))
    return w, objective


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [Gaussian, Multinomial, Cox])
@pytest.mark.parametrize("q", [0.5, 1, 2])
def test_no_change_of_one_weight_lowers_the_objective(q, kind, form):
    X, family, intercept = problem(kind)
    w, objective = fit(form(X), family, intercept, q, 4.0)
    least = objective(w)
    for unit, value in zip(np.eye(w.size), w.ravel(), strict=True):
        for step in (-value, -1, -0.3, -1e-3, 1e-3, 0.3, 1):
            assert objective(w.ravel() + step * unit) >= least - 1e-9
    if q < 1:
        assert np.flatnonzero(w[:, :7].any(axis=0)).tolist() == [0, 1]
    if q == 2:
        assert least == pytest.approx(optimize.minimize(objective, np.zeros(w.size)).fun)


@pytest.mark.parametrize("kind", [Gaussian, Multinomial, Cox])
@pytest.mark.parametrize("q", [0.5, 1])
def test_the_grid_starts_where_the_first_feature_enters(q, kind):
    X, family, intercept = problem(kind)
    rescaled = rescale(X, family, np.ones(COLUMNS), np.array([7]), q=q, fit_intercept=intercept)
    (first, _), null = default_grid(rescaled, q, 2, 0.1, True, 500, 1e-7)
    for lam, entered in ((first, False), (0.99 * first, True)):
        coef, _ = rescaled.to_caller(solve(rescaled, q, lam, null, 500, 1e-7).w)
        assert coef[..., :7].any() == entered


@pytest.mark.parametrize("kind", [Multinomial, Cox])
def test_many_weights_are_fitted_through_products_alone(kind):
    X, family, intercept = problem(kind)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(ROWS, 450))])
    rescaled = rescale(X, family, np.ones(458), np.zeros(0, int), q=2, fit_intercept=intercept)
    coef, offset = rescaled.to_caller(solve(rescaled, 2, 10.0, None, 500, 1e-7).w)
    slopes = family.derivatives((coef @ X.T + np.asarray(offset)[..., None]).ravel())[0]
    assert_allclose(slopes.reshape(-1, ROWS) @ X, 20 * np.atleast_2d(coef), atol=1e-4)


def test_the_lasso_of_a_continuous_outcome_is_scikit_learns_in_any_units():
    X, family, _ = problem(Gaussian)
    y = 1e7 + 1e4 * family.y
    found, lasso = gb.fit_map(X, y, q=1, lam=5e4), Lasso(5e4 / ROWS, tol=1e-12).fit(X, y)
    assert_allclose(found.coef, lasso.coef_, rtol=1e-5)
    assert_allclose(found.predict(X), lasso.predict(X))
    small, large = (gb.fit_path(X, v, q=0.5, n_lams=5) for v in (family.y, y))
    assert_allclose(large.coef, 1e4 * small.coef, rtol=1e-4)


def test_the_ridge_of_several_classes_is_scikit_learns():
    X, family, _ = problem(Multinomial)
    y = np.array(["c", "a", "b"])[family.indicators.argmax(axis=0)]
    ridge = LogisticRegression(C=0.25, tol=1e-10).fit(X, y)
    path = gb.fit_path(X, y, q=2, lams=[9, 2])
    for found in (path[1], gb.fit_map(X, y, q=2, lam=2, warm_start=path[0])):
        assert_allclose(found.coef, ridge.coef_, atol=1e-5)
        assert_allclose(found.predict_proba(X), ridge.predict_proba(X), atol=1e-5)
        assert found.predict(X).tolist() == ridge.predict(X).tolist()
        assert len(found.to_frame()) == 3 * COLUMNS and "24 of 24" in str(found)


def test_survival_is_unchanged_by_a_shift_of_the_columns():
    X, family, _ = problem(Cox)
    y = np.rec.fromarrays([family.events > 0, family.times], names="event,time")
    plain, shifted = (gb.fit_map(rows, y, q=0.5, lam=4) for rows in (X, X + 1e4))
    curves = plain.predict_survival(X, [0.5, 2])
    assert_allclose(shifted.predict_survival(X + 1e4, [0.5, 2]), curves, atol=1e-6)
    assert np.corrcoef(plain.predict(X), curves[:, 0])[0, 1] < -0.8
    assert plain.coef.nonzero()[0].tolist() == [0, 1]
