import itertools

import numpy as np
import pytest
from scipy import optimize, stats

import ggdbayes as gb
from ggdbayes._bounds.integer_prior import model_nats
from ggdbayes._study.certificates.search import tight
from ggdbayes._study.certificates.search.objective import Sample, SupportObjective, least_estimate


@pytest.fixture(params=[0.05, 0.5, 2.0])
def objective(request, wdbc):
    X, y = wdbc
    sample = Sample(X, 2.0 * y - 1, np.full(569, 1 / 569), 569, 7.0)
    result = SupportObjective(sample, request.param, np.array([21, 23, 27]))
    return result, result.start(np.array([-1.0, -3, -2]))


def test_the_gradient_matches_finite_differences(objective):
    f, start = objective
    point = f._encode(start) + 0.1
    numeric = optimize.approx_fprime(point, lambda p: f._value(p)[0], 1e-7)
    np.testing.assert_allclose(f._value(point)[1], numeric, atol=1e-5)


def test_the_search_estimates_the_exact_bound_closely(objective, wdbc):
    f, start = objective
    best = f.minimise(start, fixed_centre=False, tol=1e-7)
    model = best.model(np.zeros(30), rescale=True)
    P, Q = model.prior.distribution(), model.posterior.distribution()
    exact = gb.kl_inverse(gb.gibbs_error(*wdbc, Q).value, (gb.kl(Q, P).value + 7) / 569)
    assert best.estimate == pytest.approx(exact, rel=0.02) and best.estimate < start.estimate


@pytest.mark.parametrize("q", [1.0, 2.0])
def test_the_floor_under_a_dense_q_is_that_of_the_nearest_gaussian(q):
    prior = stats.gennorm(q)

    def kl(sd):
        return -stats.norm(0, sd).entropy() - stats.norm(0, sd).expect(prior.logpdf, lb=-20, ub=20)

    least = optimize.minimize_scalar(kl, bounds=(0.3, 2)).fun
    sample = Sample(np.eye(2), np.ones(2), np.full(2, 0.5), 100, 7.0)
    floor = gb.kl_inverse(0, (50 * least + 7) / 100)
    assert least_estimate(sample, q, 50) == pytest.approx(floor, rel=1e-5)


def test_searching_a_sample_of_rows_costs_little(wdbc, monkeypatch):
    options = {"method": "tight", "standardize": False, "prior_q": 0.25}
    whole = gb.certify(*wdbc, **options)
    monkeypatch.setattr(tight, "SEARCH_ROWS", 250)
    assert gb.certify(*wdbc, **options).gibbs_bound < 1.05 * whole.gibbs_bound


def test_occam_matches_trying_every_small_scorecard(data):
    X, y = data[0][:, :2], data[1]
    c = gb.certify(X, y)
    signed = (np.where(y == "yes", 1, -1)[:, None] * c.transform(X))[c.rows]
    cards = np.array(list(itertools.product(range(0, 9), range(-8, 1), range(-8, 9))))
    errors = (signed @ cards.T <= 0).sum(axis=0)
    tails = 0.05 * np.exp([-sum(model_nats(card, True).values()) for card in cards])
    best = np.nanmin(stats.beta.isf(tails, errors + 1, len(signed) - errors))
    assert c.bound <= best + 1e-7
