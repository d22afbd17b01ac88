"""That a bound is a bound: by counting violations, and by the structure that counting misses."""

import itertools
import math

import coverage_study as coverage
import numpy as np
import pandas as pd
import pytest

import ggdbayes as gb
from ggdbayes._bounds.accounting import count_errors
from ggdbayes._bounds.integer_prior import model_nats


def test_bounds_cover_pure_noise_and_the_invalid_control_is_caught():
    slack = coverage.study([coverage.noise], 12, deltas=[0.5], scalings=[True], methods=["occam"])
    assert coverage.covers(slack["occam", True, 0.5]["noise"], 0.5)
    assert not coverage.covers(slack[coverage.CONTROL, True, 0.5]["noise"], 0.5)


@pytest.mark.parametrize("standardize", [False, True])
def test_every_method_covers_every_population(standardize):
    slack = coverage.study(coverage.POPULATIONS, 1, deltas=[0.05], scalings=[standardize])
    del slack[coverage.CONTROL, standardize, 0.05]
    assert len(slack) == 6
    for groups in slack.values():
        assert coverage.covers(np.concatenate(list(groups.values())), 0.05)


def test_holdout_covers_where_it_is_nearly_sharp():
    options = {"deltas": [0.5], "scalings": [True], "methods": ["holdout"]}
    slack = coverage.study([coverage.low_dimension], 30, **options)["holdout", True, 0.5]
    assert coverage.covers(slack["low_dimension"], 0.5)
    assert not coverage.covers(np.array(slack["low_dimension"]) - 0.04, 0.5)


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
    other = gb.certify(changed, y, standardize=standardize)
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
    assert count_errors(X, np.array([1, -1, 1, 1]), np.ones(3)) == 3


def test_rare_levels_spread_over_many_columns_come_from_the_rows_set_aside():
    notes = pd.DataFrame({f"c{j}": [None] * 60 for j in range(30)}, dtype=object)
    for j in range(30):
        notes.iloc[j, j] = "seen once"
    c = gb.certify(notes, np.arange(60) < 30)
    aside = np.setdiff1d(np.arange(30), c.rows)
    assert len(aside) and c.feature_names == tuple(f"c{j}=seen once" for j in aside)
    declared = gb.certify(notes.astype("category"), np.arange(60) < 30)
    assert len(declared.feature_names) == 30 and "look open-ended" in " ".join(declared.notes)
