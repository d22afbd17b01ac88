"""`verify` and a certificate's summary say only what is so."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import ggdbayes as gb
from ggdbayes._bounds.methods import METHODS
from ggdbayes._model.certified import Model
from ggdbayes._study.certificates.verification import certified_split


@pytest.fixture(scope="module")
def forged():
    """Noise, and a hold-out certificate that adds up, but whose weights have seen every row."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 100)), rng.integers(2, size=80)
    honest = gb.certify(X, y, method="holdout", lam=1)
    fit = gb.fit_map(honest.transform(X)[:, :-1], y, q=2, lam=0.1)
    model = Model(np.append(fit.coef, fit.intercept))
    split = certified_split(honest, X, y)
    claims = METHODS["holdout"].account(split, model, honest.settings)
    assert gb.verify(honest, X, y) and claims[0].bound < 0.1
    return replace(honest, model=model, claims=claims, observed=None), X, y


def test_a_holdout_model_that_saw_every_row_fails_the_refit_alone(forged, tmp_path):
    c, X, y = forged
    c.save(tmp_path / "c.json")
    result = gb.verify(tmp_path / "c.json", X, y)
    failed = [check for check, passed in result.checks.items() if not passed]
    assert failed == ["the model follows from the rows set aside alone"]
    assert result.bound is None and "%" not in str(result).splitlines()[0]


def as_version_2(content):
    """The file as release 0.2.0 would have written it."""
    kept = ("columns", "named", "levels", "declared", "open_ended", "centre", "scale", "fill")
    steps = {key: content["preprocessing"][key] for key in kept} | {"rules": 2}
    rest = {key: value for key, value in content.items() if key != "made_by"}
    return rest | {"format_version": 2, "preprocessing": steps}


DISGUISES = {
    "an earlier maker": lambda file: file | {"made_by": "0.0.1"},
    "a later maker": lambda file: file | {"made_by": "99.0"},
    "a blank maker": lambda file: file | {"made_by": ""},
    "no maker": lambda file: {key: file[key] for key in file.keys() - {"made_by"}},
    "no settings": lambda file: file | {"settings": {}},
    "version 1": lambda file: file | {"format_version": 1},
    "version 2": lambda file: file | {"format_version": 2, "made_by": ""},
    "all of version 2": as_version_2,
    "version 2 without settings": lambda file: as_version_2(file) | {"settings": {}},
    "version 2 called 1": lambda file: as_version_2(file) | {"format_version": 1},
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_that_model_does_not_pass_as_another_release_s(forged, tmp_path, disguise):
    c, X, y = forged
    c.save(path := tmp_path / "c.json")
    path.write_text(json.dumps(DISGUISES[disguise](json.loads(path.read_text()))))
    try:
        result = gb.verify(path, X, y)
    except gb.InputError as error:
        assert "damaged" in str(error)
    else:
        assert not result and result.bound is None and "rows set aside alone" in str(result)


@pytest.mark.parametrize("certificate", ["holdout"], indirect=True)
def test_the_refit_allows_for_another_machines_rounding(certificate, data):
    nudged = replace(certificate, model=Model(certificate.weights * (1 + 1e-7)))
    assert str(gb.verify(nudged, *data)).startswith("Verified:")


def test_a_holdout_certificate_verifies_on_dense_and_sparse_storage_alike(data):
    X, y = data
    for ours, theirs in [(X, sparse.csr_array(X)), (sparse.csr_array(X), X)]:
        assert gb.verify(gb.certify(ours, y, method="holdout", lam=1, standardize=False), theirs, y)


def test_a_model_with_no_features_never_beats_guessing():
    X, y = np.ones((100, 1)), np.arange(100) % 2
    rows = gb.certify(X, y, method="holdout").rows
    y[rows] = 0  # The luckiest split: every row of the smaller class is in the training part.
    y[np.flatnonzero(y)[20:]] = 0
    c = gb.certify(X, y, method="holdout")
    assert not c.features and c.bound < c.majority_error
    assert not c.to_dict()["beats_majority"] and "no better than guessing" in c.against_guessing


def test_verify_tells_another_order_from_other_values(clinic):
    X, y = clinic
    c = gb.certify(X, y)
    result = gb.verify(c, X[::-1], y[::-1])
    assert not result and "Only the order of the rows differs" in " ".join(str(result).split())
    assert gb.verify(c, X[::-1], y).reason == "Some value or label differs."
    assert "89 rows" in gb.verify(c, X[1:], y[1:]).reason


@pytest.mark.parametrize("rows", [slice(None), slice(40)])
def test_levels_that_look_collected_are_doubted_even_after_a_split(clinic, rows):
    X, y = clinic[0].astype({"town": "category", "site": "category"})[rows], clinic[1][rows]
    c = gb.certify(X, y, keep="town")
    for sentences in (c.notes, gb.verify(c, X, y).limits):
        assert any("levels of 'town' are taken as declared" in text for text in sentences)
