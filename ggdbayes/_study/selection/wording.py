"""A selection's findings in plain words."""

from typing import TYPE_CHECKING

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.text import preview
from ggdbayes._data.cells import counted
from ggdbayes._model.predictor import Predictor
from ggdbayes._model.selected import SPARSE_Q, Findings, Sparsity
from ggdbayes._model.typical_norm import carrying_features
from ggdbayes._study.selection.effects import EFFECT_NAMES

if TYPE_CHECKING:
    import pandas as pd

DECISIVE = 0.9  # The probability at which the signal is called sparse, or spread out.
MOST_NAMED, MOST_SETS, MOST_LIMITED = 10, 8, 5
SPARSITY = {
    "sparse": "The signal is sparse",
    "spread out": "The signal is spread out",
    "undecided": "The data do not say whether the signal is sparse or spread out",
}
MODELS = {
    "binomial": "logistic regression",
    "multinomial": "multinomial logistic regression",
    "gaussian": "linear regression",
    "cox": "Cox regression (with Efron's rule for ties)",
}


def directions(model: Predictor) -> Array:
    """What an effect favours, for each value of `Variables.favours`."""
    if model.family_name == "multinomial":
        labels = model.classes.tolist()
        return np.array([x for label in labels for x in (f"not {label}", label)], object)
    words = {"gaussian": ["lower", "higher"], "cox": ["lower risk", "higher risk"]}
    return np.array(words.get(model.family_name, model.classes))


def weights_are(model: Predictor) -> str:
    """What the weights of a table measure, to be followed by their units."""
    if model.family_name == "binomial":
        within = ", within a matched set," if model.matched else ""
        return f"log odds of {model.classes.tolist()[1]!r}{within}"
    return {
        "multinomial": "log odds of the class that is named, against the mean of the others,",
        "gaussian": "changes in the outcome, in its own units,",
        "cox": "log hazard ratios",
    }[model.family_name]


def effects_are(model: Predictor) -> str:
    """Such as "odds ratios"."""
    return EFFECT_NAMES[model.family_name].replace("_", " ") + "s"


def about_effects(model: Predictor, reference: int = 0) -> str:
    """What a table of effects holds, as a caption without a full stop."""
    labels = model.classes.tolist()
    if model.family_name == "binomial":
        what = f"Odds ratios for class {labels[1]!r}{' within a matched set' * model.matched}"
    elif model.family_name == "multinomial":
        what = f"Odds ratios for each class against {labels[reference]!r}"
    else:
        what = "Hazard ratios" if model.family_name == "cox" else "Changes in the mean outcome"
    return f"{what} in the data's own units, with other columns held fixed"


def about_weights(model: Predictor, units: str) -> str:
    given = "them" if model.family_name == "gaussian" else effects_are(model)
    return (
        f"Weights are {weights_are(model)} {units}, with 90% credible intervals. effects() gives "
        f"{given} for a step in each feature's own units."
    )


def about_marks(labels: list[object], sides: Array) -> str:
    """Such as "high in A; low in C", where `sides` is 1, −1 or 0 for each class."""
    clauses = [
        f"{word} in {', '.join(str(labels[k]) for k in np.flatnonzero(sides == side))}"
        for word, side in (("high", 1), ("low", -1))
        if (sides == side).any()
    ]
    return "; ".join(clauses)


def about_rows(findings: Findings, model: Predictor, covariates: bool, empty: int) -> str:
    data = counted(findings.rows, "row")
    if findings.events is not None:
        data += f" with {counted(findings.events, 'event')}"
    if model.family_name == "multinomial":
        data += f" of {len(model.classes)} classes"
    if findings.groups is not None:
        kind, each = ("matched set", "set") if model.matched else ("group", "group")
        data += f" in {counted(findings.groups, kind)}, each {each} counting once"
    if covariates:
        data += ", given the covariates"
    if empty:
        idle = counted(empty, "empty or constant column")
        data += f"; {idle}{' within the sets' if model.matched else ''} given weight 0"
    return data


def about_features(findings: Findings, leading: "pd.DataFrame", total: int, data: str) -> str:
    """`leading` is the top of the ranking of `total` features, and holds all that are listed."""
    if not total:
        return f"Every column is a covariate, so there is no feature to select ({data})."
    threshold, among = findings.threshold, counted(total, "feature")
    listed = leading[leading["probability"] >= threshold]
    if listed.empty:
        chance = round(leading["probability"].iloc[0], 2)
        place = f"at {chance:.2f}" if chance < threshold else "just below that"
        return (
            f"No single feature stands out among {among} ({data}): none reaches probability "
            f"{threshold:g}. The likeliest is {leading.index[0]!r}, {place}."
        )
    return (
        f"{len(listed)} of {among} {'matters' if len(listed) == 1 else 'matter'} with "
        f"probability at least {threshold:g} ({data}): {preview(listed.index, MOST_NAMED)}. "
        f"The expected number of false entries in this list is {findings.expected_false:.2f}."
    )


def about_gaps(names: list[str]) -> str:
    """For the listed variables whose surest effect is that of being missing."""
    if not names:
        return ""
    verb = "matters by its" if len(names) == 1 else "matter by their"
    return f"{preview(names)} {verb} gaps: whether a value is missing predicts the outcome."


def about_sets(findings: Findings, members: list[list[str]]) -> list[str]:
    lines = [
        f"Set {number}: at least one of {preview(names)} matters (probability "
        f"{one.probability:.2f}), but the data cannot say which: they are correlated at "
        f"{np.floor(100 * one.least_correlation + 1e-6) / 100:.2f} or more."
        for number, (one, names) in enumerate(zip(findings.sets, members, strict=True), 1)
    ]
    if (more := len(lines) - MOST_SETS) > 0:
        lines[MOST_SETS:] = [f"And {counted(more, 'more set')}."]
    return lines


def sparsity_verdict(sparsity: Sparsity) -> str:
    """A key of `SPARSITY`."""
    if sparsity.probability >= DECISIVE:
        return "sparse"
    return "spread out" if 1 - sparsity.probability >= DECISIVE else "undecided"


def about_sparsity(findings: Findings, features: int, classes: int, found: bool) -> str:
    """For so many encoded `features` and `classes`, among which something may have been `found`."""
    if (q := findings.sparsity) is None:
        return ""
    few, many = carrying_features(np.array([q.lower, q.upper]), features * classes)
    carriers = "features" if classes == 1 else "pairs of a feature and a class"
    span = f"{few:,.0f}" if few == many else f"{few:,.0f} to {many:,.0f}"
    sentence = (
        f"{SPARSITY[sparsity_verdict(q)]}: q is about {q.median:.2g} (90% interval {q.lower:.2g} "
        f"to {q.upper:.2g}, and below {SPARSE_Q:g} with probability {q.probability:.2f}), at which "
        f"about {span} of the {carriers} would carry most of it."
    )
    if (expected := findings.expected_features) is not None:
        sentence += f" The prior held q near what expected_features={expected:g} implies."
    if not found:
        sentence += " An outcome with no signal can look the same; evaluate tells them apart."
    return sentence


def about_limits(model: Predictor, effects: "pd.DataFrame") -> str:
    """The ratios that the data bound on one side only."""
    limited = effects[effects["prior_limited"]]
    if limited.empty:
        return ""
    clauses = []
    for name, row in limited[:MOST_LIMITED].iterrows():
        end = f"at least {row.lower:.3g}" if row.lower > 1 else f"at most {row.upper:.3g}"
        classes = f"{row['class']} against {row['against']}, " if "class" in row else ""
        clauses.append(f"{name!r} {end} ({classes}{row.comparison})")
    if (more := len(limited) - MOST_LIMITED) > 0:
        clauses.append(f"and {more} more")
    return f"The data bound these {effects_are(model)} on one side only: {', '.join(clauses)}."


def about_methods(findings: Findings, model: Predictor, power: float, sampler: str) -> str:
    """For the posterior `model`, whose probabilities are raised to `power` in predictions."""
    kind = MODELS[model.family_name]
    if model.matched:
        kind = "conditional logistic regression, within matched sets,"
    if findings.sparsity is None:
        text = f"The model was a Bayesian {kind} with weak normal priors, sampled by {sampler}."
    else:
        text = (
            f"The model was a Bayesian {kind} with a generalised Gaussian prior on the weights "
            f"(Kabán), whose exponent q and scale were inferred. It was sampled by {sampler}. A "
            f"variable was listed if its probability of mattering reached {findings.threshold:g}. "
            "That probability is |P(w > 0) − P(w < 0)| for its surest effect w where the posterior "
            "is sparse, and moves to one minus the local false discovery rate where it is dense."
        )
    text += (
        f" {effects_are(model).capitalize()} are posterior medians with equal-tailed 90% credible "
        "intervals."
    )
    if model.matched:
        text += " Predictions came from a logistic regression of single rows, under the same prior."
    if power != 1:
        text += (
            f" Predicted probabilities were calibrated by raising them to the power {power:.3g}, "
            "which was fitted by cross-validation within the training rows."
        )
    return text
