from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ggdbayes as gb


@pytest.fixture(scope="session")
def data():
    """Two of eight unscaled features matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 8))
    y = np.where(rng.random(150) < expit(5 * X[:, 0] - 4 * X[:, 1] + 1), "yes", "no")
    X = X * np.geomspace(0.5, 4, 8) + 1
    X.flags.writeable = False
    return X, y


@pytest.fixture(scope="session")
def certified(data):
    """pytest keeps one value of a fixture with parameters at a time, so this keeps them all."""
    return cache(lambda method: gb.certify(*data, method=method))


@pytest.fixture(params=["paper", "tight", "occam", "holdout"])
def certificate(request, certified):
    return certified(request.param)


@pytest.fixture(scope="session")
def clinic():
    """A frame with missing values and text, built without a random generator that could change."""
    i = np.arange(90)
    dose, site = (i * 37 % 90) / 10, np.array(["arm", "leg", "hand"])[i % 3]
    ill = (dose + 3 * (site == "leg") > 5.5) ^ (i % 29 == 0)
    columns = {
        "dose": np.where(i % 17 == 3, np.nan, dose),
        "site": site,
        "town": [f"t{k}" for k in i * 7 % 45],
        "age": 20.0 + i * 13 % 50,
    }
    return pd.DataFrame(columns), np.where(ill, "ill", "fine")
