"""An analysis in words, as the answers to a study's questions in the order that it asks them."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ggdbayes._app.report import tables
from ggdbayes._app.report.contents import Contents
from ggdbayes._app.report.tables import Table
from ggdbayes._base.results import (
    confidence,
    fitted_text,
    percent_up,
    table_html,
    text_html,
    wrap,
)
from ggdbayes._base.text import plain, preview
from ggdbayes._data.cells import counted
from ggdbayes._study.certificates.certificate import WARNING, Certificate, percent_right
from ggdbayes._study.certificates.choosing import beats_guessing, choose
from ggdbayes._study.checks.result import SUBJECTS, Checks

PARTIAL = "This result is PARTIAL: the run ended before all of its stages had finished."
MOST_FEATURES = 12  # With these, the first table fits a third of a screen.
TITLES = {
    "data": "What was read?",
    "selection": "Which features matter?",
    "evaluation": "How well does it predict?",
    "certificates": "What is guaranteed?",
    "checks": "Do the paper's shortcuts hold?",
}


class Section(NamedTuple):
    """One question of `TITLES`.

    Attributes
    ----------
    answer
        A few sentences that can be quoted without the rest.
    good
        Whether the answer is a finding that can be relied on; None if its stage did not run.
    details
        Paragraphs and tables, in order.
    """

    key: str
    answer: str
    good: bool | None
    details: Sequence[str | Table] = ()

    @property
    def title(self) -> str:
        return TITLES[self.key]


def sections(result: Contents) -> list[Section]:
    """Every question, whether or not its stage ran."""
    parts = (_data, _features, _prediction, _guarantee, _shortcuts)
    return [part(result) for part in parts]


def headline(result: Contents) -> str:
    """Each question that was answered, with its answer and no details."""
    answered = (part for part in sections(result) if part.good is not None)
    return "\n".join(f"{part.title} {part.answer}" for part in answered)


def as_text(result: Contents) -> str:
    """The summary for a terminal."""
    names, blocks = result.map.feature_names, []
    for part in sections(result):
        lines = [wrap(f"{part.title.upper()} {part.answer}")]
        for one in part.details:
            if isinstance(one, str):
                lines.append(wrap(one))
            elif len(one.shown):
                table = fitted_text(one.shown, one.words, names)
                lines.append(f"\n{wrap(one.caption)}\n{table}\n")
        blocks.append("\n".join(filter(None, lines)).replace("\n\n\n", "\n\n").rstrip())
    return plain("\n\n".join(blocks))


def as_html(result: Contents) -> str:
    """The summary for a notebook."""
    parts = (
        f"<h4>{part.title}</h4>{text_html(part.answer)}{details_html(part)}"
        for part in sections(result)
    )
    return f"<div>{''.join(parts)}</div>"


def details_html(part: Section) -> str:
    """What follows a section's answer."""
    pieces = []
    for one in part.details:
        if isinstance(one, str):
            pieces.append(text_html(one))
        elif len(one.shown):
            caption = f'<div class="caption">{text_html(one.caption)}</div>'
            pieces += [caption, table_html(one.shown, one.words)]
    return "".join(pieces)


def _without(text: str, shown: Collection[str]) -> str:
    """The lines of `text` that repeat none of the warnings at the top of the summary."""
    return "\n".join(line for line in text.splitlines() if not line.endswith(tuple(shown)))


def _unanswered(result: Contents, stage: str, details: Sequence[str | Table] = ()) -> Section:
    reason = result.context.left_out.get(stage, "because the run ended early")
    return Section(
        stage, f"Not answered: the stage {stage!r} was left out, {reason}.", None, details
    )


def _data(result: Contents) -> Section:
    context, (negative, positive) = result.context, result.classes.tolist()
    schema, encoded = context.encoder.schema, len(result.map.coef)
    text = (
        f"{counted(context.rows, 'row')} and {counted(schema.width, 'column')}: "
        f"{context.positives:,} rows of class {positive!r} (positive) against "
        f"{context.rows - context.positives:,} of class {negative!r}."
    )
    if context.groups is not None:
        text += f" The rows form {context.groups:,} groups, and each counts once."
    if context.covariates:
        text += f" Covariates, which are in every model: {preview(context.covariates)}."
    if encoded != schema.width:
        text += f" With one for each level of a text column, the models see {encoded:,} columns."
    if context.has_missing:
        text += " Missing numbers were filled in with means."
    lines = [*([PARTIAL] if context.partial else []), text]
    lines += [WARNING + note for note in context.warnings]
    for reason in dict.fromkeys(context.left_out.values()):
        stages = [stage for stage, its in context.left_out.items() if its == reason]
        lines.append(f"Left out, {reason}: {', '.join(stages)}.")
    return Section("data", "\n".join(lines), not (context.partial or context.warnings))


def _about_map(result: Contents) -> str:
    fit, context = result.map, result.context
    names = [fit.feature_names[j] for j in tables.map_columns(result)]
    text = (
        f"The MAP fit is the best single model under the penalty lam·Σ|w|^q, with q = {fit.q:g} "
        f"and lam = {fit.lam:.3g}{' (cross-validated)' if context.cross_validated else ''}. It "
        f"keeps {counted(len(names), 'feature')}"
        f"{' beside the covariates' if context.covariates else ''}."
    )
    return text if fit.converged else f"{text} The solver did NOT converge."


def _features(result: Contents) -> Section:
    selection, odds = result.selection, tables.odds_ratios(result).head(MOST_FEATURES)
    if selection is None:
        return _unanswered(result, "selection", [_about_map(result), odds])
    answer = _without(selection.answer, result.context.warnings)
    details: list[str | Table] = [odds, selection.remarks, _about_map(result)]
    found = bool(selection.features or selection.sets)
    return Section("selection", answer, selection.reliable and found, details)


def _prediction(result: Contents) -> Section:
    if (evaluation := result.evaluation) is None:
        return _unanswered(result, "evaluation")
    answer = "\n".join(
        [f"{evaluation.verdict} These are for {evaluation.model}.", *evaluation.faults]
    )
    notes = _without("\n".join(evaluation.notes), [*result.context.warnings, *evaluation.faults])
    measures = tables.performance(evaluation)._replace(caption=evaluation.description)
    details: list[str | Table] = [measures, tables.confusion(evaluation), notes]
    if result.selection is not None:
        details.append(
            "The odds ratios above, and the result's own predictions, come from the selection's "
            'posterior instead. To estimate how that predicts, run evaluate with model "select".'
        )
    return Section("evaluation", answer, evaluation.beats_chance and evaluation.reliable, details)


def guarantee(result: Contents) -> tuple[str, bool]:
    """The best certificate with its choice paid for, and whether that is of any use."""
    assert result.certificates is not None
    choice = choose(result.certificates)
    best, count = choice.certificate, choice.among
    if not choice.useful:
        kind = "bound on the sensitivity and specificity" if best.class_bounds else "bound"
        text = f"Nothing useful: no {kind} is better than guessing"
        rivals = (
            c for c in result.certificates.values() if c.class_bounds or not best.class_bounds
        )
        if any(map(beats_guessing, rivals)):
            text += f" once the choice among the {count} is paid for"
        return f"{text}. That alone does not show that the models are poor.", False
    unit, new = "rows", "new rows"
    if best.n_groups is not None:
        unit, new = "groups", "new rows, each a random row of a new group"
    claim = f"is wrong on at most {percent_up(choice.bound)} of {new}"
    paid = (
        f"This is the least of {count} bounds, each taken at delta/{count} to pay for the choice."
    )
    if best.class_bounds:
        specificity, sensitivity = (
            percent_right(best.class_bounds[label]) for label in best.predictor.classes.tolist()
        )
        claim = (
            f"has a sensitivity of at least {sensitivity} (on {result.classes.tolist()[1]!r}) and "
            f"a specificity of at least {specificity}, and {claim}"
        )
        paid = (
            f"This is the best of {count} certificates of {confidence(best.delta)} each, and the "
            "lower confidence pays for the choice."
        )
    lines = [
        f"With {confidence(choice.delta)} confidence, if {unit} are independent draws from one "
        f"population (i.i.d.), the {best.method} classifier "
        f"({counted(len(best.features), 'feature')}; {tables.classifier(result, best)}) {claim}. "
        f"{paid} {best.against_guessing}",
        *(note for note in best.notes if note.startswith(WARNING)),
    ]
    return "\n".join(lines), True


def _guarantee(result: Contents) -> Section:
    if result.certificates is None:
        return _unanswered(result, "certificates")
    answer, useful = guarantee(result)
    warned = any(line.startswith(WARNING) for line in answer.splitlines())
    notes = _without("\n".join(_certificate_notes(result.certificates)), result.context.warnings)
    return Section(
        "certificates", answer, useful and not warned, [*tables.guarantees(result), notes]
    )


def _certificate_notes(certificates: dict[str, Certificate]) -> list[str]:
    negative, positive = next(iter(certificates.values())).predictor.classes.tolist()
    missed = [
        f"{name} {c.class_errors[positive]:.0%} and {c.class_errors[negative]:.0%}"
        for name, c in certificates.items()
        if len(c.class_errors) == 2
    ]
    lines = []
    if missed:
        lines.append(
            f"Errors seen in classes {positive!r} and {negative!r}, which are no bounds: "
            f"{'; '.join(missed)}."
        )
    # The notes on splits differ by method, and the table covers them.
    uses = Counter(note for c in certificates.values() for note in c.notes)
    for name, c in certificates.items():
        if name != "holdout":
            lines += [f"For {name}: {note}" for note in c.notes if uses[note] == 1]
    return lines + [note for note, count in uses.items() if count == len(certificates) > 1]


def _shortcuts(result: Contents) -> Section:
    checks, details = result.checks, list[str | Table]()
    if checks is not None:
        details += [tables.checks(checks), _check_notes(checks)]
    if (posterior := result.posterior) is not None:
        text = (
            "The paper's posterior was sampled at the MAP fit's q and lam. "
            f"{posterior.diagnostics.verdict}\n{posterior.caveat}"
        )
        details += [text, tables.paper_weights(result)]
    if (evidence := result.evidence) is not None:
        text = (
            f"The posterior's own KL is {evidence.kl:.4g} ± {evidence.kl_error:.1g}, and the log "
            f"evidence {evidence.value:.4g} ({evidence.lower:.4g} to {evidence.upper:.4g})."
        )
        details.append(text if evidence.reliable else f"{text} {evidence.verdict}")
    if checks is None:
        return _unanswered(result, "checks", details)
    return Section("checks", checks.answer, not checks.optimistic, details)


def _check_notes(checks: Checks) -> str:
    notes = [f"For {SUBJECTS[name]}: {note}" for name, note in checks.notes.items()]
    if len(worst := checks.worst_rows):
        row = worst.iloc[int(worst["gap"].abs().argmax())]
        notes.append(f"Eq. (3) is furthest off at row {row['row']} ({row['reason']}).")
    if "fitted" in checks.distributions:
        notes.append(
            "Weights fitted to the draws lose their correlations, so they can err more than the "
            "draws do."
        )
    return " ".join([*notes, checks.posterior_estimate]).rstrip()
