"""Runs that are judged by the few numbers wanted from them, and made longer where those fail."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from functools import lru_cache, partial
from itertools import islice
from typing import Any, TypeVar

import jax
import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._sampler.chains import COMPILED_KEPT, TRACING, Draws, Settings

LEAST_DRAWS = 50  # A chain's halves need this many to show its autocorrelation.
LEAST_WARMUP = 100
MOST_REQUESTS = 7  # The last is about 16 times as long as the first, for a quarter of its error.
BATCH = 250  # Draws that one compiled call takes, so that their number never forces a compile.

Found = TypeVar("Found")


def short_run(chains: int, draws: int, seed: int) -> Settings:
    """Settings that keep every move, which suits a mean better than thinning does."""
    return Settings(
        chains=chains, draws=draws, warmup=max(draws // 3, LEAST_WARMUP), thin=1, seed=seed
    )


def lengthen_until(
    runs: Generator[Draws, None, None],
    measure: Callable[[Draws], Found],
    is_enough: Callable[[Found], bool],
    most: int = MOST_REQUESTS,
) -> tuple[Draws, Found]:
    """The first of ever longer `runs` whose measure is enough, or else the last that is allowed."""
    with closing(runs):
        for draws in islice(runs, most):
            if is_enough(found := measure(draws)):
                break
    return draws, found


def child_seed(seed: int, *path: int) -> int:
    """A seed for one of many runs, independent of the others'."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0])


def map_draws(
    function: Callable[..., Any], model: Any, sites: Mapping[str, Array], arguments: Any
) -> Any:
    """``function(model, one draw's sites, arguments)`` over the leading axes (chain, draw).

    It runs in the precision that JAX is set to, and gives float64.
    """
    chains, draws = next(iter(sites.values())).shape[:2]
    count, parts = chains * draws, []
    flat = {name: x.reshape(count, *x.shape[2:]) for name, x in sites.items()}
    with TRACING:
        compiled, arguments = _batched(function, model), jax.device_put(arguments)
        for start in range(0, count, BATCH):
            at = np.arange(start, start + BATCH) % count
            parts.append(compiled({name: x[at] for name, x in flat.items()}, arguments))
        return jax.tree.map(
            lambda *x: np.concatenate(x, dtype=float)[:count].reshape(
                chains, draws, *x[0].shape[1:]
            ),
            *parts,
        )


@lru_cache(maxsize=COMPILED_KEPT)
def _batched(function: Callable[..., Any], model: Any) -> Any:
    return jax.jit(jax.vmap(partial(function, model), in_axes=(0, None)))
