"""An analysis takes raw rows, and its parts say so when they do not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ggdbayes as gb
from ggdbayes._base.errors import InputWarning

pytestmark = pytest.mark.arviz


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(50, 10, size=(120, 4)), columns=list("abcd"))
    return X, np.where(X["a"] - X["b"] + 2 * rng.logistic(size=120) > 0, "case", "control")


@pytest.fixture(scope="module")
def result(data):
    X, stages = pl.DataFrame(data[0].to_dict("list")), ["posterior", "certificates"]
    return gb.analyze(X, data[1], lam=1, positive="case", stages=stages)


@pytest.mark.parametrize("part", ["map", "posterior"])
@pytest.mark.parametrize("rows", [slice(None), slice(1)])
def test_a_part_warns_of_raw_rows_and_not_of_transformed_ones(result, data, part, rows):
    X, model = data[0][rows], getattr(result, part)
    for predict in (model.predict, model.predict_proba):
        with pytest.warns(InputWarning, match=r"result\.predict\(X\)") as caught:
            predict(X)
        assert [warning.filename for warning in caught] == [__file__]
        predict(result.transform(X))


def test_an_analysis_predicts_raw_rows_as_its_fit_does_transformed_ones(result, data):
    X, y = data
    assert_array_equal(result.predict(X[list("dcba")]), result.map.predict(result.transform(X)))
    assert_allclose(result.predict_proba(X), result.map.predict_proba(result.transform(X)))
    assert_allclose(result.predict_proba(X.to_numpy()[7:8]), result.predict_proba(X)[7:8])
    assert np.mean(result.predict(X) != y) < 0.15


def test_positive_sets_the_sign_of_every_part_but_not_the_order_of_probabilities(result, data):
    X, y = data
    assert result.classes.tolist() == ["control", "case"] and result.map.coef[0] > 0
    assert_array_equal(result.predict_proba(X)[:, 0] > 0.5, result.predict(X) == "case")
    assert np.mean(result.posterior.predict(result.transform(X)) != y) < 0.15
    for certificate in result.certificates.values():
        assert np.mean((certificate.decision_function(X) > 0) != (y == "case")) < 0.2
        assert gb.verify(certificate, X, y)
