"""The types of the arrays that pass between rooms."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A finite float64 matrix: a NumPy array or a canonical ``scipy.sparse.csr_array``."""
