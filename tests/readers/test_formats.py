"""Workbooks, Parquet, ARFF, LIBSVM and npz, against what other libraries write."""

import datetime
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from ggdbayes._data.reading import Reading

ROWS = [
    ["dose", "town", "fit", "seen", "class"],
    [1.234, "Oslo", True, datetime.datetime(2024, 1, 31), "ill"],
    [None, "Bern", False, datetime.datetime(2024, 2, 1, 12), "well"],
    [0.1 + 0.7, "Oslo", True, datetime.datetime(2024, 2, 2), "well"],
]
MATRIX = np.array([[0, 1.5, 0], [2, 0, 0], [0, 0, 0], [0, -1, 4]])
SIGNS = np.array([1, -1, 1, -1])
ARFF = """\
% A comment
@RELATION trial
@attribute 'the dose' numeric
@ATTRIBUTE grade {1, 2}
@attribute town {'São Paulo', "a,b", 'it\\'s'}
@attribute state{0,1}
@data
1.5, 1, 'São Paulo', 1
% another
?,2,"a,b",0 % trailing
3,?,'it\\'s',1
"""


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def npz(**arrays):
    return written(lambda file: np.savez(file, **arrays))


FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])
TABLES = {
    "workbook": lambda: workbook(data=ROWS),
    "notes first": lambda: workbook(notes=[["About these data"]], data=ROWS),
    "title and margin": lambda: workbook(data=[["Trial"], [], *([None, *row] for row in ROWS)]),
    "offset": lambda: workbook(data=[[], *([None, None, *row] for row in ROWS)]),
    "Parquet": lambda: written(FRAME.to_parquet),
    "Parquet with an index": lambda: written(FRAME.set_axis(["p", "q", "r"]).to_parquet),
    "Parquet with other types": lambda: written(
        FRAME.astype({"dose": "Float64", "town": "category", "class": "category"}).to_parquet
    ),
}


@pytest.mark.parametrize("form", TABLES)
def test_typed_table_keeps_its_values(read, form):
    data = read(TABLES[form]())
    assert data.feature_names == ("dose", "town", "fit", "seen")
    np.testing.assert_allclose(data.X["dose"], [1.234, np.nan, 0.8], rtol=1e-15)
    assert data.X["town"].tolist() == ["Oslo", "Bern", "Oslo"]
    assert data.X["fit"].tolist() == [1, 0, 1]
    assert data.X["seen"].tolist() == [45322, 45323.5, 45324]
    assert data.y.tolist() == ["ill", "well", "well"]


def test_sheet_is_named_in_the_notes_and_can_be_chosen(read, refusal):
    content = workbook(train=ROWS, test=ROWS[:3])
    assert "the sheet 'train', not 'test'" in read(content).summary()
    assert len(read(content, sheet="TEST").y) == len(read(content, sheet=2).y) == 2
    assert "names no sheet" in refusal(content, sheet="other")


@pytest.mark.parametrize("decimal", [None, ","])
def test_workbook_can_mix_stored_numbers_with_typed_decimal_commas(read, decimal):
    content = workbook(data=[["x", "y"], [1.234, 0], ["2,5", 1], [7, 0]])
    assert read(content, decimal=decimal).X["x"].tolist() == [1.234, 2.5, 7]


def test_formula_without_a_result_is_not_taken_for_missing(refusal):
    assert "formula in cell A3" in refusal(workbook(data=[["x", "y"], [1, 0], ["=A2*2", 1]]))


def test_parquet_with_genes_in_rows_is_transposed(read, save):
    frame = pd.DataFrame(MATRIX.T, index=["g1", "g2", "g3"], columns=list("pqrs"))
    labels = save("id,y\ns,1\nr,0\nq,0\np,0\n", "labels.csv")
    data = read(written(frame.to_parquet), transpose=True, labels=labels)
    np.testing.assert_array_equal(data.X, MATRIX)
    assert (data.feature_names, data.y.tolist()) == (("g1", "g2", "g3"), [0, 0, 0, 1])


def test_parquet_column_of_lists_is_refused(refusal):
    content = written(pd.DataFrame({"v": [[1], [2]], "y": [0, 1]}).to_parquet)
    assert "column 'v' holds lists" in refusal(content)


@pytest.mark.parametrize(
    ("form", "module", "extra"),
    [("workbook", "python_calamine", "excel"), ("Parquet", "pyarrow", "parquet")],
)
def test_missing_package_names_its_extra(refusal, monkeypatch, form, module, extra):
    content = TABLES[form]()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module, None)
        assert f"ggdbayes[{extra}]" in refusal(content)


def test_arff_follows_its_declarations(read):
    data = read(ARFF)
    np.testing.assert_array_equal(data.X["the dose"], [1.5, np.nan, 3])
    assert data.X["grade"].cat.codes.tolist() == [0, 1, -1]
    assert data.X["town"].tolist() == ["São Paulo", "a,b", "it's"]
    assert (data.target, data.y.tolist()) == ("state", [1, 0, 1])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ARFF + "4,1\n", "line 12 has 2 values for 4 attributes"),
        (ARFF + "{0 1, 4 1}\n", "each index below 4"),
        (ARFF + "{0 1, 3 1}, {5}\n", "no row weight"),
        (ARFF + "4,3,'a,b',1\n", "holds '3' where one of '1', '2' is declared"),
        (ARFF.partition("@data")[0], "no rows under @data"),
        (ARFF.replace("numeric", "relational"), "line 3"),
    ],
)
def test_bad_arff_is_refused(refusal, content, words):
    assert words in refusal(content)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_stays_sparse(read, zero_based):
    content = written(
        lambda file: dump_svmlight_file(MATRIX, SIGNS, file, zero_based=zero_based, comment="a: b")
    )
    data = read(content)
    assert (data.X.format, data.X.dtype, data.feature_names) == (
        "csr",
        "float64",
        ("x0", "x1", "x2"),
    )
    np.testing.assert_array_equal(data.X.toarray(), MATRIX)
    assert Reading.of(data.X).first_index == (0 if zero_based else 1)
    np.testing.assert_array_equal(data.to_frame().iloc[:, :3].to_numpy(), MATRIX)
    assert data.y.tolist() == SIGNS.tolist()


def test_first_index_option_settles_where_libsvm_starts(read, refusal):
    assert read("1 1:5\n0 2:6\n").X.shape == (2, 2)
    assert read("1 1:5\n0 2:6\n", first_index=0).X.shape == (2, 3)
    assert "--first-index 0" in refusal("1 0:5\n0 2:6\n", first_index=1)


@pytest.mark.parametrize("line", ["1 3:1 2:1", "1 2:", "1 2:x", "cat 1:1", "1 -4:1"])
def test_bad_libsvm_line_is_named(refusal, line):
    assert f"line 6 ('{line}')" in refusal("1 1:1\n" * 5 + line + "\n" + "0 1:2\n" * 5)


def test_dense_npz_is_read_as_float64(read):
    data = read(npz(X=MATRIX.astype(np.float32), y=SIGNS.astype(np.int8)))
    np.testing.assert_array_equal(data.X, MATRIX)
    assert data.feature_names == ("x0", "x1", "x2")
    assert set(map(str, data.X.dtypes)) == {"float64"}


def test_npz_can_be_transposed_and_hold_names(read):
    content = npz(X=MATRIX.T, y=list("abab"), feature_names=list("pqr"))
    assert read(content, transpose=True).X.to_dict("list")["q"] == MATRIX[:, 1].tolist()


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_scipy_npz_takes_labels_from_a_second_file(read, save, layout):
    content = written(lambda file: sparse.save_npz(file, sparse.csr_array(MATRIX).asformat(layout)))
    data = read(content, labels=save("1\n-1\n1\n-1\n", "labels.txt"))
    np.testing.assert_array_equal(data.X.toarray(), MATRIX)
    assert data.y.tolist() == SIGNS.tolist()


def test_sparse_npz_with_an_index_out_of_range_is_refused(read, refusal):
    parts = {"data": [1.0, 2.0], "indptr": [0, 1, 2], "shape": [2, 3], "y": [0, 1]}
    assert read(npz(indices=[0, 2], **parts)).X.toarray().tolist() == [[1, 0, 0], [0, 0, 2]]
    assert "not a whole, valid npz" in refusal(npz(indices=[0, 9], **parts))


def test_npz_is_never_unpickled(refusal, tmp_path):
    class Tripwire:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    assert "pickled" in refusal(npz(X=MATRIX, y=np.array([Tripwire()] * 4)))
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"a": MATRIX}, "names X and y"),
        ({"X": MATRIX, "y": SIGNS[:3]}, "one label for each row"),
        ({"X": SIGNS, "y": SIGNS}, "shape (4,)"),
        ({"X": MATRIX * 1j, "y": SIGNS}, "complex"),
    ],
)
def test_bad_npz_is_refused(refusal, arrays, words):
    assert words in refusal(npz(**arrays))


@pytest.mark.parametrize(
    "make", [TABLES["workbook"], TABLES["Parquet"], lambda: npz(X=MATRIX, y=SIGNS)]
)
def test_truncated_binary_file_is_refused(refusal, make):
    content = make()
    assert "truncated or damaged" in refusal(content[: len(content) // 2])
