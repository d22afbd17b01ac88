"""The tables of an analysis: rounded for the eye, and in full for a file."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ggdbayes._app.report.contents import Contents
from ggdbayes._base.results import confidence, percent_up
from ggdbayes._study.certificates.certificate import EACH_ALONE, Certificate, percent_right
from ggdbayes._study.certificates.choosing import beats_guessing
from ggdbayes._study.checks.result import FAILED, RANDOM_WEIGHTS, RULE, Checks
from ggdbayes._study.evaluation.result import Evaluation
from ggdbayes._study.selection.odds import INTERVAL
from ggdbayes._study.selection.odds import odds_ratios as odds_of

SHOWN_WEIGHTS = 5
MOST_RATIO = 1e6  # Beyond this an odds ratio says only that the classes are nearly separable.
NEAR_ONE, NEAREST_ONE = 0.05, 1e-4  # Log ratios below these need more digits, and then an exponent.


class Table(NamedTuple):
    """A table, and all that is needed to read it on its own.

    Attributes
    ----------
    name
        The stem of its files.
    shown, words
        Ready-made strings, and the columns among them that hold words and not numbers.
    values
        The same rows without rounding.
    """

    name: str
    caption: str
    shown: pd.DataFrame
    words: tuple[str, ...]
    values: pd.DataFrame

    def head(self, count: int) -> "Table":
        """Its first `count` features, and every covariate."""
        kept = (np.arange(len(self.values)) < count) | self.values["covariate"].to_numpy()
        if kept.all():
            return self
        caption = f"{self.caption} odds_ratios() and the saved table have {(~kept).sum()} more."
        return self._replace(caption=caption, shown=self.shown[kept].reset_index(drop=True))


def every_table(result: Contents) -> list[Table]:
    """The tables of the stages that ran, in the report's order."""
    tables = [odds_ratios(result)]
    if result.evaluation is not None:
        tables += [performance(result.evaluation), confusion(result.evaluation)]
    if result.certificates is not None:
        tables += guarantees(result)
    if result.checks is not None:
        tables.append(checks(result.checks))
    if result.posterior is not None:
        tables.append(paper_weights(result))
    return tables


def map_columns(result: Contents) -> np.ndarray:
    """The columns that the MAP fit keeps, covariates apart, the largest weight first."""
    coef = result.map.coef
    used = np.setdiff1d(np.flatnonzero(coef), result.context.covariate_columns)
    return used[np.argsort(-np.abs(coef[used]), kind="stable")]


def odds_frame(result: Contents) -> pd.DataFrame:
    """The selection's odds ratios, or else those of the MAP fit."""
    if result.selection is not None:
        return result.selection.odds_ratios()
    context = result.context
    frame = odds_of(
        context.encoder, result.map.coef, map_columns(result), context.covariate_columns
    )
    return frame.assign(reliable=result.map.converged)


def odds_ratios(result: Contents) -> Table:
    """The leading features and the covariates, in the data's own units."""
    frame, selection, rows = odds_frame(result), result.selection, []
    for row in frame.itertuples():
        name = f"{row.Index} (covariate)" if row.covariate else row.Index
        ratio, *ends = _ratios([row.log_odds_ratio, row.log_lower, row.log_upper])
        chance = "" if row.covariate else f"{row.probability:.2f}"
        interval = " to ".join(ends) + ("" if row.reliable else FAILED)
        rows.append((name, chance, row.comparison, ratio, interval))
    columns = ["feature", "probability", "comparison", "odds ratio", "90% interval"]
    shown, positive = pd.DataFrame(rows, columns=columns), result.classes.tolist()[1]
    caption = (
        f"Odds ratios for class {positive!r} in the data's own units, with other columns held fixed"
    )
    if selection is None:
        shown = shown.drop(columns=["probability", "90% interval"])
        caption += ", from the MAP fit. The penalty shrinks them, and they have no intervals."
        if not result.map.converged:
            caption += " The solver did NOT converge."
    else:
        caption += ": posterior medians and credible intervals."
        caption += " The probability that a feature matters is |P(w > 0) − P(w < 0)|."
        caption = f"{caption} {selection.separation}".rstrip()
    values = frame.reset_index().assign(odds_of=positive)
    return Table("odds-ratios", caption, shown, ("feature", "comparison"), values)


def _ratios(logs: Sequence[float]) -> list[str]:
    """A ratio and its interval's ends, from their logarithms, with the digits that tell."""
    centre, lower, upper = logs
    # A small effect that is real must not be rounded to 1, but a vanishing weight should be.
    small = 0 < abs(centre) < NEAR_ONE and not lower <= 0 <= upper

    def text(log: float) -> str:
        if abs(log) > math.log(MOST_RATIO):
            return f">{MOST_RATIO:,.0f}" if log > 0 else f"<{1 / MOST_RATIO:f}"
        ratio, change = math.exp(log), math.expm1(log)
        if small and abs(log) < NEAREST_ONE:
            return f"1{'+' if log > 0 else '-'}{abs(change):.1e}"
        if small and abs(log) < NEAR_ONE:
            return f"{ratio:.{1 - math.floor(math.log10(abs(change)))}f}"
        digits = 3 if ratio >= 1 else 2
        ratio = float(f"{ratio:.{digits}g}")
        decimals = 2 if ratio == 1 else digits - 1 - math.floor(math.log10(ratio))
        return f"{ratio:,.{max(decimals, 0)}f}"

    return [text(log) for log in logs if not math.isnan(log)]


def performance(evaluation: Evaluation) -> Table:
    """The cross-validated estimates."""
    caption = " ".join([evaluation.description, *evaluation.faults])
    shown = evaluation.rounded()
    return Table("evaluation", caption, shown, ("measure", "meaning"), evaluation.to_frame())


def confusion(evaluation: Evaluation) -> Table:
    """The out-of-fold predictions against the labels."""
    shown, values = evaluation.rounded_confusion(), evaluation.confusion_rows()
    return Table("confusion", evaluation.confusion_caption, shown, (shown.columns[0],), values)


def classifier(result: Contents, certificate: Certificate) -> str:
    """The model that a certificate is of, in a few words."""
    unit, units = ("rows", certificate.n_rows)
    if certificate.n_groups is not None:
        unit, units = "groups", certificate.n_groups
    return {
        "paper": "the MAP fit" if result.context.certifies_map else "a MAP fit at that lam",
        "tight": "tuned for the bound",
        "occam": "integer scorecard",
        "holdout": f"trained on only {units - len(certificate.rows)} {unit}",
    }[certificate.method]


def guarantees(result: Contents) -> list[Table]:
    """Each method's bound, and then each class's if they were asked for."""
    assert result.certificates is not None
    by_class = [c for c in result.certificates.values() if c.class_bounds]
    return [_certificates(result, result.certificates), *([_classes(by_class)] if by_class else [])]


def _certificates(result: Contents, certificates: dict[str, Certificate]) -> Table:
    rows, values = [], []
    for name, c in certificates.items():
        row = {"method": name, "classifier": classifier(result, c), "features": len(c.features)}
        values.append(
            row
            | {"delta": c.delta, "bound": c.bound, "gibbs_bound": c.gibbs_bound}
            | {"empirical_error": c.empirical_error, "majority_error": c.majority_error}
            | {"beats_majority": c.beats_majority}
        )
        row["error at most"] = percent_up(c.bound)
        row["if randomised"] = "" if c.gibbs_bound is None else percent_up(c.gibbs_bound)
        rows.append(row | {"beats guessing": "yes" if c.beats_majority else "NO"})
    first = next(iter(certificates.values()))
    caption = (
        f"Each method's bound on the error of its own classifier, with {confidence(first.delta)} "
        f"confidence, if {'rows' if first.n_groups is None else 'groups'} are i.i.d. {EACH_ALONE} "
        "A randomised classifier draws new weights for each row. A bound beats guessing if its "
        f"model has features and it is below {first.majority_error:.1%}, the error of always "
        "naming the larger class."
    )
    if result.context.covariates:
        caption += " The covariates' columns count as features here."
    words = ("method", "classifier")
    return Table("certificates", caption, pd.DataFrame(rows), words, pd.DataFrame(values))


def _classes(certificates: list[Certificate]) -> Table:
    negative, positive = certificates[0].predictor.classes.tolist()
    rows = [
        {
            "method": c.method,
            "sensitivity at least": percent_right(c.class_bounds[positive]),
            "specificity at least": percent_right(c.class_bounds[negative]),
            "beats guessing": "yes" if beats_guessing(c) else "NO",
        }
        for c in certificates
    ]
    values = [
        {"method": c.method, "delta": c.delta, "class": label, "bound": bound}
        for c in certificates
        for label, bound in c.class_bounds.items()
    ]
    caption = (
        f"Bounds for class {positive!r} (sensitivity) and class {negative!r} (specificity). A "
        "method's two hold together with its bound on the error, with "
        f"{confidence(certificates[0].delta)} confidence. They beat guessing if they add up to "
        "over 100%."
    )
    return Table("class-bounds", caption, pd.DataFrame(rows), ("method",), pd.DataFrame(values))


def checks(result: Checks) -> Table:
    """The paper's shortcuts beside sampled and exact values."""

    def number(value: float, form: str) -> str:
        return "" if np.isnan(value) else format(value, form)

    rows = []
    for row in result.table.itertuples():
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
                "exact": number(row.exact, form),
                "sampled (interval)": sampled,
                "verdict": row.verdict,
            }
        )
    caption = (
        "The paper's bound needs the error of randomly drawn weights, and their distance from the "
        f"prior (KL, in nats). Eqs. (3) and (4) are its shortcuts to them. {RULE}"
    )
    words = ("random weights", "term", "verdict")
    return Table("checks", caption, pd.DataFrame(rows), words, result.table)


def paper_weights(result: Contents) -> Table:
    """The largest weights of the MAP fit, beside the paper's posterior."""
    fit, posterior = result.map, result.posterior
    assert posterior is not None
    columns = map_columns(result)[:SHOWN_WEIGHTS]
    draws, ok = np.concatenate(posterior.coef[..., columns]), posterior.diagnostics.ok
    lower, upper = np.quantile(draws, INTERVAL, axis=0)
    values = pd.DataFrame(
        {
            "feature": [fit.feature_names[j] for j in columns],
            "map": fit.coef[columns],
            "mean": draws.mean(axis=0),
            "lower": lower,
            "upper": upper,
            "reliable": ok,
            "positive_favours": result.classes.tolist()[1],
        }
    )
    mark = "" if ok else FAILED
    rows = [
        (r.feature, f"{r.map:.3g}", f"{r.mean:.3g}", f"{r.lower:.3g} to {r.upper:.3g}{mark}")
        for r in values.itertuples()
    ]
    shown = pd.DataFrame(rows, columns=["feature", "MAP", "posterior mean", "90% interval"])
    caption = (
        f"The MAP fit's largest weights, {result.context.encoder.units}, where a positive one "
        f"favours {result.classes.tolist()[1]!r}, beside the paper's posterior."
    )
    if posterior.caveat:
        caption += " That has barely moved from a dense prior, so its intervals say little."
    return Table("paper-weights", caption, shown, ("feature",), values)
