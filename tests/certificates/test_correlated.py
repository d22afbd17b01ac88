"""A Q with a full covariance, a user's own Q, and the paper's Q when it says nothing."""

import json
from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import optimize, sparse, special, stats

import ggdbayes as gb
from ggdbayes._bounds.terms.divergence import joint_kl
from ggdbayes._bounds.terms.risk import joint_gibbs_error
from ggdbayes._model.certified import Correlation
from ggdbayes._model.coordinates import Coordinates
from ggdbayes._study.certificates.search import covariance
from ggdbayes._study.certificates.search.objective import Sample, SupportObjective

DRAWS = 100_000
TIGHT = {"method": "tight", "prior_q": (0.25, 2), "standardize": False}


@pytest.fixture(scope="module")
def twins():
    """The label follows the small difference between two of six features."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    y = (rng.random(200) < special.expit(6 * X[:, 1])).astype(int)
    X[:, 1] = X[:, 0] + 0.2 * X[:, 1]
    return X, y


@pytest.fixture(scope="module", params=[None, 2], ids=["every weight", "a support"])
def correlated(request, twins):
    return gb.certify(*twins, correlated=True, max_features=request.param, **TIGHT)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_both_terms_match_sampling_with_scipy(storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 5)) * (rng.random((12, 5)) < 0.6)
    X[0], X[1] = 0, [0, 1, 0, 0, 1]  # A row with no noise, and one with none from the support.
    signs, support = rng.choice([-1.0, 1.0], 12), np.array([0, 2, 3])
    factor = np.array([[1, 0, 0], [-0.9, 0.3, 0], [0.5, 0.5, 0.2]])
    Q = Coordinates.alike(np.array([1, 0, -2, 0.5, 0]), 0.5, -3)
    on = stats.multivariate_normal(Q.loc[support], factor @ factor.T)
    off, prior = stats.gennorm(0.5, scale=np.exp(-3)), stats.gennorm(0.5, scale=np.exp(-1))
    w = off.rvs((DRAWS, 5), random_state=rng)
    w[:, support] = on.rvs(DRAWS, random_state=rng)
    errors = (signs * (w @ X.T) <= 0).mean(axis=1)
    logs = on.logpdf(w[:, support]) + off.logpdf(w[:, [1, 4]]).sum(1) - prior.logpdf(w).sum(1)

    joint, P = Correlation(support, factor), Coordinates.alike(np.zeros(5), 0.5, -1)
    found = joint_gibbs_error(storage(X), signs, Q, joint), joint_kl(Q, joint, P)
    for term, draws in zip(found, (errors, logs), strict=True):
        assert term.value == pytest.approx(draws.mean(), abs=4 * stats.sem(draws))
        assert 0 < term.numerical_error < 1e-5
    apart = Correlation(support, np.diag(np.linalg.norm(factor, axis=1)))
    assert abs(joint_gibbs_error(X, signs, Q, apart).value - errors.mean()) > 8 * stats.sem(errors)


def test_the_gradient_matches_finite_differences(twins, monkeypatch):
    monkeypatch.setattr(covariance, "MOST_CORRELATED", 3)
    X, y = twins
    sample, wider = Sample(X, 2.0 * y - 1, np.full(200, 1 / 200), 200, 7.0), np.array([0, 1, 0, 0])
    start = SupportObjective(sample, 0.5, np.arange(4), wider).start(np.array([-3, 3, 0.1, 1]))
    f = covariance.CovarianceObjective(sample, start, wider)
    f.descend(fixed_centre=False, tol=1, rounds=1)
    point = np.random.default_rng(0).normal(0, 0.2, 13)
    numeric = optimize.approx_fprime(point, lambda p: f.log_bound(p)[0], 1e-7)
    np.testing.assert_allclose(f.log_bound(point)[1], numeric, atol=1e-5)


def test_correlated_features_give_a_tighter_bound(correlated, twins):
    most = correlated.settings.steering.max_features
    assert (
        correlated.gibbs_bound < 0.97 * gb.certify(*twins, max_features=most, **TIGHT).gibbs_bound
    )


def test_it_is_never_looser_even_if_the_search_fails(twins, monkeypatch):
    def astray(self, **_):
        return replace(self._start, centre=-self._start.centre, estimate=0.01)

    monkeypatch.setattr(covariance.CovarianceObjective, "descend", astray)
    c = gb.certify(*twins, correlated=True, **TIGHT)
    assert c.bound == gb.certify(*twins, **TIGHT).bound and not c.correlated


def test_the_public_posterior_is_the_q_that_was_certified(correlated, twins):
    c, (X, y) = correlated, twins
    Q, P = c.posterior, c.prior
    if len(c.features) == 6:
        assert isinstance(Q, dist.MultivariateNormal)
        assert c.empirical_error == pytest.approx(gb.gibbs_error(c.transform(X), y, Q).value)
        assert c.kl == pytest.approx(gb.kl(Q, P).value)
        return

    def draw(key):
        w = Q.sample(key, (4000,))
        return w, Q.log_prob(w) - P.log_prob(w).sum(axis=1)

    with jax.enable_x64(True):
        w, logs = map(np.asarray, jax.jit(draw)(jax.random.key(0)))
    errors = ((2 * y - 1) * (w @ c.transform(X).T) <= 0).mean(axis=1)
    assert c.empirical_error == pytest.approx(errors.mean(), abs=4 * stats.sem(errors))
    assert c.kl == pytest.approx(logs.mean(), abs=4 * stats.sem(logs))


def test_the_covariance_is_saved_and_verified(correlated, twins, tmp_path):
    correlated.save(path := tmp_path / "c.json")
    text, result = path.read_text(), gb.verify(path, *twins)
    assert result and result.bound == correlated.bound

    def edited(place, factor):
        content = json.loads(text)
        content["posterior"]["factor"][place] *= factor
        path.write_text(json.dumps(content))
        return path

    assert "widths" in gb.verify(edited(0, 2), *twins).headline
    assert "stated error" in gb.verify(edited(1, -1), *twins).headline
    with pytest.raises(gb.InputError, match="damaged"):
        gb.Certificate.load(edited(0, 0))


def test_a_given_model_keeps_its_weights_under_a_correlated_q(twins):
    weights = np.array([-3, 3, 0, 0, 0, 0, 0.0])
    plain, c = (gb.certify(*twins, model=weights, correlated=on, **TIGHT) for on in (False, True))
    assert np.array_equal(c.weights, weights) and c.gibbs_bound < 0.97 * plain.gibbs_bound


LOC = np.array([-6, 6, 0, 0, 0, 0, 0.0])
FACTOR = np.diag([1, -0.1, *[0.1] * 5]) - np.outer(np.eye(7)[1], np.eye(7)[0])


@pytest.mark.parametrize(
    "family",
    [
        lambda: gb.GGD(LOC, q=0.7, scale=0.05),
        lambda: dist.Normal(LOC, 0.2).to_event(1),
        lambda: dist.Laplace(LOC, 0.1),
        lambda: dist.MultivariateNormal(LOC, covariance_matrix=FACTOR @ FACTOR.T),
    ],
)
def test_a_users_q_is_certified_as_it_is_under_the_best_admissible_prior(twins, family, tmp_path):
    (X, y), Q = twins, family()
    c = gb.certify(X, y, Q=Q, **TIGHT)
    error = gb.gibbs_error(c.transform(X), y, Q).value
    least = min(
        optimize.minimize_scalar(
            lambda s, q=q: gb.kl(Q, gb.GGD(np.zeros(7), q=q, log_scale=s)).value,
            bounds=(-12, 4),
        ).fun
        for q in TIGHT["prior_q"]
    )
    assert np.array_equal(c.weights, LOC) and c.kl == pytest.approx(least)
    expected = gb.kl_inverse(error, (least + np.log(2 * 2 * 200**0.5 / 0.05)) / 200)
    assert c.gibbs_bound == pytest.approx(expected, abs=1e-5)
    c.save(tmp_path / "c.json")
    assert gb.verify(tmp_path / "c.json", X, y)


@pytest.mark.parametrize("certificate", ["tight"], indirect=True)
def test_a_certificates_own_q_gives_its_bound_again(certificate, data):
    again = gb.certify(*data, method="tight", Q=certificate.posterior)
    assert again.bound == pytest.approx(certificate.bound, rel=1e-3)


def test_a_q_over_raw_columns_is_warned_of_when_they_are_standardised(twins):
    units = np.array([1, 9, 1, 1, 1, 1, 1])
    with pytest.warns(gb.InputWarning, match="standardize=False"):
        gb.certify(twins[0] * units[:6], twins[1], method="tight", Q=dist.Normal(LOC / units, 0.1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Q": gb.GGD(LOC, q=1, lam=1), "method": "paper"}, '"tight"'),
        ({"Q": gb.GGD(LOC[:6], q=1, lam=1)}, "7 coordinates.*intercept"),
        ({"Q": gb.GGD(LOC, q=3, lam=1)}, "0.05 to 2"),
        ({"Q": gb.GGD(LOC, q=1, lam=1), "model": LOC}, "one of them"),
        ({"Q": gb.GGD(LOC, q=1, lam=1), "correlated": True}, "as given"),
        ({"Q": gb.GGD(LOC, q=1, lam=1), "max_features": 1}, "2 features"),
        ({"Q": LOC}, "as model"),
        ({"correlated": True, "method": "occam"}, '"tight"'),
    ],
)
def test_bad_requests_name_the_cure(twins, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify(*twins, **{"method": "tight"} | options)


def test_the_papers_certificate_says_why_its_q_is_a_coin(data):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 1000))
    options = {"method": "paper", "prior_q": 1, "standardize": False}
    drowned = gb.certify(X, X[:, 0] > 0, model=np.eye(1000)[0], **options)
    assert "collapsed to the prior" in drowned.notes[0] and "drowns the 1 in" in drowned.notes[0]
    noise = gb.certify(X[:, :1], np.arange(40) % 2, model=[0.0, 1e-3], **options)
    assert "uses no feature" in noise.notes[0]
    assert "coin" not in str(gb.certify(*data, method="paper"))
