"""The solver knows a likelihood only as a `Family`. These three are the tests' own."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special

from ggdbayes._solver.grid import default_grid
from ggdbayes._solver.rescaling import rescale
from ggdbayes._solver.search import solve

ROWS, COLUMNS = 60, 8


class Gaussian(NamedTuple):
    y: np.ndarray
    weights: np.ndarray
    width = 1

    def by_row(self, scores):
        return -((self.y - scores) ** 2) / 2

    def log_likelihood(self, scores):
        return self.by_row(scores) @ self.weights

    def derivatives(self, scores):
        return self.weights * (self.y - scores), self.weights * np.ones_like(scores)

    def take(self, rows):
        return Gaussian(self.y[rows], self.weights[rows])


class Multinomial(NamedTuple):
    indicators: np.ndarray
    weights: np.ndarray
    width, by_row = 3, None

    def _logs(self, scores):
        return special.log_softmax(scores.reshape(*scores.shape[:-1], 3, -1), axis=-2)

    def log_likelihood(self, scores):
        return (self._logs(scores) * self.indicators).sum(axis=-2) @ self.weights

    def derivatives(self, scores):
        p = np.exp(self._logs(scores))
        return [(self.weights * d).reshape(scores.shape) for d in (self.indicators - p, p - p * p)]


class Cox(NamedTuple):
    """Every row has an event. `at_risk[i, j]` is whether row j is at risk at row i's time."""

    at_risk: np.ndarray
    weights: np.ndarray
    width, by_row = 1, None

    def _logs(self, scores):
        return special.log_softmax(np.where(self.at_risk, scores[..., None, :], -np.inf), axis=-1)

    def log_likelihood(self, scores):
        return np.trace(self._logs(scores), axis1=-2, axis2=-1)

    def derivatives(self, scores):
        p = np.exp(self._logs(scores))
        return 1 - p.sum(axis=-2), (p - p * p).sum(axis=-2)


def problem(kind):
    """X, in which columns 0 and 1 matter; the family; and whether it has an intercept."""
    rng, weights = np.random.default_rng(0), np.ones(ROWS)
    X = rng.normal(size=(ROWS, COLUMNS)) * (rng.random((ROWS, COLUMNS)) < 0.7)
    scores = 2 * (X[:, 0] - X[:, 1])
    if kind is Gaussian:
        return X, Gaussian(1 + scores + rng.normal(size=ROWS), weights), True
    if kind is Cox:
        times = rng.exponential(np.exp(-scores))
        return X, Cox(times >= times[:, None], weights), False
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
    assert_allclose(rescaled.to_solver(coef, offset), point.w, atol=1e-12)
    w = np.column_stack([np.atleast_2d(coef), np.atleast_1d(offset)])
    assert point.objective == pytest.approx(objective(w))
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
