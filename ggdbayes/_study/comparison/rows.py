"""The rows as each of `compare`'s fits sees them, and what a comparison asks of a model."""

from collections.abc import Generator
from typing import Any, NamedTuple, Protocol

import numpy as np

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._data.design import Design
from ggdbayes._model.families import Family, family_of
from ggdbayes._model.families.binomial import Binomial
from ggdbayes._model.families.multinomial import Multinomial
from ggdbayes._sampler.chains import Draws, Settings
from ggdbayes._sampler.evidence.bridge import LogEvidence


class MaskedRows(NamedTuple):
    """Every row, with a weight of 0 for those held out. All fits thus have the same shapes."""

    X: Matrix
    y: Array
    family: Family
    covariates: tuple[int, ...] = ()

    @classmethod
    def of(cls, design: Design, train: Array | None = None) -> "MaskedRows":
        """With the rows `train` to fit to, or all of them."""
        training = 1 if train is None else np.isin(np.arange(len(design)), train)
        family = family_of(design).weighted(design.row_weights * training)
        return cls(design.X, design.y, family, tuple(design.covariate_columns.tolist()))

    @property
    def has_classes(self) -> bool:
        return isinstance(self.family, Binomial | Multinomial)

    @property
    def training(self) -> Array:
        return self.family.weights > 0


class Candidate(Protocol):
    """A model to compare."""

    @property
    def prior_text(self) -> str:
        """The prior in a few words, for the table."""

    def lengthening(self, rows: MaskedRows, settings: Settings) -> Generator[Draws, None, None]:
        """Draws given the training rows, and on each request as many from a longer run."""

    def margins(self, rows: MaskedRows, draws: Draws, at: Array) -> Array:
        """For classes, the log odds of the own class of the rows `at`, as (chain, draw, row)."""

    def log_densities(self, rows: MaskedRows, draws: Draws, at: Array) -> Array:
        """For other outcomes, ln p(y | draw) of the rows `at`, as (chain, draw, row)."""

    def to_arviz(self, design: Design, draws: Draws, seed: int, log_likelihood: bool) -> Any:
        """A fit on every row in ArviZ's container, with the group log_likelihood if asked."""

    def evidence(self, rows: MaskedRows, draws: Draws, settings: Settings) -> LogEvidence:
        """The log evidence, given draws from the posterior on every row."""
