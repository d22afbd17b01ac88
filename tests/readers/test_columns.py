"""Types, missing values, identifiers and names."""

import numpy as np
import pytest


def table(name, values):
    """A column between a measurement and the labels."""
    rows = (f"{i * 0.37 % 1:.3f},{value},{i % 2}\n" for i, value in enumerate(values))
    return f"x,{name},y\n" + "".join(rows)


@pytest.mark.parametrize("marker", ["", "NA", "?", "n/a", "NaN", "NULL", "#DIV/0!", ".", " na "])
def test_missing_marker_among_numbers_is_nan(read, marker):
    data = read(table("v", [1.5, marker, 3, 4]))
    np.testing.assert_array_equal(data.X["v"], [1.5, np.nan, 3, 4])
    assert "1 missing value, in 'v'" in data.summary()


def test_none_and_a_dash_are_categories_among_words(read):
    column = read(table("v", ["None", "-", "?", "mild"])).X["v"]
    assert column.cat.categories.tolist() == ["-", "None", "mild"]
    assert column.isna().tolist() == [False, False, True, False]


def test_further_missing_markers_can_be_named(read):
    data = read(table("v", [1, "-999.0", "Unknown", 4]), missing=["unknown", -999])
    np.testing.assert_array_equal(data.X["v"], [1, np.nan, np.nan, 4])


def test_booleans_are_numbers(read):
    data = read(table("v", ["TRUE", "false", "", "True"]))
    np.testing.assert_array_equal(data.X["v"], [1, 0, np.nan, 1])


@pytest.mark.parametrize("stray", ["oops", "12 mg", "<0.5", "1_000", "0x1A", "none", "true"])
def test_one_stray_word_names_its_row_and_column(refusal, stray):
    values = [i + 0.5 for i in range(30)]
    values[17] = stray
    message = refusal(table("dose", values))
    assert f"row 18 (line 19), column 'dose' holds '{stray}'" in message


def test_stray_word_is_found_after_rows_are_dropped(refusal):
    assert "row 3 (line 4)" in refusal("x,y\n1.5,\n2.5,a\noops,b\n4.5,a\n5.5,b\n")


def test_stray_word_in_a_dropped_column_does_no_harm(read):
    assert read(table("v", [1.5, "oops", 3, 4]), drop="v").feature_names == ("x",)


def test_numbers_with_units_do_not_become_a_category_each(refusal):
    assert "'0 kg'" in refusal(table("v", [f"{i} kg" for i in range(30)]))


def test_few_codes_with_a_common_word_are_categories(read):
    column = read(table("doors", ["2", "3", "4", "5more"] * 5)).X["doors"]
    assert column.cat.categories.tolist() == ["2", "3", "4", "5more"]


def test_categorical_option_keeps_codes_as_written(read):
    column = read(table("zip", ["01234", "1234", "7.0", "7"]), categorical=["ZIP"]).X["zip"]
    assert column.tolist() == ["01234", "1234", "7", "7"]


def test_genotypes_that_differ_only_in_case_are_not_merged(refusal):
    assert "'AA', 'Aa', 'aa'" in refusal(table("snp", ["AA", "Aa", "aa", "AA"]))


def test_infinity_is_refused_unless_declared_missing(read, refusal):
    text = table("v", [1, "-inf", 3, 4])
    assert "row 2 (line 3), column 'v' is infinite" in refusal(text)
    assert np.isnan(read(text, missing="-inf").X["v"][1])


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-01-31", "2024-02-01 12:00"),
        ("31/01/2024", "01/02/2024 12:00"),
        ("1/31/2024", "2/1/2024 12:00 PM"),
        ("31.01.2024", "1 Feb 2024 12:00"),
    ],
)
def test_dates_are_spreadsheet_day_numbers(read, dates):
    assert read(table("seen", dates), target="y").X["seen"].tolist() == [45322, 45323.5]


def test_dates_that_read_two_ways_or_do_not_exist_are_refused(refusal):
    assert "day or the month first" in refusal(table("seen", ["01/02/2024", "03/04/2024"] * 2))
    assert "'2024-02-30'" in refusal(table("seen", ["2024-01-01", "2024-02-30"] * 2))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ID", [7, 7, 9, 12] * 3),
        ("PassengerId", range(50, 62)),
        ("patient_id", ["a7", "12", "13", "14"] * 3),
        ("Unnamed: 0", range(12)),
        ("sample", range(100, 88, -1)),
        ("anything", [f"GSM{i}" for i in range(12)]),
        ("anything", range(1, 13)),
    ],
)
def test_identifier_is_left_out_with_a_note(read, name, values):
    data = read(table(name, values))
    assert data.feature_names == ("x",)
    assert f"leak the label: '{name}'" in data.summary()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("area", np.random.default_rng(0).permutation(12) * 97),
        ("index", np.arange(12) / 7),
        ("subject", ["maths", "art", "law"] * 4),
        ("ID1", range(40, 28, -1)),
        ("lipid", range(40, 28, -1)),
        ("constant", [3] * 12),
        ("empty", [""] * 12),
    ],
)
def test_real_feature_stays(read, name, values):
    assert read(table(name, values)).feature_names == ("x", name)


def test_rising_whole_numbers_are_left_out_unless_kept(read):
    text = table("code", range(1000, 1120, 10))
    assert read(text).feature_names == ("x",)
    assert read(text, keep="code").feature_names == ("x", "code")


def test_keep_and_drop_override_the_reader(read, refusal):
    text = table("id", range(12))
    assert read(text, keep="id").feature_names == ("x", "id")
    assert read(text, keep=[2], drop=["1"]).feature_names == ("id",)
    assert "both --drop and --keep" in refusal(text, keep="id", drop="x,id")
    assert "no feature is left" in refusal(text, drop="x")


def test_name_with_a_comma_is_one_choice(read):
    assert read('"a,b",a,b,y\n1,2,3,0\n4,5,6,1\n', target="y", drop="a,b").feature_names == (
        "a",
        "b",
    )


def test_repeated_names_are_made_unique(read):
    data = read("g,g,g (2),G,y\n1,2,3,4,0\n5,6,7,8,1\n", target="y")
    assert data.feature_names == ("g", "g (3)", "g (2)", "G")


def test_awkward_names_stay_text_and_cannot_steer_a_terminal(read):
    data = read("=1+1,<b>x</b>,$a_{$,y\n1,,3,\x1b]0;a\u202e\n5,6,7,b\n", target="y")
    assert data.feature_names == ("=1+1", "<b>x</b>", "$a_{$")
    assert all(line.isprintable() for line in data.summary().split("\n"))
    assert "<b>" not in data._repr_html_()


def test_summary_of_a_wide_table_is_short(read):
    count = 2000
    names = ",".join(f"gene_{j}_{'x' * 80}" for j in range(count))
    text = f"{names},y\n" + "1," * count + "a\n" + "," * count + "b\n" + "2," * count + "b\n"
    summary = read(text, target="y").summary()
    assert summary.startswith("Read 3 rows and 2,000 features.")
    assert len(summary) < 600


def test_word_in_a_late_block_is_found(read, refusal, monkeypatch):
    monkeypatch.setattr("ggdbayes._readers.grid.BLOCK_CELLS", 30)
    values = [i % 97 for i in range(600)]
    assert read(table("v", values)).X["v"].tolist() == values
    assert "row 601" in refusal(table("v", [*values, "oops"]))


def test_codes_that_mix_numbers_with_many_words_are_categories(read):
    tickets = [f"PC {i}" if i % 4 == 0 else 17_000 + i // 2 for i in range(60)]
    assert read(table("ticket", tickets)).X["ticket"].dtype == "category"


@pytest.mark.parametrize("odd", ["NA", " na ", '"1,000.5"', '"2.5"', "1e-320", "007"])
def test_late_rows_are_converted_as_early_ones_are(read, monkeypatch, odd):
    values = [*np.random.default_rng(0).normal(size=40).tolist(), odd]
    text = table(
        "v,w", [f"{value},{['None', 'NA', '01'][i % 3]}" for i, value in enumerate(values)]
    )
    whole = read(text).X
    monkeypatch.setattr("ggdbayes._readers.grid.BLOCK_CELLS", 30)
    assert read(text).X.equals(whole)
