"""A product of GGDs as plain float64 arrays, so that using one needs neither NumPyro nor JAX."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ggdbayes._base.arrays import Array

if TYPE_CHECKING:
    from ggdbayes._ggd.ggd import GGD


class Coordinates(NamedTuple):
    """Three arrays of one shape, with an entry for each coordinate."""

    loc: Array
    log_scale: Array
    q: Array

    @classmethod
    def alike(cls, loc: Array, q: float, log_scale: float) -> "Coordinates":
        """Coordinates that share one q and one scale."""
        return cls(loc, np.full(len(loc), log_scale, float), np.full(len(loc), q, float))

    def take(self, index: Array) -> "Coordinates":
        """Some of the coordinates."""
        return Coordinates(*(values[index] for values in self))

    def differs_from(self, other: "Coordinates") -> Array:
        """For each coordinate, whether any parameter differs. Elsewhere the KL is exactly 0."""
        return np.any([ours != theirs for ours, theirs in zip(self, other, strict=True)], axis=0)

    def broadcast(self, shape: tuple[int, ...]) -> "Coordinates":
        """The coordinates repeated to fill a shape. Arrays that JAX is tracing stay so."""
        xp = getattr(self.loc, "__array_namespace__", lambda: np)()
        return Coordinates(*(xp.broadcast_to(values, shape) for values in self))

    def distribution(self) -> "GGD":
        """The same product as a NumPyro distribution."""
        from ggdbayes._ggd.ggd import GGD

        return GGD(self.loc, q=self.q, log_scale=self.log_scale)
