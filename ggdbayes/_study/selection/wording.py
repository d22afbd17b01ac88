"""A selection's findings in plain words."""

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.text import preview
from ggdbayes._data.cells import counted
from ggdbayes._model.selected import FeatureSet, Findings
from ggdbayes._sampler.result import Posterior
from ggdbayes._study.selection.sparsity import Sparsity

OFTEN_SEPARATED = 0.05  # With this share of draws, a 90% interval's far end is set by the prior.
LEAST_SHOWN, MOST_SETS_SHOWN = 10, 8


def about_features(
    posterior: Posterior,
    findings: Findings,
    ranked: Array,
    sampled: int,
    listed: list[str],
    expected_false: float,
) -> str:
    """`ranked` is the features' columns, the likeliest first. `sampled` of them are not empty."""
    threshold = findings.threshold
    data = counted(findings.rows, "row")
    if findings.groups is not None:
        data += f" in {counted(findings.groups, 'group')}, each group counting once"
    if posterior.prior.covariates:
        data += ", given the covariates"
    if empty := len(ranked) - sampled:
        data += f"; {counted(empty, 'empty or constant column')} given weight 0"
    among = counted(len(ranked), "feature")
    if not listed:
        best = ranked[0]
        chance = round(abs(findings.mean_signs[best]), 2)
        place = f"at {chance:.2f}" if chance < threshold else "just below that"
        return (
            f"No single feature stands out among {among} ({data}): none reaches probability "
            f"{threshold:g}. The likeliest is {posterior.feature_names[best]!r}, "
            f"{place}."
        )
    return (
        f"{len(listed)} of {among} {'matters' if len(listed) == 1 else 'matter'} with "
        f"probability at least {threshold:g} ({data}): {preview(listed, LEAST_SHOWN)}. "
        f"The expected number of false entries in this list is {expected_false:.2f}."
    )


def about_sets(posterior: Posterior, findings: Findings) -> list[str]:
    lines = [f"Set {k}: {_about_set(posterior, one)}" for k, one in enumerate(findings.sets, 1)]
    if (more := len(lines) - MOST_SETS_SHOWN) > 0:
        lines[MOST_SETS_SHOWN:] = [f"And {counted(more, 'more set')}."]
    return lines


def _about_set(posterior: Posterior, one: FeatureSet) -> str:
    encoder, chance = posterior.predictor.encoder, f"(probability {one.probability:.2f})"
    names = preview([encoder.feature_names[j] for j in one.columns])
    if len(sources := set(encoder.sources[list(one.columns)])) == 1:
        column = encoder.schema.names[sources.pop()]
        return f"the column {column!r} matters {chance}, through its levels {names}."
    return (
        f"at least one of {names} matters {chance}, but the data cannot say which: they are "
        f"correlated at {np.floor(100 * one.least_correlation + 1e-6) / 100:.2f} or more."
    )


def about_sparsity(
    posterior: Posterior, findings: Findings, sampled: int, listed: list[str]
) -> str:
    sentence = Sparsity(posterior.q).describe(sampled)
    if (expected := findings.expected_features) is not None:
        sentence += f" The prior held q near what expected_features={expected:g} implies."
    if not listed and not findings.sets:
        sentence += " Labels with no signal at all can look the same; evaluate tells them apart."
    return sentence


def about_separation(findings: Findings) -> str:
    if findings.separated < OFTEN_SEPARATED:
        return ""
    return (
        f"{findings.separated:.0%} of the draws get every row right, and then only the "
        "prior limits the weights: trust their directions more than their sizes."
    )
