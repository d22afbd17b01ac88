"""Each ordinary way of saving a table gives what its clean form gives."""

import bz2
import gzip
import lzma
import unicodedata

import numpy as np
import pytest

CLEAN = """\
age,dose,town,class
61,1.5,Zürich,ill
47,-0.25,Oslo,well
58,1200.75,Oslo,ill
33,4,Zürich,well
70,0.125,Oslo,well
"""
HEADER, *ROWS = CLEAN.splitlines()


def lines(*texts):
    return "\n".join(texts) + "\n"


def each_cell(change, delimiter=","):
    return lines(*(delimiter.join(map(change, line.split(","))) for line in [HEADER, *ROWS]))


SEMICOLONS = CLEAN.replace(",", ";")
COMMAS = SEMICOLONS.replace(".", ",")
SAME = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned columns": each_cell(lambda cell: cell.rjust(9), " "),
    "spaces and quotes": each_cell(lambda cell: f'"{cell}"', "  "),
    "spaces around cells": each_cell(lambda cell: f" {cell} "),
    "all quoted": each_cell(lambda cell: f'"{cell}"'),
    "single quotes": each_cell(lambda cell: f"'{cell}'"),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "decimal commas": COMMAS,
    "decimal commas between tabs": COMMAS.replace(";", "\t"),
    "decimal commas between spaces": COMMAS.replace(";", " "),
    "quoted decimal commas": each_cell(lambda cell: f'"{cell.replace(".", ",")}"'),
    "thousands commas": CLEAN.replace("1200.75", '"1,200.75"'),
    "thousands points": COMMAS.replace("1200,75", "1.200,75"),
    "thousands spaces": COMMAS.replace("1200,75", "1\xa0200,75"),
    "typographic minus": CLEAN.replace("-0.25", "−0.25"),
    "accountant's minus": CLEAN.replace("-0.25", "(0.25)"),
    "percent": CLEAN.replace("0.125", "12.5%"),
    "title": "Trial results\n\n" + CLEAN,
    "title with a comma": "Trial results, spring\n" + CLEAN,
    "title as wide as the table": "Results of the trial\n" + CLEAN.replace(",", " "),
    "padded title": "Trial results,,,\nExported,1 May,,\n,,,\n" + CLEAN,
    "comments": '# one, two, three, four\n# a "quote\n% more\n' + CLEAN,
    "many comments": "# a remark; with, marks\n" * 200 + CLEAN,
    "commented header": "# " + CLEAN,
    "commented header between spaces": "# " + CLEAN.replace(",", " "),
    "comment among rows": lines(HEADER, *ROWS[:2], "# second batch", *ROWS[2:]),
    "code fence": f"```csv\n{CLEAN}```\n",
    "group names": "patient,,place,\n" + CLEAN,
    "units": lines(HEADER, "years,mg,,", *ROWS),
    "repeated header": lines(HEADER, *ROWS[:2], HEADER, *ROWS[2:]),
    "blank rows": lines("", HEADER, *ROWS[:2], "", "  ", ",,,", *ROWS[2:], ",,,"),
    "total": CLEAN + "Total,1206.125,,\n",
    "footnote": CLEAN + "Source: the clinic,,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": lines(HEADER + ",", *ROWS),
    "trailing separator in the rows": lines(HEADER, *(row + "," for row in ROWS)),
    "empty column saved again by pandas": lines(HEADER + ",Unnamed: 4", *(r + "," for r in ROWS)),
    "empty first column": lines(*("," + line for line in [HEADER, *ROWS])),
    "R's write.csv": lines('"",' + HEADER, *(f'"{i}",{row}' for i, row in enumerate(ROWS, 1))),
    "R's write.table": lines(HEADER, *(f'"r{i}",{row}' for i, row in enumerate(ROWS))),
    "case of a label": CLEAN.replace("70,0.125,Oslo,well", "70,0.125,OSLO, Well"),
    "full stop after a label": CLEAN.replace("0.125,Oslo,well", "0.125,Oslo,well."),
    "full-width text": CLEAN.replace("61", "６１").replace("-0.25,Oslo", "-0.25,Ｏｓｌｏ"),
}


@pytest.mark.parametrize("habit", SAME)
def test_habit_reads_as_the_clean_table(read, habit):
    data = read(SAME[habit])
    assert data.X.to_dict("list") == {
        "age": [61, 47, 58, 33, 70],
        "dose": [1.5, -0.25, 1200.75, 4, 0.125],
        "town": ["Zürich", "Oslo", "Oslo", "Zürich", "Oslo"],
    }
    assert [str(dtype) for dtype in data.X.dtypes] == ["float64", "float64", "category"]
    assert data.y.tolist() == ["ill", "well", "ill", "well", "well"]


@pytest.mark.parametrize(
    ("habit", "words"),
    [
        ("Windows-1252", "Windows-1252"),
        ("decimal commas", "decimal marks"),
        ("title", "'Trial results'"),
        ("units", "'years'"),
        ("blank rows", "3 blank rows"),
        ("total", "'total'"),
        ("footnote", "1 row with no label"),
        ("R's write.table", "row names"),
        ("case of a label", "'well'"),
        ("percent", "'dose'"),
    ],
)
def test_each_change_is_noted(read, habit, words):
    assert words in read(SAME[habit]).summary()
    assert words not in " ".join(read(CLEAN).notes)


def test_file_without_a_header_keeps_its_first_row(read):
    data = read(lines(*ROWS), target=-1)
    assert data.feature_names == ("column1", "column2", "column3")
    assert data.X["column1"].tolist() == [61, 47, 58, 33, 70]


@pytest.mark.parametrize("first", ["id_1,0.5,1", "case,0.5,1", "s1,,1", "?,?,1"])
def test_odd_first_row_of_a_file_without_a_header_is_data(read, first):
    rows = [f"{'control' if 'case' in first else f's{i}'},{i}.5,{i % 2}" for i in range(2, 9)]
    assert len(read(lines(first, *rows), target=3).y) == 8


def test_table_of_words_has_a_header_only_if_its_first_row_stands_out(read):
    rows = ["red,big,p", "blue,small,e", "red,small,e", "blue,big,p", "red,big,e"]
    assert read(lines("hue,size,kind", *rows), target=3).feature_names == ("hue", "size")
    assert len(read(lines(*rows), target=3).y) == 5


@pytest.mark.parametrize("header", ["0,1,2,3", "400,402,404,class", ",0,1,2"])
def test_numbers_can_be_column_names(read, header):
    data = read(lines(header, "7,0.5,0.1,0", "8,0.2,0.4,1", "5,9.1,0.3,1"), target=-1)
    assert data.y.tolist() == [0, 1, 1]
    assert "although it has numbers" in data.summary()


def test_years_as_names_do_not_join_the_negative_class(read):
    rows = (f"{i}.5,0.{i + 1},{'ab'[i % 2]}" for i in range(6))
    data = read(lines("2001,2002,state", *rows), target=-1, positive="a")
    assert (data.feature_names, data.class_names) == (("2001", "2002"), ("b", "a"))


def test_doubtful_first_row_asks_for_the_header_option(read, refusal):
    text = lines("1.5,oops,2,0", "2.5,3,1,1", "0.5,4,7,0")
    assert "--header 1 or --header none" in refusal(text)
    assert read(text, header=1, target=4).feature_names == ("1.5", "oops", "2")
    assert "row 1 (line 1), column 'column2'" in refusal(text, header=0)


def test_header_option_passes_any_preamble(read):
    assert read('1;2;3\n"open quote\n' * 50 + CLEAN, header=101).X.shape == (5, 3)


def test_title_above_a_narrow_table_is_skipped(read):
    data = read(
        "Site,North,\nRun,7,\nRoom,B,\nBy,us,\na,b,y\n1.5,2,0\n3,4,1\n5,6,1\n2,2,0\n7,1,0\n"
    )
    assert data.feature_names == ("a", "b")


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_number_that_reads_two_ways_asks_for_the_decimal_option(read, refusal, cell):
    text = f"x;y\n{cell};a\n987;b\n"
    assert "--decimal" in refusal(text)
    values = {mark: read(text, decimal=mark).X["x"][0] for mark in ".,"}
    assert values.pop(cell[1]) == 1.234
    assert values.popitem()[1] == 1234


def test_other_cells_settle_a_number_that_reads_two_ways(read):
    assert read("x;z;y\n1.234;0,5;a\n987;2;b\n", target="y").X["x"].tolist() == [1234, 987]
    assert read("x;z;y\n1.234;0.5;a\n987;2;b\n", target="y").X["x"].tolist() == [1.234, 987]


def test_numbers_are_rounded_correctly(read):
    values = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)
    text = lines("x,y", *(f"{value!r},{i % 2}" for i, value in enumerate(values.tolist())))
    np.testing.assert_array_equal(read(text).X["x"], values)


def test_quotes_protect_delimiters_and_line_breaks(read, refusal):
    text = 'note,x,y\n"a, ""b""",1,0\n"two\nlines",2,1\nplain,3,1\nplain,4,0\n'
    assert read(text).X["note"].tolist() == ['a, "b"', "two lines", "plain", "plain"]
    assert "row 3 (line 5)" in refusal(text.replace(",3,", ",x,"))


def test_named_encoding_and_delimiter_are_used(read):
    data = read("вес:y\n1:да\n2:нет\n".encode("cp1251"), encoding="cp1251", delimiter=":")
    assert (data.feature_names, data.class_names) == (("вес",), ("да", "нет"))
