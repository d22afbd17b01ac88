"""Formats that declare levels, dates, missing codes and metadata: ARFF, SPSS, Stata and others."""

import datetime
import gzip
import io
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from scipy import sparse
from scipy.io import savemat

from ggdbayes._data.new_rows import conform
from ggdbayes._data.reading import Reading
from ggdbayes._data.table import check_table
from ggdbayes._readers import limits
from ggdbayes._readers.new_rows import read_features

FILES = Path(__file__).with_name("files")
CELLS = gzip.decompress((FILES / "cells.h5ad.gz").read_bytes())  # Written by anndata 0.12.
COUNTS = np.array([[5, 0, 30], [0, 7, 21], [9, 0, 0], [0, 4, 16], [3, 3, 0], [0, 8, 2]])


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def arff(*attributes, rows):
    return "\n".join(["@relation r", *(f"@attribute {a}" for a in attributes), "@data", *rows])


def test_arff_levels_reach_the_model_as_declared(read):
    data = read(arff("a {a,A,NA,b}", "c {p,n}", rows=["a,p", "A,n", "NA,p", "?,n"]))
    assert data.X["a"].tolist()[:3] == ["a", "A", "NA"] and data.X["a"].isna().sum() == 1
    schema = check_table(data.X).schema
    assert (schema.declared, set(schema.levels["a"])) == ({"a"}, {"a", "A", "NA", "b"})


def test_arff_class_may_be_named_na(read):
    data = read(
        arff("a real", "c {NA,EU,AS}", rows=["1,NA", "7,EU", "3,AS", "9,NA"]), positive="NA"
    )
    assert data.y.tolist() == [1, 0, 0, 1]


def test_arff_dates_follow_their_format(read, refusal):
    rows = ["01/02/2020,p", "03/04/2020,n"]
    assert read(arff('a date "dd/MM/yyyy"', "c {p,n}", rows=rows)).X["a"].tolist() == [43862, 43924]
    assert read(arff("a date MM/dd/yyyy", "c {p,n}", rows=rows)).X["a"].tolist() == [43832, 43894]
    assert "a date as 'yyyy-MM-dd'" in refusal(arff("a date yyyy-MM-dd", "c {p,n}", rows=rows))


def test_arff_values_may_be_separated_by_tabs(read):
    data = read(arff('a {"x y",z}', "b real", "c {p,n}", rows=['"x y"\t1\tp', "z\t3\tn"]))
    assert data.X.to_dict("list") == {"a": ["x y", "z"], "b": [1, 3]}


def test_sparse_arff_leaves_out_zeros_and_first_levels(read):
    rows = ["{0 2,2 p}", "{1 5} % 3 4,", "{0 1, 1 1, 2 'p'}", "{}"]
    data = read(arff("a real", "b real", "c {n,p}", rows=rows))
    assert (data.X.toarray().tolist(), data.y.tolist()) == (
        [[2, 0], [0, 5], [1, 1], [0, 0]],
        [*"pnpn"],
    )
    assert check_table(data.X).schema.names == ("a", "b")
    data = read(arff("a real", "b {u,v}", "c {n,p}", rows=["{0 ?,2 p}", "{1 v}"]))
    assert data.X.fillna({"a": -1}).to_dict("list") == {"a": [-1, 0], "b": ["u", "v"]}


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_times_and_durations_count_days(read):
    times = [datetime.time(2 * i) for i in range(12)]
    spans = [datetime.timedelta(hours=6 * i) for i in range(12)]
    frame = pd.DataFrame({"at": times, "took": spans, "y": [0, 1] * 6})
    book = workbook(list(frame), *zip(times, spans, [0, 1] * 6, strict=True))
    for content in (written(book.save), written(frame.to_parquet)):
        np.testing.assert_allclose(read(content).X, np.outer(range(12), [1 / 12, 1 / 4]))


def ods(*rows):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p>'
        return f'<table:table-cell office:value-type="float" office:value="{value}">'

    cells = ("".join(f"{cell(value)}</table:table-cell>" for value in row) for row in rows)
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)

    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            archive.writestr("content.xml", f'<table:table table:name="s">{table}</table:table>')

    return written(write)


def test_old_and_open_workbooks_are_read(read):
    data = read((FILES / "trial.xls").read_bytes())
    assert data.X["seen"].tolist() == [45322, 45323.5, 45324] and data.X["dose"][0] == 1.234
    data = read(ods(["x", "class"], [1.234, "ill"], [2, "well"]))
    assert (data.X["x"].tolist(), data.y.tolist()) == ([1.234, 2], ["ill", "well"])


def test_roman_numerals_are_words(read):
    assert read("x,stage,y\n1,Ⅱ,0\n2,Ⅲ,1\n3,Ⅰ,1\n", target="y").X["stage"].dtype == "category"


def survey(path, kind, **changes):
    frame = pd.DataFrame(
        {
            "age": [61.0, 47, 99, 33],
            "ward": [1.0, 2, 1, 2],
            "pain": [1.0, 3, 5, 2],
            "seen": [datetime.date(2024, 1, day) for day in (28, 29, 30, 31)],
            "status": [1.0, 0, 0, 1],
        }
    ).assign(**changes)
    labels = {"ward": {1: "NA", 2: "east", 3: "west"}, "pain": {1: "none", 5: "worst"}}
    labels |= {"age": {99: "refused"}, "status": {0: "healthy", 1: "cancer"}}
    if kind == "spss":
        pyreadstat.write_sav(
            frame, path, variable_value_labels=labels, missing_ranges={"age": [99]}
        )
    else:
        pyreadstat.write_dta(
            frame.replace({"age": {99: np.nan}}), path, variable_value_labels=labels
        )
    return path


@pytest.mark.parametrize("kind", ["spss", "stata"])
def test_value_labels_are_declared_levels(read, tmp_path, kind):
    data = read(survey(tmp_path / "s", kind).read_bytes(), target="status")
    assert (data.class_names, data.y.tolist()) == (
        ("healthy", "cancer"),
        ["cancer", "healthy", "healthy", "cancer"],
    )
    assert data.X["ward"].cat.categories.tolist() == ["NA", "east", "west"]
    assert Reading.of(data.X).guessed == [] and data.X["pain"].tolist() == [1, 3, 5, 2]
    assert data.X["age"].isna().tolist() == [False, False, True, False]
    assert data.X["seen"].tolist() == [45319, 45320, 45321, 45322]

    # New rows follow the model, whichever of their own values have labels.
    new = survey(tmp_path / "new", kind, pain=[1.0, 5, 5, 1], ward=[3.0, 7, 1, 2])
    X = read_features(new, check_table(data.X).schema).X
    assert (X["pain"].tolist(), X["ward"].tolist()) == ([1, 5, 5, 1], ["west", "7", "NA", "east"])


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_matlab_matrix_and_labels(read, store):
    y = np.array(["ill", "well"] * 3, dtype=object)
    data = read(written(lambda file: savemat(file, {"X": store(COUNTS * 1.0), "Y": y})))
    assert (data.target, data.y.tolist()) == ("Y", y.tolist())
    assert sparse.issparse(data.X) == (store is not np.asarray)
    np.testing.assert_array_equal(data.to_frame().iloc[:, :3].to_numpy(), COUNTS)


def test_h5ad_stays_sparse_and_keeps_its_names(read, save):
    data = read(CELLS, target="disease")
    np.testing.assert_array_equal(data.X.toarray(), COUNTS)
    schema = check_table(data.X).schema
    assert schema.names == ("TP53", "MYC", "id")
    fewer = check_table(read(CELLS, target="disease", drop="myc").X).schema
    np.testing.assert_array_equal(conform(data.X, fewer).numbers.toarray(), COUNTS[:, [0, 2]])
    rows = read_features(save(CELLS), fewer)
    assert (rows.ids[0], rows.X.toarray().tolist()) == ("c0", COUNTS[:, [0, 2]].tolist())


def test_h5ad_metadata_can_be_groups_and_covariates(read, save):
    data = read(CELLS, target="disease", groups="donor")
    assert data.X["donor"].tolist() == [*"aabbcc"]
    np.testing.assert_array_equal(check_table(data.X.iloc[:, :3]).numbers.toarray(), COUNTS)
    data = read(CELLS, target="disease", covariates="age")
    np.testing.assert_array_equal(data.X, np.c_[COUNTS, [50, 50, np.nan, np.nan, 61, 61]])
    np.testing.assert_array_equal(read_features(save(CELLS), check_table(data.X).schema).X, data.X)


def with_dense_matrix(**dataset):
    buffer = io.BytesIO(CELLS)
    with h5py.File(buffer, "r+") as file:
        del file["X"]
        file.create_dataset("X", **dataset)
    return buffer.getvalue()


def test_dense_h5ad_is_matched_to_labels_by_name(read, save):
    labels = save("cell,y\n" + "".join(f"c{i},{i // 3}\n" for i in (5, 0, 1, 2, 3, 4)), "y.csv")
    data = read(with_dense_matrix(data=COUNTS), labels=labels)
    assert (data.X.to_numpy().tolist(), data.y.tolist()) == (COUNTS.tolist(), [0, 0, 0, 1, 1, 1])


@pytest.fixture
def binary(tmp_path):
    return {
        "spss": survey(tmp_path / "a", "spss").read_bytes(),
        "stata": survey(tmp_path / "b", "stata").read_bytes(),
        "h5ad": with_dense_matrix(data=COUNTS),
        "xls": (FILES / "trial.xls").read_bytes(),
        "ods": ods(*[["x", "y"], [1, 0], [2, 1]] * 3),
        "mat": written(lambda file: savemat(file, {"X": COUNTS, "y": [0, 1] * 3})),
    }


def test_each_format_is_refused_when_cut_short_or_past_a_limit(refusal, binary, monkeypatch):
    for content in binary.values():
        assert "truncated or damaged" in refusal(content[: len(content) * 2 // 3])
    monkeypatch.setattr(limits, "MOST_CELLS", 10)
    for content in binary.values():
        assert "past the limit" in refusal(content)


@pytest.mark.parametrize(
    ("kind", "module", "extra"), [("spss", "pyreadstat", "stats"), ("h5ad", "h5py", "h5ad")]
)
def test_missing_package_names_its_extra(refusal, binary, monkeypatch, kind, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"ggdbayes[{extra}]" in refusal(binary[kind])


def test_a_small_file_with_a_huge_extent_is_refused(refusal):
    book = workbook(["x", "y"], [1, 0])
    book.active["XFD1048576"] = 1
    assert "past the limit" in refusal(written(book.save))
    assert "past the limit" in refusal(with_dense_matrix(shape=(10**5, 10**5), dtype="f4"))


def test_damage_that_crashes_a_library_is_one_error(refusal):
    content = written(lambda file: savemat(file, {"X": COUNTS * 1.0, "y": [0, 1] * 3}))
    tag = np.array([9, 8 * COUNTS.size], "u4").tobytes()  # The type and size of X's values.
    assert "truncated or damaged" in refusal(content.replace(tag, b"\x0a" + tag[1:]))


@pytest.mark.parametrize("start", [b"RDX3\nX\n\0\0\0\3", b"X\n\0\0\0\3"])
def test_r_files_are_named_with_a_way_to_export(refusal, start):
    assert "write.csv" in refusal(gzip.compress(start + bytes(50)))
