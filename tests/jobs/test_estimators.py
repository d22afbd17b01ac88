import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._solver.tuning import tune

ESTIMATORS = [gb.LqLogisticRegression(), gb.LqLogisticRegressionCV(qs=(0.5, 1), n_lams=3, cv=2)]


@pytest.fixture(scope="module")
def planted():
    """Two relevant features among twenty."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 20))
    return X, (rng.random(150) < expit(3 * X[:, 0] - 3 * X[:, 1])).astype(int)


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_feature_names_are_kept_and_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_the_estimator_is_the_solver(planted):
    X, y = planted
    model, fit = gb.LqLogisticRegression(0.4, 2).fit(X, y), gb.fit_map(X, y, q=0.4, lam=2)
    assert_array_equal(model.coef_, [fit.coef])
    assert_array_equal(model.predict_proba(X), fit.predict_proba(X))
    assert (model.objective_, model.converged_) == (fit.objective, True)


def test_log_probabilities_stay_finite_far_out(toy):
    model = gb.LqLogisticRegression(lam=0.5).fit(*toy)
    assert_allclose(model.predict_log_proba([[1e4]]), [[-1e4 * model.coef_[0, 0], 0]])


@pytest.mark.parametrize(("class_weight", "odds"), [(None, 7 / 3), ("balanced", 1), ({"b": 3}, 7)])
def test_class_weights_move_the_base_rate(class_weight, odds):
    model = gb.LqLogisticRegression(lam=1e9, class_weight=class_weight)
    model.fit(np.arange(10.0)[:, None], list("aaabbbbbbb"))
    assert np.exp(model.intercept_[0]) == pytest.approx(odds, rel=1e-6)


def test_a_warm_start_saves_work(planted):
    model = gb.LqLogisticRegression(warm_start=True).fit(*planted)
    cold_steps, objective = model.n_iter_, model.objective_
    assert model.fit(*planted).n_iter_ < cold_steps / 2
    assert model.objective_ == pytest.approx(objective)


def test_a_grid_search_over_a_pipeline_pickles(planted):
    X, y = pd.DataFrame(planted[0] * 1e3).add_prefix("gene"), planted[1]
    pipeline = make_pipeline(StandardScaler(), gb.LqLogisticRegression())
    search = GridSearchCV(pipeline, {"lqlogisticregression__lam": [1e3, 3]}, cv=3).fit(X, y)
    assert search.best_params_ == {"lqlogisticregression__lam": 3}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


def test_the_documented_threshold_selects_every_non_zero_weight(planted):
    X, y = planted[0] * np.append(1e9, np.ones(19)), planted[1]
    model = gb.LqLogisticRegression(lam=5)
    selector = SelectFromModel(model, threshold=np.finfo(float).tiny).fit(X, y)
    assert_array_equal(selector.get_support(), selector.estimator_.coef_[0] != 0)
    assert selector.get_support(indices=True).tolist() == [0, 1]


def test_several_classes_at_q_of_2_are_scikit_learn_s_multinomial_ridge():
    X, y = load_iris(return_X_y=True)
    X, y, options = X[:130], y[:130], {"class_weight": "balanced", "tol": 1e-9}
    ours = gb.LqLogisticRegression(q=2, lam=1.5, warm_start=True, **options).fit(X, y).fit(X, y)
    theirs = LogisticRegression(C=1 / 3, solver="newton-cg", **options).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-4)


def test_cross_validation_finds_the_relevant_features(planted):
    model = gb.LqLogisticRegressionCV(n_lams=8).fit(*planted)
    assert model.q_ < 1
    assert model.coef_[0].nonzero()[0].tolist() == [0, 1]
    assert model.scores_.shape == (3, 8, 5)
    assert_array_equal(model.coef_[0], gb.fit_map(*planted, q=model.q_, lam=model.lam_).coef)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_scores_equal_those_of_a_grid_search(planted, scoring):
    qs, lams, folds = [1, 2], [10, 3, 1], StratifiedKFold(3)
    model = gb.LqLogisticRegressionCV(qs, lams, cv=folds, scoring=scoring).fit(*planted)
    grid = {"q": qs, "lam": lams}
    search = GridSearchCV(
        gb.LqLogisticRegression(), grid, cv=folds, scoring=scoring or "neg_log_loss"
    ).fit(*planted)
    expected = search.cv_results_["mean_test_score"].reshape(3, 2).T
    assert_allclose(model.scores_.mean(axis=2), expected, rtol=1e-5)
    assert {"q": model.q_, "lam": model.lam_} == search.best_params_


def test_a_scorer_sees_the_sample_weights(planted):
    X, y = planted
    weights, train, test = np.linspace(0.1, 3, 150), np.arange(100), np.arange(100, 150)
    model = gb.LqLogisticRegressionCV(1, [2], cv=[(train, test)], scoring="accuracy")
    model.fit(sparse.csr_array(X), y, sample_weight=weights)
    fit = gb.fit_map(X[train], y[train], q=1, lam=2, sample_weight=weights[train])
    expected = accuracy_score(y[test], fit.predict(X[test]), sample_weight=weights[test])
    assert model.best_score_ == pytest.approx(expected)


def test_the_seed_fixes_the_folds(planted):
    scores = [gb.LqLogisticRegressionCV(1, [2], seed=s).fit(*planted).scores_ for s in (0, 0, 1)]
    assert_array_equal(scores[0], scores[1])
    assert not np.allclose(scores[0], scores[2])


def test_groups_reach_the_splitter(planted):
    groups = np.arange(150) % 6
    folds = list(GroupKFold(3).split(*planted, groups))
    grouped = gb.LqLogisticRegressionCV(1, [2], cv=GroupKFold(3)).fit(*planted, groups=groups)
    listed = gb.LqLogisticRegressionCV(1, [2], cv=folds).fit(*planted)
    assert_array_equal(grouped.scores_, listed.scores_)
    with pytest.raises(gb.InputError, match="GroupKFold"):
        gb.LqLogisticRegressionCV().fit(*planted, groups=groups)


def test_a_tiny_class_lowers_the_number_of_folds(planted):
    model = gb.LqLogisticRegressionCV(0.5, n_lams=4).fit(planted[0], np.arange(150) < 2)
    assert model.scores_.shape == (1, 4, 2)
    assert np.isfinite(model.scores_).all()


def test_a_class_of_one_row_keeps_the_greatest_lam_and_says_so(planted):
    with pytest.warns(UserWarning, match="only one row"):
        model = gb.LqLogisticRegressionCV(0.5, n_lams=4).fit(planted[0], np.arange(150) < 1)
    assert model.lam_ == model.lams_.max()
    assert np.isnan(model.best_score_)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"qs": []}, "qs is empty"),
        ({"qs": [0.5, 3]}, "q must"),
        ({"lams": [-1]}, "lams"),
        ({"cv": 1}, "cv must"),
        ({"cv": KFold(2)}, "every class"),
        ({"class_weight": {1: -1}}, "class_weight"),
    ],
)
def test_bad_settings_are_refused_by_name(toy, bad, message):
    with pytest.raises(gb.InputError, match=message):
        gb.LqLogisticRegressionCV(**bad).fit(*toy)


def test_folds_spread_over_a_dask_cluster(planted):
    distributed = pytest.importorskip("distributed")
    model = gb.LqLogisticRegressionCV((0.5, 1), n_lams=3, cv=3)
    expected = model.fit(*planted).scores_
    # Dask's in-process transport would look up this machine's outside address; loopback does not.
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=False, **loopback
        ) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        model.set_params(n_jobs=-1).fit(*planted)
        tasks_run = sum(worker.state.executed_count for worker in cluster.workers.values())
    assert tasks_run > 0
    assert_allclose(model.scores_, expected, rtol=1e-9)


def test_tuning_a_raw_design_is_the_estimator_on_its_encoded_matrix(planted):
    X, y = planted
    design = check_design(5 * X + 3, y, standardize=True, positive=0)
    best = tune(design, [0.5], fit_intercept=True, seed=3, progress=False)
    model = gb.LqLogisticRegressionCV(qs=0.5, seed=3).fit(design.X, design.y)
    assert (best.q, best.lam) == (model.q_, model.lam_)
    assert_allclose(best.scores, model.scores_)
