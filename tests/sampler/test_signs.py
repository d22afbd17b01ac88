import numpy as np
import pytest
from scipy import sparse, special, stats

from ggdbayes._data.design import check_design
from ggdbayes._model.weights import StoredWeights
from ggdbayes._sampler import signs as module
from ggdbayes._sampler.reported import signs_of


def signs_from(design, sites):
    return signs_of(design, StoredWeights.of(sites["coef"]), sites.get("intercept", 0.0))


def log_likelihood(X, y, coef, intercept, weights):
    return special.log_expit(y * (coef @ X.T + intercept[..., None])) @ weights


def flipped_one_by_one(X, y, coef, intercept, weights):
    """The mean over draws of each sign's conditional mean, from the definition."""
    before, means = log_likelihood(X, y, coef, intercept, weights), []
    for j, flip in enumerate(1 - 2 * np.eye(X.shape[1])):
        after = log_likelihood(X, y, coef * flip, intercept, weights)
        means.append(np.mean(np.sign(coef[..., j]) * (2 * special.expit(before - after) - 1)))
    return np.array(means)


@pytest.fixture
def mixed():
    """Rows in unequal groups, and weights whose sizes run over several orders of magnitude."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 80)) * (rng.random((30, 80)) < 0.5)
    coef = rng.normal(size=(2, 25, 80)) * 10 ** rng.uniform(-4, 0.3, size=(2, 25, 80))
    sites = {"coef": coef, "intercept": rng.normal(size=(2, 25))}
    return X, rng.choice([-1, 1], 30), rng.integers(12, size=30), sites


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_means_are_those_of_flipping_each_weight_in_turn(mixed, form):
    X, y, groups, sites = mixed
    signs = signs_from(check_design(form(X), y, standardize=False, groups=groups), sites)
    expected = flipped_one_by_one(X, y, *sites.values(), 1 / np.bincount(groups)[groups])
    np.testing.assert_allclose(signs.means, expected, atol=module.NEGLIGIBLE_ERROR / 2)
    assert np.abs(flipped_one_by_one(X, y, *sites.values(), np.ones(30)) - expected).max() > 0.02


def test_the_expansion_keeps_within_its_bound_where_few_weights_are_flipped(mixed, monkeypatch):
    monkeypatch.setattr(module, "EXACT_ENTRIES", 3 * 30)
    X, y, _, sites = mixed
    sites["coef"] = np.clip(sites["coef"], -0.1, 0.1)
    found = signs_from(check_design(X, y, standardize=False), sites).means
    errors = np.abs(found - flipped_one_by_one(X, y, *sites.values(), np.ones(30)))
    assert 1e-6 < errors.max() < module.TOLERABLE_ERROR / 2


@pytest.mark.parametrize("flipped", [0, 4])
def test_the_means_match_importance_sampling_of_the_raw_signs(flipped, monkeypatch):
    """With no weight flipped exactly, the large ones count by their own sign."""
    monkeypatch.setattr(module, "EXACT_ENTRIES", flipped * 15)
    rng, count, kept = np.random.default_rng(1), 200_000, 4000
    X = rng.normal(size=(15, 4))
    y = np.sign(X @ [2, -1, 0, 0] + rng.logistic(size=15))
    prior = stats.gennorm.rvs(0.3, scale=0.01, size=(count, 4), random_state=rng)
    weights = special.softmax(log_likelihood(X, y, prior, np.zeros(count), np.ones(15)))
    coef = prior[rng.choice(count, size=(4, kept // 4), p=weights)]
    signs = signs_from(check_design(X, y, standardize=False), {"coef": coef})
    error = np.sqrt(1 / kept + weights @ weights)
    np.testing.assert_allclose(signs.means, weights @ np.sign(prior), atol=4 * error)
    assert np.abs(signs.means).max() > 10 * error


def test_weights_too_small_to_matter_leave_no_noise(mixed):
    X, y, _, sites = mixed
    sites["coef"][..., 1:] *= 1e-8
    assert np.abs(np.sign(sites["coef"]).mean(axis=(0, 1))[1:]).max() > 0.2
    assert np.abs(signs_from(check_design(X, y, standardize=False), sites).means[1:]).max() < 1e-6


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_copies_share_their_mean_up_to_sign_but_not_with_a_covariate(mixed, form):
    X, y, _, sites = mixed
    X[:, 5], X[:, 9], X[:, 11], X[:, 12] = X[:, 2], -X[:, 2], X[:, 2], 2 * X[:, 2]
    own = flipped_one_by_one(X, y, *sites.values(), np.ones(30))
    found = signs_from(check_design(form(X), y, standardize=False, covariates=[11]), sites).means
    shared = (own[2] + own[5] - own[9]) / 3
    np.testing.assert_allclose(
        found[[2, 5, 9, 11, 12]], [shared, shared, -shared, *own[11:13]], atol=1e-4
    )
