import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ggdbayes import InputError
from ggdbayes._data.inputs import check_groups, check_labels, check_matrix, check_signs


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, np.nan]], "NaN at row 0, column 1"),
        (sparse.csc_array([[0, 0], [np.inf, 0]]), "infinity at row 1, column 0"),
        (pd.DataFrame({"age": [1, None]}), "NaN at row 1, column 'age'"),
        ([1, 2], "reshape"),
        ([[1, 2], [3]], "rectangular"),
        ([["a"]], "encode text"),
        ([[1j]], "complex"),
        (np.zeros((0, 3)), "at least one row"),
    ],
)
def test_a_bad_matrix_is_refused_with_its_cause(X, message):
    with pytest.raises(InputError, match=message):
        check_matrix(X)


def test_repeated_sparse_entries_are_summed_without_touching_the_input():
    X = sparse.csr_array(([1.0, 2.0], [0, 0], [0, 2]), shape=(1, 1))
    assert check_matrix(X).data.tolist() == [3]
    assert X.data.tolist() == [1, 2]


@pytest.mark.parametrize("y", [[0, 1], [1, 2], [False, True], ["no", "yes"], pd.Series(["a", "b"])])
def test_the_greater_label_is_positive(y):
    codes, classes = check_labels(y[::-1], 2)
    assert codes.tolist() == [1, 0]
    assert classes.tolist() == list(y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 1, 1], "one class"),
        ([1, 2, 3], "3 classes"),
        ([1, 2], "3 rows but y has 2"),
        ([1, np.nan, 0], "row 1"),
        (["a", None, "b"], "row 1"),
        (np.array(["a", 1, 1], dtype=object), "mixes"),
    ],
)
def test_bad_labels_are_refused_with_their_cause(y, message):
    with pytest.raises(InputError, match=message):
        check_labels(y, 3)


def test_signs_may_be_of_one_class_but_not_of_another_coding():
    assert check_signs([0, 0], 2).tolist() == [-1, -1]
    with pytest.raises(InputError, match="-1 and"):
        check_signs([1, 2], 2)


def test_one_subject_spelt_in_several_ways_is_one_group():
    codes = check_groups(["P1", "p1", "P2", "P1 "], 4)
    assert codes[0] == codes[1] == codes[3] != codes[2] and set(codes) == {0, 1}
