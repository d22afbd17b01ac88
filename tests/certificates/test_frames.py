"""Frames of any library, masked arrays and Series mean to a certificate what they say."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ggdbayes as gb
from ggdbayes._base.errors import InputWarning
from ggdbayes._data.design import check_design
from ggdbayes._solver.fitting import fit_at

each_library = pytest.mark.parametrize("library", ["polars", "arrow"])


@pytest.fixture(scope="module")
def plane():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    return X, X["a"] > 0


def as_frame(library, X):
    columns = X.astype(object).where(X.notna(), None).to_dict("list")
    make = pl.DataFrame if library == "polars" else pytest.importorskip("pyarrow").table
    return make(columns)


@each_library
def test_swapped_columns_are_matched_by_name(plane, library):
    X, c = plane[0], gb.certify(*plane)
    assert_array_equal(c.predict(as_frame(library, X[["b", "a"]])), c.predict(X))
    with pytest.raises(gb.InputError, match="lacks the model's column 'a'"):
        c.predict(as_frame(library, X.set_axis(["c", "b"], axis=1)))


@each_library
def test_names_text_and_gaps_are_certified_as_in_pandas(clinic, library):
    X, y = clinic
    ours, theirs = gb.certify(as_frame(library, X), y), gb.certify(X, y)
    assert ours.to_dict() == theirs.to_dict() and "site=leg" in ours.feature_names
    assert gb.verify(theirs, as_frame(library, X), y)


def test_genotypes_stay_apart_when_declared_and_are_refused_as_text(tmp_path):
    X = pd.DataFrame({"snp": ["AA", "Aa", "aa"] * 70})
    y = X["snp"] == "aa"
    gb.certify(X.astype("category"), y).save(tmp_path / "c.json")
    c = gb.Certificate.load(tmp_path / "c.json")
    assert len(c.feature_names) == 3 and c.bound < 0.06 and gb.verify(c, X, y)
    assert_array_equal(c.predict(X), y)
    with pytest.raises(gb.InputError, match=r"letter case.*category"):
        gb.certify(X, y)


def test_masked_cells_are_missing(plane):
    X, y = plane[0].to_numpy(), plane[1]
    hidden = np.arange(X.size).reshape(X.shape) % 13 == 0
    masked = np.ma.masked_equal(np.where(hidden, -999, X), -999)
    gaps = pd.DataFrame(np.where(hidden, np.nan, X), columns=["x0", "x1"])
    c = gb.certify(masked, y)
    assert c.to_dict() == gb.certify(gaps, y).to_dict()
    assert_array_equal(c.decision_function(masked), c.decision_function(gaps))


def test_labels_with_the_index_in_another_order_are_aligned(plane):
    X, y = plane
    c = gb.certify(X, y[::-1])
    assert c.data_hash == gb.certify(X, y).data_hash and gb.verify(c, X, y[::-1])


def test_a_models_weights_go_by_name(plane):
    X, y = plane
    swapped = gb.fit_map(X[["b", "a"]], y, q=1, lam=1)
    for model, scores in [
        (pd.Series({"b": 0.1, "a": 2.0}), X @ [2, 0.1]),
        (pd.Series({"const": 0.2, "b": 0.1, "a": 2.0}), X @ [2, 0.1] + 0.2),
        (swapped, swapped.decision_function(X[["b", "a"]])),
    ]:
        assert_allclose(gb.certify(X, y, method="paper", model=model).decision_function(X), scores)
    with pytest.raises(gb.InputError, match="cannot be matched"):
        gb.certify(X.set_axis(["a", "c"], axis=1), y, method="paper", model=swapped)
    with pytest.warns(InputWarning, match="matched by position"):
        gb.certify(X, y, method="paper", model=pd.Series({"u": 2.0, "v": 0.1}))


def test_a_model_of_0_and_1_that_is_backwards_for_the_labels_is_refused(plane):
    X, y = plane
    fit, words = gb.fit_map(X, y.astype(int), q=1, lam=1), np.where(y, "after", "before")
    with pytest.raises(gb.InputError, match="give positive='after'"):
        gb.certify(X, words, method="paper", model=fit)
    c = gb.certify(X, words, method="paper", model=fit, positive="after")
    assert c.bound < 0.5 and np.mean(c.predict(X) != words) < 0.05


@pytest.mark.parametrize("positive", ["after", "before"])
def test_a_fit_whose_positive_class_sorts_first_keeps_its_predictions(plane, positive):
    X, y = plane[0], np.where(plane[1], "after", "before")
    design = check_design(X, y, standardize=False, positive="after")
    fit = fit_at(design, 1, 1, fit_intercept=True)
    c = gb.certify(X, y, method="paper", model=fit, prior_q=1, positive=positive)
    assert_array_equal(c.predict(X), fit.predict(X))


def test_positive_must_be_one_of_the_labels(plane):
    with pytest.raises(gb.InputError, match="positive must be one of"):
        gb.certify(*plane, positive="case")


def test_holdout_finds_the_signal_beside_a_huge_sparse_column(plane):
    X = sparse.csr_array(plane[0].to_numpy() * [1, 1e5])
    c = gb.certify(X, plane[1], method="holdout")
    assert "x0" in c.features and c.bound < 0.12


def test_holdout_on_a_constant_column_errs_on_about_half():
    X, y = np.ones((200, 1)), np.arange(200) % 2
    for seed in range(1, 12):  # In some of these, the training part is exactly balanced.
        c = gb.certify(X, y, method="holdout", seed=seed)
        assert 0.35 < c.empirical_error == np.mean((c.predict(X) != y)[c.rows]) < 0.65
