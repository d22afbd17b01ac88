"""What `predict` runs is the model that was certified."""

import json
import os
import sys

import numpy as np
import pandas as pd
import pytest

import ggdbayes as gb
from ggdbayes._app.cli.main import main
from ggdbayes._base.errors import InputWarning

ROWS = np.arange(120)
DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(ROWS * 7 % 120, "D")
LATE = (DAYS >= "2021-03-01").astype(int)


class Model:
    """A certificate made on the command line from some lines of text."""

    def __init__(self, run, folder, lines, *flags):
        self.run, self.data, self.path = run, folder / "train", folder / "o" / "certificate.json"
        self.data.write_text("\n".join(lines) + "\n")
        fit = "--method", "holdout", "--q", 2, "--lam", 0.1, "--out", folder / "o"
        status, self.said, _ = run("certify", self.data, *fit, *flags)
        assert status == 0
        self.certificate = gb.Certificate.load(self.path)

    def predict(self, text, *flags):
        """The exit status, the scores and standard error."""
        self.data.with_name("new").write_text(text)
        status, out, err = self.run(
            "predict", self.path, self.data.with_name("new"), "--json", *flags
        )
        return status, json.loads(out)["scores"] if out else None, err

    def scores(self, text, *flags):
        status, scores, err = self.predict(text, *flags)
        assert status == 0 and "warning" not in err, err
        return scores

    def check_held_out_error(self, scores, y):
        wrong = (np.array(scores) > 0) != y
        assert wrong[self.certificate.rows].mean() == self.certificate.empirical_error < 0.1


@pytest.fixture
def model(run, tmp_path):
    return lambda lines, *flags: Model(run, tmp_path, lines, *flags)


def column(name, cells, y):
    return [f"{name},y", *(f"{cell},{int(label)}" for cell, label in zip(cells, y, strict=True))]


def test_a_decimal_comma_given_in_training_holds_for_new_rows(model):
    income = 500 + ROWS * 37 % 120 * 50
    cells = [f"{value:,}".replace(",", ".") for value in income]
    lines = [line.replace(",", "\t") for line in column("income", cells, income > 3000)]
    m = model(lines, "--decimal", "comma")
    m.check_held_out_error(m.scores(m.data.read_text()), income > 3000)
    assert m.scores("income\n2.350\n") == m.scores("income\n2350\n")


def test_libsvm_indices_keep_their_features_when_index_0_was_unused(model):
    lines = [f"{i % 2} {2 - i % 2}:1 3:{i % 5 + 1}" for i in ROWS]
    m, new = model(lines), "".join(line.replace(" ", " 0:1 ", 1) + "\n" for line in lines)
    m.check_held_out_error(m.scores(new), ROWS % 2)
    _, scores, err = m.predict(new, "--first-index", 0)
    assert scores == m.scores(new) and "--first-index 1" in err


def test_a_date_without_separators_is_that_date_or_is_flagged(model):
    m = model(column("seen", DAYS.strftime("%Y-%m-%d"), LATE))
    assert m.scores("seen\n20210304\n") == m.scores("seen\n2021-03-04\n") == m.scores("seen\n44259")
    status, _, err = m.predict("seen\n20211304\n")
    assert status == 2 and "a date is expected" in err
    assert "YYYY-MM-DD" in m.predict("seen\n2021\n")[2]


@pytest.mark.parametrize(("layout", "meant"), [("%d/%m/%Y", "03-04"), ("%m/%d/%Y", "04-03")])
def test_an_ambiguous_date_takes_the_order_of_training(model, layout, meant):
    m = model(column("seen", DAYS.strftime(layout), LATE))
    assert m.scores("seen\n04/03/2021\n") == m.scores(f"seen\n2021-{meant}\n")


def test_an_order_of_dates_that_training_did_not_show_is_flagged(model):
    m = model(column("seen", DAYS.strftime("%Y-%m-%d"), LATE))
    assert m.predict("seen\n04/03/2021\n")[0] == 2
    assert "warning" in m.predict("seen\n04/03/2021\n14/03/2021\n")[2]


def test_frames_of_dates_get_the_command_lines_scores(model):
    m = model(column("seen", DAYS.strftime("%d/%m/%Y"), LATE))
    expected = m.scores(m.data.read_text())
    for days in (DAYS, DAYS.date, DAYS.strftime("%d/%m/%Y"), DAYS.strftime("%Y-%m-%d")):
        assert m.certificate.decision_function(pd.DataFrame({"seen": days})).tolist() == expected


def test_a_last_row_whose_level_is_average_is_no_total(model):
    grades = np.array(["good", "average", "poor"])[ROWS % 3]
    cells = [f"{grade},{20 + i * 7 % 30}" for i, grade in enumerate(grades)]
    m = model(column("grade,age", cells, grades == "good"))
    scores = m.scores("grade,age\ngood,30\npoor,40\naverage,35\n")
    assert len(scores) == 3 and scores[2:] == pytest.approx(m.scores("grade,age\naverage,35\n"))


def test_a_level_with_a_full_stop_does_not_depend_on_other_rows(model):
    m = model(column("test", np.array(["pos", "neg", "pos", "pos."])[ROWS % 4], ROWS % 4 != 1))
    alone, together = m.scores("test\npos.\n"), m.scores("test\npos.\npos\nneg\n")
    assert alone * 2 == together[:2] and together[0] > 0 > together[2]


def test_codes_that_lost_their_zeros_are_the_same_levels(model):
    m = model(column("site", [f"0{1 + i % 2}" for i in ROWS], ROWS % 2), "--categorical", "site")
    expected = m.scores("site\n01\n02\n")
    assert m.scores("site\n1\n2\n") == expected and expected[0] < 0 < expected[1]
    for codes in ([1, 2], [1.0, 2.0], ["1", "2"]):
        assert m.certificate.decision_function(pd.DataFrame({"site": codes})).tolist() == expected


def test_years_of_two_digits_follow_one_rule_that_is_saved_and_stated(model):
    years = 1930 + ROWS * 37 % 100
    m = model(column("born", [f"16/01/{year % 100:02}" for year in years], years > 1980))
    assert m.scores("born\n16/01/30\n16/01/29\n") == m.scores("born\n1930-01-16\n2029-01-16\n")
    assert "1930 to 2029" in " ".join(m.said.split())
    assert json.loads(m.path.read_text())["reading"]["first_year"] == 1930


def test_unseen_levels_are_warned_of_in_python_and_on_the_command_line(model):
    m = model(column("site", np.array(["arm", "leg"])[ROWS % 2], ROWS % 2))
    with pytest.warns(InputWarning, match="unseen levels in 2 rows.*'Bein'"):
        m.certificate.predict(pd.DataFrame({"site": ["Bein", "Kopf"]}))
    assert "warning: column 'site' has unseen" in m.predict("site\nBein\n")[2]


def test_a_marker_of_missing_numbers_spares_a_boolean_of_that_value(model):
    cells = [f"{i % 7},{str(i % 2 == 1).lower()}" for i in ROWS]
    m = model(column("dose,smoker", cells, 1 + ROWS % 2), "--missing", 0)
    X = gb.read_data(m.data, missing="0").X
    rows = np.column_stack([ROWS % 7, ROWS % 2])
    scores = m.scores(m.data.read_text())
    assert m.run("verify", m.path, m.data)[0] == 0
    smoker = m.certificate.feature_names.index("smoker")
    assert np.array_equal(m.certificate.transform(rows)[:, smoker], ROWS % 2)
    assert scores == pytest.approx(m.certificate.decision_function(X))
    assert scores == pytest.approx(m.certificate.decision_function(rows))


def test_a_marker_that_became_a_level_before_training_is_that_level(model):
    m = model(column("site", np.array(["arm", "leg", "lost"])[ROWS % 3], ROWS % 3 == 2))
    data = gb.read_data(m.data, missing="lost")
    data.X["site"] = data.X["site"].cat.add_categories("lost").fillna("lost")
    c = gb.certify(data.X, data.y, method="holdout", q=2, lam=0.1)
    c.save(m.path)
    assert m.scores(m.data.read_text()) == pytest.approx(c.decision_function(data.X))
    status, _, err = m.predict("site\nlost\n", "--missing", "lost")
    assert status == 2 and "'site' is blank" in err


def test_a_saved_encoding_that_is_no_name_gets_one_line_and_status_2(model, run):
    m = model(column("x", ROWS * 7 % 120 / 10, LATE), "--encoding", "latin1")
    m.path.write_text(m.path.read_text().replace("latin1", r"\u0000"))
    status, _, err = run("verify", m.path, m.data)
    assert status == 2 and err.count("\n") == 1


@pytest.mark.parametrize(
    "change",
    [{"weights": {"default": 1e308, "indices": [], "values": []}}, {"classes": [0, float("nan")]}],
)
def test_numbers_that_json_cannot_hold_get_one_line_and_status_2(model, change):
    m = model(column("x", ROWS * 7 % 120 / 10, LATE))
    m.path.write_text(json.dumps(json.loads(m.path.read_text()) | change))
    status, _, err = m.predict("x\n50\n")
    assert status == 2 and err.count("\n") == 1 and "damaged" in err


def test_columns_dropped_by_the_labels_are_warned_of_by_verify(model, run):
    noise = np.random.default_rng(0).normal(size=(120, 4)).round(2)
    lines = column("a,b,c,d", [",".join(map(str, row)) for row in noise], ROWS % 2)
    m = model(lines, "--drop", "b,c,d")
    X = pd.read_csv(m.data)
    (warning,) = [s for s in gb.verify(m.path, X.iloc[:, :4], X["y"]).limits if "3 columns" in s]
    assert warning in " ".join(run("verify", m.path, m.data)[1].split())
    assert warning in json.loads(run("verify", m.path, m.data, "--json")[1])["limits"]


@pytest.mark.parametrize("change", [{"dates": {"seen": "month"}}, {"decimal": "."}])
def test_verify_warns_if_predict_would_read_the_file_another_way(model, run, change):
    cells = [f'{day:%d/%m/%Y},"{i % 9},5"' for i, day in enumerate(DAYS)]
    m = model(column("seen,dose", cells, LATE))
    assert "Warning" not in run("verify", m.path, m.data)[1]
    content = json.loads(m.path.read_text())
    m.path.write_text(json.dumps(content | {"reading": content["reading"] | change}))
    assert "Warning: this file has another" in run("verify", m.path, m.data)[1]


def test_results_are_saved_although_the_reader_of_the_output_is_gone(tmp_path, monkeypatch):
    (tmp_path / "d.csv").write_text("\n".join(column("x", ROWS % 11 / 2, ROWS % 11 > ROWS % 7)))
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w", buffering=1) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        patch.setattr(sys, "stderr", pipe)
        main(["certify", str(tmp_path / "d.csv"), "--out", str(tmp_path / "o")])
    assert (tmp_path / "o" / "certificate.json").is_file()
