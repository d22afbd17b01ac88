"""The result of `check_approximations`, and its verdict in plain words."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ggdbayes._base.results import Result
from ggdbayes._ggd.ggd import GGD
from ggdbayes._study.checks.given import Given
from ggdbayes._study.checks.tables import CLOSE

Row: TypeAlias = Any
"""A row of `Checks.table`, as pandas's untyped `itertuples` gives it."""

COLUMNS = [
    *("Q", "term", "analytic", "sampled", "lower", "upper", "mcse"),
    *("exact", "gap", "cost", "verdict"),
]
ROW_COLUMNS = ["Q", "row", "analytic", "sampled", "exact"]
WORST_COLUMNS = [*ROW_COLUMNS, "gap", "effective_features", "excess_kurtosis", "reason"]
SWEEP_COLUMNS = ["q", "lam", "features", *COLUMNS]
WIDTH_COLUMNS = ["Q", "width", "term", "analytic", "exact", "gap", "verdict"]
ESTIMATE_COLUMNS = ["Q", "error", "kl", "n", "estimate", "mcse"]
LEAST_TOLD = 1e-3  # The verdict passes over widths with smaller errors, which move no bound.
FAILED = "; sampler failed"  # Ends the verdict or reason of each row that rests on such a run.
RULE = f"A shortcut is called accurate or tight if it is within {CLOSE:.0%} of the exact value."
SUBJECTS = {
    "tuned": "Q tuned at the MAP",
    "given": "the given Q",
    "sharp": "the certificate's Q",
    "fitted": "Q fitted to the draws",
}
RANDOM_WEIGHTS = {  # What tables and plots call each Q.
    "tuned": "around the MAP",
    "given": "given",
    "sharp": "certificate's",
    "fitted": "fitted to draws",
    "correlated": "correlated fit",
    "draws": "the draws",
}


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Result):
    """The paper's shortcuts beside sampled and exact values.

    Attributes
    ----------
    table : data frame
        One row for each distribution over the weights and each term.

        - ``Q``: "tuned" (centred on the MAP), "given", "sharp" (a certificate's, under its own
          prior and on its own rows), "fitted" (a GGD for each weight of the posterior's draws),
          "correlated" (a Gaussian with their full covariance), or "draws" (the draws themselves).
          "correlated" has only exact values, and a KL only with ten draws for each weight. The
          draws have a KL if the evidence was given, and it is from the posterior's own prior.
        - ``term``: "error", the Gibbs error on these rows; or "KL", in nats from the prior.
        - ``analytic``: eq. (3) for the error, and eq. (4) for the KL. Like the other values, it is
          missing where it does not exist for that Q.
        - ``sampled``, ``lower``, ``upper``, ``mcse``: the Monte Carlo value, its interval of
          level 1 − `delta` and its standard error. The interval is rigorous for the error of a
          distribution, and otherwise approximate.
        - ``exact``: known for GGDs, whose error needs q from 0.05 to 2, and for Gaussians. The KL
          of a Q with point masses is infinite.
        - ``gap``: analytic − exact, or analytic − sampled where there is no exact value.
        - ``cost``: how much eq. (2) rises when the shortcut takes the place of that term. A
          negative cost means that the shortcut would claim too much.
        - ``verdict``: "accurate" (within 5%), "optimistic" or "pessimistic" for the error;
          "tight" (within 5%) or "loose" for the KL; "unresolved" if only sampling is available
          and cannot tell; "reference" where no shortcut applies, as for the draws, and for the
          KL from a prior with q above 1. It ends with "; sampler failed" if the row rests
          on a posterior that failed its diagnostics.
    per_row : data frame
        The error of each row of X under each Q, by the three methods.
    worst_rows : data frame
        For each GGD, the five rows of X (counting from 0) where eq. (3) is furthest off, and why.
    sweep : data frame
        Like `table`, with the columns q, lam and features. Empty if no sweep was asked for.
    distributions : dict
        The tuned, given, sharp and fitted Q, by name. Any intercept is the last coordinate.
    prior : GGD
        The prior of every coordinate, the intercept included.
    units : str
        What one unit of a weight is.
    delta : float
    widths : data frame
        The tuned, given and sharp GGD from useless to sharp. Each keeps its centre, and has its
        noise multiplied by ``width``. The other columns are as in `table`.
    bound_estimates : data frame
        Eq. (2) for each Q, from its ``error`` and ``kl``, as ``estimate`` with its Monte Carlo
        standard error ``mcse``; ``n`` and ``error`` count a group once. **These are estimates,
        never bounds**: the prior may have seen the rows, and the draws' terms rest on MCMC. The
        estimate is missing if the sampler or the evidence failed its checks.
    notes : dict of str
        For a tuned, given or sharp GGD that is no better than a coin, the reason.
    """

    table: pd.DataFrame
    per_row: pd.DataFrame
    worst_rows: pd.DataFrame
    sweep: pd.DataFrame
    distributions: dict[str, Given]
    prior: GGD
    units: str
    delta: float
    widths: pd.DataFrame
    bound_estimates: pd.DataFrame
    notes: dict[str, str]

    @property
    def optimistic(self) -> bool:
        """Whether eq. (3) understates the error in some row of `table`."""
        return bool(self.table["verdict"].str.startswith("optimistic").any())

    @property
    def verdict(self) -> str:
        """What the table shows, in a line for each distribution, and then the rule."""
        rows = {(row.Q, row.term): row for row in self.table.itertuples()}
        lines = [self._line(rows[name, "error"], rows[name, "KL"]) for name in self.distributions]
        if draws := rows.get(("draws", "error")):
            lines.append(
                _draws_line(draws, rows.get(("fitted", "error")), rows.get(("correlated", "error")))
            )
        if self.posterior_estimate:
            lines.append(self.posterior_estimate)
        if count := int((self.sweep["verdict"] == "optimistic").sum()):
            points = len(self.sweep) // 2
            lines.append(
                f"Warning: eq. (3) is optimistic at {count} of the sweep's {points} points."
            )
        return "\n".join([*lines, RULE])

    @property
    def posterior_estimate(self) -> str:
        """Eq. (2) for the Bayesian posterior itself, in words; empty without the evidence."""
        for row in self.bound_estimates.query("Q == 'draws'").itertuples():
            if np.isnan(row.estimate):
                return (
                    "Eq. (2) for the Bayesian posterior itself is unknown, because the sampler or "
                    "the evidence FAILED its checks; raise draws."
                )
            return (
                f"Eq. (2) for the Bayesian posterior itself is about {row.estimate:.3g} (MCSE "
                f"{row.mcse:.1g}), from a KL of {row.kl:.3g} nats. This rests on MCMC, so it is an "
                "estimate and no certificate."
            )
        return ""

    def _range(self, name: str) -> str:
        """How eq. (3) fares over the widths, in a sentence; empty if they are all alike."""
        rows = self.widths[(self.widths["Q"] == name) & (self.widths["term"] == "error")]
        rows = rows[rows["exact"] >= LEAST_TOLD]
        if len(rows) < 2:
            return ""
        start = f" Across widths, from an error of {rows['exact'].iloc[0]:.2g} to "
        start += f"{rows['exact'].iloc[-1]:.2g}, eq. (3)"
        ratios = rows["analytic"] / rows["exact"]
        faults = [
            f"{word} ({rows['analytic'][at]:.2g} against {rows['exact'][at]:.2g})"
            for word, at in (("optimistic", ratios.idxmin()), ("pessimistic", ratios.idxmax()))
            if rows["verdict"][at] == word
        ]
        return (
            f"{start} is at worst {' and '.join(faults)}." if faults else f"{start} stays accurate."
        )

    def _line(self, error: Row, kl: Row) -> str:
        finding = error.verdict.removesuffix(FAILED)
        line = f"{'Warning: for' if finding == 'optimistic' else 'For'} {SUBJECTS[error.Q]}, "
        if np.isnan(error.analytic):
            line += (
                f"the error is {_reference(error):.3g}, and eq. (3) does not apply, because the "
                "weights have no finite variance. "
            )
        else:
            line += (
                f"the error shortcut, eq. (3), is {finding} ({error.analytic:.3g} against "
                f"{_reference(error):.3g}){self._cost(error)}. "
            )
        line += self._kl_sentence(kl)
        worst = self.worst_rows[self.worst_rows["Q"] == error.Q]
        if finding != "accurate" and len(worst):
            reason = worst["reason"].iloc[0].removesuffix(FAILED)
            line += f" Eq. (3) is furthest off at row {worst['row'].iloc[0]}: {reason}."
        if error.Q in self.notes:
            line += f" {self.notes[error.Q]}"
        return line + self._range(error.Q) + _caveat(error)

    def _kl_sentence(self, kl: Row) -> str:
        if not np.isnan(kl.analytic):
            return (
                f"The KL bound, eq. (4), is {kl.verdict.removesuffix(FAILED)} ({kl.analytic:.4g} "
                f"against {kl.exact:.4g}){self._cost(kl)}."
            )
        if np.isinf(kl.exact):
            return "Its KL is infinite, because it has point masses and the prior has none."
        if np.isnan(_reference(kl)):
            return "Draws have no density, so their KL is unknown."
        cause = "it needs GGDs or a Gaussian" if np.isnan(kl.exact) else "the prior's q is above 1"
        return f"Its KL is {_reference(kl):.4g}, and eq. (4) does not apply, because {cause}."

    def _cost(self, row: Row) -> str:
        """What a shortcut that is off does to the bound, as a clause."""
        if row.verdict.startswith(("accurate", "tight")) or np.isnan(row.cost):
            return ""
        bound = self.bound_estimates.set_index("Q")["estimate"][row.Q]
        if abs(row.cost) < LEAST_TOLD:
            return f", though eq. (2) is {bound:.3f} either way"
        return f", which moves eq. (2) from {bound:.3f} to {bound + row.cost:.3f}"

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def _headline(self) -> str:
        return (
            f"{self.verdict}\nQ is a distribution over weights ({self.units}). Its error is the "
            "share of rows that a weight vector drawn from it gets wrong, and its KL is its "
            f"distance from the prior. Intervals are {100 * (1 - self.delta):g}%."
        )


def _reference(row: Row) -> float:
    return float(row.sampled if pd.isna(row.exact) else row.exact)


def _caveat(row: Row) -> str:
    if row.verdict.endswith(FAILED):
        return " The sampler FAILED its checks, so do not rely on this."
    return ""


def _draws_line(draws: Row, fitted: Row | None, correlated: Row | None) -> str:
    line = f"The posterior's own draws have error {draws.sampled:.3g} (MCSE {draws.mcse:.1g})."
    if fitted is None:
        line += " No GGD was fitted to them, because some weight never moved."
    else:
        line += (
            f" The fitted Q's {_reference(fitted):.3g} ignores how the weights vary together; "
            "that difference is no fault of eq. (3)."
        )
    if correlated is None:
        return line + _caveat(draws)
    line += f" A Gaussian with the draws' correlations has error {correlated.exact:.3g}"
    gap = 0.0 if fitted is None else _reference(fitted) - draws.sampled
    if gap > max(draws.upper - draws.sampled, CLOSE * draws.sampled):
        closed = 1 - (correlated.exact - draws.sampled) / gap
        if closed >= 1:
            line += ", which closes that gap"
        elif closed > 0:
            line += f", which closes {math.floor(100 * closed)}% of that gap"
        else:
            line += ", which does not narrow that gap: the draws are far from Gaussian"
    return f"{line}.{_caveat(draws)}"
