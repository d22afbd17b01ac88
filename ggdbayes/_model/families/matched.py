"""Two classes within matched sets, by the conditional likelihood, which needs no intercept.

A set with one row of its rarer class gives the chance that it is that row and not another. That is
the exact conditional likelihood. Where the rarer class has several rows, each is set against the
other class in turn and their terms are averaged, so that a set counts once however often it was
measured. A set of one class says nothing.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ggdbayes._base.arrays import Array


class Matched(NamedTuple):
    """The `Family` of matched sets. Row weights say only which rows are present.

    Attributes
    ----------
    signs, sets
        Each row's class as ±1, and its set as a number from 0.
    peers, is_peer : (peer, row)
        The rows of the other class in its set, padded with the row itself, and which are real.
    shares
        How much each row's own term counts. It is 0 in a set's commoner class.
    """

    signs: Array
    sets: Array
    weights: Array
    peers: Array
    is_peer: Array
    shares: Array

    @classmethod
    def of(cls, signs: Array, sets: Array, weights: Array) -> Self:
        present, cells = weights > 0, 2 * sets + (signs > 0)
        sizes = np.bincount(cells[present], minlength=2 * sets.max() + 2)
        own, other = sizes[cells], sizes[cells ^ 1] * present
        members = np.flatnonzero(present)[np.argsort(cells[present], kind="stable")]
        ranks = np.arange(sizes.max())[:, None]
        at = np.minimum((np.cumsum(sizes) - sizes)[cells ^ 1] + ranks, len(members) - 1)
        peers = np.where(ranks < other, members[at], np.arange(len(sets))).astype(np.int32)
        is_rarer = present & (own < other + (signs > 0))
        return cls(
            signs, sets, weights, peers, 1.0 * (ranks < other), is_rarer / np.maximum(own, 1)
        )

    @property
    def width(self) -> int:
        return 1

    @property
    def has_intercept(self) -> bool:
        return False

    @property
    def norm_scale(self) -> float:
        return 5.0  # As for two classes that are not matched.

    @property
    def by_row(self) -> None:
        return None

    def log_likelihood(self, scores: Any) -> Any:
        return -self._terms(scores)[1] @ self.shares.astype(scores.dtype)

    def derivatives(self, scores: Any) -> tuple[Any, Any]:
        xp, (gaps, losses) = scores.__array_namespace__(), self._terms(scores)
        shares, real = self.shares.astype(scores.dtype), self.is_peer.astype(scores.dtype)
        # The chance that a row's own term goes wrong, and that it is picked in each peer's term.
        # A row's gap to a peer equals the peer's gap to it.
        missed, picked = -xp.expm1(-losses), real * xp.exp(gaps - losses[..., self.peers])
        misfit = shares * missed + (shares[self.peers] * picked).sum(axis=-2)
        spread = (shares[self.peers] * picked * (1 - picked)).sum(axis=-2)
        return self.signs.astype(scores.dtype) * misfit, shares * missed * (1 - missed) + spread

    @staticmethod
    def predict(scores: Array) -> Array:
        return scores

    def take(self, rows: Array | slice) -> Self:
        return self.of(self.signs[rows], self.sets[rows], self.weights[rows])

    def weighted(self, weights: Array) -> Self:
        return self.of(self.signs, self.sets, weights)

    def _terms(self, scores: Any) -> tuple[Any, Any]:
        """How far each peer outscores a row in the row's own direction, and ln(1 + Σ exp(that))."""
        xp, dtype = scores.__array_namespace__(), scores.dtype
        gaps = self.signs.astype(dtype) * (scores[..., self.peers] - scores[..., None, :])
        top = xp.maximum(gaps.max(axis=-2), 0)
        others = (self.is_peer.astype(dtype) * xp.exp(gaps - top[..., None, :])).sum(axis=-2)
        return gaps, top + xp.log(xp.exp(-top) + others)
