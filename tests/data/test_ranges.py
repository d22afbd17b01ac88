"""A model of scaled rows can tell when it is given raw ones."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from ggdbayes._base.errors import InputWarning
from ggdbayes._data.design import check_design

TABLES = {
    "wdbc": lambda rng: rng.permutation(load_breast_cancer().data)[:150],
    "two ages": lambda rng: rng.normal(50, 10, (150, 2)),
    "skewed": lambda rng: rng.lognormal(0, 1.5, (150, 30)),
    "mostly zero": lambda rng: rng.exponential(1, (150, 40)) * (rng.random((150, 40)) < 0.2),
    "small": lambda rng: rng.normal(0.01, 0.001, (150, 6)),
    "wide": lambda rng: rng.normal(5, 2, (30, 500)),
}


def warns(encoder, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        encoder.transform(X)
    return bool(caught)


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_raw_rows_are_warned_of_and_scaled_ones_never_are(make):
    X = make(np.random.default_rng(0))
    seen = 2 * len(X) // 3
    design = check_design(X[:seen], np.arange(seen) % 2, standardize=True)
    encoder, scaled = design.encoded().encoder, design.encoder.transform(X)
    assert warns(encoder, X[:seen]) and warns(encoder, X[seen:])
    assert np.mean([warns(encoder, row) for row in X[:, None]]) > 0.9
    mean = np.zeros((1, X.shape[1]))
    assert not any(warns(encoder, Z) for Z in (scaled, scaled[seen:], mean, *scaled[:, None]))


def test_rows_that_were_standardised_already_are_not_warned_of(wdbc):
    encoder = check_design(*wdbc, standardize=True).encoded().encoder
    assert not any(warns(encoder, X) for X in (wdbc[0], *wdbc[0][:100, None]))
