"""The hold-out certificate of more than two classes."""

import json

import coverage_study as coverage
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import ggdbayes as gb

LABELS = np.array(["basal", "her2", "luminal"])


@pytest.fixture(scope="module")
def subtypes():
    """Two visits a patient, with a text column and gaps."""
    rng = np.random.default_rng(0)
    codes = np.repeat(rng.choice(3, 120, p=[0.3, 0.2, 0.5]), 2)
    values = rng.normal(size=(240, 5)) + 2 * np.eye(3, 5)[codes]
    X = pd.DataFrame(10 + 3 * values, columns=["a", "b", "c", "age", "noise"])
    X["site"] = np.where(rng.random(240) < 0.2 + 0.3 * codes, "left", "right")
    X.loc[rng.random(240) < 0.1, "a"] = np.nan
    return X.assign(patient=np.arange(240) // 2), LABELS[codes]


@pytest.fixture(scope="module")
def several(subtypes):
    return gb.certify(*subtypes, covariates=["age"], groups="patient")


def test_the_claims_are_binomial_tails_that_share_delta(several, subtypes):
    (X, y), c = subtypes, several
    wrong, labels = (c.predict(X) != y)[c.rows], y[c.rows]
    assert len(wrong) == X["patient"][c.rows].nunique() == 60 and wrong.mean() < 0.3
    assert stats.binom.cdf(wrong.sum(), 60, c.bound) == pytest.approx(0.05 / 2)
    for label in LABELS:
        own = wrong[labels == label]
        assert c.class_errors[label] == own.mean()
        assert stats.binom.cdf(own.sum(), len(own), c.class_bounds[label]) == pytest.approx(
            0.05 / 6
        )
    assert "age" in c.features and c.beats_guessing and c.positive is c.sensitivity is None


def test_the_scorecard_gives_the_predictions_by_hand(several, subtypes):
    X = subtypes[0].dropna()
    cells = X.assign(**{"(constant)": 1, "a (missing)": 0, "site=right": X["site"] == "right"})
    totals = {
        label: cells[card["feature"]].to_numpy(float) @ card["points"]
        for label, card in several.scorecard().groupby("class")
    }
    assert_array_equal(pd.DataFrame(totals).idxmax(axis=1), several.predict(X))


def test_the_held_out_rows_never_reach_the_model(several, subtypes):
    X, y = subtypes
    held = X["patient"].isin(X["patient"][several.rows])
    other = gb.certify(X, np.where(held, y[::-1], y), covariates=["age"], groups="patient")
    assert_array_equal(other.weights, several.weights)
    assert other.bound > several.bound + 0.2


def test_it_is_saved_whole_and_every_edit_is_caught(several, subtypes, tmp_path):
    X, y = subtypes
    several.save(path := tmp_path / "c.json")
    loaded, text = gb.load(path), path.read_text()
    assert loaded.to_dict() == several.to_dict()
    assert_array_equal(loaded.predict(X), several.predict(X))
    assert gb.verify(path, X, np.char.upper(y)).class_bounds == several.class_bounds
    assert "label differs" in gb.verify(path, X, np.where(y == "basal", y, y[::-1])).reason
    swapped = np.where(y == "her2", "luminal", np.where(y == "luminal", "her2", y))
    assert "label differs" in gb.verify(path, X, swapped).reason

    def edited(edit):
        edit(content := json.loads(text))
        path.write_text(json.dumps(content))
        return path

    for edit in (
        lambda c: c.update(bound=c["bound"] - 1e-4),
        lambda c: c["further_claims"][2].update(bound=0.1),
        lambda c: c["further_claims"][1]["delta_shares"].update({"binomial tail": 0.05}),
    ):
        assert not gb.verify(edited(edit), X, y)
        with pytest.raises(gb.InputError, match="edited"):
            gb.load(path)
    scaled = [1.01 * value for value in json.loads(text)["weights"]["values"]]
    checks = gb.verify(edited(lambda c: c["weights"].update(values=scaled)), X, y).checks
    assert not checks["the model follows from the rows set aside alone"]
    for edit in (
        lambda c: c["further_claims"].pop(),
        lambda c: c["classes"].reverse(),
        lambda c: c.update(method="occam"),
    ):
        with pytest.raises(gb.InputError, match="damaged"):
            gb.verify(edited(edit), X, y)


@pytest.mark.parametrize("held_out", [True, False])
def test_a_rare_class_may_fall_wholly_on_one_side(held_out):
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.array(["a", "b"] * 20)
    X[:, 0] += 5 * (y == "b")
    rows = gb.certify(X, y, method="holdout", lam=1).rows
    y[(rows if held_out else np.setdiff1d(np.arange(40), rows))[:3]] = "c"
    c = gb.certify(X, y)
    assert c.class_bounds["c"] == 1 and c.bound < 0.6 and gb.verify(c, X, y)
    assert not held_out or "c" not in c.predict(100 * np.vstack([X, -X]))


def test_a_model_with_no_features_and_tied_classes_counts_its_own_errors():
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
    rows = gb.certify(X, y, method="holdout", lam=1).rows
    y[rows] = y[np.setdiff1d(np.arange(60), rows)] = np.arange(30) % 3
    c = gb.certify(X, y, family="multinomial", max_features=0)
    assert c.empirical_error == np.mean(c.predict(X[rows]) != y[rows]) == 2 / 3
    assert not c.beats_guessing and gb.verify(c, X, y)


def test_the_claims_cover_together_and_unshared_ones_do_not():
    for (claim, rate), found in coverage.study_classes(50, lam=1).items():
        assert coverage.covers(found["subtypes"], rate) != claim.startswith("control"), claim


@pytest.mark.parametrize(
    ("y", "options", "cure"),
    [
        (LABELS[np.arange(30) % 3], {"method": "paper"}, "method='holdout'"),
        (LABELS[np.arange(30) % 3], {"method": "occam"}, "method='holdout'"),
        (LABELS[np.arange(30) % 3], {"max_class_error": {"her2": 0.1}}, "positive="),
        (LABELS[np.arange(30) % 3], {"model": np.ones(2), "method": "tight"}, "evaluate"),
        (np.arange(30) % 3, {}, "family="),
        (np.sqrt(np.arange(30)), {}, "conformal"),
        (pd.DataFrame({"time": np.arange(30) + 1, "event": np.arange(30) % 2}), {}, "concordance"),
    ],
)
def test_what_cannot_be_certified_names_what_to_use(y, options, cure):
    with pytest.raises(gb.InputError, match=cure):
        gb.certify(np.random.default_rng(0).normal(size=(30, 2)), y, **options)
