"""Several classes, amounts and survival times as the outcome."""

import numpy as np
import pandas as pd
import pytest

from ggdbayes._data.design import check_design

rng = np.random.default_rng(0)
GENES = pd.DataFrame(rng.normal(size=(30, 2)).round(3), columns=["g0", "g1"])
TIMES, EVENTS = rng.exponential(20, 30).round(1), np.arange(30) % 3 == 0


def table(**columns):
    return GENES.assign(**columns).to_csv(index=False)


def test_several_classes_are_returned_as_they_are(read):
    kinds = ["luminal", "basal", "her2"] * 10
    data = read(table(subtype=kinds))
    assert (data.y.tolist(), data.class_names) == (kinds, ("basal", "her2", "luminal"))
    assert data.own_labels()[1] is None and data.to_frame()["subtype"].tolist() == kinds
    assert "10 of 'her2'" in data.summary()


def test_amounts_are_returned_as_they_are(read, refusal):
    data = read(table(response=TIMES))
    assert (data.y.tolist(), data.class_names, len(data.classes)) == (TIMES.tolist(), (), 0)
    assert data.to_frame()["response"].tolist() == TIMES.tolist()
    assert "'<0.1' at row 30" in refusal(table(y=[*TIMES[:-1], "<0.1"]))
    scores = read(table(score=[1, 2, 3] * 10), target="score", family="gaussian")
    assert (scores.class_names, scores.family) == ((), "gaussian")


def test_amounts_follow_their_column_s_decimal_mark(read):
    assert read("x;y\n1,5;1.234\n2,5;7,5\n3,5;2.000,5\n").y.tolist() == [1234, 7.5, 2000.5]


@pytest.mark.parametrize(
    "codes", [(0, 1), (False, True), ("censored", "Dead"), ("0:Free", "1:Again")]
)
def test_a_time_beside_the_event_makes_a_survival_outcome(read, codes):
    text = table(months=TIMES, state=np.array(codes)[EVENTS * 1])
    data = read(text, target="state", time="months")
    assert data.y.to_dict("list") == {"months": TIMES.tolist(), "state": EVENTS.tolist()}
    assert (data.feature_names, data.family, data.time) == (("g0", "g1"), "cox", "months")
    assert list(data.to_frame()) == ["g0", "g1", "months", "state"]


def test_times_come_from_the_labels_file_and_rows_without_one_are_dropped(read, save):
    names = [f"s{i}" for i in range(30)]
    sheet = pd.DataFrame({"sample": names, "t": [np.nan, *TIMES[1:]], "died": EVENTS * 1})
    labels = save(sheet[::-1].to_csv(index=False), "labels.csv")
    data = read(GENES.set_axis(names).T.to_csv(), transpose=True, labels=labels, time="t")
    assert data.y.to_dict("list") == {"t": TIMES[1:].tolist(), "died": EVENTS[1:].tolist()}
    np.testing.assert_array_equal(data.X, GENES[1:])


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"t": [*TIMES[1:], -2], "e": EVENTS}, "row 30 (line 31), column 't'"),
        ({"t": TIMES, "e": [0, 1] * 14 + [2, 1]}, "'2' at row 29"),
        ({"t": TIMES, "e": 0}, "no event"),
        ({"t": TIMES, "e": "Alive"}, "no event"),
        ({"t": EVENTS * 1, "e": TIMES}, "the follow-up time as --time"),
        ({"t": TIMES, "e": ["a", "b"] * 15}, "--positive"),
        ({"t": TIMES, "e": [1, 2] * 15}, "--positive"),
        ({"t": np.where(EVENTS, TIMES, np.nan), "e": EVENTS}, "--time t,OTHER"),
        ({"t": "2020-01-31", "e": EVENTS}, "dates"),
    ],
)
def test_bad_survival_outcomes_are_refused(refusal, columns, words):
    assert words in refusal(table(**columns), target="e", time="t")


def test_the_times_of_deaths_and_of_last_visits_may_be_in_two_columns(read, refusal):
    death, visit = np.where(EVENTS, TIMES, np.nan), np.where(EVENTS, TIMES / 2, TIMES)
    text = table(visit=visit, death=death, start=0, e=EVENTS)
    data = read(text, target="e", time="death,visit", drop="start")
    assert data.y.iloc[:, 0].tolist() == TIMES.tolist() and data.feature_names == ("g0", "g1")
    assert "censored" in refusal(table(days_to_death=death), target="days_to_death")
    assert "one column" in refusal(text, target="e", time="start,visit")


@pytest.mark.parametrize(("name", "codes"), [("alive", (1, 0)), ("censored", ("yes", "no"))])
def test_a_column_that_may_mark_the_survivors_needs_its_event_named(read, refusal, name, codes):
    text = table(t=TIMES, **{name: np.array(codes)[EVENTS * 1]})
    assert "--positive" in refusal(text, target=name, time="t")
    data = read(text, target=name, time="t", positive=codes[1])
    assert check_design(data.X, data.y, standardize=True, family=None).y[:, 1].tolist() == [*EVENTS]
    assert data.to_frame().columns[-2:].tolist() == ["t", name]


def test_positive_names_the_event_among_competing_ones(read):
    data = read(table(t=TIMES, e=[2, 0, 1] * 10), target="e", time="t", positive=2)
    assert data.y["e"].tolist() == EVENTS.tolist()


@pytest.mark.parametrize("classes", [["Alive", "Dead"], [0, 1]])
@pytest.mark.parametrize("word", ["Not Reported", "unknown"])
def test_an_unknown_label_is_no_third_class(read, refusal, classes, word):
    text = table(status=[*classes, word] * 10)
    assert read(text, target="status").y.tolist() == classes * 10
    assert "--missing" in refusal(text, target="status", positive=classes[1])
