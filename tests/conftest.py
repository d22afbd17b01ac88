import os
from importlib.metadata import version

# Two test workers share two cores; BLAS threads on top of them only fight.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("JAX_ENABLE_COMPILATION_CACHE", "false")  # Leave the user's cache alone.
# Much of the suite's time is compiling, which these halve. A later XLA would abort on them.
if version("jaxlib").startswith("0.10."):
    flags = "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=1"
    os.environ.setdefault("XLA_FLAGS", flags)

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def toy():
    """Four separable rows of one feature, small enough for quadrature."""
    return np.array([[-2.0], [-1.0], [1.0], [2.0]]), np.array([-1, -1, 1, 1])


@pytest.fixture(scope="session")
def wdbc():
    """The breast-cancer data that scikit-learn ships, standardised, with 0/1 labels."""
    from sklearn.datasets import load_breast_cancer

    X, y = load_breast_cancer(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    X.flags.writeable = False
    return X, y
