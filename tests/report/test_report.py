"""The stages, the summary and the exported files, on analyses that sample nothing."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ggdbayes as gb
from ggdbayes._app.report import export, parts

HOSTILE = ["=1+1", "<script>$a_{$"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 2)), columns=HOSTILE)
    return X, np.where(6 * X.sum(axis=1) > rng.logistic(size=120), "<b>$ill", "well")


@pytest.fixture(scope="module")
def result(data):
    return gb.analyze(*data, lam=1, positive="<b>$ill", stages=["evaluation", "certificates"])


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_without_the_selection_the_map_fit_predicts_and_is_evaluated(result, data):
    assert [result.selection, result.posterior, result.checks] == [None] * 3
    assert np.array_equal(result.predict_proba(data[0]), result.map.predict_proba(data[0]))
    model = gb.LqLogisticRegression(q=0.5, lam=1)
    expected = gb.evaluate(*data, model=model, positive="<b>$ill", baselines=False).probabilities
    np.testing.assert_allclose(result.evaluation.probabilities, expected, atol=1e-6)


def test_a_lam_that_was_tuned_on_every_row_does_not_reach_the_folds(data):
    found = gb.analyze(*data, q=1, stages=["evaluation"]).evaluation
    expected = gb.evaluate(*data, q=1, model="map", baselines=False)
    np.testing.assert_allclose(found.probabilities, expected.probabilities)


def test_a_class_too_small_to_cross_validate_leaves_out_only_the_evaluation(data):
    result = gb.analyze(data[0], np.arange(120) < 2, lam=1, stages=["evaluation"])
    assert result.evaluation is None and "2 rows" in result.to_dict()["left_out"]["evaluation"]


def test_copied_rows_leave_out_the_guarantee_unless_it_was_shaped():
    X = np.random.default_rng(0).normal(size=(20, 8)).repeat(3, axis=0)
    result = gb.analyze(X, X[:, 0] > 0, lam=1, stages=["certificates"])
    assert result.guarantee is None and "groups" in result.to_dict()["left_out"]["certificates"]
    with pytest.raises(gb.InputError, match="groups"):
        gb.analyze(X, X[:, 0] > 0, lam=1, stages=["certificates"], per_class=True)


def test_a_class_s_target_needs_only_the_rows_that_the_guarantee_does(data):
    options = {"lam": 3, "stages": ["certificates"]}
    noise = np.random.default_rng(1).normal(size=(120, 200))  # Occam's bound pays for each.
    data = np.column_stack([data[0], noise]), data[1]
    result = gb.analyze(*data, max_class_error={"well": 0.17}, **options)
    assert result.guarantee.class_bounds["well"] <= 0.17 and "occam" not in result.certificates
    with pytest.raises(gb.InputError, match="needs at least"):
        gb.analyze(*data, max_class_error={"well": 0.01}, **options)


def test_text_gaps_and_a_blank_row_pass_through_the_certificates(data):
    rng = np.random.default_rng(1)
    X = data[0].assign(site=rng.choice(["a", "b", "c"], 120)).mask(rng.random((120, 3)) < 0.1)
    X.iloc[3] = np.nan
    result = gb.analyze(X, data[1], lam=1, stages=["certificates"])
    assert result.to_dict()["guarantee"]["agreement"] > 0.8
    assert all(gb.verify(c, X, data[1]) for c in (result.guarantee, result.certificates["paper"]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q": 2}, "q must"),
        ({"delta": 0}, "delta"),
        ({"stages": ["bounds"]}, "stages must be one of"),
        ({"stages": ["map"], "evidence": True}, "add posterior"),
        ({"stages": ["map"], "per_class": True}, "add certificates"),
    ],
)
def test_bad_input_is_refused(data, change, message):
    with pytest.raises(gb.InputError, match=message):
        gb.analyze(*data, **change)


def test_a_guarantee_that_is_no_better_than_guessing_is_not_offered_as_useful(result):
    useless = replace(result, guarantee=replace(result.guarantee, majority_error=0.01))
    for one, useful in ((result, True), (useless, False)):
        assert one.to_dict()["guarantee"]["useful"] == useful
        assert (result.guarantee.equation in " ".join(str(one).split())) == useful


def test_names_stay_text_in_a_notebook_and_on_the_page(result, tmp_path):
    result.to_html(tmp_path / "page.html", title="<i>Pilot")
    for text in (result._repr_html_(), (tmp_path / "page.html").read_text(encoding="utf-8")):
        assert "&lt;script&gt;" in text and not re.search("<script|<b>|<i>|https?:", text)
    assert [file.name for file in tmp_path.iterdir()] == ["page.html"]


def test_the_methods_cite_only_what_ran(result, data):
    bare = gb.analyze(*data, lam=2, stages=["map"]).methods
    every = ["Bayle", "Kabán", "Langford", "Maurer", "Nadeau"]
    for text, cited in ((bare, ["Kabán"]), (result.methods, every)):
        assert [line.split(",")[0] for line in text.splitlines()[2:]] == cited


def test_export_writes_tables_and_figures_in_which_names_stay_text(result, tmp_path):
    folder = tmp_path / "new" / "paper"
    paths = result.export(folder)
    files = {path.name: path for path in paths}
    assert sorted(folder.glob("[!.]*")) == paths
    assert files["roc.pdf"].read_bytes().startswith(b"%PDF")
    odds = pd.read_csv(files["odds-ratios.csv"])
    assert set(odds["feature"]) == {"'=1+1", HOSTILE[1]}
    assert list(odds["odds_ratio"]) == pytest.approx(list(result.odds_ratios()["odds_ratio"]))
    bounds = pd.read_csv(files["certificates.csv"])["bound"]
    assert bounds.tolist() == pytest.approx([c.bound for c in result.certificates.values()], 1e-12)
    assert r"\textless{}script\textgreater{}\$a\_\{\$ & " in files["odds-ratios.tex"].read_text()
    assert files["methods.txt"].read_text(encoding="utf-8") == result.methods
    with pytest.warns(gb.InputWarning, match="roc.pdf"):
        result.export(folder, figures=[])


@pytest.mark.parametrize("name", ["methods.tex", "odds-ratios.csv"])
@pytest.mark.parametrize("edited", [False, True])
def test_export_never_replaces_the_users_own_work(result, tmp_path, name, edited):
    if edited:
        result.export(tmp_path, figures=[])
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(gb.InputError, match=name):
        result.export(tmp_path, figures=[])
    assert contents(tmp_path) == before


def test_export_refuses_a_folder_that_holds_results_of_other_data(result, data, tmp_path):
    result.export(tmp_path, figures=[])
    other = gb.analyze(data[0][1:], data[1][1:], lam=1, stages=["map"])
    with pytest.raises(gb.InputError, match="other data"):
        other.export(tmp_path, figures=[])


def test_a_failure_leaves_earlier_files_as_they_were(result, tmp_path, monkeypatch):
    def full(*args, **options):
        raise OSError("No space left")

    result.export(tmp_path, figures=[])
    (tmp_path / "page.html").write_text("earlier")
    before = contents(tmp_path)
    for module in (export, parts):
        monkeypatch.setattr(module, "save_picture", full)
    for write, target in ((result.export, tmp_path), (result.to_html, tmp_path / "page.html")):
        with pytest.raises(OSError, match="No space"):
            write(target)
    assert contents(tmp_path) == before
    with pytest.raises(gb.InputError, match="figures must be one of"):
        result.export(tmp_path, figures="gif")
    with pytest.raises(gb.InputError, match="need a folder"):
        result.export(tmp_path / "page.html")
