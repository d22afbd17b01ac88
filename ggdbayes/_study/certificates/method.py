"""What a certificate method provides. docs/contributing.md says how to add one."""

from collections.abc import Iterator
from typing import Protocol, TypeAlias

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._data.design import Design
from ggdbayes._model.certified import Claim, Model, Settings
from ggdbayes._study.certificates.covariates import widening
from ggdbayes._study.certificates.split import Split, rows_to_teach_encoder

LEAST_PRIOR_Q = 0.05  # The exact Gibbs error is computed from here up.
SCALE_TOLERANCE = 1e-10  # In ln scale: the rounding of a covariate's ratio to the common scale.

Check: TypeAlias = tuple[str, bool]
"""A sentence that `verify` reports, and whether it is true."""


class Method(Protocol):
    """A split, a search and an account. Subclass it to inherit the defaults.

    Attributes
    ----------
    noun, error_name
        What the classifier and its measured error are called in a sentence.
    fit_q
        The default exponent of the MAP fits that the search starts from.
    prior_q, greatest_prior_q
        The default grid of the GGD prior's q, empty if there is no such prior, and its limit.
    integer
        Whether the weights are whole numbers.
    by_class, correlates
        Whether it can bound each class's error, and whether its Q can have a full covariance.
    """

    noun: str = "linear classifier"
    error_name: str = "Training error"
    fit_q: float = 0.5
    prior_q: tuple[float, ...] = ()
    greatest_prior_q: float = 0.0
    integer: bool = False
    by_class: bool = False
    correlates: bool = False

    def set_aside_count(self, design: Design) -> int:
        """How many rows, or groups, stay out of the bound. It may not depend on the labels."""
        return rows_to_teach_encoder(design)

    def search(self, split: Split, settings: Settings, progress: bool) -> list[Model]:
        """Candidates, of which the one with the least bound is certified.

        Give several only if the bound holds for all of them at once.
        """

    def around(self, split: Split, settings: Settings, centre: Array) -> list[Model]:
        """`search`, for candidates whose weights are the user's own."""
        raise InputError(
            f'method {settings.method!r} builds its own model; certify yours with "tight"'
        )

    def account(self, split: Split, model: Model, settings: Settings) -> tuple[Claim, ...]:
        """The claims on a model, the one on its error over all rows first."""

    def conditions(self, split: Split, model: Model, settings: Settings) -> Iterator[Check]:
        """What `account` takes for granted of a model, for `verify` to check beforehand."""
        yield from ()

    def audit(self, split: Split, model: Model, settings: Settings) -> Iterator[Check]:
        """Slower checks of how the model came about, which `verify` makes last."""
        yield from ()

    def unchecked(self, settings: Settings) -> str:
        """Something that the bound rests on and `audit` could not check, as a clause; or ""."""
        return ""

    def limits(self, settings: Settings) -> list[str]:
        """Sentences on what no check can prove, beyond those that hold for every method."""
        return []

    def split_note(self, count: int, unit: str) -> str:
        """A sentence on what was set aside. `unit` is "rows" or "groups"."""
        return f"{count} random {unit} taught the preprocessing and are not in the bound."

    def remarks(self, split: Split, model: Model, claims: tuple[Claim, ...]) -> list[str]:
        """Sentences on what was found, for the certificate's notes."""
        return []


class GibbsMethod(Method, Protocol):
    """A PAC-Bayes bound under a GGD prior, on weights drawn from a Q whose marginals are GGDs."""

    error_name: str = "Gibbs training error"

    def conditions(self, split: Split, model: Model, settings: Settings) -> Iterator[Check]:
        prior, Q, grid = model.prior, model.posterior, settings.prior_q
        assert prior is not None and Q is not None
        yield "the prior is zero-centred", not prior.loc.any()
        allowed = all(LEAST_PRIOR_Q <= q <= self.greatest_prior_q for q in grid)
        yield (
            "the prior has one q, from the declared grid",
            allowed and np.ptp(prior.q) == 0 and prior.q[0] in grid,
        )
        spread = np.ptp(prior.log_scale - widening(split, float(prior.q[0])))
        yield "the prior has one scale", spread <= (SCALE_TOLERANCE if len(split.covariates) else 0)
        yield "the weights are Q's centre", np.array_equal(Q.loc, model.weights)
