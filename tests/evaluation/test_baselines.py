"""The lasso, ridge and the covariates alone, on the evaluated model's folds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._data.folds import Fold
from ggdbayes._solver.fitting import fit_at
from ggdbayes._study.evaluation import baselines

FOLDS = StratifiedKFold(3)


def planted(weights, rows=90):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, len(weights)))
    return X, X @ weights > rng.logistic(size=rows)


def test_the_covariates_alone_are_a_logistic_regression_and_the_difference_is_paired():
    X, y = planted(np.array([1.0, 4, 0, 0]), rows=180)
    X[:, 0] = X[:, 0] > 0
    found = gb.evaluate(X, y, model="map", q=1, covariates=[0], cv=FOLDS, progress=False)
    assert list(found.baselines.index) == ["lasso", "ridge", "covariates"]
    assert list(found.baselines.columns) == list(found.table.index)
    alone = LogisticRegression(C=25, tol=1e-10)
    p = cross_val_predict(alone, X[:, :1], y, cv=FOLDS, method="predict_proba")[:, 1]
    assert found.baselines.loc["covariates", "log_loss"] == pytest.approx(log_loss(y, p))

    ours = found.probabilities
    gaps = np.log(np.where(y, p / ours, (1 - p) / (1 - ours)))
    ends = stats.t.interval(0.95, 179, gaps.mean(), stats.sem(gaps) * np.sqrt(1 + 180 / 120))
    assert_allclose(found.differences.loc["covariates"], [gaps.mean(), *ends], atol=1e-5)
    assert "add to the covariates" in found.comparison[0] and "NOT" not in found.comparison[0]


def test_noise_is_not_said_to_add_to_the_covariates():
    X, y = planted(np.array([2.0, 0, 0, 0]))
    found = gb.evaluate(X, y, model="map", q=1, covariates=[0], cv=FOLDS, progress=False)
    assert "NOT" in found.comparison[0]


def test_with_only_covariates_every_model_is_the_same():
    X, y = planted(np.array([1.0, -1]))
    found = gb.evaluate(X, y, model="map", covariates=[0, 1], cv=FOLDS, progress=False)
    assert_allclose(found.differences["value"], 0, atol=1e-4)
    assert found.comparison == ()


@pytest.mark.parametrize("winner", ["lasso", "ridge"])
def test_the_lasso_wins_on_one_feature_and_ridge_on_many(winner):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = rng.normal(size=(60, 300))
    X += np.outer(y, np.full(300, 0.5) if winner == "ridge" else 3 * np.eye(300)[0])
    found = gb.evaluate(X, y, model=DummyClassifier(), cv=FOLDS, progress=False)
    assert found.baselines["log_loss"].idxmin() == winner
    assert any(f"{winner} predicts better" in sentence for sentence in found.comparison)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_ridge_in_the_rows_span_is_ridge_on_every_column(form):
    X, y = planted(np.full(100, 0.3), rows=40)
    design = check_design(form(X + 1), y, standardize=False, covariates=[3])
    fold = Fold.without(np.arange(10), 40)
    reduced = baselines._in_row_space(design, fold)
    assert reduced.X.shape == (40, 31)
    scores = []
    for form_of_it in (design, reduced):
        fit = fit_at(form_of_it.take(fold.train), 2, 3.0, fit_intercept=True)
        scores.append(form_of_it.X @ fit.coef + fit.intercept)
    assert_allclose(*scores, atol=1e-5)


def test_a_baseline_never_sees_its_test_rows():
    X, y = planted(np.append([2.0, 2], np.zeros(58)), rows=50)
    fold, found = Fold.without(np.arange(10), 50), []
    for factor in (1, 100):
        X[5:10] *= factor
        y[:10] = ~y[:10]
        design = check_design(X, y, standardize=True, covariates=[0]).learnt_on(fold.train)
        found.append(
            [p.scores[:5] for p in baselines.fit_baselines(design, fold, True, 0).values()]
        )
    assert_allclose(*found, atol=1e-8)
