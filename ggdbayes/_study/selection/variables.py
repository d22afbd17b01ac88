"""How sure each of the user's variables is to have an effect, whatever columns encode it.

A number has one effect, and whether it was missing is a second. A text column's levels are judged
against their own mean: raising some levels and lowering the others fit the rows equally well, so no
level's own weight need have a sure sign.
"""

from typing import NamedTuple

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._data.matrices import dense
from ggdbayes._model.families import family_of
from ggdbayes._model.predictor import score_blocks
from ggdbayes._model.weights import products
from ggdbayes._sampler.result import Posterior
from ggdbayes._sampler.signs import batch_shares
from ggdbayes._study.selection.odds import columns_of, reference_columns

# Each text column that is judged by its contrasts costs one pass of the likelihood over the draws.
# Those beyond the likeliest have weights too small to matter, and are judged by their levels alone.
MOST_CONTRASTED, MOST_LEVELS = 50, 32


class Evidence(NamedTuple):
    """An entry for each feature, and one for each encoded column of a covariate.

    Attributes
    ----------
    columns
        The encoded column that shows the effect most surely. It is never a reference level's.
    signs
        P(> 0) − P(< 0) for the surest effect, with the sign of that column's term.
    tests
        The number of effects among which that is the surest.
    batches
        For the entries whose Monte Carlo error counts, `signs` as (chain, batch).
    """

    columns: Array
    signs: Array
    tests: Array
    batches: dict[int, Array]


def evidence_of(posterior: Posterior) -> Evidence:
    """What the draws say of each variable."""
    design, signs = posterior.design, posterior.signs
    encoder, sizes = design.encoder, np.abs(signs.means)
    references = reference_columns(encoder)
    begins = np.diff(encoder.sources, prepend=-1) > 0
    begins[design.covariate_columns] = True
    starts, entries = np.flatnonzero(begins), np.cumsum(begins) - 1
    tests, columns = np.bincount(entries), starts.copy()
    for entry in np.flatnonzero(tests > 1):
        own = np.arange(starts[entry], starts[entry] + tests[entry])
        own = own[own != references.get(encoder.sources[own[0]])]
        columns[entry] = own[sizes[own].argmax()]
    found = np.copysign(np.maximum.reduceat(sizes, starts), signs.means[columns])
    is_text = np.isin(encoder.sources, list(references))
    judged = (columns[entries[signs.columns]] == signs.columns) & ~is_text[signs.columns]
    batches = {
        int(entries[signs.columns[k]]): signs.batches[..., k] for k in np.flatnonzero(judged)
    }

    texts = np.flatnonzero(is_text[starts] & (tests > 1))
    texts = texts[np.argsort(-np.add.reduceat(sizes, starts)[texts], kind="stable")]
    texts = texts[:MOST_CONTRASTED]
    levels = []
    for start in starts[texts]:
        own, reference = np.array(columns_of(encoder, start)), references[encoder.sources[start]]
        others = own[own != reference]
        likeliest = others[np.argsort(-sizes[others], kind="stable")[:MOST_LEVELS]]
        levels.append(np.append(reference, likeliest))
    for entry, (column, by_draw) in zip(texts, _contrasts(posterior, levels), strict=True):
        columns[entry], found[entry] = column, by_draw.mean()
        batches[int(entry)] = by_draw @ batch_shares(by_draw.shape[1]).T
    return Evidence(columns, found, tests, batches)


def _contrasts(posterior: Posterior, levels: list[Array]) -> list[tuple[int, Array]]:
    """For each text column's encoded columns, the reference first: its leading one, and its sign.

    The sign is that of its surest contrast, as (chain, draw). The prior is unchanged when all of a
    variable's weights are negated, so the sign is averaged over that flip, as in `_sampler.signs`.
    """
    if not levels:
        return []
    design, weights, family = posterior.design, posterior.weights, family_of(posterior.design)
    ends = np.cumsum([len(columns) for columns in levels])[:-1]
    draws = np.split(weights.take(np.concatenate(levels)), ends, axis=2)
    matrices = [design.X[:, columns] for columns in levels]
    drops = np.empty((len(levels), *weights.shape[:2]))
    for part, scores in score_blocks(design.X, weights, posterior.predictor.intercept):
        fit = family.log_likelihood(scores)
        for drop, X, own in zip(drops, matrices, draws, strict=True):
            drop[:, part] = fit - family.log_likelihood(scores - 2 * products(X, own[:, part]))
    found = []
    for columns, X, own, drop in zip(levels, matrices, draws, drops, strict=True):
        is_level, leaning = ~design.encoder.is_gap[columns], np.tanh(drop / 2)[..., None]
        shares = family.weights @ dense(X) * is_level / family.weights.sum()
        from_mean = np.sign(own - is_level * (own @ shares)[..., None]) * leaning
        from_reference = np.sign(own - is_level * own[..., :1]) * leaning
        means, leads = from_mean.mean(axis=(0, 1)), from_reference.mean(axis=(0, 1))
        # Of several levels that are all sure, the one furthest from the reference leads.
        sizes = np.abs((own - is_level * own[..., :1]).mean(axis=(0, 1)))
        leading = 1 + np.lexsort((sizes[1:], np.abs(leads[1:]).round(2)))[-1]
        surest = np.abs(means).argmax()
        direction = np.copysign(1, means[surest] * leads[leading])
        found.append((int(columns[leading]), direction * from_mean[..., surest]))
    return found
