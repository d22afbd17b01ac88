"""The types of the arrays that pass between rooms, and a total that serves NumPy and JAX."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A finite float64 matrix: a NumPy array or a canonical ``scipy.sparse.csr_array``."""


def weighted_total(values: Any, weights: Array) -> Any:
    """Σ values·weights along the last axis, in the library and the precision of the values.

    XLA computes whatever feeds a matrix product one number at a time, and a sum in vectors.
    """
    weights = weights.astype(values.dtype, copy=False)
    return values @ weights if isinstance(values, np.ndarray) else (values * weights).sum(axis=-1)
