"""Empty columns are not sampled, and their draws are made only on request."""

import numpy as np
import pytest
from scipy import sparse, stats

import ggdbayes as gb
from ggdbayes._model import padded_draws

USED, WIDTH, Q, LAM = [3, 17, 40], 50, 0.5, 2.0
PRIOR = stats.gennorm(Q, scale=LAM ** (-1 / Q))


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = np.zeros((100, WIDTH))
    X[:, USED] = rng.normal(size=(100, 3))
    return sparse.csr_array(X), 3 * X[:, 17] > rng.logistic(size=100)


@pytest.fixture(scope="module")
def runs(data):
    """On the used columns alone; on all; and on all with the stand-in for the draws."""
    X, y = data
    alone, filled = (gb.sample_posterior(part, y, q=Q, lam=LAM) for part in (X[:, USED], X))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(padded_draws, "MOST_FILLED", 0)
        return alone, filled, gb.sample_posterior(X, y, q=Q, lam=LAM)


def test_an_empty_columns_posterior_is_its_prior(runs):
    alone, filled, _ = runs
    assert isinstance(filled.coef, np.ndarray) and filled.diagnostics.ok
    np.testing.assert_array_equal(filled.coef[..., USED], alone.coef)
    assert stats.kstest(np.delete(filled.coef, USED, -1).ravel(), PRIOR.cdf).pvalue > 1e-3
    correlation = stats.spearmanr(filled.coef[..., 0].ravel(), filled.coef[..., 1].ravel())
    assert correlation.pvalue > 1e-3


@pytest.mark.arviz
def test_the_stand_in_gives_every_summary(runs, data):
    alone, filled, lazy = runs
    X, y = data
    new = np.random.default_rng(1).normal(size=(4, WIDTH)) * (np.arange(WIDTH) < 20)
    np.testing.assert_allclose(lazy.predict_proba(new), filled.predict_proba(new))
    frame = lazy.to_frame()
    np.testing.assert_allclose(frame.iloc[USED, :-1], alone.to_frame().iloc[:3, :-1])
    expected = [0, PRIOR.std(), *PRIOR.ppf([0.05, 0.5, 0.95])]
    np.testing.assert_allclose(frame.iloc[0, :5].astype(float), expected, atol=1e-12)
    assert lazy.prob_exceeds(1.0)[0] == pytest.approx(2 * PRIOR.sf(1.0))
    assert list(lazy.to_arviz().posterior["feature"].values) == ["x3", "x17", "x40"]
    checks = gb.check_approximations(X, y, q=Q, lam=LAM, posterior=lazy, draws=100)
    assert checks.distributions["fitted"].q[0] == Q
    assert gb.gibbs_error(X, y, lazy).value == gb.gibbs_error(X, y, filled).value
    assert "passed its checks" in str(lazy)


def test_the_stand_in_acts_as_the_array(runs):
    _, filled, lazy = runs
    coef = padded_draws.PaddedDraws(lazy.coef.held, lazy.coef.columns, WIDTH, lazy.coef.fill)
    for key in (np.s_[..., 3], np.s_[..., [-1, 17]], np.s_[..., 2:5]):
        np.testing.assert_array_equal(coef[key], filled.coef[key])
    assert "_whole" not in vars(coef)
    np.testing.assert_array_equal(coef[1, :5], filled.coef[1, :5])
    np.testing.assert_array_equal(2 * coef.mean(axis=0), (filled.coef + coef).mean(axis=0))
