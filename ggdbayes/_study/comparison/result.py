"""What `compare` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ggdbayes._base.results import Result, json_values, table_html, table_text, text_html, wrap
from ggdbayes._base.text import plain

# The table is too wide for a screen, so it is shown in these parts.
PARTS = (
    ("elpd", "se", "elpd_diff", "diff_se", "weight", "method", "reliable"),
    ("prior", "high_k", "refits", "mcse", "r_hat", "ess", "divergences"),
    ("log_evidence", "evidence_se", "log_bayes_factor", "evidence_reliable"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Models ranked by their expected log predictive density (elpd), in nats. Higher is better.

    Attributes
    ----------
    table : data frame, by the models' names
        Reliable models come first, the best at the top. The columns are:

        - elpd, se: the sum over rows, and its standard error over samples of rows;
        - elpd_diff, diff_se: elpd minus the best model's, so never positive, and its error;
        - diff_lower, diff_upper: elpd_diff ± 2·diff_se, an approximate 95% interval;
        - weight: the stacking weight;
        - method: "psis-loo", "psis-loo + refits" or, for example, "10-fold";
        - reliable: if false, the elpd may be wrong, and the differences and weight are NaN;
        - prior: the prior in a few words;
        - high_k: the rows that failed the Pareto check, NaN if PSIS was not tried;
        - refits: the fits made with rows held out;
        - mcse: the Monte Carlo error of elpd;
        - r_hat, ess, divergences: the worst R-hat and ESS of the rows' predictive densities, and
          the total of divergences, over the fits that the elpd rests on.

        ``evidence=True`` adds log_evidence, evidence_se, evidence_reliable and log_bayes_factor,
        which is against the model of greatest reliable evidence, and NaN where unreliable.
    verdict : str
        Which model predicts best, or that the data cannot tell them apart, and the rule: a lead
        counts only if it is at least 4 nats and more than 2 standard errors.
    notes : tuple of str
        How the elpd was computed and why, how lam was set, and what was unreliable.
    pointwise : data frame of rows by models
        Each row's elpd, indexed by its position in X. Rows that no fold tested are left out.
    pareto_k : data frame of rows by models, or None
        Each row's Pareto k, if PSIS was tried; infinite where no tail could be fitted.
    fits : dict by the models' names, or None
        With ``keep_fits=True``, each model's fit on every row in ArviZ's container, over the
        encoded columns, with the groups posterior_predictive and log_prior. The outcome is "y",
        coded as in `Posterior.to_arviz`. Your own model keeps the names of its latent sites and
        plates. A fit has a log_likelihood only if PSIS-LOO on it needs no refit and there are no
        `groups`. Otherwise ``arviz.compare`` would flatter it.
    """

    table: pd.DataFrame
    verdict: str
    notes: tuple[str, ...]
    pointwise: pd.DataFrame
    pareto_k: pd.DataFrame | None
    fits: dict[str, Any] | None = None

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def to_dict(self) -> dict[str, Any]:
        """The verdict, notes and table as plain JSON values, with None for a missing number."""
        return {
            "verdict": self.verdict,
            "notes": list(self.notes),
            "n_rows": len(self.pointwise),
            "models": json_values(self.table.reset_index().to_dict("records")),
        }

    def _parts(self) -> list[pd.DataFrame]:
        table = self.table.rename_axis(None)
        return [table[list(part)] for part in PARTS if part[0] in table]

    def __repr__(self) -> str:
        texts = [wrap(self.verdict), *map(table_text, self._parts()), wrap("\n".join(self.notes))]
        return plain("\n\n".join(texts))

    def _repr_html_(self) -> str:
        tables, notes = "".join(map(table_html, self._parts())), text_html("\n".join(self.notes))
        return f"<div>{text_html(self.verdict)}{tables}{notes}</div>"
