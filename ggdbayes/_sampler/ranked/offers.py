"""Which ranks move, and which places they are offered. Any choice is valid; good ones mix fast."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ggdbayes._base.arrays import Array

DECK = 2**15  # Cards. The deck favours a few thousand places, and still fits in the cache.
UNIFORM_WORDS = 2**30  # Of the 2³² words, these pick any place at random, so none is out of reach.
ZIPF_OFFSET = 8.0  # The k-th most promising place has cards in proportion to 1/(k + this).
RANK_DECK = 2**10
VISITED_SHARE = 0.7  # Of the cards. These go to the places that warm-up visited.


class Offers(NamedTuple):
    """A distribution over signed places: a card from a `deck`, or else any of all the `choices`.

    Both are drawn from integers, so `log_chances` is right however many places there are. `ranks`
    is a deck of the ranks that move.
    """

    deck: Array
    log_chances: Array
    choices: Array
    ranks: Array

    @classmethod
    def of(cls, statistics: Array, visits: Array, room: int, importances: Array) -> Self:
        """Offers that favour large `statistics` and many `visits`, each given by signed place.

        `log_chances` is padded to the length `room`. Ranks move in proportion to `importances`.
        """
        count = len(statistics)
        best = np.argpartition(-statistics, min(DECK, count - 1))[:DECK]
        chances = np.zeros(count)
        chances[best[np.argsort(-statistics[best])]] = 1 / (np.arange(len(best)) + ZIPF_OFFSET)
        chances /= chances.sum()
        if visits.any():
            chances += VISITED_SHARE * (visits / visits.sum() - chances)
        cards = _deck(chances, DECK)
        ways = np.bincount(cards, minlength=room) * ((2**32 - UNIFORM_WORDS) // DECK)
        ways += UNIFORM_WORDS // count + (np.arange(room) < UNIFORM_WORDS % count)
        log_chances = np.log(ways / 2**32)
        ranks = _deck(importances, RANK_DECK)
        return cls(cards, log_chances.astype(np.float32), np.array(count, np.uint32), ranks)

    def rank(self, uniforms: jax.Array) -> jax.Array:
        """A rank for each uniform."""
        cards = (uniforms * RANK_DECK).astype(jnp.int32)
        return jnp.asarray(self.ranks).at[cards].get(mode="promise_in_bounds")

    def draw(self, uniforms: jax.Array) -> jax.Array:
        """A signed place for each pair of uniforms along the first axis. Each gives 16 bits."""
        high, low = (uniforms * 2**16).astype(jnp.uint32)
        bits = high << 16 | low
        cards = jnp.asarray(self.deck).at[bits & (DECK - 1)].get(mode="promise_in_bounds")
        uniform = bits < np.uint32(UNIFORM_WORDS)
        return jnp.where(uniform, (bits % self.choices).astype(jnp.int32), cards)


def _deck(chances: Array, size: int) -> Array:
    """Indices, each repeated in proportion to its chance."""
    cuts = (np.arange(size) + 0.5) / size * chances.sum()
    return np.searchsorted(np.cumsum(chances), cuts).astype(np.int32)
