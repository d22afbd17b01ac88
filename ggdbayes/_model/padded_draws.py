"""Draws of weights among which most belong to empty columns, and so need no sampling or memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._base.memory import check_fits
from ggdbayes._ggd.formulas import log_sd

MOST_FILLED = 2**25  # Up to 256 MB, a plain array costs little.


@dataclass(frozen=True)
class PriorFill:
    """Independent GGD draws, which are the posterior of an empty column's weight."""

    q: float
    log_scale: float
    seed: int

    @property
    def sd(self) -> float:
        return float(np.exp(log_sd(self.q, self.log_scale)))

    def quantiles(self, levels: Array) -> Array:
        sizes = special.gammaincinv(1 / self.q, np.abs(2 * levels - 1)) ** (1 / self.q)
        return np.asarray(np.sign(levels - 0.5) * np.exp(self.log_scale) * sizes)

    def chance_above(self, size: float) -> float:
        """P(|weight| > size)."""
        return float(special.gammaincc(1 / self.q, size**self.q * np.exp(-self.q * self.log_scale)))

    def draws(self, column: int, shape: tuple[int, ...]) -> Array:
        """Each column has a stream of its own, so it is the same whatever else is asked for."""
        rng = np.random.default_rng([self.seed, 3, column])
        log_sizes = self.log_scale + np.log(rng.standard_gamma(1 + 1 / self.q, shape)) / self.q
        return rng.uniform(-1, 1, shape) * np.exp(log_sizes)


class PaddedDraws(NDArrayOperatorsMixin):
    """Stands for a (chain, draw, feature) array that holds only its sorted `columns`.

    The others are draws from `fill`, or 0 if that is None. ``draws[..., columns]`` makes just
    those, and any other use of it as an array makes the whole.
    """

    ndim, dtype = 3, np.dtype(float)

    def __init__(self, held: Array, columns: Array, width: int, fill: PriorFill | None) -> None:
        self.held, self.columns, self.fill = held, columns, fill
        self.shape, self.size = (*held.shape[:2], width), held[..., 0].size * width

    def __len__(self) -> int:
        return len(self.held)

    def __repr__(self) -> str:
        return f"<draws of shape {self.shape}, with {len(self.columns):,} non-empty columns>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._whole, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = (np.asarray(x) if isinstance(x, PaddedDraws) else x for x in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self._whole, name)

    def __getitem__(self, key: Any) -> Array:
        if isinstance(key, tuple) and len(key) == 2 and key[0] is ... and key[1] is not None:
            return self._take(np.arange(self.shape[2])[key[1]])
        return np.asarray(self._whole[key])

    @cached_property
    def _whole(self) -> Array:
        return self[..., :]

    def _take(self, wanted: Array) -> Array:
        leading, flat = self.shape[:2], np.ravel(wanted)
        what, cure = f"the draws of {len(flat):,} weights", "take fewer, as in coef[..., columns]"
        check_fits(what, leading[0] * leading[1] * len(flat), cure)
        places = np.minimum(np.searchsorted(self.columns, flat), len(self.columns) - 1)
        is_held, result = self.columns[places] == flat, np.zeros((*leading, len(flat)))
        for chain, held in zip(result, self.held, strict=True):
            chain[:, is_held] = held[:, places[is_held]]
        if self.fill is not None:
            for at in np.flatnonzero(~is_held):
                result[..., at] = self.fill.draws(int(flat[at]), leading)
        return result.reshape(*leading, *np.shape(wanted))


def padded(held: Array, columns: Array, width: int, fill: PriorFill | None) -> Array:
    """Draws of all `width` weights: a plain array, or its stand-in where that would be large."""
    draws: Any = PaddedDraws(held, columns, width, fill)
    return draws[..., :] if draws.size <= MOST_FILLED else draws


def held_part(coef: Array) -> tuple[Array, Array]:
    """The columns whose draws are in memory, and those draws."""
    if isinstance(coef, PaddedDraws):
        return coef.columns, coef.held
    return np.arange(coef.shape[-1]), coef


def by_column(coef: Array, summary: Callable[[Array], Array], rest: Callable[..., Any]) -> Array:
    """`summary` of the held draws, with features last, and ``rest(fill)`` for each other column."""
    if not isinstance(coef, PaddedDraws):
        return summary(coef)
    found = summary(coef.held)
    result = np.empty((*found.shape[:-1], coef.shape[2]))
    result[...] = np.asarray(rest(coef.fill))[..., None] if coef.fill else 0.0
    result[..., coef.columns] = found
    return result


def mean_weights(coef: Array) -> Array:
    """Each weight's posterior mean, from (chain, draw, feature)."""
    return by_column(coef, lambda draws: draws.mean(axis=(0, 1), dtype=float), lambda fill: 0.0)
