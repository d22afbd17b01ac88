"""Odds ratios in the data's own units, against closed forms and scikit-learn."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._study.selection.odds import odds_ratios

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
    assert (row.Index, row.comparison, row.covariate) == ("arm=placebo", "against drug", True)
    assert row.odds_ratio == pytest.approx((240 / 160) / (100 / 300), rel=0.01)


def test_log_counts_per_million_are_per_doubling(tmp_path):
    rng = np.random.default_rng(1)
    counts = pd.DataFrame(rng.integers(1, 5000, (200, 3)), columns=["a", "b", "c"])
    logs = np.log2(1 + 1e6 * counts.div(counts.sum(axis=1), axis=0))
    y = (logs["a"] - 18 > rng.logistic(size=200)).astype(int)
    counts.assign(y=y).to_csv(tmp_path / "counts.csv", index=False)
    data = gb.read_data(tmp_path / "counts.csv", target="y", log_cpm=True)
    result = gb.analyze(data.X, data.y, **UNPENALISED)
    odds = result.odds_ratios().loc[["a", "b", "c"]]
    model = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000).fit(logs - 18, y)
    assert_allclose(odds["odds_ratio"], np.exp(model.coef_[0]), rtol=1e-3)
    assert set(odds["comparison"]) == {"per doubling of 1 + CPM"}
    assert "log2(1 + counts per million)" in result.methods


def test_intervals_are_quantiles_of_the_contrast_and_overflow_keeps_its_logarithm(rows):
    encoder = check_design(*rows, standardize=True).encoder
    normal = special.ndtri((np.arange(4000) + 0.5) / 4000).reshape(2, -1)
    coef = np.zeros((2, 2000, 8))
    coef[..., 0], coef[..., 2] = 5000 + normal, 0.6 + 0.3 * normal
    # The levels share a large unknown shift, which no comparison between them sees.
    coef[..., 5], coef[..., 7] = 9 * normal[::-1], 9 * normal[::-1] + 1 + 0.2 * normal
    odds = odds_ratios(encoder, coef, [0, 2, 7], [])
    ends, per_ten = ["odds_ratio", "lower", "upper"], 10 / rows[0]["age"].std(ddof=0)
    for name, mean, sd in (("age", 0.6 * per_ten, 0.3 * per_ten), ("site=c", 1, 0.2)):
        expected = stats.lognorm(sd, scale=np.exp(mean)).ppf([0.5, 0.05, 0.95])
        assert_allclose(odds.loc[name, ends].astype(float), expected, rtol=1e-3)
    assert odds.loc["tiny", "odds_ratio"] == np.inf
    per_step = 1e-9 / rows[0]["tiny"].std(ddof=0)
    assert odds.loc["tiny", "log_odds_ratio"] == pytest.approx(5000 * per_step)


def test_the_summary_neither_overflows_nor_rounds_a_small_effect_away():
    X = np.random.default_rng(2).normal(size=(40, 5))
    result = gb.analyze(X, X[:, 0] > 0, lam=1, standardize=False, stages=["map"])
    coef = np.array([1e4, -1e4, 3.2e-12, -0.0021, np.log(12345)])
    result = replace(result, map=replace(result.map, coef=coef))
    shown = {line.split()[0]: line.split()[-1] for line in str(result).splitlines() if line}
    expected = [">1,000,000", "<0.000001", "1+3.2e-12", "0.9979", "12,300"]
    assert [shown[f"x{j}"] for j in range(5)] == expected
    assert json.dumps(result.to_dict(), allow_nan=False)
