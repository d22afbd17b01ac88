"""Weights on encoded columns as odds ratios in the data's own units."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._data.encoder import Encoder
from ggdbayes._model.weights import Weights

if TYPE_CHECKING:
    import pandas as pd

INTERVAL = (0.05, 0.95)
PLAIN_STEPS = (1e-4, 1e9)  # Steps beyond these are written with an exponent.


class Contrast(NamedTuple):
    """Two rows that differ in one of the user's columns.

    Their log odds differ by the weight of `column`, less that of `against`, times `step`/`scale`.
    """

    column: int
    against: int | None
    step: float
    scale: float
    words: str


def contrasts(encoder: Encoder, columns: Iterable[int]) -> Iterator[Contrast]:
    """What each encoded column is compared with. No pair of levels comes twice."""
    schema, sources, (centres, scales) = (
        encoder.schema,
        encoder.sources,
        encoder.offsets_and_scales(),
    )
    counts, pairs = set(schema.reading.counts), set()
    means = {}
    if encoder.rescales and encoder.fill is not None:
        means = dict(zip(schema.numeric_names, encoder.fill, strict=True))
    for j in columns:
        name, scale = schema.names[sources[j]], float(scales[j])
        if name in schema.levels:
            levels, first = schema.levels[name], int(np.searchsorted(sources, sources[j]))
            other = first + (j == first)
            if len(levels) == 1:
                yield Contrast(j, None, 1.0, 1.0, "against a blank")
            elif (pair := frozenset((j, other))) not in pairs:
                pairs.add(pair)
                yield Contrast(j, other, 1.0, 1.0, f"against {levels[other - first]}")
        elif name in counts:
            yield Contrast(j, None, 1.0, scale, "per doubling of 1 + CPM")
        elif means.get(name) and not centres[j]:  # Standardising centres all but 0/1 columns.
            yield Contrast(j, None, 1.0, 1.0, "1 against 0")
        else:
            step = 10.0 ** int(np.clip(np.round(np.log10(scale)), -307, 308))
            words = f"{step:g}"
            if PLAIN_STEPS[0] <= step <= PLAIN_STEPS[1]:
                words = f"{step:,.4f}".rstrip("0").rstrip(".")
            if name in schema.reading.dates:
                words += " day" if step == 1 else " days"
            yield Contrast(j, None, step, scale, f"per {words}")


def odds_ratios(
    encoder: Encoder,
    coef: Array | Weights,
    columns: Iterable[int],
    covariates: Iterable[int],
    probabilities: Array | None = None,
) -> "pd.DataFrame":
    """The table of `Selection.odds_ratios`, for some columns and then the covariates.

    `coef` is (chain, draw, feature), or (feature,) for one fit, which has no intervals. Only the
    columns that are named are read.
    """
    import pandas as pd

    kept = [int(j) for j in covariates]
    # The first level of a text covariate is what the others are compared with.
    sources = encoder.sources
    firsts = {j for j in kept if j + 1 in kept and j == np.searchsorted(sources, sources[j + 1])}
    found = list(contrasts(encoder, [*map(int, columns), *(j for j in kept if j not in firsts)]))
    logs = np.full((len(found), 3), np.nan)
    for row, one in zip(logs, found, strict=True):
        pair = np.array([one.column] if one.against is None else [one.column, one.against])
        values = coef[pair] if isinstance(coef, np.ndarray) else coef.take(pair)
        weights = values @ np.array([1.0, -1.0])[: len(pair)]
        if isinstance(coef, np.ndarray):
            row[0] = weights
        else:
            row[:] = np.quantile(weights, [0.5, *INTERVAL])
        row *= one.step / one.scale
    with np.errstate(over="ignore"):  # The logarithms stay finite.
        ratios = np.exp(logs)
    at = np.array([one.column for one in found], int)
    is_covariate = np.isin(at, kept)
    chances = np.nan if probabilities is None else probabilities[at]
    table = {
        "covariate": is_covariate,
        "probability": np.where(is_covariate, np.nan, chances),
        "comparison": [one.words for one in found],
        "step": [one.step for one in found],
        **dict(zip(("odds_ratio", "lower", "upper"), ratios.T, strict=True)),
        **dict(zip(("log_odds_ratio", "log_lower", "log_upper"), logs.T, strict=True)),
    }
    names = [encoder.feature_names[j] for j in at]
    return pd.DataFrame(table, index=pd.Index(names, name="feature"))
