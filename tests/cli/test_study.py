"""A study on the command line: repeated patients, a covariate, and a class of interest."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ggdbayes as gb


@pytest.fixture
def study(tmp_path):
    """Each of 60 patients three times, with small noise."""
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 3)
    centres = rng.normal(size=(60, 4))
    ill = 3 * centres[:, 0] + centres[:, 3] > rng.logistic(size=60)
    values = centres[patients] + 0.05 * rng.normal(size=(180, 4))
    frame = pd.DataFrame(values.round(3), columns=["g1", "g2", "g3", "age"])
    frame.insert(0, "patient_id", [f"p{i}" for i in patients])
    frame["status"] = np.where(ill[patients], "cancer", "normal")
    frame.to_csv(tmp_path / "study.csv", index=False)
    return tmp_path / "study.csv", "--target", "status", "--positive", "cancer"


def test_repeated_patients_count_once_unless_that_is_turned_off(run, study, tmp_path):
    status, out, _ = run("certify", *study, "--groups", "none", "--no-holdout", "--json")
    assert status == 0 and json.loads(out)["n_groups"] is None
    status, grouped, _ = run("certify", *study, "--covariates", "age", "--json", "--out", tmp_path)
    assert status == 0 and json.loads(grouped)["n_groups"] == 60
    assert json.loads(grouped)["bound"] > 1.3 * json.loads(out)["bound"]
    assert json.loads(grouped)["holdout"]["training_rows"] == 30
    status, out, _ = run("verify", tmp_path / "certificate.json", study[0])
    assert status == 0 and "60 groups" in " ".join(out.split())
    assert len(run("predict", tmp_path / "certificate.json", study[0])[1].splitlines()) == 181


def test_verify_finds_the_groups_of_a_certificate_that_was_made_in_python(run, study, tmp_path):
    frame = pd.read_csv(study[0])
    y = frame.pop("status")
    gb.certify(frame, y, groups="patient_id", covariates=["age"]).save(tmp_path / "c.json")
    assert run("verify", tmp_path / "c.json", study[0], "--target", "status")[0] == 0


def test_analyze_passes_the_study_to_each_stage(run, study):
    words = "analyze", *study, "--lam", 1, "--stages", "evaluation,certificates"
    flags = "--covariates age --max-class-error cancer=0.4 --level 0.9 --json"
    result = json.loads(run(*words, *flags.split())[1])
    assert result["selection"] is None and "patient_id" in result["notes"][0]
    assert result["evaluation"]["n_groups"] == 60 and "age" in result["map"]["features"]
    assert result["evaluation"]["level"] == 0.9
    assert result["guarantee"]["class_bounds"]["cancer"] <= 0.4
    for name, certificate in result["certificates"].items():
        assert (certificate["n_groups"], certificate["covariates"]) == (60, ["age"])
        assert bool(certificate["class_bounds"]) == (name in ("occam", "holdout"))
        assert certificate["class_bounds"].get("cancer", 0) <= 0.4


def test_evaluate_gives_what_python_does(run, study):
    flags = "--groups patient_id --covariates age --model map --cv 2 --q 1 --seed 3 --json"
    printed = json.loads(run("evaluate", *study, *flags.split())[1])
    frame, roles = pd.read_csv(study[0]), {"groups": "patient_id", "covariates": "age"}
    y = frame.pop("status")
    result = gb.evaluate(frame, y, model="map", positive="cancer", cv=2, q=1, seed=3, **roles)
    assert_allclose(printed["probabilities"], result.probabilities)
    assert printed["positive"] == "cancer" and printed["kept"]["g1"] == 1
