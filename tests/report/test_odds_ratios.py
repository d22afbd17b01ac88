"""Odds ratios in the data's own units, against closed forms and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import ggdbayes as gb
from ggdbayes._app.report.sections.features import ratio_texts

UNPENALISED = {"q": 1, "lam": 1e-7, "stages": ["map"]}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    z, smoker, site = rng.normal(size=(4, 400)), rng.integers(0, 2, 400), rng.integers(0, 3, 400)
    columns = {
        "tiny": 5e-9 + 1e-9 * z[0],
        "huge": 2e12 * z[1],
        "age": 60 + 12 * z[2],
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta((90 * z[3]).round(), unit="D"),
        "smoker": smoker,
        "site": np.array(["a", "b", "c"])[site],
    }
    scores = z.T @ [1, -1, 0.5, 0.5] + smoker + (site == 2) - 1
    return pd.DataFrame(columns), np.where(scores > rng.logistic(size=400), "ill", "well")


@pytest.mark.parametrize("positive", ["ill", "well"])
def test_they_are_those_of_a_plain_regression_in_the_stated_units(rows, positive):
    X, y = rows
    odds = gb.analyze(X, y, positive=positive, **UNPENALISED).odds_ratios()
    stated = {
        ("tiny", "per 1e-09"): (X["tiny"] - 5e-9) / 1e-9,
        ("huge", "per 1e+12"): X["huge"] / 1e12,
        ("age", "per 10"): (X["age"] - 60) / 10,
        ("day", "per 100 days"): (X["day"] - pd.Timestamp("2020-01-01")).dt.days / 100,
        ("smoker", "1 against 0"): X["smoker"],
        ("site=b", "against a"): X["site"] == "b",
        ("site=c", "against a"): X["site"] == "c",
    }
    model = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000)
    logs = model.fit(np.column_stack(list(stated.values())), y == positive).coef_[0]
    expected = dict(zip(stated, logs, strict=True))
    expected["site=a", "against b"] = -expected["site=b", "against a"]
    assert len(odds) == 7 and odds[["lower", "upper", "probability"]].isna().all(axis=None)
    for row in odds.itertuples():
        assert row.odds_ratio == pytest.approx(np.exp(expected[row.Index, row.comparison]), 1e-3)


def test_a_text_covariate_has_the_cross_product_ratio_of_its_table():
    X = pd.DataFrame({"arm": ["drug"] * 400 + ["placebo"] * 400, "noise": np.arange(800) % 2})
    y = np.repeat([1, 0, 1, 0], [100, 300, 240, 160])
    odds = gb.analyze(X, y, covariates="arm", lam=50, stages=["map"]).odds_ratios()
    (row,) = odds.itertuples()
    assert (row.Index, row.comparison, row.covariate) == ("arm=drug", "against placebo", True)
    assert row.odds_ratio == pytest.approx((100 / 300) / (240 / 160), rel=0.01)


def test_log_counts_per_million_are_per_doubling(tmp_path):
    rng = np.random.default_rng(1)
    counts = pd.DataFrame(rng.integers(1, 10**7, (200, 3)), columns=["a", "b", "c"])
    logs = np.log2(1 + 1e6 * counts.div(counts.sum(axis=1), axis=0))
    y = (logs["a"] - 18 > rng.logistic(size=200)).astype(int)
    counts.assign(y=y).to_csv(tmp_path / "counts.csv", index=False)
    data = gb.read_data(tmp_path / "counts.csv", target="y", log_cpm=True)
    result = gb.analyze(data.X, data.y, **UNPENALISED)
    odds = result.odds_ratios().loc[["a", "b", "c"]]
    model = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000).fit(logs - 18, y)
    assert_allclose(odds["odds_ratio"], np.exp(model.coef_[0]), rtol=1e-3)
    assert set(odds["comparison"]) == {"per doubling of 1 + CPM"}


def test_a_shown_ratio_neither_overflows_nor_rounds_a_small_effect_away():
    logs = [1e4, -1e4, 3.2e-12, -0.0021, np.log(12345)]
    shown = [ratio_texts([log, np.nan, np.nan])[0] for log in logs]
    assert shown == [">1,000,000", "<0.000001", "1+3.2e-12", "0.9979", "12,300"]
