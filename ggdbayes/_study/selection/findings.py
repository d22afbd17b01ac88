"""From a posterior's draws to all that a selection reports, and the verdict on those numbers."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array
from ggdbayes._data.encoder import Encoder
from ggdbayes._model.families import family_of
from ggdbayes._model.predictor import score_blocks
from ggdbayes._model.selected import INTERVAL, FeatureSet, Findings, Sparsity, Variables
from ggdbayes._model.weights import StoredWeights, products
from ggdbayes._sampler.diagnostics import Diagnostics, batch_errors
from ggdbayes._sampler.result import Posterior
from ggdbayes._sampler.signs import batch_shares
from ggdbayes._study.selection.odds import Term, all_terms, columns_behind, effects
from ggdbayes._study.selection.probabilities import Background
from ggdbayes._study.selection.sets import POOL, find_sets
from ggdbayes._study.selection.variables import Evidence, evidence_of

LEAST_SHOWN, MOST_MEMBERS = 5, 4  # The features that are reported in any case, and those of a set.
LEADING = 10  # Probabilities judged for each of three reasons: size, error and disagreement.
# The data limit an effect if, in the furthest tenth of its draws, the log-likelihood falls by at
# least one nat as its logarithm grows by 1. A normal likelihood falls by three or more there.
FAR_SHARE, LEAST_FALL = 0.1, 1.0


def ranked_entries(variables: Variables, covariates: tuple[int, ...]) -> Array:
    """The entries that are features, the likeliest first."""
    order = np.argsort(-variables.probabilities, kind="stable")
    return np.asarray(order[~np.isin(variables.columns[order], covariates)])


def shown_entries(
    variables: Variables, ranked: Array, sets: tuple[FeatureSet, ...], threshold: float
) -> Array:
    """Those of `ranked` that are listed, lead a set, or are among the first few."""
    members = [j for one in sets for j in one.columns[:MOST_MEMBERS]]
    shown = np.isin(variables.columns[ranked], members)
    shown |= variables.probabilities[ranked] >= threshold
    shown[:LEAST_SHOWN] = True
    return np.asarray(ranked[shown])


def names_of(encoder: Encoder, variables: Variables, columns: Array) -> list[str]:
    """The name of the variable behind each of some features' encoded columns."""
    if variables.by_column:
        return [encoder.feature_names[j] for j in columns.tolist()]
    return [encoder.schema.names[j] for j in encoder.sources[columns].tolist()]


def find(
    posterior: Posterior, threshold: float, expected_features: float | None = None
) -> tuple[Findings, Diagnostics]:
    """The findings, and the posterior's verdict with their probabilities and intervals added."""
    design, weights, covariates = posterior.design, posterior.weights, posterior.prior.covariates
    evidence = evidence_of(posterior)
    columns, sureness, tests = evidence.columns, np.abs(evidence.signs), evidence.tests
    is_covariate = np.isin(columns, covariates)
    sampled = ~is_covariate & np.isin(columns, weights.columns)
    background = Background.of(sureness[sampled], tests[sampled])
    probabilities = np.where(is_covariate, sureness, background.probability(sureness, tests))
    variables = Variables(columns, probabilities, (evidence.signs > 0).astype(int))
    ranked = ranked_entries(variables, covariates)

    pool = ranked[sampled[ranked] & (probabilities[ranked] < threshold)][:POOL]
    found = []
    if len(pool) > 1:
        X, fixed = design.X[:, columns[pool]], design.X[:, list(covariates)]
        coef = weights.take(columns[pool])
        found = find_sets(X, fixed, coef, sureness[pool], background.of_set, threshold)
    sets = tuple(
        one._replace(columns=tuple(columns[pool[list(one.columns)]].tolist())) for one, _ in found
    )

    shown = shown_entries(variables, ranked, sets, threshold)
    terms = all_terms(design.encoder, columns[shown], covariates)
    held = columns_behind(terms)
    reported = StoredWeights(weights.take(held), held, weights.shape[2])
    draws = effects(reported, terms)
    X = design.X
    squares = X.data @ X.data if sparse.issparse(X) else np.einsum("ij,ij->", X, X)
    findings = Findings(
        variables=variables,
        sets=sets,
        expected_false=background.expected_false(sureness[sampled], tests[sampled], threshold),
        reported=reported,
        prior_limited=_prior_limited(posterior, terms, draws),
        sparsity=Sparsity.of(np.asarray(posterior.q)) if posterior.prior.learns_q else None,
        threshold=threshold,
        expected_features=None if expected_features is None else float(expected_features),
        rows=len(design),
        groups=None if design.groups is None else int(design.groups.max()) + 1,
        row_norm=float(np.sqrt(squares / len(design))),
        notes=tuple(design.notes),
    )

    names = [f"the weight of {design.encoder.feature_names[term.column]!r}" for term in terms]
    verdict = posterior.diagnostics.joined(Diagnostics.of(draws, names), same_run=True)
    names, batches = _judged(posterior, evidence, variables, background)
    for number, (_, signs) in enumerate(found, 1):
        means = signs @ batch_shares(signs.shape[1]).T
        names.append(f"set {number}")
        batches.append(np.sign(means) * background.of_set(np.abs(means)))
    # These probabilities take the place of the encoded columns' own, which are not reported.
    if names:
        verdict = replace(verdict, features=()).with_probabilities(names, np.dstack(batches))
    return findings, verdict


def _judged(
    posterior: Posterior, evidence: Evidence, variables: Variables, background: Background
) -> tuple[list[str], list[Array]]:
    """The variables whose probabilities are greatest or least certain, and those in each batch."""
    if not evidence.batches:
        return [], []
    entries, means = np.array(list(evidence.batches)), np.dstack(list(evidence.batches.values()))
    columns = variables.columns[entries]
    chances = np.sign(means) * background.probability(np.abs(means), evidence.tests[entries])
    batches = np.where(np.isin(columns, posterior.prior.covariates), means, chances)
    by_chain = batches.mean(axis=1)
    reasons = variables.probabilities[entries], batch_errors(batches), np.ptp(by_chain, axis=0)
    leading = list(dict.fromkeys(np.concatenate([np.argsort(-x)[:LEADING] for x in reasons])))
    names = names_of(posterior.design.encoder, variables, columns[leading])
    return names, [batches[..., k] for k in leading]


def _prior_limited(posterior: Posterior, terms: list[Term], draws: Array) -> tuple[int, ...]:
    """The columns of the terms whose sign is sure, and which the rows would allow to be larger.

    By Fisher's identity, the mean gradient among the draws at some value of a weight is the slope
    there of its likelihood with the other weights integrated out.
    """
    design, flat = posterior.design, draws.reshape(-1, len(terms))
    lower, upper = np.quantile(flat, INTERVAL, axis=0)
    if not len(sure := np.flatnonzero((lower > 0) | (upper < 0))):
        return ()
    held, family = columns_behind(terms[k] for k in sure), family_of(design)
    X = design.X[:, held]
    blocks = score_blocks(design.X, posterior.weights, posterior.predictor.intercept)
    residuals = (family.derivatives(scores)[0] for _, scores in blocks)
    gradients = np.hstack([products(X.T, part) for part in residuals]).reshape(len(flat), -1)
    limited = []
    for k in sure:
        (column, against), sizes = terms[k], flat[:, k] * np.sign(lower[k])
        far = sizes >= np.quantile(sizes, 1 - FAR_SHARE)
        slopes = flat[far, k] @ gradients[far] / far.sum()
        # A difference of two levels grows as well when the reference level falls.
        slope = slopes[np.searchsorted(held, column)]
        if against is not None:
            slope = max(slope, -slopes[np.searchsorted(held, against)])
        if slope > -LEAST_FALL:
            limited.append(column)
    return tuple(limited)
