"""For q < 1, the fit is the kind of local minimum that the docs promise, and usually global."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

import ggdbayes as gb


def simulate(seed, rows, width, kind="correlated"):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    if kind == "sparse":
        X *= rng.random(X.shape) < 0.03
    scores = X @ (2 * rng.normal(size=width))
    y = np.where(rng.random(rows) < (scores > 0 if kind == "separable" else expit(scores)), 1, -1)
    if kind == "heavy-tailed":
        X = X**5
    if kind == "unscaled":
        X = (X + 10) * 10 ** rng.uniform(-3, 3, width)
    return X, y


def assert_promised_minimum(X, y, fit):
    q, lam, w = fit.q, fit.lam, fit.coef
    margins = y * (X @ w + fit.intercept)
    loss, support = np.logaddexp(0, -margins).sum(), w.nonzero()[0]
    assert fit.converged
    assert fit.objective == pytest.approx(loss + lam * (np.abs(w) ** q).sum(), rel=1e-9)

    A = y[:, None] * np.column_stack([X[:, support] * w[support], np.ones(len(y))])
    penalties = np.append(lam * np.abs(w[support]) ** q, 0)
    assert np.abs(q * penalties - expit(-margins) @ A).max() < 1e-5 * fit.objective
    hessian = A.T * (expit(margins) * expit(-margins)) @ A + np.diag(q * (q - 1) * penalties)
    assert np.linalg.eigvalsh(hessian)[0] > 0

    sizes = np.outer([-1, 1], np.geomspace(1e-2, 1e4, 40)).ravel()
    for j in np.flatnonzero(X.any(axis=0)):
        rows = X[:, j].nonzero()[0]
        values = np.zeros(1) if w[j] else sizes / np.abs(X[:, j]).max()
        moved = margins[rows] + np.outer(values - w[j], y[rows] * X[rows, j])
        change = (np.logaddexp(0, -moved) - np.logaddexp(0, -margins[rows])).sum(axis=1)
        change += lam * (np.abs(values) ** q - abs(w[j]) ** q)
        assert change.min() > -1e-6 * fit.objective


@pytest.mark.parametrize("q", [0.02, 0.25, 0.5, 0.9, 0.999])
@pytest.mark.parametrize("kind", ["correlated", "separable", "heavy-tailed", "unscaled"])
@pytest.mark.parametrize(("rows", "width", "lam"), [(30, 60, 0.3), (120, 15, 1.0)])
def test_no_small_step_and_no_jump_of_one_weight_helps(q, kind, rows, width, lam):
    X, y = simulate(0, rows, width, kind)
    assert_promised_minimum(X, y, gb.fit_map(X, y, q=q, lam=lam))


@pytest.mark.parametrize(("rows", "width", "q"), [(600, 500, 0.5), (1500, 1000, 0.8)])
def test_the_promise_holds_on_large_sparse_supports(rows, width, q):
    X, y = simulate(1, rows, width, "sparse")
    fit = gb.fit_map(sparse.csr_array(X), y, q=q, lam=0.3)
    assert np.count_nonzero(fit.coef) > rows / 5
    assert_promised_minimum(X, y, fit)


def test_the_promise_holds_along_a_path():
    X, y = simulate(2, 50, 40)
    for fit in gb.fit_path(X, y, q=0.4, n_lams=10):
        assert_promised_minimum(X, y, fit)


def test_symmetric_features_do_not_end_on_a_saddle():
    rng = np.random.default_rng(0)
    half = rng.normal(size=(40, 1)) + 0.05 * rng.normal(size=(40, 2))
    X, y = np.vstack([half, half[:, ::-1]]), np.tile(np.sign(half[:, 0] + rng.normal(size=40)), 2)
    fit = gb.fit_map(X, y, q=0.5, lam=2, warm_start=[1.0, 1.0])
    assert np.count_nonzero(fit.coef) == 1
    assert_promised_minimum(X, y, fit)


def test_a_proxy_is_swapped_for_the_true_feature():
    rng = np.random.default_rng(0)
    true = rng.normal(size=300)
    X = np.column_stack([true + 0.25 * rng.normal(size=300), true])
    y = rng.random(300) < expit(3 * true)
    stuck = gb.fit_map(X, y, q=0.1, lam=25, penalty_weights=[1, 1e9])
    assert stuck.coef[0] > 0
    assert_promised_minimum(X, 2 * y - 1, stuck)
    fit = gb.fit_map(X, y, q=0.1, lam=25, warm_start=stuck)
    assert fit.coef.nonzero()[0].tolist() == [1]


def least_over_supports(X, y, q, lam):
    def objective(w, A, lam):
        margins = A @ w
        value = np.logaddexp(0, -margins).sum() + lam * (np.abs(w) ** q).sum()
        return value, lam * q * np.sign(w) * np.abs(w) ** (q - 1) - expit(-margins) @ A

    values = [len(y) * np.log(2)]
    for mask in list(itertools.product((False, True), repeat=X.shape[1]))[1:]:
        A = y[:, None] * X[:, mask]
        start = 3 * np.linalg.lstsq(A, np.ones(len(y)))[0]
        values.append(minimize(objective, start, (A, lam), jac=True, method="L-BFGS-B").fun)
    return min(values)


def test_the_global_minimum_is_found_on_nearly_all_small_problems():
    found = []
    for seed, q in itertools.product(range(10), (0.25, 0.5)):
        X, y = simulate(seed, 40, 5)
        fit = gb.fit_map(X, y, q=q, lam=1.5, fit_intercept=False)
        found.append(fit.objective <= least_over_supports(X, y, q, 1.5) * (1 + 1e-6))
    assert np.mean(found) >= 0.95


@pytest.mark.parametrize(
    ("q", "lam", "best"),
    [(1 / 2, 1, 41.8810), (1 / 2, 3, 61.4104), (2 / 3, 1, 43.3489), (2 / 3, 3, 64.3056)],
)
def test_breast_cancer_objectives_are_no_higher_than_skglm_reaches(wdbc, q, lam, best):
    assert gb.fit_map(*wdbc, q=q, lam=lam, fit_intercept=False).objective <= best + 5e-5
