"""Certificates and selections saved by release 0.2.0 open whole, predict the same and verify."""

import numpy as np
import pytest

import ggdbayes as gb

from .common import DATA, SAVED, expected, run

RECORDED = expected("0.2.0")
CERTIFICATES = [name for name in RECORDED if name.endswith(".json")]
SELECTIONS = [name for name in RECORDED if name.endswith(".nc")]

# The chains behind table.nc failed their checks, which loading it may say.
pytestmark = pytest.mark.filterwarnings("ignore::ggdbayes.ConvergenceWarning")


@pytest.fixture(params=["as released", "saved again"])
def path(request, name, tmp_path):
    """The release's file, and what loading and saving it gives."""
    released = SAVED / "0.2.0" / name
    if request.param == "as released":
        return released
    gb.load(released).save(tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize("name", RECORDED)
def test_a_saved_model_predicts_as_it_did(name, path):
    recorded = RECORDED[name]["predict"]
    found = run("predict", path, DATA / RECORDED[name]["new"], "--json").json()
    assert (found["ids"], found["predictions"]) == (recorded["ids"], recorded["predictions"])
    numeric = [key for key, values in recorded.items() if np.asarray(values).dtype.kind == "f"]
    assert "scores" in numeric
    for key in numeric:
        np.testing.assert_allclose(found[key], recorded[key], rtol=0, atol=1e-9, err_msg=key)


@pytest.mark.parametrize("name", CERTIFICATES)
def test_a_saved_certificate_keeps_its_claim_and_verifies(name, path):
    recorded, certificate = RECORDED[name], gb.load(path)
    assert certificate.bound == recorded["bound"]
    assert list(certificate.features) == recorded["features"]
    result = run("verify", path, DATA / recorded["data"], "--json").json()
    assert result["ok"] is True
    assert result["bound"] == pytest.approx(recorded["bound"], abs=1e-5)


@pytest.mark.parametrize("name", SELECTIONS)
def test_a_saved_selection_keeps_its_findings(name, path):
    recorded, selection = RECORDED[name], gb.load(path)
    assert list(selection.features) == recorded["features"]
    assert list(selection.signature().features) == recorded["signature"]
    assert selection.reliable == recorded["reliable"]
    assert selection.sets == recorded["sets"]
    names = list(recorded["probabilities"])
    np.testing.assert_allclose(
        selection.table.loc[names, "probability"], list(recorded["probabilities"].values()), 0, 1e-9
    )
