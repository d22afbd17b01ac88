"""Users' distributions as `Coordinates`, and draws of their noise."""

from typing import Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._data.inputs import Array
from ggdbayes._model.coordinates import Coordinates

BLOCK_VALUES = 2**20  # Numbers that a sampled method holds in one array: 8 MB.


def require_in_range(name: str, coordinates: Coordinates) -> None:
    """Refuse parameters that no GGD has, such as those of an edited file."""
    if not (all(np.isfinite(values).all() for values in coordinates) and (coordinates.q > 0).all()):
        raise InputError(f"{name} has a parameter out of range; give finite values and q > 0")


def check_ggd(name: str, distribution: Any) -> Coordinates:
    """The coordinates of a GGD, which may have been through `expand` and `to_event`."""
    from numpyro.distributions import ExpandedDistribution, Independent

    from ggdbayes._distribution.ggd import GGD

    base = distribution
    while isinstance(base, ExpandedDistribution | Independent):
        base = base.base_dist
    if not isinstance(base, GGD):
        raise InputError(
            f"{name} must be a GGD, not {type(base).__name__}; use GGD(loc, q=..., lam=...)"
        )
    arrays = (np.asarray(v, dtype=np.float64) for v in (base.loc, base.log_scale, base.q))
    result = Coordinates(*arrays)
    require_in_range(name, result)  # A GGD built under jit, or unflattened, was never checked.
    return result.broadcast(np.broadcast_shapes(distribution.shape(), *(v.shape for v in result)))


def check_columns(name: str, distribution: Any, columns: int) -> Coordinates:
    """The coordinates of a GGD that has one for each column of X."""
    result = check_ggd(name, distribution)
    if result.q.shape not in ((), (1,), (columns,)):
        raise InputError(
            f"{name} has shape {result.q.shape} but X has {columns} columns; give one coordinate "
            "for each column, with a column of ones for an intercept"
        )
    return result.broadcast((columns,))


def draw_noise(rng: np.random.Generator, q: Array, draws: int) -> tuple[Array, Array]:
    """(draw, coordinate) arrays U and L, where U·e^L is a GGD variable of scale 1.

    U is uniform on (−1, 1), and L = ln(G)/q with G ~ Gamma(1 + 1/q).
    """
    shape = (draws, len(q))
    return rng.uniform(-1, 1, shape), np.log(rng.standard_gamma(1 + 1 / q, shape)) / q


def draw_blocks(draws: int, width: int) -> list[int]:
    """Sizes that add up to `draws` and keep a (size, width) array within the memory limit."""
    size = max(1, BLOCK_VALUES // max(width, 1))
    return [min(size, draws - start) for start in range(0, draws, size)]
