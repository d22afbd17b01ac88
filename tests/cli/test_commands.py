import csv
import errno
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ggdbayes as gb
from ggdbayes._base.spreadsheets import csv_text

HOSTILE = ["=1+1", "<b>x</b>", "$a_{$"]


@pytest.fixture
def table(tmp_path):
    """A user's file: identifiers, awkward names, text, a gap, and three classes in `kind`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 3)).round(3), columns=HOSTILE)
    score = frame.sum(axis=1)
    frame.insert(0, "id", [f"p{i}" for i in range(80)])
    frame["site"] = rng.choice(["arm", "leg"], 80)
    frame["kind"] = np.where(score > 0, "ill", rng.choice(["well", "young"], 80))
    frame.loc[5, "=1+1"] = np.nan
    frame.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv", "--target", "kind", "--positive", "ill"


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("method", ["occam", "tight", "paper", "holdout"])
def test_certify_then_verify_then_predict(run, table, tmp_path, method):
    status, out, err = run("certify", *table, "--method", method, "--json", "--out", tmp_path / "o")
    result, saved = json.loads(out), tmp_path / "o" / "certificate.json"
    assert status == 0 and "80 rows" in err and "'id'" in err
    assert (result["n_rows"], result["n_features"], result["classes"][1]) == (80, 5, "ill")
    assert (result["holdout"] is None) == (method == "holdout")

    status, out, _ = run("verify", saved, table[0], "--json")
    assert status == 0 and json.loads(out)["bound"] == result["bound"]

    frame = pd.read_csv(table[0])
    new = frame.drop(columns="kind").iloc[:, ::-1].replace({"site": {"arm": "ear"}})
    new.to_csv(tmp_path / "new.csv", index=False, sep=";")
    status, out, err = run("predict", saved, tmp_path / "new.csv")
    predicted = pd.read_csv(io.StringIO(out))
    assert status == 0 and "'ear'" in err and predicted["id"].equals(frame["id"])
    with pytest.warns(gb.InputWarning, match="'ear'"):
        assert predicted["prediction"].tolist() == gb.Certificate.load(saved).predict(new).tolist()
    assert ((predicted["prediction"] == "ill") == (frame["kind"] == "ill")).mean() > 0.7

    frame[:-1].to_csv(tmp_path / "other.csv", index=False)
    status, out, _ = run("verify", saved, tmp_path / "other.csv")
    assert status == 1 and "NOT verified" in out


def test_the_default_data_certify_and_verify(run, tmp_path):
    status, out, _ = run("certify", "--out", tmp_path)
    assert status == 0 and "integer scorecard" in out and "--method holdout certifies" in out
    status, out, _ = run("verify", tmp_path / "certificate.json")
    assert status == 0 and "No check can prove" in out


def test_a_libsvm_file_stays_whole_through_every_command(run, tmp_path):
    path, saved = tmp_path / "words", tmp_path / "certificate.json"
    path.write_text("".join(f"{'+1 1:1' if i % 2 else '-1 2:1'} {3 + i}:1\n" for i in range(40)))
    assert json.loads(run("certify", path, "--json", "--out", tmp_path)[1])["classes"] == [-1, 1]
    assert run("verify", saved, path)[0] == 0
    assert json.loads(run("predict", saved, path, "--json")[1])["predictions"] == [-1, 1] * 20


def test_new_libsvm_rows_keep_the_index_base_that_was_certified(run, tmp_path):
    (tmp_path / "old").write_text("1 0:1 2:1\n" + "1 2:1\n-1 1:1\n" * 20)
    (tmp_path / "new").write_text("0 2:1\n0 1:1\n")
    run("certify", tmp_path / "old", "--out", tmp_path)
    out = run("predict", tmp_path / "certificate.json", tmp_path / "new", "--json")[1]
    assert json.loads(out)["predictions"] == [1, -1]


@pytest.mark.arviz
def test_analyze_saves_everything_and_keeps_names_as_text(run, table, tmp_path):
    import arviz as az

    out_dir = tmp_path / "<i>out"
    flags = "--lam", 1, "--draws", 200, "--covariates", "site", "--json", "--out", out_dir
    status, out, _ = run("analyze", *table, *flags)
    assert status == 0 and json.loads(out) == json.loads((out_dir / "analysis.json").read_text())
    draws = az.from_netcdf(out_dir / "posterior.nc").posterior["coef"]
    assert draws.shape == (4, 200, 5) and list(draws["feature"].values[:3]) == HOSTILE
    assert (out_dir / "checks.png").read_bytes().startswith(b"\x89PNG")
    assert "\n'=1+1," in (out_dir / "weights.csv").read_text()
    page = (out_dir / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "--draws 200" in page and "Seed 0" in page
    assert not any(tag in page for tag in ("<b>", "<i>", "<script", "http"))
    assert page.index("What was read?") < page.index("<img") < page.index("Diagnostics")
    assert run("verify", out_dir / "certificate-paper.json", table[0])[0] == 0
    assert page.count("<img") == 11 and "site=leg (covariate)" in page and "against arm" in page
    assert "\n'=1+1," in (out_dir / "odds-ratios.csv").read_text()
    assert "\n'=1+1," in (out_dir / "selection.csv").read_text()
    errors = pd.read_csv(out_dir / "out-of-fold.csv").eval("label != prediction")
    assert errors.mean() == json.loads(out)["evaluation"]["table"]["error"]["value"]

    # These have the same shapes as the analysis, so they share its compiled sampler.
    flags = "--draws", 100, "--covariates", "site", "--json", "--out", tmp_path / "s"
    assert json.loads(run("select", *table, *flags)[1]) == json.loads(out)["selection"]
    frame, saved = pd.read_csv(table[0]), tmp_path / "s" / "selection.nc"
    status, out, err = run("predict", saved, table[0])
    predicted, model = pd.read_csv(io.StringIO(out)), gb.load(out_dir / "selection.nc")
    assert status == 0 and "Probabilities are of 'ill'" in err
    column = sorted(model.classes).index("ill")
    np.testing.assert_allclose(predicted["probability"], model.predict_proba(frame)[:, column])
    np.testing.assert_allclose(predicted[["lower", "upper"]], model.predict_interval(frame))
    assert ((predicted["probability"] > 0.5) == (frame["kind"] == "ill")).mean() > 0.9
    status, _, err = run("verify", saved, table[0])
    assert status == 2 and "no bound to verify" in err

    status, out, err = run("analyze", *table, "--lam", 1, "--stages", "map", "--out", out_dir)
    page = (out_dir / "report.html").read_text(encoding="utf-8")
    assert status == 0 and "<img" not in page and "Left out, as asked: selection" in page
    assert "not from this one: certificate-holdout.json" in err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("analyze nowhere.csv", "nowhere.csv"),
        ("analyze data.csv --target outcome", "outcome"),
        ("analyze data.csv --target kind", "--positive"),
        ("analyze --q 1.5", "q must"),
        ("analyze --delta 2", "delta must"),
        ("analyze --lam nan", "lam must"),
        ("analyze --draws 0", "draws must"),
        ("analyze --seed x", "--seed"),
        ("analyze --drop id", "needs a DATA"),
        ("analyze --stages map,bounds", "stages must be"),
        ("select --threshold 2", "threshold must"),
        ("evaluate --model forest", "--model"),
        ("certify --max-class-error 0.1", "cancer=0.1"),
        ("certify --max-class-error a=0.1 --max-class-error b=0.1", "give it once"),
        ("certify --method tight --per-class", "occam"),
        ("certify --method best", "--method"),
        ("certify --method paper --prior-q 0.5,2", "prior_q"),
        ("certify --max-features -1", "max_features"),
        ("certify --out data.csv", "is a file"),
        ("predict data.csv data.csv", "not a certificate"),
        ("verify nowhere.json data.csv", "nowhere.json"),
        ("", "COMMAND"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(run, table, monkeypatch, words, cause):
    monkeypatch.chdir(table[0].parent)
    status, out, err = run(*words.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


def test_out_replaces_only_its_own_unedited_files(run, table, tmp_path):
    folder = tmp_path / "o"
    for seed in (0, 1):
        assert run("certify", *table, "--no-holdout", "--seed", seed, "--out", folder)[0] == 0
        assert gb.Certificate.load(folder / "certificate.json").seed == seed
    (folder / "certificate.json").write_text("mine")
    before = files(folder)
    status, _, err = run("certify", *table, "--out", folder)
    assert status == 2 and "did not write" in err and files(folder) == before


@pytest.mark.parametrize(
    ("failure", "expected"),
    [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left on device"), 1)],
)
def test_a_failed_save_leaves_earlier_results_whole(
    run, table, tmp_path, monkeypatch, failure, expected
):
    words = "certify", *table, "--no-holdout", "--out", tmp_path / "o"
    run(*words)
    before = files(tmp_path / "o")

    def half_write(path, text, **_):
        path.write_bytes(text[:20].encode())
        raise failure

    monkeypatch.setattr("pathlib.Path.write_text", half_write)
    assert run(*words, "--seed", 1)[0] == expected
    assert files(tmp_path / "o") == before


def test_csv_cells_cannot_run_as_formulas_but_numbers_are_left_alone():
    cells = ["=1+1", " @sum(1)", "-2+3", "-1", "+1.5e3", "a,b", -2.0]
    (read,) = csv.reader(io.StringIO(csv_text(cells, [])))
    assert read == ["'=1+1", "' @sum(1)", "'-2+3", "-1", "+1.5e3", "a,b", "-2.0"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ggdbayes", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "certify" in done.stdout and "argparse" in done.stderr and "numpy" not in done.stderr
