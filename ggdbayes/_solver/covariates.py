"""The model of the covariates alone."""

import numpy as np

from ggdbayes._base.text import preview
from ggdbayes._data.design import Design
from ggdbayes._model.families import family_of
from ggdbayes._model.predictor import linear_scores
from ggdbayes._solver.fitting import fit_at

# A rule of thumb: covariates that leave less than this share of the null deviance are suspect.
NEARLY_SEPARATED = 0.25


def separation_notes(design: Design) -> list[str]:
    """A sentence if the covariates alone predict so well that one may record the outcome."""
    if not (len(design.classes) and len(design.covariate_columns)):
        return []
    alone, family = design.with_columns(design.covariate_columns), family_of(design)
    fit = fit_at(alone, 2.0, 1.0, fit_intercept=True)
    scores = linear_scores(alone.X, fit.coef, fit.intercept).ravel()
    totals = np.bincount(design.y, family.weights)
    if family.log_likelihood(scores) < NEARLY_SEPARATED * totals @ np.log(totals / totals.sum()):
        return []
    right = np.count_nonzero(family.predict(scores).argmax(axis=-1) == design.y)
    return [
        f"The covariates {preview(design.covariates)} nearly separate the classes: alone they get "
        f"{right} of {len(design)} rows right, which leaves little for any feature to explain. If "
        "one of them records the outcome, leave it out."
    ]
