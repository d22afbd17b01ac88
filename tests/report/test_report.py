"""The summary, the page and the exported files, on an analysis that samples nothing."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.naive_bayes import GaussianNB

import ggdbayes as gb
from ggdbayes._app.report import figures
from ggdbayes._study.certificates.choosing import bound_among

HOSTILE = ["=1+1", "<script>$a_{$"]
QUESTIONS = ["was read", "features matter", "well does it predict", "is guaranteed", "shortcuts"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 2)), columns=HOSTILE)
    return X, np.where(6 * X.sum(axis=1) > rng.logistic(size=120), "<b>$ill", "well")


@pytest.fixture(scope="module")
def result(data):
    return gb.analyze(*data, lam=1, positive="<b>$ill", stages=["evaluation", "certificates"])


def with_errors(result, errors):
    """The analysis, had only its hold-out model been of any use, with this many errors."""
    found = {}
    for name, c in result.certificates.items():
        n = len(c.rows)
        wrong = errors if name == "holdout" else n - 1
        bound = stats.beta.ppf(0.95, wrong + 1, n - wrong)
        claim = replace(c.claims[0], empirical_error=wrong / n, bound=bound)
        found[name] = replace(c, claims=(claim,), majority_error=0.45)
    return replace(result, certificates=found)


def test_every_form_answers_the_questions_in_order(result, tmp_path):
    result.to_html(tmp_path / "page.html", title="<i>Pilot")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for text in (str(result), result._repr_html_(), page):
        places = [text.lower().index(question) for question in QUESTIONS]
        assert places == sorted(places)
        assert "Left out, as asked: selection, posterior, checks." in text
    for text in (result._repr_html_(), page):
        assert "&lt;script&gt;" in text and not re.search("<script|<b>|<i>|http", text)
    assert page.count("<img") == 3 and "ROC curve" in page and "Calibration" in page
    assert [file.name for file in tmp_path.iterdir()] == ["page.html"]


def test_a_partial_result_says_so_first(result, tmp_path):
    context = replace(result.context, partial=True)
    cut = replace(result, evaluation=None, certificates=None, context=context)
    cut.to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for text in (" ".join(str(cut).split()), cut._repr_html_(), page):
        assert text.index("PARTIAL") < text.index("120 rows")
        assert text.count("because the run ended early") == 2
    assert "PARTIAL" in cut.headline and "ended early" in cut.methods
    assert cut.to_dict()["guarantee"] is None


def test_the_headline_s_bound_is_the_least_at_a_quarter_of_delta(result):
    expected = {}
    for name, c in result.certificates.items():
        n, error = len(c.rows), c.empirical_error
        nats = sum(c.nats.values()) + np.log(4)
        if c.gibbs_bound is None:
            wrong = round(error * n)
            expected[name] = stats.beta.isf(np.exp(-nats), wrong + 1, n - wrong)
        else:

            def excess(u, error=error, budget=nats / n):
                return special.rel_entr([error, 1 - error], [u, 1 - u]).sum() - budget

            expected[name] = min(1, 2 * optimize.brentq(excess, error, 1 - 1e-12))
        assert bound_among(c, 4) == pytest.approx(expected[name], rel=1e-8)
        assert bound_among(c, 1) == pytest.approx(c.bound, rel=1e-12)
    found = result.to_dict()["guarantee"]
    assert found["method"] == min(expected, key=expected.get) and found["useful"]
    quoted = float(re.search(r"at most ([\d.]+)%", result.headline)[1]) / 100
    assert result.certificates[found["method"]].bound < found["bound"] <= quoted
    assert "95% confidence" in found["statement"] and "delta/4" in found["statement"]


def test_paying_for_the_choice_is_certifying_at_a_smaller_delta(result, data):
    alone = gb.certify(*data, method="holdout", positive="<b>$ill", delta=0.05 / 4)
    assert bound_among(result.certificates["holdout"], 4) == pytest.approx(alone.bound)


@pytest.mark.parametrize(("errors", "alone"), [(19, True), (30, False)])
def test_the_headline_quotes_no_bound_that_is_no_better_than_guessing(result, errors, alone):
    useless = with_errors(result, errors)
    assert useless.certificates["holdout"].beats_majority == alone
    assert "Nothing useful" in useless.headline and "at most" not in useless.headline
    assert ("once the choice among the 4 is paid for" in useless.headline) == alone


def test_the_best_of_two_class_certificates_is_quoted_at_twice_delta(result, data):
    options = {"positive": "<b>$ill", "per_class": True}
    found = {name: gb.certify(*data, method=name, **options) for name in ("occam", "holdout")}
    both = replace(result, certificates=result.certificates | found)
    best = min(found.values(), key=lambda c: sum(c.class_bounds.values()))
    assert "With 90% confidence" in both.headline and f"the {best.method} " in both.headline
    quoted = float(re.search(r"sensitivity of at least ([\d.]+)%", both.headline)[1]) / 100
    assert 0 <= 1 - best.class_bounds["<b>$ill"] - quoted < 1e-3


def test_the_confusion_table_is_scikit_learn_s(result, data):
    cv = RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)
    repeated = gb.evaluate(*data, model=GaussianNB(), cv=cv)
    for found, total in ((result.evaluation, 120), (repeated, 240)):
        rows, labels = found.predictions, found.classes[::-1]
        expected = confusion_matrix(rows["label"], rows["prediction"], labels=labels)
        assert found.confusion.to_numpy().tolist() == expected.tolist() and expected.sum() == total
        assert found.confusion.index.tolist() == labels.tolist()
    assert "each time that it was tested" in str(repeated)


def test_the_methods_give_the_settings_and_cite_only_what_ran(result, data):
    bare = gb.analyze(*data, q=1, lam=2, seed=7, standardize=False, stages=["map"]).methods
    assert all(part in bare for part in ("seed 7", "q = 1 and λ = 2;", "not rescaled"))
    for text, cited in ((bare, []), (result.methods, ["Langford", "Maurer", "Nadeau"])):
        paragraph, _, *references = text.splitlines()
        assert [line.split(",")[0] for line in references] == ["Kabán", *cited]
        assert "chain" not in paragraph and "chosen by cross-validated" not in paragraph


def test_export_writes_tables_and_figures_in_which_names_stay_text(result, tmp_path):
    paths = result.export(tmp_path / "new" / "paper", figures=["pdf", "png"])
    files = {path.name: path for path in paths}
    assert sorted((tmp_path / "new" / "paper").iterdir()) == paths
    starts = {"roc.pdf": b"%PDF", "certificates.png": b"\x89PNG"}
    assert all(files[name].read_bytes().startswith(start) for name, start in starts.items())
    odds = pd.read_csv(files["odds-ratios.csv"])
    assert set(odds["feature"]) == {"'=1+1", HOSTILE[1]}
    assert odds["odds_ratio"].tolist() == pytest.approx(
        list(result.odds_ratios()["odds_ratio"]), 1e-12
    )
    bounds = pd.read_csv(files["certificates.csv"])["bound"]
    assert bounds.tolist() == pytest.approx([c.bound for c in result.certificates.values()], 1e-12)
    assert r"\textless{}script\textgreater{}\$a\_\{\$ & " in files["odds-ratios.tex"].read_text()
    assert files["methods.txt"].read_text(encoding="utf-8") == result.methods
    with pytest.warns(gb.InputWarning, match="not from this export.*roc.pdf"):
        result.export(tmp_path / "new" / "paper", figures=[])


def test_a_failure_leaves_earlier_files_as_they_were(result, tmp_path, monkeypatch):
    def full(*args):
        raise OSError("No space left")

    earlier = [tmp_path / "odds-ratios.csv", tmp_path / "page.html"]
    for file in earlier:
        file.write_text("earlier")
    monkeypatch.setattr(figures, "save", full)
    for write, target in ((result.export, tmp_path), (result.to_html, earlier[1])):
        with pytest.raises(OSError, match="No space"):
            write(target)
    assert {file: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(
        earlier, "earlier"
    )
    with pytest.raises(gb.InputError, match="figures must be one of"):
        result.export(tmp_path, figures="gif")
    with pytest.raises(gb.InputError, match="needs a folder"):
        result.export(earlier[0])
