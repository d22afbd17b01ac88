"""What an analysis holds. The summary, the report and the exports are all made from this."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ggdbayes._base.arrays import Array
from ggdbayes._model.certified import Label
from ggdbayes._sampler.result import Posterior
from ggdbayes._solver.results import MapFit
from ggdbayes._study.certificates.certificate import Certificate
from ggdbayes._study.checks.result import Checks
from ggdbayes._study.evaluation.result import Evaluation
from ggdbayes._study.selection.result import Selection

if TYPE_CHECKING:
    from ggdbayes._sampler.evidence.api import Evidence

# The most features that the guaranteed model may use, covariates apart. It is a rule of thumb: an
# equation of this size fits on two or three lines. It must never be chosen by the bound.
SMALL_MODEL = 6


@dataclass(frozen=True, eq=False)
class Context:
    """What an analysis knows of its data and settings, whichever stages ran.

    Attributes
    ----------
    class_counts
        The number of rows of each class, the positive class first.
    covariates, covariate_columns
        The user's columns that are in every model, and the encoded columns that come from them.
    training_error
        The share of the rows that the MAP fit gets wrong.
    agreement
        The share of the rows to which the model and the guaranteed model give the same label.
    cross_validated
        Whether lam was chosen by cross-validation.
    notes, warnings
        Sentences on the defaults that acted on the data, and on doubts that bear on every stage.
    left_out
        Each stage that did not run, with the reason.
    partial
        Whether a stage that was asked for failed or was interrupted.
    """

    rows: int
    class_counts: dict[Label, int]
    groups: int | None
    covariates: tuple[str, ...]
    covariate_columns: Array
    has_missing: bool
    fingerprint: str
    majority_error: float
    training_error: float
    agreement: float | None
    delta: float
    fit_intercept: bool
    cross_validated: bool
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    left_out: dict[str, str]
    partial: bool


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """The members of an `Analysis`, which documents them. Any stage but `map` may be None."""

    selection: Selection | None
    evaluation: Evaluation | None
    guarantee: Certificate | None
    map: MapFit
    posterior: Posterior | None
    checks: Checks | None
    certificates: dict[str, Certificate] | None
    evidence: "Evidence | None"
    classes: Array
    positive: Label
    seed: int
    context: Context
