"""Each part of an analysis, told in words for a reader who does not know the paper."""

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ggdbayes._base.text import preview, shortened
from ggdbayes._certificates.certificate import EACH_ALONE, WARNING, Certificate, percent_right
from ggdbayes._checks.result import FAILED, RANDOM_WEIGHTS, SUBJECTS, Checks
from ggdbayes._data.cells import counted
from ggdbayes._evaluation.result import Evaluation
from ggdbayes._posterior.result import Posterior
from ggdbayes._report.contents import Contents
from ggdbayes._selection.result import Selection
from ggdbayes._show.results import confidence, percent_up
from ggdbayes._solver.results import MapFit

if TYPE_CHECKING:
    from ggdbayes._evidence.api import Evidence

PARTIAL = "This result is PARTIAL: the run ended before all of its stages had finished."
SHOWN_WEIGHTS, MOST_SELECTED = 5, 10  # With these, each part fits a third of a screen.


class Section(NamedTuple):
    """A part of the summary: a title, text, a table of ready-made strings, and text below it."""

    title: str
    text: str
    table: pd.DataFrame
    below: str = ""


def _without(text: str, shown: Collection[str]) -> str:
    """The lines of `text` that repeat none of the warnings at the top of the summary."""
    return "\n".join(line for line in text.splitlines() if not line.endswith(tuple(shown)))


def selection_section(selection: Selection, warnings: Collection[str]) -> Section:
    """The likeliest features, and then the covariates."""
    count = int(np.clip(len(selection.features), SHOWN_WEIGHTS, MOST_SELECTED))
    mark = "" if selection.reliable else FAILED
    named = [(shortened(row.Index), row) for row in selection.table[:count].itertuples()]
    for row in selection.covariates.itertuples():
        name = f"{row.Index} against {row.against}" if row.against else row.Index
        named.append((f"{shortened(name)} (covariate)", row))
    rows = [
        {
            "feature": name,
            "probability": f"{row.probability:.2f}",
            "favours": shortened(str(row.favours)),
            "weight": _weight(row.weight),
            "90% interval": f"{_weight(row.lower)} to {_weight(row.upper)}{mark}",
        }
        for name, row in named
    ]
    text = _without(selection.headline, warnings)
    return Section("Which features matter?", text, pd.DataFrame(rows))


def _weight(value: float) -> str:
    """Three digits, or 0 for the vanishing weights that a sparse posterior draws."""
    return f"{round(value, 4) + 0.0:.3g}"


def map_section(
    fit: MapFit, posterior: Posterior | None, evidence: "Evidence | None", units: str
) -> Section:
    """The largest weights of the MAP fit, beside the paper's posterior if it was sampled."""
    count = np.count_nonzero(fit.coef)
    rows = []
    for j in np.argsort(-np.abs(fit.coef), kind="stable")[: min(count, SHOWN_WEIGHTS)]:
        row = {"feature": shortened(fit.feature_names[j]), "MAP": f"{fit.coef[j]:.3g}"}
        if posterior is not None:
            draws, mark = posterior.coef[..., j], "" if posterior.diagnostics.ok else FAILED
            low, high = np.quantile(draws, [0.05, 0.95])
            row["posterior mean"] = f"{draws.mean():.3g}"
            row["90% interval"] = f"{low:.3g} to {high:.3g}{mark}"
        rows.append(row)
    text = f"The MAP fit keeps {counted(int(count), 'feature')}."
    if not fit.converged:
        text += " The solver did NOT converge."
    if rows:
        text += (
            f" Its largest weights, {units}, where a positive one favours "
            f"{fit.classes.tolist()[1]!r}"
            f"{'' if posterior is None else ', and the posterior at the same q and lam'}:"
        )
    below = [] if posterior is None else [posterior.diagnostics.verdict, posterior.caveat]
    below += [] if evidence is None else [_evidence_text(evidence)]
    title = "What is the best single fit?"
    return Section(title, text, pd.DataFrame(rows), "\n".join(filter(None, below)))


def checks_section(checks: Checks) -> Section:
    """The paper's shortcuts beside sampled and exact values."""

    def number(value: float, form: str = ".4g") -> str:
        return "" if np.isnan(value) else format(value, form)

    rows, below = [], []
    for row in checks.table.itertuples():
        form = ".4f" if row.term == "error" else ".4g"
        sampled = number(row.sampled, form)
        if sampled and row.Q == "draws":
            sampled += f" (MCSE {row.mcse:.1g})"
        elif sampled:
            sampled += f" ({row.lower:{form}}, {row.upper:{form}})"
        rows.append(
            {
                "random weights": RANDOM_WEIGHTS[row.Q],
                "term": row.term,
                "shortcut": number(row.analytic, form),
                "sampled (interval)": sampled,
                "exact": number(row.exact, form),
                "gap": number(row.gap, "+.2g" if row.term == "error" else "+.3g"),
                "verdict": row.verdict,
            }
        )
    if checks.optimistic:
        below.append("Warning: an optimistic shortcut understates the error; never bound by it.")
    below += [f"For {SUBJECTS[name]}: {note}" for name, note in checks.notes.items()]
    if len(worst := checks.worst_rows):
        row = worst.iloc[int(worst["gap"].abs().argmax())]
        below.append(f"Eq. (3) is furthest off at row {row['row']} ({row['reason']}).")
    if "fitted" in checks.distributions:
        below.append(
            "Weights fitted to the draws lose their correlations, so they can err more than the "
            "draws do."
        )
    below += [checks.posterior_estimate] if checks.posterior_estimate else []
    text = (
        "The paper's bound needs the error of randomly drawn weights and their distance from "
        "the prior (KL). It takes a shortcut to each, eqs. (3) and (4)."
    )
    return Section("Do the paper's shortcuts hold?", text, pd.DataFrame(rows), " ".join(below))


def _evidence_text(evidence: "Evidence") -> str:
    """The posterior's KL and the log evidence, in a sentence."""
    text = (
        f"The posterior's own KL is {evidence.kl:.4g} ± {evidence.kl_error:.1g}, and the log "
        f"evidence {evidence.value:.4g} ({evidence.lower:.4g} to {evidence.upper:.4g})."
    )
    return text if evidence.reliable else f"{text} {evidence.verdict}"


def evaluation_section(evaluation: Evaluation, warnings: Collection[str]) -> Section:
    """The cross-validated estimates."""
    below = _without("\n".join(evaluation.notes), warnings)
    return Section("How well does it predict?", evaluation.headline, evaluation.rounded(), below)


def certificates_section(certificates: dict[str, Certificate], certifies_map: bool) -> Section:
    """Each method's bound, and each class's where it was asked for."""
    first, held = certificates["paper"], certificates["holdout"]
    unit, units = ("rows", held.n_rows) if held.n_groups is None else ("groups", held.n_groups)
    models = {
        "paper": "the MAP fit above" if certifies_map else "a MAP fit at that lam",
        "tight": "tuned for the bound",
        "occam": "integer scorecard",
        "holdout": f"trained on only {units - len(held.rows)} {unit}",
    }
    negative, positive = first.classes.tolist()
    rows, below = [], []
    for name, c in certificates.items():
        rows.append(
            {
                "method": name,
                "classifier": models[name],
                "features": len(c.features),
                "error at most": percent_up(c.bound),
                "if randomised": "" if c.gibbs_bound is None else percent_up(c.gibbs_bound),
                "beats guessing": "yes" if beats_guessing(c) else "NO",
            }
        )
        if bounds := c.class_bounds:
            below.append(
                f"Together with its bound, {name} has a sensitivity of at least "
                f"{percent_right(bounds[positive])} (on {positive!r}) and a specificity of at "
                f"least {percent_right(bounds[negative])}."
            )
    missed = [
        f"{name} {c.class_errors[positive]:.0%} and {c.class_errors[negative]:.0%}"
        for name, c in certificates.items()
        if len(c.class_errors) == 2
    ]
    if missed:
        below.append(
            f"Errors seen among {positive!r} and {negative!r} rows, which are no bounds: "
            f"{'; '.join(missed)}."
        )
    new = "new rows" if held.n_groups is None else "a random row of a new group"
    text = (
        f"Guarantees for {new} from the same population, with {confidence(first.delta)} "
        f"confidence, if {unit} are independent (i.i.d.). Always guessing the larger class is "
        f"wrong on {first.majority_error:.1%}."
    )
    # The notes on splits differ by method, and the table covers them.
    common = [note for note in first.notes if note in held.notes]
    uses = Counter(note for c in certificates.values() for note in c.notes)
    own = [
        f"For {name}: {note}"
        for name, c in certificates.items()
        for note in c.notes
        if uses[note] == 1 and c is not held
    ]
    lines = "\n".join([*below, *own, EACH_ALONE, *common])
    return Section("How wrong can it be?", text, pd.DataFrame(rows), lines)


def beats_guessing(certificate: Certificate) -> bool:
    """By its sensitivity and specificity if it has them, and otherwise by its error."""
    if bounds := certificate.class_bounds:
        return sum(bounds.values()) < 1
    return certificate.beats_majority


def headline(result: Contents) -> str:
    context, (negative, positive) = result.context, result.classes.tolist()
    data = (
        f"{positive!r} ({context.positives} rows) against {negative!r} "
        f"({context.rows - context.positives} rows), from {len(result.map.coef)} features."
    )
    if context.groups is not None:
        data += f" The rows form {context.groups} groups, and each counts once."
    if context.covariates:
        data += f" Covariates: {preview(context.covariates)}."
    lines = [
        *([PARTIAL] if context.partial else []),
        data,
        f"Logistic regression with the sparse penalty lam·Σ|w|^q: q = {result.map.q:g}, "
        f"lam = {result.map.lam:.3g}{' (cross-validated)' if context.cross_validated else ''}.",
        *(WARNING + note for note in context.warnings),
    ]
    for reason in dict.fromkeys(context.left_out.values()):
        stages = [stage for stage, its in context.left_out.items() if its == reason]
        lines.append(f"Left out, {reason}: {', '.join(stages)}.")
    return "\n".join(lines)


def sections(result: Contents) -> dict[str, Section]:
    """The parts of the summary by stage, for the package's own report."""
    context, parts = result.context, {}
    if result.selection is not None:
        parts["selection"] = selection_section(result.selection, context.warnings)
    units = context.encoder.units
    parts["map"] = map_section(result.map, result.posterior, result.evidence, units)
    if result.checks is not None:
        parts["checks"] = checks_section(result.checks)
    if result.evaluation is not None:
        parts["evaluation"] = evaluation_section(result.evaluation, context.warnings)
    if result.certificates is not None:
        parts["certificates"] = certificates_section(result.certificates, context.certifies_map)
    return parts
