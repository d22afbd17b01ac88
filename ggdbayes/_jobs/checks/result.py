"""The result of `check_approximations`, and its verdict in plain words."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ggdbayes._distribution.ggd import GGD
from ggdbayes._show.results import Result

COLUMNS = ["Q", "term", "analytic", "sampled", "lower", "upper", "mcse", "exact", "gap", "verdict"]
ROW_COLUMNS = ["Q", "row", "analytic", "sampled", "exact"]
WORST_COLUMNS = [*ROW_COLUMNS, "gap", "effective_features", "excess_kurtosis", "reason"]
SWEEP_COLUMNS = ["q", "lam", "features", *COLUMNS]
FAILED = "; sampler failed"  # Ends the verdict or reason of each row that rests on such a run.
SUBJECTS = {
    "tuned": "Q tuned at the MAP",
    "given": "the given Q",
    "fitted": "Q fitted to the draws",
}


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Result):
    """The paper's shortcuts beside sampled and exact values.

    Attributes
    ----------
    table : data frame
        One row for each distribution over the weights and each term.

        - ``Q``: "tuned" (centred on the MAP), "given", "fitted" (to the posterior's draws), or
          "draws" (the draws themselves).
        - ``term``: "error", the Gibbs error on these rows; or "KL", in nats from the prior.
        - ``analytic``: eq. (3) for the error, and eq. (4) for the KL.
        - ``sampled``, ``lower``, ``upper``, ``mcse``: the Monte Carlo value, its interval of
          level 1 − `delta` and its standard error. The interval is rigorous for the error of a
          GGD, and otherwise approximate.
        - ``exact``: missing for the draws, and for the error if Q's q is outside 0.05 to 2.
        - ``gap``: analytic − exact, or analytic − sampled where there is no exact value.
        - ``verdict``: "accurate" (within 5%), "optimistic" or "pessimistic" for the error;
          "tight" (within 5%) or "loose" for the KL; "unresolved" if only sampling is available
          and cannot tell; "reference" for the draws. It ends with "; sampler failed" if the row
          rests on a posterior that failed its diagnostics.
    per_row : data frame
        The error of each row of X under each Q, by the three methods.
    worst_rows : data frame
        For each Q, the five rows of X (counting from 0) where eq. (3) is furthest off, and why.
    sweep : data frame
        Like `table`, with the columns q, lam and features. Empty if no sweep was asked for.
    distributions : dict of GGD
        Each Q by name. With an intercept, it is the last coordinate.
    prior : GGD
        The prior of every coordinate, the intercept included.
    units : str
        What one unit of a weight is.
    delta : float
    """

    table: pd.DataFrame
    per_row: pd.DataFrame
    worst_rows: pd.DataFrame
    sweep: pd.DataFrame
    distributions: dict[str, GGD]
    prior: GGD
    units: str
    delta: float

    @property
    def optimistic(self) -> bool:
        """Whether eq. (3) understates the error in some row of `table`."""
        return bool(self.table["verdict"].str.startswith("optimistic").any())

    @property
    def verdict(self) -> str:
        """What the table shows, in a line for each distribution."""
        rows = {(row.Q, row.term): row for row in self.table.itertuples()}
        lines = [self._line(rows[name, "error"], rows[name, "KL"]) for name in self.distributions]
        if draws := rows.get(("draws", "error")):
            lines.append(_draws_line(draws, rows.get(("fitted", "error"))))
        if count := int((self.sweep["verdict"] == "optimistic").sum()):
            points = len(self.sweep) // 2
            lines.append(
                f"Warning: eq. (3) is optimistic at {count} of the sweep's {points} points."
            )
        return "\n".join(lines)

    def _line(self, error: Any, kl: Any) -> str:
        finding = error.verdict.removesuffix(FAILED)
        line = (
            f"{'Warning: for' if finding == 'optimistic' else 'For'} {SUBJECTS[error.Q]}, the "
            f"error shortcut, eq. (3), is {finding} ({error.analytic:.3g} against "
            f"{_reference(error):.3g}), and the KL bound, eq. (4), is "
            f"{kl.verdict.removesuffix(FAILED)} ({kl.analytic:.4g} against {kl.exact:.4g})."
        )
        worst = self.worst_rows[self.worst_rows["Q"] == error.Q]
        if finding != "accurate" and len(worst):
            reason = worst["reason"].iloc[0].removesuffix(FAILED)
            line += f" Eq. (3) is furthest off at row {worst['row'].iloc[0]}: {reason}."
        return line + _caveat(error)

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def _headline(self) -> str:
        return (
            f"{self.verdict}\nQ is a distribution over weights ({self.units}). Its error is the "
            "share of rows that a weight vector drawn from it gets wrong, and its KL is its "
            f"distance from the prior. Intervals are {100 * (1 - self.delta):g}%."
        )


def _reference(row: Any) -> float:
    return float(row.sampled if pd.isna(row.exact) else row.exact)


def _caveat(row: Any) -> str:
    if row.verdict.endswith(FAILED):
        return " The sampler FAILED its checks, so do not rely on this."
    return ""


def _draws_line(draws: Any, fitted: Any) -> str:
    line = f"The posterior's own draws have error {draws.sampled:.3g} (MCSE {draws.mcse:.1g})."
    if fitted is None:
        line += " No GGD was fitted to them, because some weight never moved."
    else:
        line += (
            f" The fitted Q's {_reference(fitted):.3g} ignores how the weights vary together; "
            "that difference is no fault of eq. (3)."
        )
    return line + _caveat(draws)
