"""Weights on encoded columns as effects of the user's variables, in the data's own units."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._data.encoder import Encoder
from ggdbayes._data.reading import MILLION
from ggdbayes._model.predictor import Predictor
from ggdbayes._study.selection.terms import Term, all_terms, values_of

if TYPE_CHECKING:
    import pandas as pd

PLAIN_STEPS = (1e-4, 1e9)  # Steps beyond these are written with an exponent.
EFFECT_NAMES = {
    "binomial": "odds_ratio",
    "multinomial": "odds_ratio",
    "gaussian": "effect",
    "cox": "hazard_ratio",
}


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


def effects_table(
    model: Predictor,
    terms: Sequence[Term],
    summaries: Array,
    covariates: Iterable[int],
    probabilities: Array | float = np.nan,
    prior_limited: Iterable[int] = (),
) -> "pd.DataFrame":
    """The table of `Selection.effects`, from the terms' medians and ends as (3, term)."""
    import pandas as pd

    names, columns = model.encoder.feature_names, np.array([term.column for term in terms], int)
    steps = list(map(_stepper(model.encoder), columns))
    values = summaries * [step / scale for _, step, scale in steps]
    is_covariate = np.isin(columns, list(covariates))
    table: dict[str, object] = {
        "covariate": is_covariate,
        "probability": np.where(is_covariate, np.nan, probabilities),
    }
    if model.family_name == "multinomial":
        table["class"] = model.classes[[term.of_class for term in terms]]
        table["against"] = model.classes[np.array([term.reference for term in terms], int)]
    table["comparison"] = [words for words, _, _ in steps]
    table["step"] = [step for _, step, _ in steps]
    keys = EFFECT_NAMES[model.family_name], "lower", "upper"
    if model.family_name == "gaussian":
        table |= zip(keys, values, strict=True)
    else:
        with np.errstate(over="ignore"):  # The logarithms stay finite.
            table |= zip(keys, np.exp(values), strict=True)
        table |= {f"log_{key}": logs for key, logs in zip(keys, values, strict=True)}
    places = [term.place(len(names)) for term in terms]
    table["prior_limited"] = np.isin(places, list(prior_limited))
    return pd.DataFrame(table, index=pd.Index([names[j] for j in columns], name="feature"))


def effects_of_fit(
    model: Predictor, columns: Iterable[int], covariates: Sequence[int], reference: int = 0
) -> "pd.DataFrame":
    """That table for some columns of a single fit, which has no intervals."""
    terms = all_terms(model.encoder, columns, covariates, model.family.width, reference)
    values = values_of(model.weights, terms, len(model.encoder.feature_names))
    summaries = np.vstack([values, np.full((2, len(terms)), np.nan)])
    return effects_table(model, terms, summaries, covariates)
