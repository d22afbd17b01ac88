"""Gaps, levels and the rows that a fitted encoder accepts."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

from ggdbayes import InputError
from ggdbayes._data.design import check_design
from ggdbayes._model.storage.encoders import encoder_document, read_encoder


def design_of(X, y, **options):
    return check_design(X, y, standardize=True, **options)


def z_scores(X, y):
    """Wald's statistics in a logistic regression with an intercept."""
    X, w = np.column_stack([X, np.ones(len(y))]), np.zeros(X.shape[1] + 1)
    for _ in range(10):
        p = expit(X @ w)
        covariance = np.linalg.inv((X.T * p * (1 - p)) @ X)
        w += covariance @ X.T @ (y - p)
    return w / np.sqrt(np.diag(covariance))


def study(seed, n=300, others=3, missing=0.4):
    """Only `true` matters, `proxy` tracks it, and some of its values are missing at random."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, others))).add_prefix("g")
    true = rng.normal(size=n)
    X.insert(0, "true", np.where(rng.random(n) < missing, np.nan, 60 + 9 * true))
    X.insert(0, "proxy", 0.8 * true + 0.6 * rng.normal(size=n))
    return X, (rng.random(n) < expit(2 * true)).astype(int)


@pytest.mark.parametrize("kind", ["number", "text"])
def test_a_correlate_does_not_stand_in_for_missing_values(kind):
    ours, with_means = [], []
    for seed in range(30):
        X, y = study(seed, missing=0.4 * (kind == "number"))
        if kind == "text":
            high = X["true"] > 60
            y = (np.random.default_rng(99 + seed).random(len(y)) < expit(4 * high - 2)).astype(int)
            X["true"] = high.map({True: "yes", False: "no"}).mask(X.index % 3 == 0)
        design = design_of(X, y.to_numpy() if kind == "text" else y)
        ours.append(z_scores(design.X, design.y)[0])
        with_means.append(
            z_scores(replace(design.encoder, fills=()).encode(design.table), design.y)[0]
        )
    assert abs(np.mean(ours)) < 3 / np.sqrt(30)
    assert np.mean(with_means) > 2


def test_on_wide_data_with_gaps_everywhere_the_feature_that_matters_is_filled():
    X, y = study(0, n=100, others=3000, missing=0.2)
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.1)
    fills = {fill.column[0]: fill.donors for fill in design_of(X, y).encoder.fills}
    assert fills["true"] == (("proxy", None),)
    assert len(fills) < 30  # Of 200 columns of noise, about 10 get a donor by chance.


def test_being_missing_is_a_column_of_the_same_variable():
    X, y = study(0, missing=0.0)
    X.loc[(y == 0) & (X.index % 10 > 0), "g0"] = np.nan
    X.loc[:1, "g1"] = np.nan
    design = design_of(X, y, covariates="g0")
    assert design.encoder.sources.tolist() == [0, 1, 2, 2, 3, 4]
    assert design.encoder.is_gap.nonzero()[0].tolist() == [3]
    assert design.covariate_columns.tolist() == [2, 3]
    np.testing.assert_array_equal(design.X[:, 3], X["g0"].isna())


def test_nothing_is_learnt_from_other_rows():
    X, y = study(0)
    rows, changed = np.arange(150), X.copy()
    changed.iloc[150:] = study(1)[0].iloc[150:]
    changed.loc[200:, "g0"] = np.nan
    ours, theirs = (
        design_of(A, b).learnt_on(rows) for A, b in ((X, y), (changed, np.r_[y[:150], 1 - y[150:]]))
    )
    assert ours.encoder.fills and ours.encoder.agrees_with(theirs.encoder)
    np.testing.assert_array_equal(ours.X[rows], theirs.X[rows])
    fill = ours.encoder.fills[0]
    for edit in (
        {"fills": ()},
        {"fills": (fill._replace(slopes=1.001 * fill.slopes),)},
        {"fills": (fill._replace(donors=(("g1", None),)),)},
        {"flagged": frozenset()},
    ):
        assert not ours.encoder.agrees_with(replace(ours.encoder, **edit))


@pytest.mark.parametrize("words", [("no", "yes"), ("control", "case"), ("f", "m")])
def test_two_words_are_encoded_as_0_and_1_are(words):
    X, y = study(0)
    coded = (X["true"] > 60).astype(float).mask(X["true"].isna())
    numbers, text = (
        design_of(X.assign(true=v), y) for v in (coded, coded.map(dict(enumerate(words))))
    )
    np.testing.assert_allclose(text.X, numbers.X)
    assert text.encoder.feature_names[1:3] == (f"true={words[1]}", "true (missing)")


def test_a_categorical_chooses_the_reference_level():
    X = pd.DataFrame({"stage": ["II", "I", "III"] * 4, "arm": ["a", "b"] * 6})
    plain = design_of(X, [0, 0, 1, 1] * 3).encoder
    assert (plain.reference("stage"), plain.reference("arm")) == ("I", "a")
    kinds = {
        "stage": pd.CategoricalDtype(["IV", "III", "II", "I"]),
        "arm": pd.CategoricalDtype(["b", "a"]),
    }
    chosen = design_of(X.astype(kinds), [0, 0, 1, 1] * 3).encoder
    assert (chosen.reference("stage"), chosen.feature_names[-1]) == ("III", "arm=a")


@pytest.fixture(scope="module")
def fitted():
    X, y = study(0)
    X["site"] = np.where(X["g2"] > 0.5, "arm", np.where(X["g2"] < -0.5, "leg", "ear"))
    X["site"] = X["site"].mask(X.index % 5 == 0)
    return X, design_of(X, y)


def test_an_encoder_is_saved_whole(fitted):
    X, design = fitted
    loaded = read_encoder(json.loads(json.dumps(encoder_document(design.encoder))))
    assert {fill.column[0] for fill in loaded.fills} == {"true", "site"}
    np.testing.assert_array_equal(loaded.transform(X), design.X)
    assert loaded.schema.gapped == {"true", "site"} and loaded.agrees_with(design.encoder)


def test_some_columns_need_only_their_own_inputs(fitted):
    X, design = fitted
    encoder, names = design.encoder, design.encoder.feature_names
    columns = np.array([names.index(name) for name in ("site=leg", "true", "g0")])
    for rows in (X, design.table, X[["g0", "site", "g2", "true", "proxy"]]):
        np.testing.assert_allclose(encoder.transform(rows, columns), design.X[:, columns])
    full = X.notna().all(axis=1).to_numpy()
    just = X.loc[full, ["site", "true", "g0"]]
    np.testing.assert_allclose(encoder.transform(just, columns), design.X[full][:, columns])
    assert encoder.transform(X[["g1"]], columns[:0]).shape == (len(X), 0)
    with pytest.raises(InputError, match="'proxy'"):  # The mean would give another prediction.
        encoder.transform(X[["site", "g2", "true", "g0"]], columns)
    with pytest.raises(InputError, match="'g0'"):
        encoder.transform(just.drop(columns="g0"), columns)


def test_a_model_of_an_array_takes_all_columns_or_just_its_own():
    X, y = study(0, missing=0.0)
    design, X = design_of(X.to_numpy(), y), X.to_numpy()
    for rows in (X, sparse.csr_array(X), X[:, [3]], pd.DataFrame({"x3": X[:, 3]})):
        found = design.encoder.transform(rows, np.array([3]))
        np.testing.assert_allclose(found, design.X[:, [3]])


def test_blanks_that_training_never_showed_are_refused(fitted):
    X, design = fitted
    encoder, new = design.encoder, X[:3].assign(g0=[1, np.nan, 1])
    used = np.array([encoder.feature_names.index(name) for name in ("true", "g0", "g1")])
    assert encoder.transform(new, used).shape == (3, 3)
    assert encoder.transform(new, used[[0, 2]], complete=True).shape == (3, 2)
    with pytest.raises(InputError, match="'g0' is blank at row 1"):
        encoder.transform(new, used, complete=True)
    for columns in (None, used):
        with pytest.raises(InputError, match="row 1"):
            encoder.transform(X[:3].mask(np.tile([[False], [True], [False]], 6)), columns)


def test_memory_follows_the_cells_that_are_used():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=30_000), "town": rng.integers(0, 3000, 30_000)})
    X["town"] = "t" + X["town"].astype(str)
    tracemalloc.start()
    try:
        design = design_of(X, X["x"] > 0)
        assert design.X.shape == (30_000, 3001) and (design.X[:, 1:].sum(axis=1) == 1).all()
        assert design.encoder.transform(X, np.array([0, 7])).shape == (30_000, 2)
        assert tracemalloc.get_traced_memory()[1] < 50e6  # A dense matrix would take 720 MB.
    finally:
        tracemalloc.stop()
