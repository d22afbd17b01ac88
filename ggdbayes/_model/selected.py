"""What a selection found from the rows. With the draws, this is all that a saved one needs."""

from dataclasses import dataclass

from ggdbayes._base.arrays import Array


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """Correlated columns that matter together.

    Attributes
    ----------
    columns
        The encoded columns, the likeliest first.
    probability
        |P(s > 0) − P(s < 0)| for the sum s of their weights, with signs aligned.
    least_correlation
        The least absolute correlation between two of them, given the covariates.
    """

    columns: tuple[int, ...]
    probability: float
    least_correlation: float


@dataclass(frozen=True, eq=False)
class Projection:
    """Nested small models, each as near to the posterior's predictions as its features allow.

    Attributes
    ----------
    columns
        The encoded columns, in the order in which they were added.
    weights : array of shape (size, 1 + covariates + len(columns))
        For each size from 0: the intercept, the covariates' weights, and those of `columns`.
    divergences, errors : arrays of shape (size,)
        On the fitted rows, the mean KL divergence from the posterior's predictions, and the error.
    """

    columns: tuple[int, ...]
    weights: Array
    divergences: Array
    errors: Array


@dataclass(frozen=True, eq=False)
class Findings:
    """Everything in a selection that needed the rows.

    Attributes
    ----------
    mean_signs
        P(w > 0) − P(w < 0) for each encoded column.
    separated
        The share of draws that get every row right.
    rows, groups
        How many there were. `groups` is None if none were given.
    notes
        Warnings about the data.
    """

    mean_signs: Array
    sets: tuple[FeatureSet, ...]
    projection: Projection
    separated: float
    threshold: float
    expected_features: float | None
    rows: int
    groups: int | None
    notes: tuple[str, ...]
