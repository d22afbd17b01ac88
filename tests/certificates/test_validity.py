"""That a bound is a bound: by counting violations, and by the structure that counting misses."""

import itertools
import math

import coverage_study as coverage
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import ggdbayes as gb
from ggdbayes._bounds.accounting import wrong_rows
from ggdbayes._bounds.integer_prior import model_nats


def test_bounds_cover_pure_noise_and_the_invalid_control_is_caught():
    slack = coverage.study([coverage.noise], 12, deltas=[0.5], scalings=[True], methods=["occam"])
    assert coverage.covers(slack["occam", True, 0.5]["noise"], 0.5)
    assert not coverage.covers(slack[coverage.CONTROL, True, 0.5]["noise"], 0.5)


@pytest.mark.parametrize("population", coverage.POPULATIONS)
def test_no_bound_that_pays_for_its_model_is_violated(population):
    """These are far from sharp even at δ = 0.5, so a single violation is a fault."""
    scaled = population is not coverage.noise
    options = {"deltas": [0.5], "scalings": [scaled], "methods": ["paper", "tight", "occam"]}
    slack = coverage.study([population], 1, **options)
    slack.pop((coverage.CONTROL, scaled, 0.5), None)
    assert len(slack) == 5
    for claim, found in slack.items():
        assert found[population.__name__][0] >= 0, claim


def test_holdout_fails_no_more_often_than_delta_on_any_population():
    """This bound is sharp. Among 200 sets, a failure rate of 0.35 is caught nine times in ten."""
    options = {"deltas": [0.2], "scalings": [True], "methods": ["holdout"], "lam": 1}
    slack = coverage.study(coverage.POPULATIONS, 40, **options)["holdout", True, 0.2]
    pooled = np.concatenate(list(slack.values()))
    assert all(coverage.covers(found, 0.2) for found in (pooled, *slack.values()))
    assert not coverage.covers(pooled - 0.03, 0.2)


def test_a_q_that_has_memorised_coin_tosses_gets_no_bound_below_a_half():
    """Its true risk is exactly a half, and only its KL keeps the bound from saying otherwise."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3000)), rng.choice([-1, 1], 300)
    centre, undercharged = np.linalg.pinv(X) @ y, []
    options = {"prior_q": 2, "delta": 0.5, "standardize": False, "fit_intercept": False}
    for margin_in_sds in (0.25, 0.5, 1, 2):
        Q = dist.Normal(centre, 1 / margin_in_sds / math.sqrt(3000))
        c = gb.certify(X, y, method="tight", Q=Q, **options)
        assert c.empirical_error < 0.41 and c.gibbs_bound >= 0.5
        undercharged.append(gb.pac_bayes_bound(c.empirical_error, c.kl / 4, 300, delta=0.5))
    assert min(undercharged) < 0.5


def test_the_bounds_rows_do_not_move_the_preprocessing_or_the_grid(certificate, data):
    X, y = data[0].copy(), data[1].copy()
    X[certificate.rows] = X[certificate.rows] * 3 + 10
    y[certificate.rows] = np.roll(y[certificate.rows], 1)
    other = gb.certify(X, y, method=certificate.method)
    assert np.array_equal(other.transform(X), certificate.transform(X))
    assert np.array_equal(other.rows, certificate.rows) and other.prior_q == certificate.prior_q
    assert np.array_equal(other.weights, certificate.weights) == (other.method == "holdout")


def test_the_rows_set_aside_do_move_the_preprocessing(data):
    X, c = data[0].copy(), gb.certify(*data)
    X[np.setdiff1d(np.arange(150), c.rows)] *= 2
    assert not np.allclose(gb.certify(X, data[1]).transform(X), c.transform(X))


@pytest.mark.parametrize("standardize", [False, True])
def test_the_bounds_rows_do_not_move_imputed_values_or_open_ended_levels(clinic, standardize):
    X, y = clinic
    c, changed = gb.certify(X, y, standardize=standardize), X.copy()
    changed.loc[c.rows, "dose"] += 50
    changed.loc[c.rows, "town"] = [f"new{row}" for row in c.rows]
    other = gb.certify(changed, y, standardize=standardize, keep="town")
    assert len(c.rows) < len(y) and other.feature_names == c.feature_names
    assert np.array_equal(other.transform(X), c.transform(X))


@pytest.mark.parametrize(("fit_intercept", "features", "reach"), [(True, 2, 8), (False, 3, 8)])
def test_occams_prior_sums_to_at_most_one(fit_intercept, features, reach):
    models = itertools.product(range(-reach, reach + 1), repeat=features + fit_intercept)
    total = sum(math.exp(-sum(model_nats(np.array(w), fit_intercept).values())) for w in models)
    sizes_allowed = 1 / 16 + 15 / 16 * features / (features + 1)
    # The lower limit shows that the enumeration reaches most of the mass.
    assert 0.75 * sizes_allowed < total <= sizes_allowed


def test_a_score_of_zero_or_within_rounding_of_it_is_an_error():
    X = np.array([[1, 1, -2], [1, 1, -2], [0.1, 0.2, -0.3], [1, 1, -1]])
    assert wrong_rows(X, np.array([1, 0, 1, 1]), np.ones(3)).tolist() == [True, True, True, False]
    several = np.array([[-1.0, -1, 0], [0, 0, 0], [1, 1, 1]])
    assert wrong_rows(X, np.array([2, 1, 2, 2]), several).tolist() == [True, True, True, False]


def test_rare_levels_spread_over_many_columns_come_from_the_rows_set_aside():
    notes = pd.DataFrame({f"c{j}": [None] * 60 for j in range(30)}, dtype=object)
    for j in range(30):
        notes.iloc[j, j] = "seen once"
    c = gb.certify(notes, np.arange(60) < 30)
    aside = np.setdiff1d(np.arange(30), c.rows)
    assert len(aside) and c.feature_names == tuple(f"c{j}=seen once" for j in aside)
    declared = gb.certify(notes.astype("category"), np.arange(60) < 30)
    assert len(declared.feature_names) == 30 and "look open-ended" in " ".join(declared.notes)
