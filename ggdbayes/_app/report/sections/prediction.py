"""How well the model predicts rows that it has not seen."""

from functools import partial

from ggdbayes import plots
from ggdbayes._app.report.contents import Contents
from ggdbayes._app.report.parts import WIDTH, Block, Picture, Section, Table
from ggdbayes._app.report.sections.data import unanswered
from ggdbayes._study.evaluation.result import LEAST_DIFFERENCE, Evaluation

TITLE = "How well does the model predict?"
SPELT_OUT = {
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
    "auc": "AUC",
    "brier": "Brier score",
}


def section(result: Contents) -> Section:
    if (evaluation := result.evaluation) is None:
        return Section("evaluation", TITLE, unanswered(result, "evaluation"), None)
    said = {*result.context.notes, *result.context.warnings, *evaluation.faults}
    details: list[Block] = [
        *tables(evaluation),
        "\n".join(note for note in evaluation.notes if note not in said),
        *pictures(evaluation),
    ]
    good = evaluation.beats_chance and evaluation.reliable
    answer = _answer(result, evaluation)
    return Section("evaluation", TITLE, answer, good, (), details, _methods(evaluation))


def tables(evaluation: Evaluation) -> list[Table]:
    """The estimates, any baselines, and the predictions against the labels."""
    caption = " ".join([evaluation.description, *evaluation.faults])
    shown = evaluation.rounded()
    shown["measure"] = shown["measure"].map(_in_words)
    found = [Table("evaluation", caption, shown, ("measure", "meaning"), evaluation.to_frame())]
    if len(evaluation.baselines):
        shown = evaluation.rounded_baselines().rename(columns=_in_words)
        first = shown.columns[0]
        shown = shown[shown[first].isin(["the model", *evaluation.baselines.index])]
        caption = " ".join(["Standard methods, tuned on the same folds.", *evaluation.comparison])
        values = evaluation.baselines.reset_index()
        found.append(Table("baselines", caption, shown, (first,), values))
    shown, counts = evaluation.rounded_confusion(), evaluation.confusion.stack().rename("count")
    caption = "The predictions against the true class, in counts of rows."
    return [*found, Table("confusion", caption, shown, (shown.columns[0],), counts.reset_index())]


def pictures(evaluation: Evaluation) -> list[Picture]:
    """The ROC curve; and the calibration and net benefit, if the model gives probabilities."""
    caption = "The ROC curve, on rows that the model had not seen."
    roc = Picture("roc", caption, WIDTH, partial(plots.roc, evaluation))
    if evaluation.calibration.empty:
        return [roc]
    calibration = (
        "Calibration on those rows, in bins of about equal size. Points near the diagonal mean "
        "that the probabilities can be taken at face value. Each tick at the foot is a row."
    )
    benefit = (
        "Net benefit, at these rows' mix of classes. Acting on the model pays where its curve lies "
        "above those of treating everyone and treating no one."
    )
    return [
        roc,
        Picture("calibration", calibration, WIDTH, partial(plots.calibration, evaluation)),
        Picture("net-benefit", benefit, 3.6, partial(plots.net_benefit, evaluation)),
    ]


def _answer(result: Contents, evaluation: Evaluation) -> str:
    table, (positive, negative) = evaluation.table, result.context.class_counts
    error, values = table.loc["error"], table["value"]
    text = (
        f"On rows that it had not seen, it was wrong on {error['value']:.1%} "
        f"({_level(evaluation)} interval {error['lower']:.1%} to {error['upper']:.1%}); always "
        f"naming the larger class is wrong on {evaluation.majority_error:.1%}. It was right on "
        f"{values['sensitivity']:.1%} of class {positive!r} (sensitivity) and "
        f"{values['specificity']:.1%} of class {negative!r} (specificity)."
    )
    if not evaluation.beats_chance:
        text += " These rows do NOT show that it does better than chance."
    return "\n".join([text + _against_baselines(evaluation), *evaluation.faults])


def _against_baselines(evaluation: Evaluation) -> str:
    """The baselines in everyday words. They are named only where one predicts better."""
    errors, differences = evaluation.baselines["error"], evaluation.differences
    standard = errors.drop("covariates", errors="ignore")
    if standard.empty:
        return ""
    text = f" Two standard methods were wrong on {' and '.join(map('{:.1%}'.format, standard))}."
    for name in standard.index[differences.loc[standard.index, "lower"] > LEAST_DIFFERENCE]:
        text += f" One of them, {name} regression, gives better probabilities than the model."
    if "covariates" in errors:
        finding = "add" if differences.loc["covariates", "upper"] < 0 else "are NOT shown to add"
        text += (
            f" The covariates alone were wrong on {errors['covariates']:.1%}, and the features "
            f"{finding} to them."
        )
    return text


def _in_words(measure: str) -> str:
    return SPELT_OUT.get(measure, measure.replace("_", " "))


def _level(evaluation: Evaluation) -> str:
    return f"{100 * evaluation.level:g}%"


def _methods(evaluation: Evaluation) -> str:
    whole = "" if evaluation.n_groups is None else " that kept groups whole"
    return (
        f"The model's performance was estimated by {evaluation.n_folds}-fold cross-validation"
        f"{whole}, with the encoding and the fit redone inside each fold, beside a lasso and a "
        f"ridge regression that were tuned there too. The approximate {_level(evaluation)} "
        "intervals are for the mean performance of the folds' models (Bayle et al. 2020), and are "
        "widened for the overlap of their training sets (Nadeau and Bengio 2003)."
    )
