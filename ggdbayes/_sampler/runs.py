"""Runs that are judged by the few numbers wanted from them, and made longer where those fail."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._sampler.arviz_adapter import mean_convergence
from ggdbayes._sampler.chains import COMPILED_KEPT, TRACING, Settings

# Looser than the limits for reporting a weight's quantiles. These only have to show that the
# chains agree and that a Monte Carlo error can be estimated; that error is then judged itself.
RHAT_LIMIT, LEAST_ESS = 1.05, 100
DIVERGENT_SHARE = 0.01  # Rarer divergences hide too little mass to move a mean.
LEAST_DRAWS = 50  # A chain's halves need this many to show its autocorrelation.
LEAST_WARMUP = 100
GROWTH = 4  # Each further attempt is this much longer, which halves the Monte Carlo error.
CAREFUL_ACCEPT = (0.95, 0.99)  # NUTS's target in the further attempts.
BATCH = 250  # Draws that one compiled call takes, so that their number never forces a compile.


@dataclass(frozen=True)
class Mixing:
    """The worst R-hat and ESS among the means of some quantities, and their run's divergences."""

    r_hat: float
    ess: float
    divergences: int
    draws: int

    @classmethod
    def of(cls, values: Array, diverging: Array) -> "Mixing":
        """Judge (chain, draw, quantity). A quantity that is 0 in every draw has nothing to mix."""
        found = [mean_convergence(x) for x in np.moveaxis(values, 2, 0) if x.any()]
        r_hat, ess = np.transpose(found or [(1.0, diverging.size)])
        return cls(float(r_hat.max()), float(ess.min()), int(diverging.sum()), diverging.size)

    @classmethod
    def worst(cls, runs: Sequence["Mixing"]) -> "Mixing":
        """Several runs as one."""
        return cls(
            float(np.max([run.r_hat for run in runs])),
            float(np.min([run.ess for run in runs])),
            sum(run.divergences for run in runs),
            sum(run.draws for run in runs),
        )

    @property
    def fault(self) -> str:
        """What failed, as a clause, or "" if nothing did."""
        if np.isnan([self.r_hat, self.ess]).any():
            return "the chains gave no R-hat"
        if self.r_hat >= RHAT_LIMIT:
            return f"the chains disagree (R-hat {self.r_hat:.2f}, limit {RHAT_LIMIT})"
        if self.ess < LEAST_ESS:
            return f"the effective sample size is {int(self.ess)} ({LEAST_ESS} needed)"
        if self.divergences > DIVERGENT_SHARE * self.draws:
            return f"{self.divergences} of {self.draws} draws diverged"
        return ""


def short_run(chains: int, draws: int, seed: int) -> Settings:
    """Settings that keep every move, which suits a mean better than thinning does."""
    return Settings(
        chains=chains, draws=draws, warmup=max(draws // 3, LEAST_WARMUP), thin=1, seed=seed
    )


def attempts(first: Settings) -> Iterator[Settings]:
    """The settings to try in turn until a run passes. The last thins, to spare memory."""
    yield first
    second = replace(
        first, draws=GROWTH * first.draws, warmup=2 * first.warmup, target_accept=CAREFUL_ACCEPT[0]
    )
    yield second
    yield replace(second, thin=GROWTH, warmup=2 * second.warmup, target_accept=CAREFUL_ACCEPT[1])


def child_seed(seed: int, *path: int) -> int:
    """A seed for one of many runs, independent of the others'."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0])


def map_draws(
    function: Callable[..., Any], model: Any, sites: Mapping[str, Array], arguments: Any
) -> Any:
    """``function(model, one draw's sites, arguments)`` over the leading axes (chain, draw)."""
    chains, draws = next(iter(sites.values())).shape[:2]
    count, parts = chains * draws, []
    flat = {name: x.reshape(count, *x.shape[2:]) for name, x in sites.items()}
    with TRACING, jax.enable_x64(True):
        compiled, arguments = _batched(function, model), jax.device_put(arguments)
        for start in range(0, count, BATCH):
            at = np.arange(start, start + BATCH) % count
            parts.append(compiled({name: x[at] for name, x in flat.items()}, arguments))
        return jax.tree.map(
            lambda *x: np.concatenate(x)[:count].reshape(chains, draws, *x[0].shape[1:]), *parts
        )


@lru_cache(maxsize=COMPILED_KEPT)
def _batched(function: Callable[..., Any], model: Any) -> Any:
    return jax.jit(jax.vmap(partial(function, model), in_axes=(0, None)))
