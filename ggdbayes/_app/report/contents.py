"""What an analysis holds. The summary, the report and the exports are all made from this."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._data.encoder import Encoder
from ggdbayes._sampler.result import Posterior
from ggdbayes._solver.results import MapFit
from ggdbayes._study.certificates.certificate import Certificate
from ggdbayes._study.checks.result import Checks
from ggdbayes._study.evaluation.result import Evaluation
from ggdbayes._study.selection.result import Selection

if TYPE_CHECKING:
    from ggdbayes._sampler.evidence.api import Evidence


@dataclass(frozen=True, eq=False)
class Context:
    """What an analysis knows of its data and settings, whichever stages ran.

    Attributes
    ----------
    certifies_map
        Whether the "paper" certificate is of the MAP fit itself, and not of a refit.
    warnings
        Sentences on the data that bear on every stage.
    left_out
        Each stage that did not run, with the reason.
    partial
        Whether a stage that was asked for failed or was interrupted.
    has_missing
        Whether some numbers were missing, and were filled in.
    """

    encoder: Encoder
    rows: int
    positives: int
    groups: int | None
    covariates: tuple[str, ...]
    fingerprint: str
    majority_error: float
    training_error: float
    delta: float
    fit_intercept: bool
    cross_validated: bool
    certifies_map: bool
    warnings: tuple[str, ...]
    left_out: dict[str, str]
    partial: bool = False
    has_missing: bool = False

    @property
    def covariate_columns(self) -> Array:
        """The encoded columns that come from `covariates`."""
        wanted, names = set(self.covariates), self.encoder.schema.names
        places = [place for place, name in enumerate(names) if name in wanted] if wanted else []
        return np.flatnonzero(np.isin(self.encoder.sources, places))


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """The members of an `Analysis`, which documents them. Any stage but `map` may be None."""

    selection: Selection | None
    map: MapFit
    posterior: Posterior | None
    checks: Checks | None
    evaluation: Evaluation | None
    certificates: dict[str, Certificate] | None
    evidence: "Evidence | None"
    classes: Array
    seed: int
    context: Context
