"""`compare` on outcomes other than two classes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ggdbayes as gb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(45, 2))
AMOUNTS = 500 + 20 * X[:, 0] + 8 * RNG.normal(size=45)
SURVIVAL = pd.DataFrame({"time": 600 - AMOUNTS, "event": np.arange(45) % 4 > 0})
MODELS = {"wide": {"q": 2, "lam": 0.02}, "null": {"q": 2, "lam": 1e4}}


def compared(y, **options):
    result = gb.compare(X, y, MODELS, chains=2, progress=False, **options)
    assert result.table["reliable"].all() and "'wide' predicts best" in result.verdict
    return result.pointwise


def test_a_continuous_outcome_scores_as_least_squares_does():
    train, test = np.arange(15, 45), np.arange(15)
    found = compared(AMOUNTS, cv=[(train, test)])["wide"]
    Z = np.column_stack([X, np.ones(45)])
    coef, (squares,), *_ = np.linalg.lstsq(Z[train], AMOUNTS[train])
    leverages = np.einsum("ij,jk,ik->i", Z[test], np.linalg.inv(Z[train].T @ Z[train]), Z[test])
    scales = np.sqrt((squares + 0.04 * AMOUNTS[train].var()) / 26 * (1 + leverages))
    expected = stats.t.logpdf(AMOUNTS[test], 26, Z[test] @ coef, scales)
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_a_kept_fit_of_a_continuous_outcome_has_its_prior_in_standard_units():
    models = {"wide": MODELS["wide"]}
    fit = gb.compare(X, AMOUNTS, models, cv=2, keep_fits=True, chains=2, progress=False).fits[
        "wide"
    ]
    coef = fit["posterior"]["coef"].to_numpy() / AMOUNTS.std()
    np.testing.assert_allclose(fit["log_prior"]["coef"], stats.norm.logpdf(coef, 0, 5).sum(axis=2))
    assert abs(fit["posterior_predictive"]["y"].mean() - AMOUNTS.mean()) < 1


def test_a_null_model_of_several_classes_scores_their_shares():
    y = pd.qcut(AMOUNTS, 3, labels=["low", "middle", "high"]).astype(str)
    # With a row left out, its own class has 14 of the 44 rows.
    np.testing.assert_allclose(compared(y)["null"].mean(), np.log(14 / 44), atol=0.03)


def test_survival_is_scored_by_the_partial_likelihood():
    assert len(compared(SURVIVAL, cv=2)) == 45


@pytest.mark.parametrize("y", [AMOUNTS, SURVIVAL])
def test_the_evidence_is_refused(y):
    with pytest.raises(gb.InputError, match=r"two classes|one column"):
        gb.log_evidence(X, y, q=1, lam=1)
    with pytest.raises(gb.InputError, match="evidence"):
        gb.compare(X, y, evidence=True)
