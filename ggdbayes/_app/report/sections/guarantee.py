"""The small model that carries the guarantee. Its method and its size are fixed in advance."""

import pandas as pd

from ggdbayes._app.report.contents import SMALL_MODEL, Contents
from ggdbayes._app.report.parts import Block, Folded, Section, Table
from ggdbayes._app.report.sections.data import unanswered
from ggdbayes._base.results import confidence, percent_up
from ggdbayes._data.cells import counted
from ggdbayes._study.certificates.certificate import Certificate, percent_right

TITLE = "What is guaranteed?"


def section(result: Contents) -> Section:
    if (small := result.guarantee) is None:
        return Section("guarantee", TITLE, unanswered(result, "certificates"), None)
    notes = "\n".join(note for note in small.notes if note not in result.context.notes)
    details: list[Block] = [
        *tables(small),
        f"This small model learnt from one random part of the {_unit(small)}s, and was tested "
        f"once on the other {len(small.rows):,}. It was wrong on {small.empirical_error:.1%} of "
        "those, and the guarantee adds what chance could hide. It covers only the population that "
        "was sampled, at the same mix of classes, and only this equation: the model above has "
        "estimates, and no guarantee.",
        Folded("What else the guarantee assumes", notes),
    ]
    answer, useful = statement(result, small), small.beats_guessing
    brief = [small.equation] if useful else []
    return Section("guarantee", TITLE, answer, useful, brief, details, _methods(small))


def statement(result: Contents, small: Certificate) -> str:
    """The guarantee in everyday words, and how often the small model agrees with the model."""
    claim = f"is wrong on at most {percent_up(small.bound)} of new rows"
    if small.n_groups is not None:
        claim += " (each a random row of a new group)"
    if small.class_bounds:
        rates = (
            f"{percent_right(small.class_bounds[label])} of class {label!r}"
            for label in result.context.class_counts
        )
        claim += f", and right on at least {' and '.join(rates)}"
    text = (
        f"With {confidence(small.delta)} confidence, a small model of "
        f"{counted(len(small.features), 'feature')} {claim}, if all {_unit(small)}s are drawn "
        "independently from one population."
    )
    if not small.beats_guessing:
        text = (
            f"Nothing useful. {text} That is no better than guessing. With few rows this is "
            "common, and does not show that the model is poor."
        )
    return f"{text} It agrees with the model on {result.context.agreement:.1%} of these rows."


def tables(small: Certificate) -> list[Table]:
    """The small model in the data's own units, and any bounds on its error in each class."""
    return [_scorecard(small), *([_class_bounds(small)] if small.class_bounds else [])]


def _scorecard(small: Certificate) -> Table:
    values = small.scorecard()
    shown = values.assign(points=values["points"].map("{:.6g}".format))
    caption = (
        "The small model. Multiply each feature's value by its points, add them up with the "
        f"constant, and predict {small.positive!r} if the sum is above 0. A level of a text column "
        "counts as 1 or 0. The guarantee is for the saved model, which has every digit and "
        "fills any gaps."
    )
    return Table("scorecard", caption, shown, ("feature",), values)


def _class_bounds(small: Certificate) -> Table:
    bounds = small.class_bounds
    values = pd.DataFrame(
        {"method": small.method, "delta": small.delta, "class": [*bounds], "bound": bounds.values()}
    )
    shown = pd.DataFrame(
        {"class": map(repr, bounds), "right on at least": map(percent_right, bounds.values())}
    )
    caption = (
        f"The small model's guarantee in each class. These hold together with that on its error, "
        f"with {confidence(small.delta)} confidence, and at any mix of classes."
    )
    return Table("class-bounds", caption, shown, ("class",), values)


def _unit(small: Certificate) -> str:
    return "row" if small.n_groups is None else "group"


def _methods(small: Certificate) -> str:
    text = (
        f"A classifier of at most {SMALL_MODEL} features beside any covariates was fitted to a "
        f"random part of the {_unit(small)}s, and its error was bounded on the rest by a test-set "
        f"bound (Langford 2005) at δ = {small.delta:g}, assuming i.i.d. {_unit(small)}s. This "
        "method and size were fixed in advance."
    )
    for label, error in (small.max_class_error or {}).items():
        text += f" Its threshold was set for an error of at most {error:g} in class {label!r}."
    return text
