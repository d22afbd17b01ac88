"""Covariates in the MAP estimate: their weak prior, and what to say when they nearly separate.

An unpenalised weight is infinite if one level of a covariate holds a single class, as it often
does within a fold. So each covariate gets a data-augmentation prior (Greenland and Mansournia,
2015): one imagined row of each class, in which only that covariate is non-zero.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array
from ggdbayes._base.text import preview
from ggdbayes._data.design import Design
from ggdbayes._data.matrices import dense, with_ones
from ggdbayes._solver.objective import SignedMatrix
from ggdbayes._solver.rescaling import Rescaled

# The imagined rows hold this many standard deviations, or this much of a 0/1 column. They add
# 2·ln cosh(w/√50) to the objective: near 0 that is the posterior's Normal(0, 5) prior.
IMAGINED_VALUE = math.sqrt(2) / 5
LEAST_MARGIN = 1e-6  # Above the linear programme's tolerance.
# Covariates nearly separate if, alone, they leave less than this share of the null deviance.
NEARLY_SEPARATED = 0.25


def with_covariate_prior(rescaled: Rescaled, design: Design) -> Rescaled:
    """The solver's problem with two imagined rows for each covariate."""
    places = np.flatnonzero(np.isin(rescaled.columns, design.covariate_columns))
    if not len(places):
        return rescaled
    columns, A = rescaled.columns[places], rescaled.matrix.A
    values = dense(design.X[:, columns])
    spread = (values / rescaled.scales[columns]).std(axis=0)
    is_indicator = np.isin(values, (0, 1)).all(axis=0)
    rows = np.zeros((A.shape[0], len(places)))
    rows[places, np.arange(len(places))] = IMAGINED_VALUE * np.where(is_indicator, 1, spread)
    if sparse.issparse(A):
        A = sparse.hstack([A, sparse.csr_array(np.hstack([rows, -rows]))], format="csr")
    else:
        A = np.hstack([A, rows, -rows])
    return replace(
        rescaled,
        matrix=SignedMatrix(A),
        counts=np.append(rescaled.counts, np.ones(2 * len(places))),
        constant=2 * len(places) * math.log(2),
    )


def separated_rows(design: Design) -> Array:
    """The rows that the covariates alone could predict with certainty, at no cost to any other.

    Without a prior, the covariates' weights are infinite exactly when there is such a row. They
    are found by the linear programme of Konis (2007).
    """
    from scipy.optimize import linprog

    if not len(design.covariate_columns):
        return np.zeros(0, int)
    signed = design.signs[:, None] * with_ones(dense(design.X[:, design.covariate_columns]))
    signed /= np.maximum(np.abs(signed).max(axis=0), np.finfo(float).tiny)
    distinct, place = np.unique(signed, axis=0, return_inverse=True)
    found = np.zeros(len(distinct), bool)
    while not found.all():  # A vertex may leave at zero some margins that could be positive.
        gain = distinct[~found].sum(axis=0)
        best = linprog(-gain, -distinct, np.zeros(len(distinct)), bounds=(-1, 1))
        if not best.success or not (more := ~found & (distinct @ best.x > LEAST_MARGIN)).any():
            break
        found |= more
    return np.flatnonzero(found[place.ravel()])


def separation_notes(design: Design) -> list[str]:
    """A sentence if the covariates fix the class of some rows, or nearly of all."""
    if not len(design.covariate_columns):
        return []
    from sklearn.linear_model import LogisticRegression

    names, X = preview(design.covariates), dense(design.X[:, design.covariate_columns])
    X = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
    X *= np.sqrt(2) / IMAGINED_VALUE  # Sets the ridge, whose argument differs by release.
    alone = LogisticRegression(solver="newton-cholesky")
    margins = design.signs * alone.fit(X, design.signs).decision_function(X)
    share = np.mean(design.signs > 0)
    entropy = -share * np.log(share) - (1 - share) * np.log1p(-share)
    if np.logaddexp(0, -margins).mean() < NEARLY_SEPARATED * entropy:
        return [
            f"The covariates {names} nearly separate the classes: alone they get "
            f"{np.count_nonzero(margins > 0)} of {len(design)} rows right, which leaves little "
            "for any feature to explain. If one of them records the outcome, leave it out."
        ]
    if count := len(separated_rows(design)):
        return [
            f"The covariates {names} alone fix the class of {count} of the {len(design)} rows, as "
            "when a level holds one class only. Those rows say little about any feature, and only "
            "a weak prior keeps the covariates' weights finite; merge rare levels if you can."
        ]
    return []
