"""The questions of a study, one to a module. The forms of the report only lay these out."""

from ggdbayes._app.report.contents import Contents
from ggdbayes._app.report.parts import Section
from ggdbayes._app.report.sections import data, features, guarantee, paper, prediction


def sections(result: Contents) -> list[Section]:
    """Every question in the order that a study asks them, whether or not its stage ran."""
    return [module.section(result) for module in (data, features, prediction, guarantee, paper)]
