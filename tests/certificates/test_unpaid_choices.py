"""Choices that a bound does not pay for must show in what `certify` and `verify` say."""

import json

import numpy as np
import pandas as pd
import pytest

import ggdbayes as gb
from ggdbayes._data.counts import log_cpm


@pytest.fixture
def noise():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.poisson(500, (60, 4)) + rng.random((60, 4))).add_prefix("g"), (
        rng.integers(0, 2, 60)
    )


def with_reading(certificate, path, **changes):
    certificate.save(path)
    content = json.loads(path.read_text())
    content["reading"] |= changes
    path.write_text(json.dumps(content))
    return path


def test_many_numbers_read_as_missing_qualify_the_verdict(noise, tmp_path):
    X, y = noise
    hidden = (X > 500).ne(y == 1, axis=0)
    markers = list(map(repr, X.to_numpy()[hidden].tolist()))
    path = with_reading(gb.certify(X.mask(hidden), y), tmp_path / "c", options={"missing": markers})
    result = gb.verify(path, X, y)
    assert result.headline.startswith("Verified only in part") and "as missing" in result.terms


@pytest.mark.parametrize(
    ("columns", "per", "doubted"),
    [(2, 1e6, True), (4, 1e6, False), (4, 1e3, False), (4, 777, True)],
)
def test_a_chosen_total_of_counts_qualifies_the_verdict(noise, tmp_path, columns, per, doubted):
    X, y = noise
    names, logged = list(X.columns[:columns]), X.copy()
    logged[names] = log_cpm(X[names].to_numpy(), names, per)
    path = with_reading(gb.certify(logged, y), tmp_path / "c", counts=names, counts_per=per)
    result = gb.verify(path, X, y)
    assert result.ok and "log counts per" in result.terms and result.in_part == doubted
