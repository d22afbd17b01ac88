"""The MAP estimate and its tuning, given groups and covariates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._data.folds import smaller_class, stratified_folds
from ggdbayes._model.prior import COVARIATE_SD
from ggdbayes._solver.covariates import separation_notes
from ggdbayes._solver.fitting import fit_at
from ggdbayes._solver.tuning import tune


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(50, 4)), columns=["age", "a", "b", "c"])
    return X, (X["age"] + X["a"] + rng.logistic(size=50) > 0).to_numpy()


def test_a_group_counts_once_however_often_its_row_is_repeated(study):
    X, y = study
    rows = np.repeat(np.arange(50), np.arange(50) % 4 + 1)
    repeated = check_design(X.iloc[rows], y[rows], standardize=False, groups=rows)
    once = gb.fit_map(X, y, q=0.5, lam=1)
    assert_allclose(fit_at(repeated, 0.5, 1, fit_intercept=True).coef, once.coef, atol=1e-5)
    assert np.abs(gb.fit_map(X.iloc[rows], y[rows], q=0.5, lam=1).coef - once.coef).max() > 0.05

    options = {"fit_intercept": True, "seed": 0, "progress": False, "n_lams": 4}
    alone = check_design(X, y, standardize=False, groups=np.arange(50))
    scores = [tune(design, [1], **options).scores for design in (repeated, alone)]
    assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_both_classes_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(12, size=40)
    y = (groups < 4) & (rng.random(40) < 0.8)
    design = check_design(np.eye(40), y, standardize=False, groups=groups)
    folds = stratified_folds(design, smaller_class(design), seed)
    assert len(folds) == len(set(groups[y]))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(40))
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert len(set(y[train])) == len(set(y[test])) == 2


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_covariate_whose_level_holds_one_class_gets_the_mode_under_its_prior(study, form):
    age, y = 10 * study[0]["age"].to_numpy(), study[1]
    rare = np.isin(np.arange(50), np.flatnonzero(y)[:3])
    X = np.column_stack([age, rare, study[0]["b"]])
    design = check_design(form(X), y, standardize=False, covariates=[0, 1])

    def objective(w):
        prior = ((w[:2] * [age.std(), 1] / COVARIATE_SD) ** 2).sum() / 2
        return np.logaddexp(0, np.where(y, -1, 1) * (X[:, :2] @ w[:2] + w[2])).sum() + prior

    best = optimize.minimize(objective, np.zeros(3), tol=1e-10)
    fit = fit_at(design, 0.5, 100, fit_intercept=True)
    assert_allclose([*fit.coef, fit.intercept], [*best.x[:2], 0, best.x[2]], atol=1e-4)
    assert fit.objective == pytest.approx(best.fun)
    assert separation_notes(design) == []


def test_the_folds_of_a_seed_are_those_that_saved_certificates_used():
    design = check_design(np.eye(9), np.arange(9) % 2, standardize=False)
    order = np.random.default_rng(3).permutation(9)
    dealt = [*order[order % 2 == 0], *order[order % 2 == 1]]
    tests = [fold.test.tolist() for fold in stratified_folds(design, 5, 3)]
    assert tests == [sorted(dealt[k::5]) for k in range(5)]


def test_only_covariates_that_nearly_separate_are_noted(study):
    X, y = study
    assert separation_notes(check_design(X, y, standardize=True, covariates="age")) == []
    stage = np.where(np.arange(50) == 0, ~y, y) * 3 + X["b"].abs().rank() / 100
    stage[0] = stage[y != y[0]].median()
    design = check_design(X.assign(stage=stage), y, standardize=True, covariates="stage")
    assert "49 of 50" in separation_notes(design)[0]
