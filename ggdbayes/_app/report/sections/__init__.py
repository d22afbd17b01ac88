"""The questions of a study, one to a module. The forms of the report only lay these out."""

from ggdbayes._app.report.contents import Contents
from ggdbayes._app.report.parts import Section
from ggdbayes._app.report.sections import data, features, guarantee, paper, prediction


def sections(result: Contents) -> list[Section]:
    """Every question that suits the outcome, in a study's order, whether or not its stage ran."""
    found = [module.section(result) for module in (data, features, prediction, guarantee)]
    return found if result.map is None else [*found, paper.section(result, result.map)]
