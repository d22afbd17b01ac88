"""The log evidence, against quadrature and plain Monte Carlo."""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import ggdbayes as gb
from ggdbayes._model.families.binomial import Binomial
from ggdbayes._model.prior import check_prior
from ggdbayes._model.weights import StoredWeights
from ggdbayes._sampler.chains import Draws, Settings
from ggdbayes._sampler.evidence.tempering import Rung, bridge, tempered_evidence
from ggdbayes._sampler.target import Target

pytestmark = pytest.mark.arviz
METHODS = ("bridge", "tempering")
TOY = {"lam": 2, "fit_intercept": False, "progress": False}


def covers(evidence, truth, width):
    return evidence.reliable and evidence.lower <= truth <= evidence.upper < evidence.lower + width


def prior_nodes(prior, count):
    """Quantiles at which a plain mean is the integral over the prior."""
    return prior.ppf((np.arange(count) + 0.5) / count)


@pytest.mark.parametrize(("method", "width"), [("bridge", 0.03), ("tempering", 0.4)])
@pytest.mark.parametrize(
    ("q", "truth", "kl"), [(0.5, -1.543969, 0.8689371), (1, -2.109947, 0.6530286)]
)
def test_one_feature_matches_quadrature(toy, q, truth, kl, method, width):
    found = gb.log_evidence(*toy, q=q, method=method, **TOY)
    assert covers(found, truth, width)
    assert abs(found.kl - kl) < 3.3 * found.kl_error < 0.25
    assert found.method == method and float(found) == found.value
    assert f"{found.value:.3f}" in repr(found)


@pytest.mark.parametrize(("method", "width"), [("bridge", 0.1), ("tempering", 0.8)])
def test_two_features_and_an_intercept_match_quadrature(method, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 2))
    signs = np.where(rng.logistic(size=12) < X @ [2.0, 0.0] + 0.5, 1, -1)
    w, b = prior_nodes(stats.gennorm(0.5, scale=0.25), 160), np.linspace(-12, 12, 61)
    scores = X[:, 0] * w[:, None, None] + X[:, 1] * w[:, None]
    likelihood = [special.expit(signs * (scores + one)).prod(axis=2).mean() for one in b]
    truth = np.log(np.trapezoid(likelihood * stats.norm(0, 10).pdf(b), b))
    found = gb.log_evidence(X, signs, q=0.5, lam=2, method=method, progress=False)
    assert covers(found, truth, width)


@pytest.mark.parametrize("method", METHODS)
def test_a_lam_with_a_prior_is_integrated_out(toy, method):
    X, y = toy
    lam, unit = prior_nodes(stats.lognorm(0.5), 300), prior_nodes(stats.gennorm(0.5), 1000)
    truth = np.log(special.expit((unit[:, None] / lam**2)[..., None] * X[:, 0] * y).prod(2).mean())
    found = gb.log_evidence(X, y, q=0.5, method=method, **TOY | {"lam": dist.LogNormal(0, 0.5)})
    assert covers(found, truth, 0.4)


@pytest.mark.parametrize("method", METHODS)
def test_the_default_prior_on_the_norm_is_integrated_out(toy, method):
    """One weight with a half-normal size is normal, whatever q is."""
    X, y = toy
    likelihood = special.expit(np.outer(prior_nodes(stats.norm(0, 5), 2000), X[:, 0] * y)).prod(1)
    found = gb.log_evidence(X, y, q=0.5, method=method, **TOY | {"lam": None})
    assert covers(found, np.log(likelihood.mean()), 0.4)


def test_two_seeds_agree_on_wdbc_within_their_errors(wdbc):
    one, two = (gb.log_evidence(*wdbc, q=0.5, lam=2, seed=s, progress=False) for s in (0, 1))
    assert one.reliable and two.reliable and one.value != two.value
    assert abs(one.value - two.value) < 3.3 * np.hypot(one.standard_error, two.standard_error) < 0.5


def test_wide_data_get_tempering_and_the_bridge_refuses():
    """With q = 2 the ten scores are normal, so plain Monte Carlo over them is precise."""
    rng = np.random.default_rng(0)
    X, signs = rng.normal(size=(10, 250)), np.resize([1, -1, 1], 10)
    scores = rng.multivariate_normal(np.zeros(10), X @ X.T / 2 + 10**2, size=500_000)
    truth = np.log(special.expit(signs * scores).prod(axis=1).mean())
    options = {"q": 2, "lam": 1, "draws": 500, "progress": False}
    found = gb.log_evidence(X, signs, **options)
    assert found.method == "tempering" and covers(found, truth, 1.2)
    refused = gb.log_evidence(X, signs, method="bridge", **options)
    assert not refused.reliable and "CANNOT be trusted" in refused.verdict
    assert np.isnan(refused.value) and (refused.lower, refused.upper) == (-np.inf, 0)


def test_given_draws_are_used_in_place_of_new_ones(toy):
    posterior = gb.sample_posterior(*toy, q=0.5, seed=5, **TOY)
    reused = gb.log_evidence(*toy, q=0.5, posterior=posterior, **TOY)
    assert covers(reused, -1.543969, 0.03)
    assert reused.value == gb.log_evidence(*toy, q=0.5, posterior=posterior, **TOY).value
    assert reused.value != gb.log_evidence(*toy, q=0.5, **TOY).value


@pytest.mark.parametrize("method", METHODS)
def test_chains_that_disagree_are_not_trusted(toy, method):
    posterior = gb.sample_posterior(*toy, q=0.5, **TOY)
    apart = np.random.default_rng(0).permuted(np.sort(posterior.coef, None).reshape(4, -1), axis=1)
    spoilt = replace(posterior, weights=StoredWeights.of(apart[..., None]))
    found = gb.log_evidence(*toy, q=0.5, posterior=spoilt, method=method, **TOY)
    assert not found.reliable and "R-hat" in found.verdict and found.lower == -np.inf


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q": 1}, "different q"),
        ({"lam": dist.LogNormal()}, "different lam"),
        ({"fit_intercept": True}, "different intercept"),
        ({"X": np.ones((4, 1))}, "different X"),
        ({"y": [1, 1, -1, -1]}, "different y"),
        ({"posterior": "draws"}, "sample_posterior"),
        ({"method": "harmonic"}, "method"),
        ({"chains": 1}, "chains"),
        ({"draws": 10}, "draws"),
    ],
)
def test_bad_input_is_named(toy, change, message):
    arguments = {"X": toy[0], "y": toy[1], "q": 0.5, **TOY}
    posterior = gb.sample_posterior(**arguments, draws=50, warmup=1)
    with pytest.raises(gb.InputError, match=message):
        gb.log_evidence(**arguments | {"posterior": posterior} | change)


@pytest.mark.parametrize(
    ("q", "lam", "lams"),
    [(0.25, 4, [4]), (1, dist.LogNormal(0, 1), prior_nodes(stats.lognorm(1), 500))],
    ids=["small q", "lam inferred"],
)
def test_tempering_is_not_misled_by_a_heavy_tail_and_a_strong_signal(q, lam, lams):
    """Weakening all rows at once would leave each chain in one of two modes."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=150)
    signs = np.sign(4 * x + rng.logistic(size=150))
    w = np.linspace(0.5, 15, 600)
    prior = np.mean([stats.gennorm.pdf(w, q, scale=one ** (-1 / q)) for one in lams], axis=0)
    truth = np.log(np.trapezoid(prior * special.expit(np.outer(w, signs * x)).prod(axis=1), w))
    found = gb.log_evidence(x[:, None], signs, q=q, method="tempering", **TOY | {"lam": lam})
    assert covers(found, truth, 1.2)


def test_a_bridge_notices_rungs_in_different_modes():
    rng, calm = np.random.default_rng(0), np.zeros((4, 500), dtype=bool)

    def rung(strength, margin):
        return Rung(np.full(40, strength), rng.normal(margin, 1, (4, 500, 40)), calm, np.ones(40))

    step, fault = bridge(rung(1.0, 2.0), rung(0.999, 0.0))
    assert not step.fault and "different modes" in fault
    assert not bridge(rung(1.0, 2.0), rung(0.999, 2.0))[1]


def test_tempering_under_nuts_scales_any_prior_of_the_intercept(toy):
    X, y = toy
    w, b = prior_nodes(stats.gennorm(1, scale=0.5), 400), prior_nodes(stats.uniform(1, 2), 100)
    likelihood = special.expit(y * (w[:, None, None] * X[:, 0] + b[:, None])).prod(axis=2)
    options = {"intercept_prior": dist.Uniform(1.0, 3.0), "method": "tempering", "progress": False}
    assert covers(gb.log_evidence(X, y, q=1, lam=2, **options), np.log(likelihood.mean()), 0.8)


def test_a_ladder_counts_each_group_once(monkeypatch):
    """Each rung is drawn exactly, from a grid, so this tests the ladder's own arithmetic."""
    x, weights = np.array([1.0, 1.0, 1.0, -0.5, 2.0]), np.array([1 / 3, 1 / 3, 1 / 3, 1, 1])
    nodes = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)

    def exact_draws(target, settings, kernel):
        chances = special.softmax(
            special.log_expit(np.outer(nodes, x * target.family.signs)) @ weights
        )
        shape = (settings.chains, settings.draws)
        coef = np.random.default_rng(settings.seed).choice(nodes, (*shape, 1), p=chances)
        yield Draws({"coef": coef}, {}, 1)

    monkeypatch.setattr(Target, "lengthening", exact_draws)
    prior = check_prior(q=2, lam=0.5, fit_intercept=False)
    found = tempered_evidence(
        Target(x[:, None], Binomial(np.ones(5), weights), prior), Settings(), False
    )
    truth = np.log(special.expit(np.outer(nodes, x[2:])).prod(axis=1).mean())
    assert abs(found.value - truth) < 4 * found.error < 0.1
