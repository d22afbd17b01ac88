"""The odds ratios of a single fit to two classes."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._data.encoder import Encoder
from ggdbayes._model.predictor import Predictor
from ggdbayes._study.selection.effects import effects_of_fit

if TYPE_CHECKING:
    import pandas as pd


def odds_ratios(
    encoder: Encoder, coef: Array, columns: Iterable[int], covariates: Sequence[int]
) -> "pd.DataFrame":
    """`effects_of_fit` for two classes."""
    return effects_of_fit(Predictor(encoder, coef, 0.0, np.arange(2)), columns, covariates)
