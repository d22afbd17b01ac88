"""Certificates with covariates and groups."""

import itertools
import json
import math

import coverage_study as coverage
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import ggdbayes as gb
from ggdbayes._bounds.integer_prior import model_nats
from ggdbayes._bounds.methods import METHODS
from ggdbayes._data.design import check_design
from ggdbayes._model.certified import Settings

QUICK = {"occam": {}, "holdout": {}, "paper": {"prior_q": 0.25}, "tight": {"prior_q": 0.25}}


@pytest.fixture(scope="module")
def visits():
    """Eighty patients with one to three rows each, in mixed order. Age does not matter."""
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(80), 1 + np.arange(80) % 3))
    genes = rng.normal(size=(80, 12))
    y = np.where(genes[:, 0] + rng.normal(0, 0.3, 80) > 0, "ill", "fine")[ids]
    X = pd.DataFrame(genes[ids] + rng.normal(0, 0.1, (len(ids), 12))).add_prefix("g")
    age, sex = rng.normal(50, 9, 80)[ids], rng.choice(["f", "m"], 80)[ids]
    return X.assign(age=age, sex=sex, patient=ids), y


@pytest.fixture(scope="module", params=list(QUICK))
def studied(request, visits):
    options = {"groups": "patient", "covariates": ["age", "sex"], "max_features": 1}
    return gb.certify(*visits, method=request.param, **options, **QUICK[request.param])


def test_covariates_are_in_every_model_and_outside_max_features(studied):
    assert {"age", "g0"} == set(studied.features) - {"sex=f", "sex=m"} != set(studied.features)


def test_a_group_enters_the_bound_once_and_then_teaches_no_preprocessing(studied, visits):
    X, y = visits
    counted = X["patient"].to_numpy()[studied.rows]
    assert len(set(counted)) == len(counted) == (40 if studied.method == "holdout" else 75)
    aside = X[~X["patient"].isin(counted)]
    assert studied.to_frame().set_index("feature")["centre"]["age"] == pytest.approx(
        aside["age"].mean()
    )
    share = pd.Series(y == "ill").groupby(X["patient"]).mean().mean()
    assert studied.majority_error == pytest.approx(min(share, 1 - share))
    assert "a random row of a new group" in studied.statement


def test_groups_and_covariates_are_saved_and_verified(studied, visits, tmp_path):
    X, y = visits
    studied.save(path := tmp_path / "c.json")
    c = gb.Certificate.load(path)
    assert (c.groups, c.n_groups, c.covariates) == ("patient", 80, ("age", "sex"))
    result = gb.verify(c, X, y)
    assert result.bound == studied.bound and result and "Warning" not in str(result)
    moved = X["patient"].to_numpy().copy()
    moved[np.flatnonzero(moved == 2)[0]] = 1
    assert gb.verify(c, X, y, groups=moved).reason == "Some row is in another group."
    with pytest.raises(gb.InputError, match=r"'patient'.*groups="):
        gb.verify(c, X.drop(columns="patient"), y)
    content = json.loads(path.read_text())
    content["settings"]["covariates"].append("g0")
    path.write_text(json.dumps(content))
    assert not gb.verify(path, X, y)


def test_a_holdout_model_sees_no_row_of_a_group_in_the_bound(visits):
    X, y = visits
    c = gb.certify(X, y, method="holdout", groups="patient")
    held = X["patient"].isin(X["patient"].iloc[c.rows])
    changed = X.assign(g0=np.where(held, 7, X["g0"]))
    other = gb.certify(changed, np.where(held, "ill", y), method="holdout", groups="patient")
    assert np.array_equal(other.weights, c.weights)


def test_the_identifiers_type_and_order_do_not_matter(visits):
    X, y = visits[0].drop(columns="patient"), visits[1]
    ids = visits[0]["patient"].to_numpy()
    c = gb.certify(X, y, method="holdout", groups=ids)
    for other in (ids.astype(str), -ids / 2):
        same = gb.certify(X, y, method="holdout", groups=other)
        assert np.array_equal(same.rows, c.rows) and np.array_equal(same.weights, c.weights)
        assert gb.verify(c, X, y, groups=other)
    assert c.groups is None
    ungrouped = gb.certify(X, y, groups=False)
    assert "every row as independent" in gb.verify(ungrouped, X, y, groups=ids).reason


def test_each_row_of_a_group_is_equally_likely_to_stand_for_it():
    groups = np.arange(3000) // 3
    design = check_design(np.ones((3000, 1)), groups % 2, standardize=False, groups=groups)
    settings = Settings("holdout", 0.05, 0, False, True, (), None)
    places = METHODS["holdout"].split(design, settings).rows % 3
    assert stats.chisquare(np.bincount(places)).pvalue > 1e-3


def test_a_level_that_fills_one_group_is_rare():
    groups = np.arange(120) // 3
    X = pd.DataFrame({"town": [f"t{group}" for group in groups], "dose": np.sin(np.arange(120))})
    c = gb.certify(X, groups % 2, groups=groups)
    assert len(c.feature_names) == 6 and gb.verify(c, X, groups % 2, groups=groups)
    assert not {f"town=t{group}" for group in groups[c.rows]} & set(c.feature_names)


def test_grouped_bounds_cover_and_ignoring_the_groups_is_caught():
    slack = coverage.study_options(
        [coverage.visits], 12, variants={"holdout": {"method": "holdout", "lam": 0.3}}
    )
    assert coverage.covers(slack["holdout: bound", 0.5]["visits"], 0.5)
    assert not coverage.covers(slack["control: groups ignored", 0.5]["visits"], 0.5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_occams_prior_with_a_covariate_sums_to_at_most_one(fit_intercept):
    models = itertools.product(range(-9, 10), repeat=2 + fit_intercept)
    total = sum(
        math.exp(-sum(model_nats(np.array(w), fit_intercept, [0]).values())) for w in models
    )
    sizes_allowed = 1 / 16 + 15 / 32
    assert 0.75 * sizes_allowed < total <= sizes_allowed


@pytest.mark.parametrize("method", ["occam", "paper", "tight"])
def test_a_covariate_does_not_pay_for_being_chosen_among_many(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 1000))
    y = X[:, 0] + rng.normal(0, 0.3, 80) > 0
    options = {"method": method, "max_features": 1, "standardize": False, **QUICK[method]}
    chosen, kept = (gb.certify(X, y, covariates=c, **options) for c in (None, [0]))
    assert sum(kept.nats.values()) < sum(chosen.nats.values()) - 2
    assert (kept.gibbs_bound or kept.bound) < (chosen.gibbs_bound or chosen.bound)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_covariate_that_separates_only_the_training_part_gets_a_finite_weight(storage):
    X = np.random.default_rng(0).normal(size=(30, 5))
    y = X[:, 0] > 0
    y[gb.certify(X, y, method="holdout", lam=1).rows[:4]] ^= True
    c = gb.certify(storage(X), y, method="holdout", covariates=[0])
    assert 0 < c.weights[0] < 30 and gb.verify(c, storage(X), y)


@pytest.mark.parametrize("method", ["occam", "holdout"])
def test_two_groups_are_enough_to_run(method):
    X, y, groups = np.arange(8.0)[:, None], np.arange(8) % 2, np.arange(8) // 4
    c = gb.certify(X, y, method=method, groups=groups, per_class=True)
    assert len(c.rows) == 1 and c.bound > 0.9 and gb.verify(c, X, y, groups=groups)
