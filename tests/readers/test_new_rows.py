"""Reading rows for a model that is already fitted."""

import numpy as np
import pytest

from ggdbayes import InputError
from ggdbayes._data.schema import Schema
from ggdbayes._readers.new_rows import read_features


@pytest.fixture
def new(save):
    def read(content, columns=("Age", "grade", "dose"), categorical=("grade",), named=True, **more):
        levels = {name: () for name in categorical if name in columns}
        schema = Schema(len(columns), tuple(columns), named, levels)
        return read_features(save(content, "new"), schema, **more)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "Age,grade,dose\n61,01,1.5\n",
        " DOSE ,extra,age,Grade\n1.5,oops,61,01\n",
        "Age,grade,dose,class\n61,01,1.5,\n",
        "Age;grade;dose;class\n61;01;1,5;ill\n",
        "61,01,1.5\n",
        "61,01,1.5,ill\n",
        "ill,61,01,1.5\n",
        "61,01,1.5,1\n",
    ],
)
def test_one_row_is_matched_to_the_model(new, content):
    X = new(content).X
    assert list(X.to_dict("list").items()) == [("Age", [61]), ("grade", ["01"]), ("dose", [1.5])]


def test_missing_columns_are_named(new):
    with pytest.raises(InputError, match="lacks 2 columns that the model needs: 'grade', 'dose'"):
        new("age,weight\n61,70\n")


def test_column_given_twice_is_refused(new):
    with pytest.raises(InputError, match="more than one column named 'dose'"):
        new("Age,grade,dose,dose\n61,a,1,2\n")


def test_numeric_input_must_hold_numbers(new):
    with pytest.raises(InputError, match=r"row 1 \(line 2\), column 'dose' holds 'high'"):
        new("Age,grade,dose\n61,a,high\n62,b,low\n")


def test_empty_cells_keep_the_model_s_types(new):
    X = new("Age,grade,dose\n,,true\n").X
    assert [str(dtype) for dtype in X.dtypes] == ["float64", "category", "float64"]
    assert X.isna().iloc[0].tolist() == [True, True, False]


def test_identifiers_come_back_as_written(new):
    rows = new("id,Age,grade,dose\n007,1,a,2\n12345678901234567890,3,b,4\n")
    assert rows.ids == ("007", "12345678901234567890")
    assert new("Age,grade,dose\n1,a,2\n").ids is None


def test_identifier_that_the_model_uses_stays_an_input(new):
    rows = new("id,x\n5,1\n", columns=["x", "id"], categorical=[])
    assert (rows.X.to_numpy().tolist(), rows.ids) == ([[1, 5]], None)


def test_numeric_names_are_recognised_as_the_header(new):
    X = new("402,400\n0.5,0.25\n", columns=["400", "402"], categorical=[]).X
    assert X.to_numpy().tolist() == [[0.25, 0.5]]


def test_label_that_could_be_at_either_end_is_refused(new):
    with pytest.raises(InputError, match="no names to match them by"):
        new("1,7,8,0\n0,5,6,1\n")


@pytest.mark.parametrize("content", ["901,1,0.5,70\n", "901,0.5,70\n", "0.5,70\n", "a,b\n0.5,70\n"])
def test_model_from_a_file_without_a_header_finds_its_positions(new, content):
    X = new(content, columns=["column3", "column4"], categorical=[], named=False).X
    assert X.to_dict("list") == {"column3": [0.5], "column4": [70]}


def test_rows_of_words_without_a_header_are_all_kept(new):
    columns = ["column1", "column2"]
    assert len(new("red,big\n", columns=columns, categorical=columns, named=False).X) == 1


def test_one_transposed_sample_is_read(new):
    content = "Name\tDescription\ts9\ng2\tsecond gene\t4\ng1\tfirst gene\t3\n"
    rows = new(content, columns=["g1", "g2"], categorical=[], transpose=True)
    assert (rows.X.to_numpy().tolist(), rows.ids) == ([[3, 4]], ("s9",))


@pytest.mark.parametrize("content", ["1 2:5\n", "2:5\n", "0 2:5 9:1\n"])
def test_libsvm_is_fitted_to_the_model_s_width(new, content):
    X = new(content, columns=["x0", "x1", "x2"], categorical=[], named=False).X
    np.testing.assert_array_equal(X.toarray(), [[0, 5, 0]])


def test_label_is_not_shifted_into_the_place_of_a_dropped_identifier(new):
    model = {"columns": ["column2", "column3"], "categorical": [], "named": False}
    assert new("901,0.5,7.5\n902,1.5,8\n", **model).X["column2"].tolist() == [0.5, 1.5]
    with pytest.raises(InputError, match="keep only the model's columns"):
        new("0.5,7.5,0\n1.5,8,1\n", **model)


def test_names_match_loosely_but_one_column_serves_one_input(new):
    assert new("Mean.Radius\n5\n", columns=["mean radius"]).X["mean radius"].tolist() == [5]
    with pytest.raises(InputError, match="lacks 1 column that the model needs: 'G'"):
        new("g,h\n1,2\n", columns=["g", "G"])
