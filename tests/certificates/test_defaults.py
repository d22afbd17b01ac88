"""What the defaults do to the data must leave a certificate true, and verifiable."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ggdbayes as gb


@pytest.fixture(scope="module")
def coin_tosses():
    """Forty subjects with random labels, and each one's number in ten rows."""
    rng = np.random.default_rng(0)
    subjects = rng.permutation(np.repeat(np.arange(40), 10))
    return rng.normal(size=(40, 60))[subjects], (subjects % 2 == 0), subjects


@pytest.mark.parametrize("as_index", [False, True])
def test_a_repeated_identifier_gives_the_groups(coin_tosses, as_index, tmp_path):
    X, y, subjects = coin_tosses
    X = pd.DataFrame(X + np.random.default_rng(1).normal(0, 0.01, X.shape)).add_prefix("g")
    X = X.assign(patient_id=[f"P{k}" for k in subjects])
    X = X.set_index("patient_id") if as_index else X
    gb.certify(X, y, method="holdout", lam=1).save(tmp_path / "c.json")
    c = gb.load(tmp_path / "c.json")
    assert (c.groups, c.n_groups, len(c.rows)) == ("patient_id", 40, 20) and c.bound > 0.5
    assert gb.verify(c, X, y) and "Warning" not in str(gb.verify(c, X, y))
    ungrouped = gb.certify(X, y, method="holdout", lam=1, groups=False)
    result = gb.verify(ungrouped, X, y, groups=False)
    assert ungrouped.bound < 0.1 and result and "'patient_id'" in " ".join(result.limits)


@pytest.mark.parametrize("method", ["occam", "tight", "holdout"])
def test_copied_rows_are_refused_until_the_groups_are_given(coin_tosses, method):
    X, y, subjects = coin_tosses
    with pytest.raises(gb.InputError, match=r"copies.*groups"):
        gb.certify(X, y, method=method)
    c = gb.certify(X, y, method=method, groups=subjects, lam=3)
    assert c.bound > 0.5 and gb.verify(c, X, y, groups=subjects)


def test_rows_that_are_equal_by_chance_all_count():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)) * (rng.random((200, 1)) > 0.3)
    c = gb.certify(X, rng.random(200) < 0.3 + 0.7 * (X[:, 0] > 0), standardize=False)
    assert c.n_groups is None and len(c.rows) == 200


@pytest.mark.parametrize("saved", [False, True])
def test_a_certificate_needs_just_its_own_columns_and_refuses_a_new_gap(data, saved, tmp_path):
    X = pd.DataFrame(data[0]).add_prefix("g")
    c = gb.certify(X, data[1], max_features=1)
    if saved:
        c.save(tmp_path / "c.json")
        c = gb.load(tmp_path / "c.json")
    (used,) = c.features
    for rows in (X[[used]], X.assign(g7=np.nan)):
        np.testing.assert_array_equal(c.predict(rows), c.predict(X))
    with pytest.raises(gb.InputError, match=f"{used}.*row 3"):
        c.predict(X.assign(**{used: X[used].mask(X.index == 3)}))


def test_the_held_out_rows_teach_no_fill_and_no_mark_of_a_gap(tmp_path):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=300)
    X = pd.DataFrame({"dose": dose, "proxy": dose + rng.normal(0, 0.3, 300), "age": dose[::-1]})
    X["smoker"] = pd.Series(rng.choice(["no", "yes"], 300)).mask(rng.random(300) < 0.2)
    y, X["dose"] = dose > 0, X["dose"].mask(rng.random(300) < 0.3)
    c = gb.certify(X, y, method="holdout", lam=1)
    assert c.encoder.fills and "dose (missing)" in c.feature_names
    changed = X.copy()
    changed.loc[c.rows, "proxy"] *= -1
    changed.loc[c.rows[:40], "age"] = np.nan
    changed.loc[c.rows, "smoker"] = "yes"
    other = gb.certify(changed, y ^ np.isin(np.arange(300), c.rows), method="holdout", lam=1)
    np.testing.assert_array_equal(other.transform(X), c.transform(X))
    np.testing.assert_array_equal(other.weights, c.weights)
    c.save(tmp_path / "c.json")
    assert gb.verify(tmp_path / "c.json", X, y).bound == c.bound
    assert np.mean((c.predict(X) != y)[c.rows]) == c.empirical_error


def test_two_levels_are_one_column_unless_a_gap_is_a_third_state():
    vote = np.array(["no", "yes", None])[np.arange(150) % 3]
    X = pd.DataFrame({"vote": vote, "sex": np.array(["f", "m"])[np.arange(150) % 2]})
    c = gb.certify(X, X["vote"].isna())
    assert c.feature_names == ("vote=no", "vote=yes", "sex=m") and c.empirical_error == 0
    assert gb.verify(c, X, X["vote"].isna())


@pytest.mark.parametrize("method", ["occam", "holdout"])
def test_sparse_columns_are_scaled_on_the_rows_set_aside_and_never_centred(method):
    X = np.random.default_rng(0).normal(size=(200, 20)) * np.append(1, np.full(19, 100))
    y = X[:, 0] > 0
    c = gb.certify(sparse.csr_array(X), y, method=method, max_features=1)
    aside = np.setdiff1d(np.arange(200), c.rows)
    assert c.features == ("x0",) and c.bound < 0.1
    np.testing.assert_allclose(
        c.to_frame().loc[0, ["centre", "scale"]].tolist(), [0, X[aside, 0].std()]
    )
    assert gb.verify(c, X, y) and gb.verify(c, sparse.csc_array(X), y)


def test_sparse_counts_of_words_keep_their_unit_and_every_row():
    X = np.random.default_rng(0).poisson(0.3, (200, 30))
    c = gb.certify(sparse.csr_array(X), X[:, 0] > 0)
    assert len(c.rows) == 200 and (c.transform(X)[:, :-1] == X).all()


def test_the_held_out_rows_do_not_decide_whether_sparse_columns_are_scaled():
    X = np.random.default_rng(0).poisson(0.3, (200, 30)).astype(float)
    y = X[:, 0] > 0
    c = gb.certify(sparse.csr_array(X), y, method="holdout", lam=1)
    for rows, scaled in ((c.rows, False), (np.setdiff1d(np.arange(200), c.rows), True)):
        changed = X.copy()
        changed[rows[0], 1] = 0.5
        other = gb.certify(sparse.csr_array(changed), y, method="holdout", lam=1)
        assert other.standardize == scaled != np.array_equal(other.weights, c.weights)
        assert gb.verify(other, sparse.csr_array(changed), y)


def test_sequencing_depth_earns_no_bound_and_the_counts_verify_in_full():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    counts = rng.poisson(np.outer(1 + y, rng.lognormal(4, 1, 100)))
    X = pd.DataFrame(counts).add_prefix("gene").assign(age=rng.normal(50, 9, 120))
    c = gb.certify(X, y, method="holdout")
    assert c.bound > 0.4 > 0.1 > gb.certify(X, y, method="holdout", lam=1, standardize=False).bound
    assert str(gb.verify(c, X, y)).startswith("Verified:")


def test_empty_columns_change_no_hold_out_model(data):
    X, y = sparse.csr_array(data[0]), data[1]
    wide = sparse.hstack([sparse.csr_array((150, 3000)), X], format="csr")
    ours, theirs = (gb.certify(rows, y, method="holdout") for rows in (wide, X))
    np.testing.assert_allclose(ours.weights[3000:], theirs.weights, atol=1e-6)
    assert ours.bound == theirs.bound and not ours.weights[:3000].any()


@pytest.mark.parametrize(("labels", "positive"), [(["a", "b", "c"], "b"), ([0.0, 1.0, 2.0], 1)])
def test_one_class_against_the_rest_verifies_on_the_labels_as_given(data, labels, positive):
    X, y = data[0], np.array(labels)[np.arange(150) % 3]
    c = gb.certify(X, y, positive=positive, method="holdout", lam=1)
    assert gb.verify(c, X, y) and not gb.verify(c, X, np.roll(y, 1))


def test_a_model_of_another_outcome_gets_no_bound(data):
    X, y = data
    fit = gb.fit_map(X, X[:, 0] + X[::-1, 1], q=1, lam=1, family="gaussian")
    for job in (
        lambda: gb.certify(X, y, method="tight", model=fit),
        lambda: gb.check_approximations(X, y, q=1, lam=1, fit=fit),
        lambda: gb.gibbs_error(X, y == "yes", fit),
    ):
        with pytest.raises(gb.InputError, match="two classes only"):
            job()
