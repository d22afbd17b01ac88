"""Predictions for rows that their model never saw. Each kind of outcome adds its own measures."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ggdbayes._base.arrays import Array
from ggdbayes._data.design import Design
from ggdbayes._data.folds import Fold
from ggdbayes._study.evaluation import intervals
from ggdbayes._study.evaluation.intervals import UNDEFINED, Estimate


class Predictions(NamedTuple):
    """What a model says of some rows.

    `predicted` is coded as `Design.y` is, and `scores` rank the rows. `probabilities` are
    (row, class), or None if the model gives none.
    """

    predicted: Array
    scores: Array
    probabilities: Array | None


@dataclass(frozen=True, eq=False)
class HeldOut(ABC):
    """One entry for each time that a row was tested.

    Attributes
    ----------
    rows, folds, units
        The row, the fold, and a number from 0 for the row's group, or for the row without groups.
    y, classes
        As in `Design`.
    predicted, scores, probabilities
        As in `Predictions`.
    inflation
        The factor on every variance, because the folds are not independent.
    level
        The level of the intervals.
    """

    rows: Array
    folds: Array
    units: Array
    y: Array
    classes: Array
    predicted: Array
    scores: Array
    probabilities: Array | None
    inflation: float
    level: float

    @classmethod
    def of(
        cls, design: Design, folds: Sequence[Fold], parts: Sequence[Predictions], level: float
    ) -> Self:
        """From the predictions for each fold's test rows."""
        rows = np.concatenate([fold.test for fold in folds])
        units = np.arange(len(design)) if design.groups is None else design.groups
        trained = [len(np.unique(units[fold.train])) for fold in folds]
        predicted, scores, probabilities = zip(*parts, strict=True)
        return cls(
            rows=rows,
            folds=np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds]),
            units=np.unique(units[rows], return_inverse=True)[1],
            y=design.y[rows],
            classes=design.classes,
            predicted=np.concatenate(predicted),
            scores=np.concatenate(scores),
            probabilities=None if probabilities[0] is None else np.concatenate(probabilities),
            inflation=intervals.inflation(len(np.unique(units[rows])), trained),
            level=level,
        )

    @abstractmethod
    def estimates(self) -> dict[str, Estimate]:
        """Every measure, by name. One that is not defined is NaN."""

    @abstractmethod
    def meanings(self) -> dict[str, str]:
        """A few words on each measure, for a table."""

    @abstractmethod
    def losses(self) -> dict[str, Array]:
        """Each entry's loss, by the measure that is its mean. Models are compared on the first."""

    @abstractmethod
    def verdict(self) -> str:
        """The main measures, in a sentence or two."""

    @abstractmethod
    def notes(self) -> list[str]:
        """Why any measure is missing."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """`estimates` as a data frame."""
        found = self.estimates()
        index = pd.Index(list(found), name="measure")
        return pd.DataFrame(list(found.values()), index, columns=["value", "lower", "upper"])

    @cached_property
    def weights(self) -> Array:
        """Each entry's share of its unit, so that a unit counts once."""
        return np.asarray(1 / np.bincount(self.units)[self.units])

    def unit_means(self, values: Array) -> Array:
        """The mean of each unit's entries."""
        return np.bincount(self.units, self.weights * values)

    def effective_count(self, entries: Array) -> float:
        """How many independent units some of the entries amount to."""
        return intervals.effective_count(self.units[entries], self.weights[entries])

    def share(self, hits: Array, among: Array | None = None) -> Estimate:
        """The share of the entries, or of some, that are hits."""
        among = np.ones(len(hits), bool) if among is None else among
        if not among.any():
            return UNDEFINED
        share = float(np.average(hits[among], weights=self.weights[among]))
        count = self.effective_count(among) / self.inflation
        return share, *intervals.wilson_interval(share, count, self.level)

    def excess_loss(self, other: "HeldOut") -> Estimate:
        """This model's first loss minus another's, paired unit by unit."""
        name, losses = next(iter(self.losses().items()))
        differences = self.unit_means(losses - other.losses()[name])
        return intervals.mean_with_interval(differences, self.inflation, self.level)
