"""The density that a sampler targets, and the choice of kernel for it."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError
from ggdbayes._data.design import Design
from ggdbayes._data.matrices import with_ones
from ggdbayes._ggd.reparam import normal_from_weights
from ggdbayes._model.families import Family, Rows, family_of
from ggdbayes._model.predictor import linear_scores
from ggdbayes._model.prior import NormPrior, Prior
from ggdbayes._sampler.chains import Draws, Settings
from ggdbayes._sampler.gibbs import quantiles
from ggdbayes._sampler.gibbs.jumping_run import needs_jumps, run_jumping, value_range
from ggdbayes._sampler.gibbs.sampler import SweepArguments, run_gibbs, start_sizes
from ggdbayes._sampler.matrices import DeviceMatrix, device_matrix
from ggdbayes._sampler.model import normal_model
from ggdbayes._sampler.nuts import DENSE_SIZE, run_nuts

SITES = ("coef", "intercept", "lam", "q")
UNKNOWN_Q = 0.4  # NUTS makes 1/q moves a draw. This stands in for a q that is inferred.
SHARP_Q, SHARP_ACCEPT = 0.5, 0.99  # Below this q, NUTS diverges unless its steps are this careful.
LARGEST_ENTRY = 1e100  # Sums of squares must not overflow.
MOST_DENSE_SIZE = 1000  # Warm-up has too few draws to learn a larger dense metric.


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior of encoded rows under a prior.

    A row is held out by a weight of 0 in `family`. Other row weights, or other values of X, q or
    lam, reuse the same compiled code.
    """

    X: Matrix
    family: Family
    prior: Prior

    @classmethod
    def of(cls, design: Design, prior: Prior) -> "Target":
        """The posterior in which every row counts."""
        check_magnitude(design.X)
        return cls(design.X, family_of(design), prior)

    @property
    def signs(self) -> Array:
        return self.family.signs

    def scores(self, draws: Draws, rows: Rows = slice(None)) -> Array:
        """x·coef + intercept as (chain, draw, row), whatever the rows' weights."""
        sites = draws.sites
        return np.asarray(linear_scores(self.X[rows], sites["coef"], sites.get("intercept", 0.0)))

    def model_arguments(self, *, single: bool = False) -> tuple[DeviceMatrix, Family, Prior]:
        """The arguments of `normal_model`, as a pytree of arrays."""
        return device_matrix(self.X, single=single), self.family, self.prior.in_float64()

    def choose_kernel(self, kernel: str = "auto") -> str:
        """The kernel to run: Gibbs wherever it applies, unless the caller names one.

        A prior on q that allows no sparse draws is left to NUTS.
        """
        obstacle = self._gibbs_obstacle()
        if kernel == "gibbs" and obstacle:
            raise InputError(f"kernel 'gibbs' needs {obstacle}; use kernel='nuts'")
        if kernel != "auto":
            return kernel
        own_q = isinstance(self.prior.q, dist.Distribution) and isinstance(
            self.prior.lam, float | dist.Distribution
        )
        return "nuts" if obstacle or (own_q and not needs_jumps(self.X, self.prior)) else "gibbs"

    def sample(self, settings: Settings, kernel: str = "auto") -> Draws:
        """Draws of "coef", and of "intercept", "lam" and "q" where the model has them."""
        with closing(self.lengthening(settings, kernel)) as runs:
            return next(runs)

    def lengthening(self, settings: Settings, kernel: str = "auto") -> Generator[Draws, None, None]:
        """The draws of `sample`, and on each request as many from a run twice as long."""
        if self.choose_kernel(kernel) == "nuts":
            yield from self._nuts(settings)
        elif self._jumps:
            yield from run_jumping(self._signed_rows(), self.family.weights, self.prior, settings)
        else:
            intercept_sd = None if self.prior.intercept is None else self.prior.intercept.scale
            priors = _in_float64((self.prior.q, self.prior.lam, intercept_sd))
            yield from run_gibbs(SweepArguments(self._signed_rows(), *priors), settings)

    def _nuts(self, settings: Settings) -> Generator[Draws, None, None]:
        # Where q or lam is unknown, any ordinary value gives a start of the right order.
        q, lam = (x if isinstance(x, float) else 1.0 for x in (self.prior.q, self.prior.lam))
        widths = normal_from_weights(start_sizes(self.X), q, -np.log(lam) / q)
        least_q = UNKNOWN_Q if isinstance(self.prior.q, dist.Distribution) else q
        accept = settings.target_accept or (SHARP_ACCEPT if least_q < SHARP_Q else None)
        return run_nuts(
            normal_model,
            self.model_arguments(single=True),
            replace(settings, thin=settings.thin or math.ceil(1 / least_q), target_accept=accept),
            keep=SITES,
            dense_size=min(max(DENSE_SIZE, self.X.shape[0]), MOST_DENSE_SIZE),
            start_widths={"coef_base": np.minimum(widths, 1)},
        )

    @property
    def _jumps(self) -> bool:
        """Whether Gibbs needs its jumping sweep, which alone takes covariates and row weights."""
        prior, weighted = self.prior, not np.isin(self.family.weights, (0, 1)).all()
        inferred = prior.learns_q or isinstance(prior.lam, NormPrior)
        return inferred or bool(prior.covariates) or weighted or needs_jumps(self.X, prior)

    def _signed_rows(self) -> Matrix:
        """The matrix whose product with (coef, intercept) is the margins times `strengths`."""
        X = self.X if self.prior.intercept is None else with_ones(self.X)
        factors = self.signs * (self.family.weights > 0)
        if not sparse.issparse(X):
            return X * factors[:, None]
        # Zeros stay stored, so that the compiled code sees the same shapes.
        values = X.data * np.repeat(factors, np.diff(X.indptr))
        return sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)

    def _gibbs_obstacle(self) -> str:
        if len(self.prior.covariates) == self.X.shape[1]:
            return "a feature"
        least, most = value_range(self.prior.q)
        if least < quantiles.LEAST_Q or most > quantiles.MOST_Q:
            return f"a q of at least {quantiles.LEAST_Q:g} and at most {quantiles.MOST_Q:g}"
        prior = self.prior.intercept
        if prior is not None and not (isinstance(prior, dist.Normal) and prior.loc == 0):
            return "an intercept prior that is a Normal centred at 0"
        return ""


def check_magnitude(X: Matrix) -> None:
    """Refuse a matrix on which the samplers would overflow."""
    if max(X.max(), -X.min()) > LARGEST_ENTRY:
        raise InputError(f"X holds values beyond ±{LARGEST_ENTRY:g}; rescale its columns")


def _in_float64(priors: Any) -> Any:
    """Numbers and NumPyro distributions with float64 leaves, however they were written."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, dtype=np.float64), priors)
