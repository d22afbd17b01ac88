"""The guarantee for a continuous outcome."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

import ggdbayes as gb
from ggdbayes._data.design import check_numeric_design
from ggdbayes._data.folds import Fold, random_folds
from ggdbayes._model.predictor import Predictor
from ggdbayes._study.evaluation.conformal import from_folds
from ggdbayes._study.evaluation.held_out import Predictions
from ggdbayes._study.evaluation.models import Fitted

evaluate = partial(gb.evaluate, model="map", q=2, baselines=False, progress=False)


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(5, 3, rows), "site": rng.choice([*"xyz"], rows)})
    y = X["a"] + 2 * (X["site"] == "x") + rng.standard_t(3, rows)
    return X.assign(a=X["a"].mask(np.arange(rows) % 7 == 0)), y.to_numpy()


@pytest.fixture(scope="module")
def result():
    return evaluate(*table(59))


def test_the_intervals_are_cv_plus_as_published():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(49, 2)), rng.normal(size=(6, 2))
    y = X[:, 0] + rng.normal(size=49)
    found = evaluate(X, y, covariates=[0, 1])  # Their prior is weak, so this is least squares.
    folds, lows, highs = found.predictions["fold"].to_numpy(), [], []
    for i in range(49):
        fit = LinearRegression().fit(X[folds != folds[i]], y[folds != folds[i]])
        error = abs(y[i] - fit.predict(X[[i]])[0])
        lows.append(fit.predict(new) - error)
        highs.append(fit.predict(new) + error)
    expected = np.column_stack([np.sort(lows, axis=0)[5 - 1], np.sort(highs, axis=0)[45 - 1]])
    assert_allclose(found.conformal.predict_interval(new), expected, atol=0.01)
    published = 1 - 2 * 0.1 - 2 * (1 - 0.1) * (1 - 1 / 5) / (49 / 5 + 1)
    assert found.conformal.guarantee(0.9) == pytest.approx(published)


def test_an_overfitted_model_keeps_the_promise_unless_it_saw_its_test_rows():
    rng, hits = np.random.default_rng(0), {False: [], True: []}
    for seed in range(100):
        X = rng.normal(size=(73, 18))
        y = X[:, 0] + np.exp(X[:, 1]) * rng.normal(size=73)
        design = check_numeric_design(X[:23], y[:23], family="gaussian")
        folds = random_folds(design, 5, seed)
        for leaks in hits:
            fits = []
            for train, test in folds:
                rows = Fold.without(test[:0], 23).train if leaks else train
                coef = np.linalg.lstsq(X[rows], y[rows])[0]
                model = Predictor.of(design, coef, 0.0)
                fits.append(Fitted(Predictions(X[test] @ coef, X[test] @ coef), mean=model))
            intervals = from_folds(design, folds, fits, True, seed)
            low, high = intervals.predict_interval(X[23:]).T
            hits[leaks].append(np.mean((low <= y[23:]) & (y[23:] <= high)))
    assert np.mean(hits[False]) > 0.9 - 3 * stats.sem(hits[False]) > intervals.guarantee()
    assert np.mean(hits[True]) + 3 * stats.sem(hits[True]) < intervals.guarantee()


def test_the_folds_ignore_the_outcome_and_a_group_gives_one_error(result):
    X, y = table(59)
    assert_array_equal(evaluate(X, y[::-1]).predictions["fold"], result.predictions["fold"])
    grouped = evaluate(X, y, groups=np.arange(59) // 2).conformal
    assert sum(map(len, grouped.residuals)) == 30
    assert grouped.guarantee() < result.conformal.guarantee()


def test_without_its_conditions_there_is_a_reason_and_no_guarantee(result):
    X, y = table(59)
    rng = np.random.default_rng(0)
    copies = np.tile(rng.normal(size=(20, 30)), (2, 1)), np.tile(rng.normal(size=20), 2)
    for found, reason in [
        (evaluate(X, y, cv=KFold(2)), "may depend on the data"),
        (evaluate(X[:8], y[:8], cv=2), "needs 9"),
        (evaluate(X[:10], y[:10], cv=10), "fewer folds"),
        (evaluate(*copies, cv=2), "copies"),
    ]:
        assert found.conformal is None and reason in found.no_guarantee
    with pytest.raises(gb.InputError, match="needs 99"):
        result.conformal.predict_interval(X, 0.99)


def test_saved_intervals_are_the_same_and_a_damaged_file_is_refused(result, tmp_path):
    (X, y), path = table(200, seed=1), tmp_path / "conformal.json"
    result.conformal.save(path)
    loaded = gb.load(path)
    assert_array_equal(loaded.predict_interval(X), result.conformal.predict_interval(X))
    assert str(loaded) == str(result.conformal)
    low, high = loaded.predict_interval(X).T
    coverage = gb.evaluate(X, y, model=loaded).table.loc["coverage", "value"]
    assert coverage == pytest.approx(np.mean((low <= y) & (y <= high))) and coverage > 0.8

    content = json.loads(path.read_text())
    for change, message in [({"version": 2}, "newer"), ({"folds": [{}, {}]}, "damaged")]:
        path.write_text(json.dumps(content | change))
        with pytest.raises(gb.InputError, match=message):
            gb.load(path)
