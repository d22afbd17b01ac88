"""Weights on encoded columns as effects of the user's variables, in the data's own units."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._data.encoder import Encoder
from ggdbayes._data.reading import MILLION
from ggdbayes._model.weights import Weights

if TYPE_CHECKING:
    import pandas as pd

PLAIN_STEPS = (1e-4, 1e9)  # Steps beyond these are written with an exponent.
MOST_TERMS = 20  # Of a feature with more levels, only so many are reported.


class Term(NamedTuple):
    """One effect: the weight of an encoded column, less that of a reference level's if any."""

    column: int
    against: int | None = None


def columns_of(encoder: Encoder, column: int) -> range:
    """All the encoded columns of the variable that one of them comes from."""
    source = encoder.sources[column]
    return range(*np.searchsorted(encoder.sources, [source, source + 1]))


def reference_columns(encoder: Encoder) -> dict[int, int]:
    """The encoded column of the reference level, by source, for each text column that has one."""
    schema, found = encoder.schema, {}
    for source in schema.positions(schema.levels) if schema.levels else ():
        levels = schema.encoded_levels(name := schema.names[source])
        if len(levels) > 1:
            first = int(np.searchsorted(encoder.sources, source))
            found[source] = first + levels.index(encoder.reference(name))
    return found


def leading_terms(encoder: Encoder, columns: Iterable[int]) -> list[Term]:
    """The term of each encoded column. That of a reference level is against itself."""
    references = reference_columns(encoder)
    return [
        Term(j, None if encoder.is_gap[j] else references.get(encoder.sources[j]))
        for j in map(int, columns)
    ]


def all_terms(encoder: Encoder, columns: Iterable[int], covariates: Iterable[int]) -> list[Term]:
    """The terms of the variables behind some encoded columns, and then those of the covariates."""
    chosen: list[int] = []
    for column in columns:
        own = columns_of(encoder, column)
        chosen += sorted({int(column), *own[:MOST_TERMS]})
    terms = leading_terms(encoder, dict.fromkeys([*chosen, *covariates]))
    return [term for term in terms if term.column != term.against]


def columns_behind(terms: Iterable[Term]) -> Array:
    """The sorted encoded columns whose weights some terms need."""
    return np.unique(np.array([j for term in terms for j in term if j is not None], int))


def effects(weights: Weights | Array, terms: Sequence[Term]) -> Array:
    """Each term's value along the last axis, from draws or from one weight for each column."""
    columns = columns_behind(terms)
    values = weights[columns] if isinstance(weights, np.ndarray) else weights.take(columns)
    found = values[..., np.searchsorted(columns, [term.column for term in terms])]
    paired = [k for k, term in enumerate(terms) if term.against is not None]
    references = np.array([terms[k].against for k in paired], int)
    found[..., paired] -= values[..., np.searchsorted(columns, references)]
    return found


def reference_of(encoder: Encoder, column: int) -> str:
    """What a level or a gap is compared with, or "" for a number."""
    if (level := encoder.levels[column]) is None:
        return "present" if encoder.is_gap[column] else ""
    reference = encoder.reference(encoder.schema.names[encoder.sources[column]])
    return "a blank" if reference in (level, None) else str(reference)


def comparison(encoder: Encoder, column: int) -> str:
    """Such as "III against I" or "missing against present", or "" for a number."""
    reference = reference_of(encoder, column)
    return reference and f"{encoder.levels[column] or 'missing'} against {reference}"


def units_of(encoder: Encoder, columns: Array | list[int]) -> str:
    """What one unit of some encoded columns is, for a sentence about their weights."""
    centres, scales = (values[columns] for values in encoder.offsets_and_scales())
    if encoder.rescales and ((centres == 0) & (scales == 1)).any():
        return f"{encoder.units} (or from 0 to 1, for a level or a 0/1 column)"
    return encoder.units


def _stepper(encoder: Encoder) -> Callable[[int], tuple[str, float, float]]:
    """For an encoded column: what is compared in words, that step, and the column's scale."""
    schema, (centres, scales) = encoder.schema, encoder.offsets_and_scales()
    reading, texts = schema.reading, schema.positions(schema.levels) if schema.levels else []

    def step_of(column: int) -> tuple[str, float, float]:
        source, scale = encoder.sources[column], float(scales[column])
        if encoder.is_gap[column]:
            return comparison(encoder, column), 1.0, 1.0
        if reference := reference_of(encoder, column):
            return f"against {reference}", 1.0, 1.0
        if (name := schema.names[source]) in reading.counts:
            per = reading.counts_per
            unit = "CPM" if per == MILLION else f"counts per {per:,.0f}"
            return f"per doubling of 1 + {unit}", 1.0, scale
        mean = 0 if encoder.fill is None else encoder.fill[source - np.searchsorted(texts, source)]
        if encoder.rescales and mean and not centres[column]:  # Only 0/1 columns stay uncentred.
            return "1 against 0", 1.0, 1.0
        step = 10.0 ** int(np.clip(np.round(np.log10(scale)), -307, 308))
        words = f"{step:g}"
        if PLAIN_STEPS[0] <= step <= PLAIN_STEPS[1]:
            words = f"{step:,.4f}".rstrip("0").rstrip(".")
        if name in reading.dates:
            words += " day" if step == 1 else " days"
        return f"per {words}", step, scale

    return step_of


def odds_table(
    encoder: Encoder,
    terms: Sequence[Term],
    summaries: Array,
    covariates: Iterable[int],
    probabilities: Array | float = np.nan,
    prior_limited: Iterable[int] = (),
) -> "pd.DataFrame":
    """The table of `Selection.odds_ratios`, from the terms' medians and ends as (3, term)."""
    import pandas as pd

    columns = np.array([term.column for term in terms], int)
    steps = list(map(_stepper(encoder), columns))
    logs = summaries * [step / scale for _, step, scale in steps]
    with np.errstate(over="ignore"):  # The logarithms stay finite.
        ratios = np.exp(logs)
    is_covariate = np.isin(columns, list(covariates))
    table = {
        "covariate": is_covariate,
        "probability": np.where(is_covariate, np.nan, probabilities),
        "comparison": [words for words, _, _ in steps],
        "step": [step for _, step, _ in steps],
        **dict(zip(("odds_ratio", "lower", "upper"), ratios, strict=True)),
        **dict(zip(("log_odds_ratio", "log_lower", "log_upper"), logs, strict=True)),
        "prior_limited": np.isin(columns, list(prior_limited)),
    }
    names = [encoder.feature_names[j] for j in columns]
    return pd.DataFrame(table, index=pd.Index(names, name="feature"))


def odds_ratios(
    encoder: Encoder, coef: Array, columns: Iterable[int], covariates: Sequence[int]
) -> "pd.DataFrame":
    """That table for some columns of a single fit, which has no intervals."""
    terms = all_terms(encoder, columns, covariates)
    summaries = np.vstack([effects(coef, terms), np.full((2, len(terms)), np.nan)])
    return odds_table(encoder, terms, summaries, covariates)
