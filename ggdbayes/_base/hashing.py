"""A quick hash of 64-bit words."""

from typing import Any

import numpy as np

_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def mix(words: Any) -> Any:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014), for NumPy or JAX arrays.

    It is one to one, and maps 0 to 0.
    """
    words = (words ^ (words >> 30)) * _FIRST
    words = (words ^ (words >> 27)) * _SECOND
    return words ^ (words >> 31)
