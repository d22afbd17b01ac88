"""Format version 1 files open, verify and predict as they did."""

import csv
import io
import json

import numpy as np
import pytest

import ggdbayes as gb

from .common import FILES, METHODS, SAVED, TABLE, expected, labelled, new_rows, run

RECORDED = expected("certificates")
TABLES = [f"table-{method}" for method in METHODS]
# The release's reader refuses the genotypes AA, Aa and aa, so "frame" is for Python alone.
ON_THE_COMMAND_LINE = [*TABLES, "array", "sparse"]


def stored(name):
    return json.loads((SAVED / f"{name}.json").read_text(encoding="utf-8"))


def assert_same(predictions, scores, recorded):
    np.testing.assert_allclose(scores, recorded["scores"], rtol=0, atol=1e-9)
    assert list(predictions) == recorded["predictions"]


@pytest.fixture(params=["as released", "saved again"])
def path(request, name, tmp_path):
    """The release's file, and what loading and saving it gives."""
    released = SAVED / f"{name}.json"
    if request.param == "as released":
        return released
    gb.Certificate.load(released).save(tmp_path / "again.json")
    return tmp_path / "again.json"


@pytest.mark.parametrize("name", FILES)
def test_a_saved_certificate_loads_with_its_claim(name, path):
    c, file = gb.Certificate.load(path), stored(name)
    assert file["format_version"] == 1
    claim = ("bound", "gibbs_bound", "empirical_error", "majority_error", "nats", "delta_shares")
    settings = ("method", "delta", "seed", "standardize", "fit_intercept", "n_rows", "data_hash")
    for key in (*claim, *settings):
        assert getattr(c, key) == file[key], key
    assert c.classes.tolist() == file["classes"]
    assert c.rows.tolist() == file["rows"]
    assert list(c.features) == RECORDED[name]["features"]
    assert c.statement.split()[0] in str(c)


@pytest.mark.parametrize("name", FILES)
def test_a_saved_certificate_verifies_in_python(name, path):
    result = gb.verify(path, *labelled(name))
    assert result.ok, result
    assert result.bound == pytest.approx(stored(name)["bound"], abs=1e-5)


@pytest.mark.parametrize("name", ON_THE_COMMAND_LINE)
def test_a_saved_certificate_verifies_on_the_command_line(name, path):
    flags = ["--target", "-1"] if name == "array" else []  # The others remember their options.
    result = run("verify", path, FILES[name][0], *flags, "--json").json()
    assert result["ok"] is True
    assert result["bound"] == pytest.approx(stored(name)["bound"], abs=1e-5)


@pytest.mark.parametrize("name", FILES)
def test_a_saved_certificate_gives_the_recorded_scores_in_python(name, path):
    c, rows = gb.Certificate.load(path), {"old": labelled(name)[0]}
    if name in ("frame", "array"):
        rows["new"] = new_rows(name)
    for which, X in rows.items():
        assert_same(c.predict(X), c.decision_function(X), RECORDED[name][which])
        assert_same(c.predict(X), c.transform(X) @ c.weights, RECORDED[name][which])


@pytest.mark.parametrize("name", ON_THE_COMMAND_LINE)
def test_a_saved_certificate_gives_the_recorded_scores_on_the_command_line(name, path):
    for which, file in zip(("old", "new"), FILES[name], strict=True):
        result = run("predict", path, file, "--json").json()
        assert_same(result["predictions"], result["scores"], RECORDED[name][which])


@pytest.mark.parametrize("name", ["table-occam", "sparse"])
def test_predict_prints_identifiers_predictions_and_scores_as_csv(name):
    recorded = RECORDED[name]["new"]
    _, *rows = csv.reader(io.StringIO(run("predict", SAVED / f"{name}.json", FILES[name][1]).out))
    assert [row[0] for row in rows] == list(map(str, recorded["ids"]))
    assert [row[1] for row in rows] == list(map(str, recorded["predictions"]))
    assert [float(row[2]) for row in rows] == pytest.approx(recorded["scores"], abs=1e-9)


@pytest.mark.parametrize("name", TABLES)
def test_the_saved_models_use_every_kind_of_column(name):
    used = {feature.split("=")[0] for feature in RECORDED[name]["features"]}
    assert used >= {"dose", "city", "ward", "smoker", "insured", "visit", "born"}


def test_version_1_merges_categorical_levels_that_differ_only_in_case():
    c = gb.Certificate.load(SAVED / "frame.json")
    X = new_rows("frame").iloc[[0] * 4].assign(genotype=["AA", "Aa", "aa", "DD"])
    scores = c.decision_function(X.astype({"genotype": "category"}))
    assert scores[0] == scores[1] == scores[2] != scores[3]


@pytest.mark.parametrize("name", FILES)
def test_a_saved_certificate_with_a_lowered_bound_is_rejected(name, tmp_path):
    file = stored(name)
    (tmp_path / "edited.json").write_text(json.dumps(file | {"bound": file["bound"] - 0.01}))
    assert not gb.verify(tmp_path / "edited.json", *labelled(name)).ok


@pytest.mark.parametrize(
    ("old", "new"), [(",London,", ",Glasgow,"), (",02,", ",01,"), (",2021-", ",2020-")]
)
def test_a_saved_certificate_is_rejected_when_one_cell_differs(old, new, tmp_path):
    edited = tmp_path / "edited.csv"
    edited.write_text(TABLE.read_text(encoding="utf-8").replace(old, new, 1), encoding="utf-8")
    assert run("verify", SAVED / "table-occam.json", edited).status == 1
