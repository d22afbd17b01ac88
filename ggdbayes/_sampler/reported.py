"""What is reported from a posterior under the default prior, and its diagnostics.

The largest R-hat among thousands of near-zero weights says little. So these judge the rows'
scores, the log-likelihood, q and the norm by R-hat and ESS, and each feature's probability by how
well the chains agree on it.
"""

from typing import NamedTuple

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._data.design import Design
from ggdbayes._model.families import family_of
from ggdbayes._model.predictor import score_blocks
from ggdbayes._model.weights import StoredWeights, Weights
from ggdbayes._sampler.diagnostics import Diagnostics, batch_errors
from ggdbayes._sampler.ranked.weights import RankedWeights
from ggdbayes._sampler.signs import Signs, conditional_signs, shared_among_copies

SCORED_ROWS = 20  # Evenly spaced. All scores move with the same weights, so more add little.
LEADING = 10  # Features kept for each of three reasons: probability, error and disagreement.


class Fit(NamedTuple):
    """How the draws fit the training rows.

    Attributes
    ----------
    log_likelihood : (chain, draw)
    predictions
        The mean over the draws of what the family predicts for each row.
    separated
        The share of draws that get every row right.
    rows, scores
        Some evenly spaced rows, and their scores as (chain, draw, row).
    """

    log_likelihood: Array
    predictions: Array
    separated: float
    rows: Array
    scores: Array

    @classmethod
    def of(cls, design: Design, weights: Weights, intercept: Array | float) -> "Fit":
        family, count = family_of(design), weights.shape[0] * weights.shape[1]
        rows = np.unique(np.linspace(0, len(design) - 1, SCORED_ROWS).astype(int))
        fits, totals, kept, separated = [], [], [], 0
        for _, scores in score_blocks(design.X, weights, intercept):
            predictions = family.predict(scores)
            fits.append(family.log_likelihood(scores))
            totals.append(predictions.sum(axis=(0, 1)))
            kept.append(scores[..., rows])
            separated += (predictions.argmax(axis=-1) == design.y).all(axis=-1).sum()
        means = np.sum(totals, axis=0) / count
        return cls(np.hstack(fits), means, float(separated / count), rows, np.hstack(kept))


def signs_of(design: Design, weights: Weights, intercept: Array | float) -> Signs:
    """P(w > 0) − P(w < 0) for each encoded column. It is 0 for one that was not sampled."""
    sampled = weights.columns
    if isinstance(weights, RankedWeights):
        X, signs = weights.X, weights.signs()
    else:
        X = design.X if len(sampled) == design.X.shape[1] else design.X[:, sampled]
        signs = conditional_signs(X, family_of(design), weights.take(sampled), intercept)
    covariates = tuple(np.searchsorted(sampled, design.covariate_columns).tolist())
    means, columns, batches = shared_among_copies(signs, X, covariates)
    return Signs(np.bincount(sampled, means, weights.shape[2]), sampled[columns], batches)


def norms_of(weights: Weights, covariates: Array) -> Array:
    """The Euclidean norm of the features' weights, as (chain, draw)."""
    if isinstance(weights, RankedWeights):
        draws, count = weights.draws, len(weights.columns) - len(covariates)
        large = draws.values[..., : draws.values.shape[2] - len(covariates)]
        return np.asarray(np.sqrt((large**2).sum(axis=2) + count * draws.sds**2))
    assert isinstance(weights, StoredWeights)
    is_feature = 1.0 * ~np.isin(weights.columns, covariates)
    return np.asarray(np.sqrt(np.einsum("cdj,cdj,j->cd", *2 * [weights.values], is_feature)))


def diagnose_reported(
    design: Design, weights: Weights, q: Array | float, fit: Fit, signs: Signs, diverging: Array
) -> Diagnostics:
    """The verdict on the draws of a posterior under the default prior."""
    encoder, covariates = design.encoder, design.covariate_columns
    quantities = {
        "the log-likelihood": fit.log_likelihood,
        "the weights' norm": norms_of(weights, covariates),
        **({"q": q} if np.ndim(q) else {}),
        **{f"the score of row {row}": fit.scores[..., k] for k, row in enumerate(fit.rows)},
    }
    # The levels of a text covariate are reported only as differences, which the scores cover.
    levels = [j for j in covariates if encoder.levels[j] is not None]
    judged = np.flatnonzero(~np.isin(signs.columns, levels))
    batches = signs.batches[..., judged]
    by_chain = batches.mean(axis=1)
    reasons = np.abs(by_chain.mean(axis=0)), batch_errors(batches), np.ptp(by_chain, axis=0)
    leading = list(dict.fromkeys(np.concatenate([np.argsort(-x)[:LEADING] for x in reasons])))
    found = Diagnostics.of(np.dstack(list(quantities.values())), list(quantities), diverging)
    names = [encoder.feature_names[j] for j in signs.columns[judged[leading]]]
    return found.with_probabilities(names, batches[..., leading])
