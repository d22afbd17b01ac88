"""A quick hash of 64-bit words."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ggdbayes._base.arrays import Array

if TYPE_CHECKING:
    import jax

Words = TypeVar("Words", Array, "jax.Array")

_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def mix(words: Words) -> Words:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014), for NumPy or JAX arrays.

    It is one to one, and maps 0 to 0.
    """
    words = (words ^ (words >> 30)) * _FIRST
    words = (words ^ (words >> 27)) * _SECOND
    return words ^ (words >> 31)
