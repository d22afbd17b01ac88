"""Draws and densities of any NumPyro distribution over the weights, for the sampled methods."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError


def check_distribution(name: str, distribution: Any, shape: tuple[int, ...]) -> dist.Distribution:
    """The distribution with one coordinate for each entry of `shape`, and no needless event."""
    while isinstance(distribution, dist.Independent):
        distribution = distribution.base_dist
    if distribution.shape() == shape:
        return distribution
    if distribution.event_shape or distribution.shape() not in ((), (1,)):
        raise InputError(
            f"{name} has shape {distribution.shape()} but the weights have shape {shape}; give one "
            "coordinate for each weight, with a column of ones in X for an intercept"
        )
    return distribution.expand(shape)


def weight_draws(Q: dist.Distribution, sizes: list[int], seed: int) -> Iterator[Array]:
    """Blocks of independent draws from Q, as (draw, …) in float64."""
    # Spawned streams are independent of the generator that `seed` itself starts.
    for size, stream in zip(sizes, np.random.SeedSequence(seed).spawn(len(sizes)), strict=True):
        with jax.enable_x64(True):
            key = jax.random.wrap_key_data(
                jax.numpy.asarray(stream.generate_state(2)), impl="threefry2x32"
            )
            weights = np.asarray(Q.sample(key, (size,)), dtype=np.float64)
        if not np.isfinite(weights).all():
            raise InputError("draws from Q are not all finite; check its parameters")
        yield weights


def _has_density(distribution: dist.Distribution) -> bool:
    """Whether it has a density over all of its coordinates."""
    parts = jax.tree.leaves(distribution, is_leaf=lambda part: isinstance(part, dist.Delta))
    if distribution.support.is_discrete or any(isinstance(part, dist.Delta) for part in parts):
        return False
    try:
        free = dist.biject_to(distribution.support).inverse_shape(distribution.shape())
    except NotImplementedError:
        return False
    return tuple(free) == distribution.shape()


def log_ratios(
    Q: dist.Distribution, P: dist.Distribution, sizes: list[int], seed: int
) -> Iterator[Array]:
    """ln Q(w) − ln P(w) as (draw, coordinate). There is one column unless both are products."""
    for name, distribution in (("Q", Q), ("P", P)):
        if not _has_density(distribution):
            raise InputError(
                f"{name}, a {type(distribution).__name__}, has point masses or lies on a surface, "
                "so its log_prob gives no KL; give distributions with a density over every weight"
            )
    for weights in weight_draws(Q, sizes, seed):
        with jax.enable_x64(True):
            if not np.all(P.support(weights)):
                raise InputError(
                    "Q draws weights that P rules out, so the KL is infinite; "
                    "give a P whose support holds Q's"
                )
            logs = [np.asarray(d.log_prob(weights)).reshape(len(weights), -1) for d in (Q, P)]
        if Q.event_shape or P.event_shape:
            logs = [values.sum(axis=1, keepdims=True) for values in logs]
        yield logs[0] - logs[1]
