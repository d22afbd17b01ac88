"""One posterior to be sampled: its checked data and prior, and the choice of kernel."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from ggdbayes._base.errors import InputError
from ggdbayes._base.inputs import Array, Matrix, check_number
from ggdbayes._base.matrices import dense
from ggdbayes._posterior import gibbs
from ggdbayes._posterior.chains import Draws, Settings
from ggdbayes._posterior.design import as_design
from ggdbayes._posterior.memory import check_fits
from ggdbayes._posterior.model import check_hyperparameter, check_intercept_prior, normal_model
from ggdbayes._posterior.normal_scores import LEAST_Q, MOST_Q, normal_from_weights
from ggdbayes._posterior.nuts import DENSE_SIZE, run_nuts

KERNELS = ("auto", "nuts", "gibbs")
SITES = ("coef", "intercept", "lam", "q")
GIBBS_ROWS = 500  # A sweep costs rows² × features, so beyond this NUTS is the cheaper.
MOST_DENSE_SIZE = 1000  # Warm-up has too few draws to learn a larger dense metric.


@dataclass(frozen=True, eq=False)
class Problem:
    """Checked data and priors.

    q and lam are floats or NumPyro distributions. `intercept_prior` is None without an intercept.
    Rows where `mask` is false do not count, so ``dataclasses.replace(problem, X=..., mask=...)``
    refits on a subset with the same compiled code; so does a change of q or lam's value.
    """

    X: Matrix
    signs: Array
    q: Any
    lam: Any
    intercept_prior: Any
    mask: Array

    @classmethod
    def build(
        cls,
        X: Matrix,
        signs: Array,
        *,
        q: Any,
        lam: Any,
        fit_intercept: bool = True,
        intercept_prior: Any = None,
    ) -> "Problem":
        """Check the priors, and count every row."""
        q, lam = check_hyperparameter("q", q), check_hyperparameter("lam", lam)
        if not isinstance(q, dist.Distribution):
            check_number("q", q, LEAST_Q, MOST_Q, ends="[]")
        prior = check_intercept_prior(fit_intercept, intercept_prior)
        return cls(X, signs, q, lam, prior, np.ones(len(signs), dtype=bool))

    def model_arguments(self, *, single: bool = False) -> tuple[Any, ...]:
        """The arguments of `bare_model` and `normal_model`, as a pytree of arrays."""
        priors = _in_float64((self.q, self.lam, self.intercept_prior))
        labels = (self.signs > 0).astype(float)
        return as_design(self.X, single=single), labels, *priors, self.mask.astype(bool)

    def choose_kernel(self, kernel: str = "auto") -> str:
        """ "nuts" or "gibbs"."""
        obstacle = self._gibbs_obstacle()
        if kernel == "gibbs" and obstacle:
            raise InputError(f"kernel 'gibbs' needs {obstacle}; use kernel='nuts'")
        if kernel != "auto":
            return kernel
        rows, features = self.X.shape
        return "gibbs" if not obstacle and rows <= min(features, GIBBS_ROWS) else "nuts"

    def sample(self, settings: Settings, kernel: str = "auto") -> Draws:
        """Draws of "coef", and of "intercept", "lam" and "q" where the model has them."""
        rows, features = self.X.shape
        if self.choose_kernel(kernel) == "nuts":
            return run_nuts(
                normal_model,
                self.model_arguments(single=True),
                settings,
                keep=SITES,
                dense_size=min(max(DENSE_SIZE, rows), MOST_DENSE_SIZE),
                start_widths={"coef_base": self._start_widths()},
            )
        check_fits(
            f"kernel 'gibbs' on {rows} rows and {features} features",
            settings.chains * rows * (rows + features),
            "use kernel='nuts'",
        )
        intercept_sd = None if self.intercept_prior is None else self.intercept_prior.scale
        priors = _in_float64((self.q, self.lam, intercept_sd))
        data = gibbs.Data(dense(self.X), self.signs, self.mask.astype(bool), *priors)
        return gibbs.run_gibbs(data, settings)

    def _gibbs_obstacle(self) -> str:
        if isinstance(self.q, dist.Distribution) or self.q > 2:
            return "a fixed q of at most 2"
        prior = self.intercept_prior
        if prior is not None and not (isinstance(prior, dist.Normal) and prior.loc == 0):
            return "an intercept prior that is a Normal centred at 0"
        return ""

    def _start_widths(self) -> Array:
        """For each weight, the z at which scores are about 1, where the likelihood is smooth."""
        rows, features = self.X.shape
        sizes = np.sqrt(np.asarray((self.X**2).sum(axis=0)) * features / rows)
        q, lam = (1.0 if isinstance(x, dist.Distribution) else x for x in (self.q, self.lam))
        weights = 1 / np.where(sizes > 0, sizes, 1)
        return np.minimum(normal_from_weights(weights, q, -np.log(lam) / q), 1)


def _in_float64(priors: Any) -> Any:
    """Numbers and NumPyro distributions with float64 leaves, however they were written."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, dtype=np.float64), priors)
