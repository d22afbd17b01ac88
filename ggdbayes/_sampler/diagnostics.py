"""Whether the chains can be trusted, in numbers and in one sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._base.results import Result
from ggdbayes._model.padded_draws import PriorFill, by_column
from ggdbayes._sampler.arviz_adapter import convergence_table

if TYPE_CHECKING:
    import pandas as pd

# The limits that Vehtari et al. (2021) advise: below 400, R-hat and ESS are themselves unreliable.
RHAT_LIMIT = 1.01
LEAST_ESS = 400
# Among many parameters some R-hat exceeds that limit by chance. R-hat − 1 is then about a multiple
# of a chi-squared variable, so the limit on the largest grows as that one's Bonferroni quantile.
FALSE_ALARM, DEGREES = 0.05, 7  # The degrees of freedom are those of four split chains.
MOST_ABOVE = 0.01  # Only this share of the parameters may be above the plain limit.
MEASURES = ("mcse_mean", "ess_bulk", "ess_tail", "r_hat")


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Result):
    """Convergence diagnostics from ArviZ. A value that is undefined is NaN, and counts as failed.

    Attributes
    ----------
    names : tuple of str
        The parameters: the features, then "intercept", "lam" and "q" where they were sampled.
    r_hat, ess_bulk, ess_tail, mcse_mean : arrays with one value a parameter
        Rank-normalised split R-hat, effective sample sizes, and the standard error of the mean.
    divergences : int
        The number of draws on the way to which a trajectory failed.
    """

    names: tuple[str, ...]
    r_hat: Array
    ess_bulk: Array
    ess_tail: Array
    mcse_mean: Array
    divergences: int

    @property
    def max_rhat(self) -> float:
        """The largest R-hat."""
        return float(self.r_hat.max())

    @property
    def min_ess_bulk(self) -> float:
        """The least bulk effective sample size."""
        return float(self.ess_bulk.min())

    @property
    def min_ess_tail(self) -> float:
        """The least tail effective sample size."""
        return float(self.ess_tail.min())

    @property
    def max_mcse(self) -> float:
        """The largest Monte Carlo standard error of a posterior mean."""
        return float(self.mcse_mean.max())

    @property
    def ok(self) -> bool:
        """Whether R-hat is below 1.01, every ESS is at least 400, and nothing diverged.

        One in each hundred parameters may have a larger R-hat, up to a limit that grows with their
        number: 1.018 for 100 and 1.026 for 10,000.
        """
        return not self._faults()

    @property
    def verdict(self) -> str:
        """One sentence: whether the run passed, and if not, why not and what to do."""
        if faults := self._faults():
            found, cures = zip(*faults, strict=True)
            return (
                f"The sampler FAILED its checks, so do not rely on its numbers: "
                f"{', '.join(found)}; {' and '.join(dict.fromkeys(cures))}."
            )
        rhat = f"{self.max_rhat:.4f}"
        if self.max_rhat >= RHAT_LIMIT:
            rhat += f" (chance allows {self._rhat_limit():.3f} among so many parameters)"
        return (
            f"The sampler passed its checks: R-hat is at most {rhat}, the effective "
            f"sample size is at least {self._least_ess():.0f}, and nothing diverged."
        )

    @property
    def table(self) -> "pd.DataFrame":
        """The diagnostics of each parameter."""
        import pandas as pd

        index = pd.Index(self.names, name="parameter")
        return pd.DataFrame({name: getattr(self, name) for name in MEASURES}, index=index)

    def to_frame(self) -> "pd.DataFrame":
        """The diagnostics of each parameter, as in `table`."""
        return self.table

    def _headline(self) -> str:
        return self.verdict

    def _least_ess(self) -> float:
        return float(np.minimum(self.min_ess_bulk, self.min_ess_tail))

    def _rhat_limit(self) -> float:
        """The limit on the largest R-hat."""
        sampled = self.r_hat[self.r_hat != 1]  # An empty column's weight is not sampled.
        if np.count_nonzero(sampled >= RHAT_LIMIT) > MOST_ABOVE * len(sampled):
            return RHAT_LIMIT
        one, largest = special.chdtri(DEGREES, FALSE_ALARM / np.array([1, max(len(sampled), 1)]))
        return float(1 + (RHAT_LIMIT - 1) * largest / one)

    def _faults(self) -> list[tuple[str, str]]:
        """What failed, each with its cure."""
        faults, longer = [], "sample for longer (raise draws or thin)"
        if np.isnan([self.max_rhat, self._least_ess(), self.max_mcse]).any():
            faults.append(("some diagnostics are undefined", "run two or more chains that move"))
        if self.max_rhat >= (limit := self._rhat_limit()):
            faults.append((f"R-hat reaches {self.max_rhat:.3f} (limit {limit:.4g})", longer))
        if (least := self._least_ess()) < LEAST_ESS:
            found = f"the effective sample size falls to {int(least)} ({LEAST_ESS} needed)"
            faults.append((found, longer))
        if self.divergences:
            found = f"{self.divergences} of the draws diverged"
            faults.append((found, "raise target_accept or try the other kernel"))
        return faults


def diagnose(sites: Mapping[str, Array], names: Sequence[str], diverging: Array) -> Diagnostics:
    """Diagnose sites with leading axes (chain, draw). `names` has one name a scalar, in order."""

    def measure(draws: Array) -> Array:
        table = convergence_table(draws.reshape(*draws.shape[:2], -1))
        return np.array([table[name] for name in MEASURES])

    def independent(fill: PriorFill) -> list[float]:
        count = sites["coef"][..., 0].size
        return [fill.sd / np.sqrt(count), count, count, 1.0]

    found = np.hstack([by_column(draws, measure, independent) for draws in sites.values()])
    columns = dict(zip(MEASURES, found, strict=True))
    return Diagnostics(names=tuple(names), divergences=int(diverging.sum()), **columns)
