"""`select` with its sampler. All data have one shape, so that it compiles once."""

import numpy as np
import pandas as pd
import pytest

import ggdbayes as gb
from ggdbayes._model import padded_draws
from ggdbayes._sampler.arviz_adapter import mcse_mean
from ggdbayes._study.selection import api

# These runs are too short to pass the checks, but their findings are far from any threshold.
pytestmark = pytest.mark.filterwarnings("ignore::ggdbayes.ConvergenceWarning")
ROWS, GENES = 100, 20
LONG = {"chains": 2, "draws": 200, "thin": 2, "progress": False}
SHORT = {"chains": 2, "draws": 8, "progress": False}


@pytest.fixture(scope="module")
def cohort():
    """Age, g0 and g2 decide the label. g1 tracks age, g3 is a copy of g2, and height is noise."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROWS, GENES)), columns=[f"g{j}" for j in range(GENES)])
    age, height = rng.normal(size=(2, ROWS))
    X["g1"], X["g3"] = age + 0.7 * X["g1"], X["g2"]
    y = np.where(2 * (1.5 * age + X["g0"] - X["g2"]) > rng.logistic(size=ROWS), "ill", "well")
    return X.assign(age=60 + 10 * age), X.assign(height=170 + 10 * height), y


@pytest.fixture(scope="module")
def given_age(cohort):
    return gb.select(cohort[0], cohort[2], covariates=["age"], positive="ill", **LONG)


def test_a_gene_that_only_tracks_age_is_selected_only_while_age_is_left_out(cohort, given_age):
    assert given_age.features == ["g0"]
    assert given_age.table.loc["g1", "probability"] < 0.5
    assert given_age.covariates.loc["age", "lower"] > 0
    options = SHORT | {"draws": 50, "thin": 1}
    assert "g1" in gb.select(cohort[1], cohort[2], covariates=["height"], **options).features


def test_copies_share_their_probability_and_form_a_set(given_age):
    assert given_age.sets == [["g2", "g3"]]
    copies = given_age.table.loc[["g2", "g3"]]
    assert list(copies["favours"]) == ["well", "well"] and copies["probability"].nunique() == 1
    gaps = np.diff(np.sign(given_age.posterior.coef[..., 2:4]))[..., 0]  # In the raw draws too.
    assert abs(gaps.mean()) < 4 * mcse_mean(gaps) < 0.5


def test_a_failed_run_goes_on_for_longer_and_then_warns(cohort, monkeypatch):
    for name, value in {"WARMUP": 2, "DRAWS": SHORT["draws"], "MOST_DOUBLINGS": 1}.items():
        monkeypatch.setattr(api, name, value)
    with pytest.warns(gb.ConvergenceWarning, match="sample for longer"):
        result = gb.select(cohort[0], cohort[2], covariates=["age"], **SHORT)
    with pytest.warns(gb.ConvergenceWarning):
        first = gb.select(cohort[0], cohort[2], covariates=["age"], thin=3, **SHORT).posterior
    assert (first.thin, result.posterior.thin) == (3, 6) and not result.reliable
    assert result.posterior.coef.shape == first.coef.shape
    np.testing.assert_array_equal(result.posterior.coef[:, :4], first.coef[:, 4:])


def test_a_repeated_identifier_is_warned_of_and_expected_features_narrows_q(cohort, monkeypatch):
    monkeypatch.setattr(api, "WARMUP", 2)
    X = cohort[0].drop(columns="g19").assign(patient_id=np.arange(ROWS) // 3)
    with pytest.warns(gb.InputWarning, match="groups='patient_id'"):
        result = gb.select(X, cohort[2], covariates=["age"], expected_features=20, thin=1, **SHORT)
    assert "patient_id" in result.headline and "expected_features=20" in result.headline
    assert result.posterior.q.min() > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1}, "threshold"),
        ({"chains": 1}, "chains"),
        ({"draws": 0}, "draws"),
        ({"expected_features": 500}, "expected_features"),
        ({"covariates": ["weight"]}, "not one column"),
        ({"covariates": range(GENES + 1)}, "covariate"),
        ({"positive": "sick"}, "positive"),
    ],
)
def test_bad_input_is_refused_before_sampling(cohort, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.select(cohort[0], cohort[2], **options)


@pytest.mark.parametrize("most_filled", [0, 10**9])
def test_empty_columns_change_nothing_and_are_saved(cohort, monkeypatch, tmp_path, most_filled):
    monkeypatch.setattr(padded_draws, "MOST_FILLED", most_filled)
    X, _, y = cohort
    wider = pd.concat([pd.DataFrame({"none": 0.0, "same": 7.0}, X.index), X], axis=1)
    plain, found = (gb.select(part, y, covariates=["age"], **SHORT) for part in (X, wider))
    found.save(tmp_path / "selection.nc")
    for result in (found, gb.load(tmp_path / "selection.nc")):
        pd.testing.assert_frame_equal(result.table.drop(["none", "same"]), plain.table)
        pd.testing.assert_frame_equal(result.covariates, plain.covariates)
        assert not result.table.loc[["none", "same"], ["probability", "upper"]].any(axis=None)
        assert result.sets == plain.sets and "2 empty or constant columns" in result.answer
        assert result.signature(3).features == plain.signature(3).features
        np.testing.assert_allclose(result.predict_proba(wider + 1), plain.predict_proba(X + 1))
