"""A fitted model is scored on a new cohort as it is."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics

import ggdbayes as gb


def cohort(seed, rows=120, shift=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=[*"abcd"])
    return X, np.where(2 * X["a"] + shift > rng.logistic(size=rows), "x", "w")


@pytest.fixture(scope="module")
def fit():
    return gb.fit_map(*cohort(0), q=1, lam=2)


def test_the_measures_are_those_of_the_model_s_own_predictions(fit):
    X, y = cohort(1)
    found, p = gb.evaluate(X, y, model=fit, level=0.9), fit.predict_proba(X)[:, 1]
    wrong = stats.binomtest(np.count_nonzero(fit.predict(X) != y), len(y))
    assert_allclose(
        found.table.loc["error"], [wrong.statistic, *wrong.proportion_ci(0.9, "wilson")]
    )
    expected = [metrics.roc_auc_score(y, p), metrics.log_loss(y, p)]
    assert_allclose(found.table.loc[["auc", "log_loss"], "value"], expected)
    assert found.baselines.empty and found.kept is None and "90%" in str(found)

    flipped = gb.evaluate(X, y, model=fit, level=0.9, positive="w")
    assert_allclose(flipped.table.loc["ppv"], found.table.loc["npv"])
    assert_allclose(flipped.table.loc["auc"], found.table.loc["auc"])
    assert_allclose(flipped.probabilities, 1 - p)


def test_the_calibration_intercept_finds_a_shift_in_the_base_rate(fit):
    X, _ = cohort(2, rows=4000)
    positive = np.random.default_rng(0).random(4000) < special.expit(fit.decision_function(X) + 1)
    table = gb.evaluate(X, np.where(positive, "x", "w"), model=fit).table
    for measure in ("calibration_intercept", "calibration_slope"):
        _, lower, upper = table.loc[measure]
        assert 0.8 < lower < 1 < upper < 1.2


def test_a_repeated_subject_counts_once(fit):
    X, y = cohort(3)
    rows = np.repeat(np.arange(120), np.arange(120) % 3 + 1)
    repeated = X.iloc[rows].reset_index(drop=True).assign(who=rows)
    found = gb.evaluate(repeated, y[rows], model=fit, groups="who")
    assert_allclose(found.table, gb.evaluate(X, y, model=fit).table, rtol=1e-6)


def test_a_loaded_certificate_keeps_its_positive_class_and_has_no_probabilities(tmp_path):
    certificate = gb.certify(*cohort(0), method="holdout", positive="w", progress=False)
    certificate.save(tmp_path / "model.json")
    X, y = cohort(4)
    found = gb.evaluate(X, y, model=gb.load(tmp_path / "model.json"))
    sensitivity = np.mean(certificate.predict(X)[y == "w"] == "w")
    assert found.positive == "w"
    assert found.table.loc["sensitivity", "value"] == pytest.approx(sensitivity)
    assert found.beats_chance and np.isnan(found.table.loc["log_loss", "value"])
    other = gb.evaluate(X, y, model=certificate, positive="x")
    assert_allclose(other.table.loc["auc"], found.table.loc["auc"])


def test_labels_that_a_file_gave_as_text_match_the_model_s_numbers():
    X, y = cohort(0)
    codes = (y == "x").astype(int)
    fit = gb.fit_map(X, codes, q=1, lam=2)
    tables = [gb.evaluate(X, form, model=fit).table for form in (codes.astype(str), codes == 1)]
    assert_allclose(*tables)


def test_wrong_columns_labels_and_options_are_refused_by_name(fit):
    X, y = cohort(5)
    for change, message in [
        ({"X": X.rename(columns={"a": "z"})}, "'a'"),
        ({"y": np.where(y == "x", "x", "typo")}, "'typo'.*'w', 'x'"),
        ({"cv": 3}, "cv"),
    ]:
        with pytest.raises(gb.InputError, match=message) as caught:
            gb.evaluate(**{"X": X, "y": y, "model": fit} | change)
        assert "\n" not in str(caught.value)
