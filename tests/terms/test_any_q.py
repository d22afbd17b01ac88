import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import ggdbayes as gb

X = np.array([[1.0, 2], [-1, 0.5], [0, 0], [3, -1]])
Y = np.array([1, -1, 1, -1])
LOC, FACTOR = np.array([0.3, 1.0]), np.array([[1.0, 0], [-0.8, 0.5]])
COV = FACTOR @ FACTOR.T


@pytest.fixture(scope="module")
def gaussian():
    with jax.enable_x64(True):
        return dist.MultivariateNormal(LOC, scale_tril=FACTOR)


def within_error(found, truth):
    return abs(found.value - truth) < 4 * found.standard_error


def test_normal_and_laplace_get_their_textbook_values():
    assert_allclose(gb.gibbs_error([[2.0]], [1], dist.Normal(1.0, 3.0)).value, stats.norm.sf(1 / 3))
    found = gb.gibbs_error([[2.0]], [1], dist.Laplace(1.0, 3.0).expand((1,)).to_event(1))
    assert abs(found.value - np.exp(-1 / 3) / 2) <= found.numerical_error
    found = gb.kl(dist.Laplace(1.0, 3.0), dist.Laplace(0.0, 0.7))
    truth = np.log(0.7 / 3) + (1 + 3 * np.exp(-1 / 3)) / 0.7 - 1
    assert abs(found.value - truth) <= found.numerical_error < 1e-9


def test_a_correlated_gaussian_s_exact_terms_agree_with_scipy_s_draws(gaussian):
    reference = stats.multivariate_normal(LOC, COV)
    w = reference.rvs(100_000, random_state=0)
    prior = gb.GGD(q=0.5, lam=2)
    rates = np.mean(Y * (w @ X.T) <= 0, axis=1)
    ratios = reference.logpdf(w) - stats.gennorm(0.5, scale=0.25).logpdf(w).sum(axis=1)
    for matrix in (X, sparse.csr_array(X)):
        error = gb.gibbs_error(matrix, Y, gaussian)
        assert abs(error.value - rates.mean()) < 4 * stats.sem(rates)
        assert error.numerical_error < 1e-10
    exact = gb.kl(gaussian, prior)
    assert abs(exact.value - ratios.mean()) < 4 * stats.sem(ratios)
    assert_allclose(exact.per_coordinate.sum(), exact.value)
    assert gb.kl(gaussian, prior, method="bound").value > exact.value
    marginals = dist.Normal(LOC, np.sqrt(COV.diagonal()))
    assert abs(gb.kl(marginals, prior).value - ratios.mean()) > 20 * stats.sem(ratios)


def test_the_kl_from_a_correlated_gaussian_has_its_closed_form(gaussian):
    precision = np.linalg.inv(COV)
    truth = (np.trace(precision) + LOC @ precision @ LOC - 2 + np.linalg.slogdet(COV)[1]) / 2
    with jax.enable_x64(True):
        standard = dist.MultivariateNormal(np.zeros(2), scale_tril=np.eye(2))
    for Q in (dist.Normal(), standard):
        found = gb.kl(Q, gaussian)
        assert abs(found.value - truth) <= found.numerical_error < 1e-9


def test_the_sampled_methods_take_any_distribution_and_follow_the_seed():
    Q = dist.Cauchy(LOC, 0.5)  # A weighted sum of Cauchy variables is Cauchy.
    truth = np.mean([*stats.cauchy.sf((Y * (X @ LOC))[[0, 1, 3]] / [1.5, 0.75, 2]), 1])
    found, again, other = (gb.gibbs_error(X, Y, Q, method="sampled", seed=s) for s in (0, 0, 1))
    assert within_error(found, truth) and found.lower < truth < found.upper
    assert found.value == again.value != other.value
    found = gb.kl(Q, dist.Cauchy(), method="sampled")
    assert within_error(found, np.log((1.5**2 + LOC**2) / 2).sum())
    assert found.per_coordinate.shape == (2,)


def test_the_sampled_kl_of_a_correlated_gaussian_agrees_with_the_exact_one(gaussian):
    sampled = gb.kl(gaussian, dist.Normal(), method="sampled")
    assert within_error(sampled, gb.kl(gaussian, dist.Normal()).value)


def test_draws_are_scored_as_they_are_and_their_error_allows_for_a_chain():
    w = np.random.default_rng(0).normal(LOC, size=(2, 500, 2))
    found = gb.gibbs_error(X, Y, w)
    assert_allclose(found.per_row, np.mean(Y * (w @ X.T) <= 0, axis=(0, 1)))
    assert found.method == "draws" and "approximate" in found.headline
    stuck = gb.gibbs_error(X, Y, np.repeat(w, 10, axis=1))
    assert_allclose(stuck.standard_error, found.standard_error)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: gb.gibbs_error(X, Y, dist.Cauchy()), 'use method="sampled"'),
        (lambda g: gb.gibbs_error(X, Y, LOC), "two or more draws"),
        (lambda g: gb.gibbs_error(X, Y, np.full((5, 2), np.nan)), "finite"),
        (lambda g: gb.gibbs_error(X, Y, np.ones((5, 2)), method="clt"), "fit_ggd"),
        (lambda g: gb.gibbs_error(X[:, :1], Y, g), "X has 1 columns"),
        (lambda g: gb.gibbs_error(X[:, :1], Y, g, method="sampled"), "shape"),
        (lambda g: gb.kl(g, dist.Normal(np.zeros((3, 2)))), "does not broadcast"),
        (lambda g: gb.kl(dist.Delta(LOC), g, method="sampled"), "point masses"),
        (lambda g: gb.kl(dist.Poisson(LOC), g, method="sampled"), "point masses"),
        (lambda g: gb.kl(dist.Dirichlet(LOC), g, method="sampled"), "surface"),
        (lambda g: gb.kl(g, dist.Exponential(), method="sampled"), "infinite"),
    ],
)
def test_bad_input_is_named(gaussian, call, message):
    with pytest.raises(gb.InputError, match=message):
        call(gaussian)
