"""Run a compiled transition on several chains: in threads on a CPU, vectorised elsewhere."""

import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeAlias

import jax
import joblib
import numpy as np

from ggdbayes._base.inputs import Array
from ggdbayes._base.progress import track
from ggdbayes._posterior.memory import check_fits

Record: TypeAlias = dict[str, Any]
Transition: TypeAlias = Callable[..., tuple[Any, Record]]
"""``(state, key, count, tuning, data) -> (state, record)``: `count` moves of one chain.

It is hashable, and equal transitions share compiled code. The record has a part "sites", the
values to keep, and a part "stats".
"""

COMPILED_KEPT = 32  # Compiled transitions held for reuse; each takes some megabytes.
# NumPyro's handler stack is global, so only one thread may trace a model at a time.
TRACING = threading.RLock()


@dataclass(frozen=True)
class Settings:
    """How long to sample. Where a field is None, the kernel chooses."""

    chains: int = 4
    draws: int = 1000
    warmup: int = 300
    thin: int | None = None
    seed: int = 0
    target_accept: float = 0.9
    vectorized: bool | None = None
    progress: bool = False


@dataclass(frozen=True)
class Draws:
    """Values by site and the kernel's statistics, each with leading axes (chain, draw)."""

    sites: dict[str, Array]
    stats: dict[str, Array]
    thin: int


class Chains:
    """The states of all chains. Each has its own random stream, so scheduling changes nothing."""

    def __init__(
        self,
        transition: Transition,
        states: list[Any],
        data: Any,
        settings: Settings,
        pool: ThreadPoolExecutor,
        advance: Callable[[int], None],
    ) -> None:
        self._transition, self._settings, self._pool = transition, settings, pool
        self._advance, self._data = advance, jax.device_put(data)
        self._vectorized = settings.vectorized
        if self._vectorized is None:
            self._vectorized = jax.default_backend() != "cpu"
        # A group is what one call moves: a single chain, or all of them at once.
        self._states = [_stack(states)] if self._vectorized else states
        self._streams = np.random.default_rng([settings.seed, 1]).spawn(len(self._states))
        self._stop = threading.Event()
        self._compiled: Any = None

    def step(self, tuning: Any) -> Record:
        """One move of every chain, for warm-up. The record's leaves lead with the chain."""
        self._prepare(tuning)
        records = list(self._pool.map(partial(self._move, 1, tuning), range(len(self._states))))
        return records[0] if self._vectorized else _stack(records)

    def collect(self, tuning: Any, thin: int) -> Draws:
        """Keep the state after every `thin` moves."""
        self._prepare(tuning)
        tuning = jax.device_put(tuning)
        chains, draws = self._settings.chains, self._settings.draws
        shapes = {part: self._compiled.out_info[1][part] for part in ("sites", "stats")}
        skip = 1 if self._vectorized else 0
        kept = jax.tree.map(lambda x: np.empty((chains, draws, *x.shape[skip:]), x.dtype), shapes)

        def run(group: int) -> None:
            for draw in range(draws):
                if self._stop.is_set():
                    return
                record = self._move(thin, tuning, group)
                for part, arrays in kept.items():
                    for name, array in arrays.items():
                        array[slice(None) if self._vectorized else group, draw] = record[part][name]

        try:
            list(self._pool.map(run, range(len(self._states))))
        finally:
            self._stop.set()  # After Ctrl-C or an error, the other threads end within a draw.
        return Draws(kept["sites"], kept["stats"], thin)

    def _key(self, group: int) -> Array:
        shape = (self._settings.chains, 2) if self._vectorized else (2,)
        return self._streams[group].integers(2**32, size=shape, dtype=np.uint32)

    def _prepare(self, tuning: Any) -> None:
        if self._compiled is None:
            arguments = (self._states[0], self._key(0), np.int64(1), tuning, self._data)
            self._compiled = _compile(self._transition, self._vectorized, *signature(arguments))

    def _move(self, count: int, tuning: Any, group: int) -> Record:
        with jax.enable_x64(True):
            self._states[group], record = self._compiled(
                self._states[group], self._key(group), np.int64(count), tuning, self._data
            )
            record = jax.tree.map(np.asarray, record)
        self._advance(self._settings.chains if self._vectorized else 1)
        return record


@contextmanager
def running(
    transition: Transition, states: list[Any], data: Any, settings: Settings
) -> Iterator[Chains]:
    """`Chains` with their threads and progress display, in float64."""
    total = settings.chains * (settings.warmup + settings.draws)
    with (
        jax.enable_x64(True),
        track("sampling", total, show=settings.progress) as advance,
        ThreadPoolExecutor(min(settings.chains, joblib.cpu_count())) as pool,
    ):
        yield Chains(transition, states, data, settings, pool, advance)


def check_draws_fit(settings: Settings, size: int) -> None:
    """Refuse, before any work, to keep more draws of `size` numbers than memory holds."""
    check_fits(
        f"{settings.chains} chains of {settings.draws} draws of {size} parameters",
        settings.chains * settings.draws * size,
        "ask for fewer draws or chains, and raise thin to keep the same precision",
    )


def signature(arguments: Any) -> tuple[Hashable, tuple[jax.ShapeDtypeStruct, ...]]:
    """The structure, shapes and types of a pytree: all that compiled code depends on."""
    leaves, structure = jax.tree.flatten(arguments)
    return structure, tuple(jax.ShapeDtypeStruct(np.shape(x), jax.typeof(x).dtype) for x in leaves)


@lru_cache(maxsize=COMPILED_KEPT)
def _compile(transition: Transition, vectorized: bool, structure: Any, leaves: Any) -> Any:
    if vectorized:
        transition = jax.vmap(transition, in_axes=(0, 0, None, None, None))
    with TRACING:
        lowered = jax.jit(transition).lower(*jax.tree.unflatten(structure, leaves))
    return lowered.compile()


def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
