"""`SparseGibbs` against importance sampling, under a likelihood that is not concave."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC
from scipy import special, stats

import ggdbayes as gb

MOST_ERRORS = 4.5  # Standard errors. With 30 comparisons, a false alarm has chance 2e-4.
SCALE, COUNT = 1.5, 60_000
Y = np.array([2.9, -0.4, 2.1, 0.3, 3.3, -1.0])


def features(columns):
    """The columns have means, so the intercept must move with their weights."""
    X = np.random.default_rng(0).normal(0.5, 1, size=(len(Y), columns))
    X[:, :2] += np.outer(Y, [2.0, -1.0])
    return X


def model(X, y=None, q=None):
    scores = gb.sparse_scores("coef", X, SCALE, q=q)
    intercept = numpyro.sample("intercept", dist.Normal(1, 1))
    sigma = numpyro.sample("sigma", dist.LogNormal(0.3, 0.4))
    with numpyro.plate("row", X.shape[0]):
        means = numpyro.deterministic("means", intercept + scores)
        numpyro.sample("y", dist.StudentT(3, means, sigma), obs=y)


def from_prior(columns, q=None):
    rng = np.random.default_rng(1)
    qs = stats.loguniform.rvs(0.02, 2, size=(COUNT, 1), random_state=rng) if q is None else q
    coef = (qs * rng.gamma(1 / qs, size=(COUNT, columns))) ** (1 / qs)
    coef *= rng.choice([-1, 1], coef.shape) / np.linalg.norm(coef, axis=1, keepdims=True)
    draws = {"coef": coef * SCALE * np.abs(rng.normal(size=(COUNT, 1)))}
    draws |= {"intercept": rng.normal(1, 1, COUNT), "sigma": rng.lognormal(0.3, 0.4, COUNT)}
    return draws | ({"coef_q": qs[:, 0]} if q is None else {})


def summaries(draws, X):
    coef, norms = draws["coef"], np.linalg.norm(draws["coef"], axis=-1)
    logs = [np.log(draws[name]) for name in ("sigma", "coef_q") if name in draws]
    parts = [*logs, np.log(norms), np.abs(coef).max(axis=-1) / norms, draws["intercept"]]
    means = (coef @ X.T + draws["intercept"][..., None])[..., :6]
    return np.concatenate([np.stack(parts, -1), coef[..., :3], means, means**2], axis=-1)


def errors(draws, X, y, q=None, power=1.0):
    """How many standard errors each posterior mean is from that under the likelihood's `power`."""
    prior, found = from_prior(X.shape[1], q), summaries(jax.device_get(draws), X)
    means = prior["coef"] @ X.T + prior["intercept"][:, None]
    log_likelihood = stats.t.logpdf(y, 3, means, prior["sigma"][:, None]).sum(axis=1)
    shares, values = special.softmax(power * log_likelihood), summaries(prior, X)
    expected = shares @ values
    variances = shares**2 @ (values - expected) ** 2
    variances += found.var((0, 1)) / effective_sample_size(found)
    return (found.mean((0, 1)) - expected) / np.sqrt(variances)


@pytest.mark.parametrize(("columns", "float64"), [(4, True), (320, False)], ids=["exact", "ranked"])
def test_the_posterior_is_that_of_importance_sampling(columns, float64):
    X = features(columns)
    with jax.enable_x64(float64):
        mcmc = MCMC(gb.SparseGibbs(model), num_warmup=100, num_samples=2500, progress_bar=False)
        mcmc.run(jax.random.key(0), X, y=Y)
        draws = mcmc.get_samples(group_by_chain=True)
    assert hasattr(mcmc.last_state.chain.weights, "signed") == (columns > 4)
    assert {x.dtype for x in draws.values()} == {np.dtype(np.float64 if float64 else np.float32)}
    assert np.abs(errors(draws, X, Y)).max() < MOST_ERRORS
    assert np.abs(errors(draws, X, Y, power=0.6)).max() > MOST_ERRORS
