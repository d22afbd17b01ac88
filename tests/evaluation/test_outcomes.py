"""Several classes, a continuous outcome and survival."""

import json
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._data.folds import Fold, stratified_folds
from ggdbayes._study.evaluation.api import evaluate_design
from ggdbayes._study.evaluation.held_out import Predictions
from ggdbayes._study.evaluation.survival import Survival

evaluate = partial(gb.evaluate, baselines=False, progress=False)
FOLDS = KFold(3, shuffle=True, random_state=0)
FAMILIES = ("multinomial", "gaussian", "cox")


def study(family, rows=90, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=[*"abcd"])
    if family == "multinomial":
        codes = (2 * X.iloc[:, :3].to_numpy() + rng.gumbel(size=(rows, 3))).argmax(axis=1)
        return X, np.array(["$a_{$", "<b>", "c"])[codes]
    if family == "gaussian":
        return X, (1000 + 200 * X["a"] + 100 * rng.normal(size=rows)).to_numpy()
    times, ends = rng.exponential(np.exp(-1.5 * X["a"])), rng.exponential(3, rows)
    return X, pd.DataFrame({"time": np.minimum(times, ends), "event": times < ends})


def test_the_measures_of_several_classes_are_scikit_learn_s():
    X, y = study("multinomial")
    model = LogisticRegression(tol=1e-10)
    found = evaluate(X, y, model=model, cv=FOLDS, standardize=False)
    p = cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba")
    said = found.classes[p.argmax(axis=1)]
    brier = ((p - (y[:, None] == found.classes)) ** 2).sum(axis=1).mean()
    recalls = metrics.recall_score(y, said, average=None)
    expected = [np.mean(said != y), metrics.log_loss(y, p), brier, *recalls]
    assert_allclose(found.table["value"], expected, atol=1e-6)
    assert_allclose(found.probabilities, p, atol=1e-6)
    assert_array_equal(found.confusion, metrics.confusion_matrix(y, said))
    assert found.beats_chance and not evaluate(X, y, model=DummyClassifier()).beats_chance


def test_every_fold_trains_on_a_rare_class_that_is_spread_over_mixed_groups():
    y = np.array([0, 2] * 12 + [0, 1, 0, 0, 1, 2, 1, 1, 2, 2])
    design = check_design(
        np.arange(34.0)[:, None],
        y,
        standardize=False,
        groups=np.arange(34) // 2,
        family=FAMILIES[0],
    )
    for seed in range(20):
        assert all((y[fold.test] == 1).sum() <= 2 for fold in stratified_folds(design, 5, seed))


def test_the_measures_of_a_continuous_outcome_are_scikit_learn_s():
    X, y = study("gaussian")
    found = evaluate(X, y, model=LinearRegression(), cv=FOLDS, baselines=True)
    means = cross_val_predict(LinearRegression(), X, y, cv=FOLDS)
    scorers = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    assert_allclose(found.table["value"][:3], [scorer(y, means) for scorer in scorers])
    gaps = found.table.loc["rmse", "value"] - found.baselines["rmse"]
    assert_allclose(found.differences["value"], gaps)
    assert found.beats_chance and not evaluate(X, y, model=DummyRegressor()).beats_chance


def survival(folds=1, groups=None, horizon=6.0):
    """Forty rows with tied times and tied scores, which R's survival also scored."""
    i = np.arange(40)
    y = pd.DataFrame({"time": 7 * i % 13 + 1, "event": i % 3 != 0})
    scores = 5 * i % 7 - y["time"].to_numpy() / 2
    design = check_design(i[:, None] + 0.5, y, standardize=False, groups=groups, family="cox")
    splits = [Fold.without(i[k::folds], 40) for k in range(folds)]
    # Each fold's scores are on a scale of their own.
    parts = [
        Predictions(scores[test], 10**k * (scores[test] + k), special.expit(scores[test]))
        for k, (_, test) in enumerate(splits)
    ]
    return Survival.of(design, splits, parts, 0.95, horizon)


@pytest.mark.parametrize(
    ("folds", "value", "variance"),
    [
        (1, 0.73487903225806, 0.00167510463592),
        (2, 0.75413223140496, 0.00181255727865),
    ],
)
def test_the_concordance_and_its_variance_are_r_s(folds, value, variance):
    held = survival(folds)
    found, *ends = held.table.loc["concordance"]
    assert found == pytest.approx(value)
    count = value * (1 - value) / (variance * held.inflation)
    errors = [abs(value - end) / np.sqrt(end * (1 - end) / count) for end in ends]
    assert_allclose(errors, stats.t.ppf(0.975, 25))  # There are 26 events.


def test_pairs_within_a_subject_do_not_enter_the_concordance():
    groups = np.arange(40) // 4
    held = survival(groups=groups)
    (t, event), s = held.y.T, held.scores
    pairs = (event[:, None] > 0) & ((t[:, None] < t) | ((t[:, None] == t) & (event == 0)))
    signs = np.sign(s[:, None] - s)[pairs & (groups[:, None] != groups)]
    assert held.table.loc["concordance", "value"] == pytest.approx((1 + signs.mean()) / 2)


@pytest.mark.parametrize(("horizon", "brier"), [(6, 0.185798982999), (6.5, 0.166700852939)])
def test_the_brier_score_has_the_weights_of_r_s_rttright(horizon, brier):
    held = survival(horizon=horizon)
    expected = [brier, (1 - 0.66768594726414) / held.probabilities.mean()]
    assert_allclose(held.table["value"][1:], expected)


def test_the_risk_groups_have_scipy_s_kaplan_meier_curves():
    held = survival(folds=2)
    rows = pd.DataFrame(held.columns())
    assert rows.groupby("risk_group").size().between(11, 15).all()
    for name, curve in held.risk_curves().groupby("group"):
        own = rows[rows["risk_group"] == name]
        data = stats.CensoredData.right_censored(own["time"], ~own["event"])
        assert_allclose(curve["survival"], stats.ecdf(data).sf.evaluate(curve["time"]), atol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fitted_model_is_scored_as_it_is_and_a_repeated_subject_counts_once(family):
    fit, (X, y) = gb.fit_map(*study(family), q=1, lam=2), study(family, seed=1)
    options = {"horizon": 1.0} if family == "cox" else {}
    once = gb.evaluate(X, y, model=fit, **options)
    assert_array_equal(once.predictions["prediction"], fit.predict(X))
    if family == "cox":
        assert_allclose(once.probabilities, 1 - fit.predict_survival(X, 1.0)[:, 0])
    rows = np.repeat(np.arange(90), np.arange(90) % 3 + 1)
    X, y = (pd.DataFrame(x).iloc[rows].reset_index(drop=True).squeeze() for x in (X, y))
    assert_allclose(gb.evaluate(X, y, model=fit, groups=rows, **options).table, once.table)


def test_a_new_cohort_may_lack_a_class_or_have_one_row_of_it():
    X, y = study("multinomial")
    fit, rows = gb.fit_map(X, y, q=1, lam=2), [*np.flatnonzero(y == "c"), (y == "<b>").argmax()]
    recalls = gb.evaluate(X.iloc[rows], y[rows], model=fit).table["value"][3:]
    assert recalls.isna().tolist() == [True, False, False]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_table_with_text_and_gaps_is_evaluated_without_learning_from_test_rows(family):
    X, y = study(family)
    X = X.assign(site=np.resize(["x", "y", "z"], 90), d=X["d"].mask(np.arange(90) % 9 == 0))
    options = {
        "model": "map",
        "q": 1,
        "covariates": ["site"],
        "cv": [np.split(np.arange(90), [60])],
    }
    options |= {"horizon": 1.0} if family == "cox" else {}
    found = evaluate(X, y, baselines=True, **options)
    assert found.beats_chance and found.kept["a"] == 1
    assert found.differences.loc["covariates", "value"] < 0
    assert list(found.baselines.index) == ["lasso", "ridge", "covariates"]

    X.loc[75:, [*"abcd"]] *= 100
    y = pd.DataFrame(y).iloc[np.r_[:60, 89:59:-1]].reset_index(drop=True).squeeze()
    said = (r.predictions.filter(regex="^pr")[:15] for r in (found, evaluate(X, y, **options)))
    pd.testing.assert_frame_equal(*said)

    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["family"] == family
    assert "<b>" not in found._repr_html_() and max(map(len, str(found).splitlines())) <= 100
    plots = {"multinomial": "confusion", "gaussian": "predictions", "cox": "risk_groups"}
    for name in [plots[family]] + ["calibration"] * (family != "gaussian"):
        ax = getattr(gb.plots, name)(found)
        ax.figure.canvas.draw()  # Fails if a class is taken for mathematics.
        assert ax.has_data()
    with pytest.raises(gb.InputError, match=plots[family]):
        gb.plots.roc(found)
    plt.close("all")


def test_leave_one_out_has_a_concordance_that_a_column_s_origin_does_not_change():
    X, y = study("cox", rows=16)
    options = {"model": "map", "lam": 1.0, "q": 2.0, "cv": LeaveOneOut(), "baselines": False}
    designs = (check_design(X + shift, y, standardize=False, family="cox") for shift in (0, 100))
    assert_allclose(*(evaluate_design(design, **options).table for design in designs), rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("cox", {"horizon": 1e3}, "follow-up ends at"),
        ("cox", {"model": LinearRegression()}, "cox outcome"),
        ("cox", {"y": pd.DataFrame({"time": range(90), "event": np.arange(90) < 2})}, "2 rows"),
        ("gaussian", {"horizon": 1}, "for survival"),
        ("gaussian", {"model": LogisticRegression()}, "regressor"),
        ("multinomial", {"y": np.repeat([*"abc"], 30), "cv": KFold(3)}, "no row of 'a'"),
    ],
)
def test_bad_input_is_refused(family, change, message):
    X, y = study(family)
    with pytest.raises(gb.InputError, match=message):
        evaluate(**{"X": X, "y": y} | change)
