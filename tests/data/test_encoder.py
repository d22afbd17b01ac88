import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from ggdbayes import InputError, InputWarning, read_data
from ggdbayes._data.encoder import MOST_LEVELS, Encoder
from ggdbayes._data.new_rows import conform
from ggdbayes._data.table import check_table


def learn(X, **options):
    return Encoder.learn(check_table(X), **options)


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "dose": [1.0, 3.0, np.nan, 8.0],
            "site": ["arm", " Leg", "leg", None],
            "smoker": [True, False, True, False],
        }
    )


def test_scaling_matches_scikit_learn_on_the_chosen_rows():
    X = np.random.default_rng(0).normal(5, [1e-8, 1, 1e8], size=(30, 3))
    rows = np.arange(0, 30, 3)
    ours = learn(X, standardize=True, rows=rows).transform(X)
    np.testing.assert_allclose(ours, StandardScaler().fit(X[rows]).transform(X), atol=1e-6)


def test_constant_columns_keep_scale_one_and_indicators_stay():
    X = np.array([[0.1, 1], [0.1, 0], [0.1, 1], [5.1, 0]])
    steps = learn(X, standardize=True, rows=np.arange(3))
    np.testing.assert_allclose(steps.transform(X), [[0, 1], [0, 0], [0, 1], [5, 0]])


def test_sparse_input_stays_sparse_and_is_scaled_as_dense_input_is():
    X = sparse.random_array((9, 4), density=0.5, rng=0) * np.array([7, 700, 0.01, 1])
    X = sparse.hstack([X, X > 0]).tocsr()
    ours, theirs = (learn(form, standardize=True) for form in (X, X.toarray()))
    scaled = ours.transform(X)
    assert sparse.issparse(scaled) and not ours.centre.any()
    np.testing.assert_allclose(ours.scale, theirs.scale)
    expected = StandardScaler(with_mean=False).fit_transform(X[:, :4]).toarray()
    np.testing.assert_allclose(scaled.toarray(), np.hstack([expected, X[:, 4:].toarray()]))


def test_a_frame_is_imputed_and_encoded(frame):
    steps = learn(frame, standardize=False)
    assert steps.feature_names == ("dose", "site=Leg", "smoker")
    expected = [[1, 0, 1], [3, 1, 0], [4, 1, 1], [8, 2 / 3, 0]]
    np.testing.assert_allclose(steps.transform(frame), expected)


def test_a_frames_text_is_read_as_a_files_is(tmp_path):
    frame = pd.DataFrame(
        {
            "seen": ["04/03/2021", "25/12/2020", None, "01/01/2022"],
            "price": ["$1,200.50", "3", "[Not Available]", "1,234"],
            "dose": ["1,5", "2,125", "0", "7"],
            "sure": ["true", "FALSE", "true", None],
            "doors": ["5more", "5more", "2", "5more"],
        }
    )
    frame.assign(outcome=[0, 1, 0, 1]).to_csv(tmp_path / "rows.csv", index=False)
    ours, files = check_table(frame), check_table(read_data(tmp_path / "rows.csv").X)
    np.testing.assert_array_equal(ours.numbers, files.numbers)
    np.testing.assert_array_equal(ours.numbers[0], [44259, 1200.5, 1.5, 1])
    assert ours.schema.levels == files.schema.levels == {"doors": ("2", "5more")}
    for rows in (slice(None), slice(0, 1), slice(1, 2), slice(3, 4)):
        np.testing.assert_array_equal(conform(frame[rows], ours.schema).numbers, ours.numbers[rows])


def test_new_rows_match_by_name_and_an_unseen_level_counts_as_missing(frame):
    steps = learn(frame, standardize=False)
    new = pd.DataFrame({"extra": 0, "Smoker ": [1, 0], "site": ["hand", "ARM"], "dose": [None, 2]})
    with pytest.warns(InputWarning, match="hand"):
        np.testing.assert_allclose(steps.transform(new), [[4, 2 / 3, 1], [2, 0, 0]])


def test_an_open_ended_column_takes_its_levels_from_the_chosen_rows():
    towns = pd.DataFrame({"town": [f"t{i}" for i in range(20)], "side": ["l", "r"] * 10})
    steps = learn(towns, standardize=True, rows=np.array([2, 4]))
    assert steps.schema.levels == {"town": ("t2", "t4"), "side": ("l", "r")}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": ["1", "2", "oops", "4"]}, "row 2, column 'a' holds 'oops'"),
        ({"a": [1, np.inf]}, "infinity at row 1, column 'a'"),
        ({"a": pd.to_timedelta(["1 day"])}, "real numbers or drop it"),
        ({"a": [f"x{i}" for i in range(MOST_LEVELS + 1)]}, "over the limit"),
    ],
)
def test_a_bad_column_is_named(columns, message):
    with pytest.raises(InputError, match=message):
        learn(pd.DataFrame(columns), standardize=True)


def test_new_rows_that_do_not_fit_are_refused(frame):
    steps = learn(frame, standardize=False, rows=np.arange(0))
    with pytest.raises(InputError, match="'dose' is missing at row 2"):
        steps.transform(frame)
    with pytest.raises(InputError, match="lacks the model's column 'site'"):
        steps.transform(frame.drop(columns="site"))
    with pytest.raises(InputError, match="data frame"):
        steps.transform(np.zeros((1, 3)))
