"""The result of `analyze`, told in words for a reader who does not know the paper."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ggdbayes._base.text import plain, shortened
from ggdbayes._certificates.certificate import EACH_ALONE, Certificate
from ggdbayes._data.inputs import Array, Matrix
from ggdbayes._jobs.checks.result import FAILED, Checks
from ggdbayes._model.predictor import Predictor
from ggdbayes._posterior.result import Posterior
from ggdbayes._show.results import (
    Result,
    confidence,
    json_values,
    percent_up,
    table_html,
    table_text,
    text_html,
    wrap,
)
from ggdbayes._solver.results import MapFit

if TYPE_CHECKING:
    from ggdbayes._evidence.api import Evidence

CERTIFIED = ("paper", "tight", "occam", "holdout")
SHOWN_WEIGHTS = 5  # With these, the whole summary fits a screen of about 40 lines.
RANDOM_WEIGHTS = {"tuned": "around the MAP", "fitted": "fitted to draws", "draws": "the draws"}


class Section(NamedTuple):
    """A part of the summary: a title, text, a table of ready-made strings, and text below it."""

    title: str
    text: str
    table: pd.DataFrame
    below: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Result):
    """Everything that `analyze` found.

    Attributes
    ----------
    map : MapFit
        The MAP estimate, over the columns of `transform`.
    posterior : Posterior
        Draws from the Bayesian posterior, over the same columns.
    checks : Checks
        Eqs. (3) and (4) beside sampled and exact values.
    certificates : dict of Certificate
        One for each method, by name. Each holds on its own.
    evidence : Evidence or None
        The log evidence and the posterior's KL from the prior, if asked for.
    classes : array
        The negative label, then the positive one.
    """

    map: MapFit
    posterior: Posterior
    checks: Checks
    certificates: dict[str, Certificate]
    evidence: "Evidence | None"
    classes: Array
    seed: int
    _predictor: Predictor
    _cross_validated: bool
    _certifies_map: bool
    _training_error: float
    _positives: int

    def predict(self, X: Any) -> Array:
        """The likelier label for each raw row, by `map`. No certificate covers these."""
        return self._predictor.predict(X)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities for raw rows, as (row, class), with the classes in sort order."""
        return self._predictor.predict_proba(X)

    def transform(self, X: Any) -> Matrix:
        """New rows, encoded and scaled for `map` and `posterior`. Certificates take them raw."""
        return self._predictor.encoder.transform(X).copy()

    def to_frame(self) -> pd.DataFrame:
        """Each parameter's MAP estimate, with its posterior summary and diagnostics."""
        frame = self.posterior.to_frame().reset_index()
        frame.insert(1, "map", np.append(self.map.coef, self.map.intercept)[: len(frame)])
        return frame

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain JSON values; an undefined number is None."""
        fit, health, first = self.map, self.posterior.diagnostics, self.certificates["paper"]
        used, evidence = np.flatnonzero(fit.coef), self.evidence
        figures = ("ok", "verdict", "max_rhat", "min_ess_bulk", "min_ess_tail", "max_mcse")
        estimates = ("value", "lower", "upper", "kl", "kl_error", "reliable", "verdict")
        content = {
            "n_rows": first.n_rows,
            "n_features": len(fit.coef),
            "classes": self.classes,
            "q": fit.q,
            "lam": fit.lam,
            "lam_cross_validated": self._cross_validated,
            "delta": first.delta,
            "seed": self.seed,
            "units": self._predictor.encoder.units,
            "majority_error": first.majority_error,
            "map": {
                "features": [fit.feature_names[j] for j in used],
                "weights": fit.coef[used],
                "intercept": fit.intercept,
                "objective": fit.objective,
                "converged": fit.converged,
                "training_error": self._training_error,
            },
            "posterior": {
                "kernel": self.posterior.kernel,
                "chains": self.posterior.coef.shape[0],
                "draws": self.posterior.coef.shape[1],
                **{name: getattr(health, name) for name in (*figures, "divergences")},
            },
            "checks": {
                "verdict": self.checks.verdict,
                "table": self.checks.table.to_dict("records"),
                "worst_rows": self.checks.worst_rows.to_dict("records"),
            },
            "evidence": None if evidence is None else {k: getattr(evidence, k) for k in estimates},
            "certificates": {name: c.to_dict() for name, c in self.certificates.items()},
        }
        return dict(json_values(content))

    def _headline(self) -> str:
        rows, (negative, positive) = self.certificates["paper"].n_rows, self.classes.tolist()
        return (
            f"{positive!r} ({self._positives} rows) against {negative!r} "
            f"({rows - self._positives} rows), from {len(self.map.coef)} features.\n"
            f"Logistic regression with the sparse penalty lam·Σ|w|^q: q = {self.map.q:g}, "
            f"lam = {self.map.lam:.3g}{' (cross-validated)' if self._cross_validated else ''}."
        )

    def sections(self) -> list[Section]:
        """The parts of the summary, for the package's own report."""
        return [self._weights_section(), self._checks_section(), self._certificates_section()]

    def _weights_section(self) -> Section:
        fit, health = self.map, self.posterior.diagnostics
        count = np.count_nonzero(fit.coef)
        largest = np.argsort(-np.abs(fit.coef), kind="stable")[: min(count, SHOWN_WEIGHTS)]
        rows = []
        for j in largest:
            name, draws = fit.feature_names[j], self.posterior.coef[..., j]
            low, high = np.quantile(draws, [0.05, 0.95])
            rows.append(
                {
                    "feature": shortened(name),
                    "MAP": f"{fit.coef[j]:.3g}",
                    "posterior mean": f"{draws.mean():.3g}",
                    "90% interval": f"{low:.3g} to {high:.3g}{'' if health.ok else FAILED}",
                }
            )
        text = (
            f"The best single fit (MAP) keeps {count} features and is wrong on "
            f"{self._training_error:.1%} of the rows it was fitted to."
        )
        if not fit.converged:
            text += " The solver did NOT converge."
        if rows:
            text += f" Its largest weights, {self._predictor.encoder.units}:"
        return Section("Which features matter?", text, pd.DataFrame(rows), health.verdict)

    def _checks_section(self) -> Section:
        def number(value: float, form: str = ".4g") -> str:
            return "" if np.isnan(value) else format(value, form)

        rows, below = [], []
        for row in self.checks.table.itertuples():
            form = ".4f" if row.term == "error" else ".4g"
            span = f"({row.lower:{form}}, {row.upper:{form}})"
            rows.append(
                {
                    "random weights": RANDOM_WEIGHTS[row.Q],
                    "term": row.term,
                    "shortcut": number(row.analytic, form),
                    "sampled (interval)": number(row.sampled, form)
                    + (f" (MCSE {row.mcse:.1g})" if row.Q == "draws" else f" {span}"),
                    "exact": number(row.exact, form),
                    "gap": number(row.gap, "+.2g" if row.term == "error" else "+.3g"),
                    "verdict": row.verdict,
                }
            )
        if self.checks.optimistic:
            below.append(
                "Warning: an optimistic shortcut understates the error; never bound by it."
            )
        worst = self.checks.worst_rows
        if len(worst):
            row = worst.iloc[int(worst["gap"].abs().argmax())]
            below.append(
                f"Eq. (3) is furthest off at row {row['row']} ({row['reason']}). Weights fitted to "
                "the draws lose their correlations, so they can err more than the draws do."
            )
        if self.evidence is not None:
            e = self.evidence
            below.append(
                f"The posterior's own KL is {e.kl:.4g} ± {e.kl_error:.1g}, and the log evidence "
                f"{e.value:.4g} ({e.lower:.4g} to {e.upper:.4g})."
            )
            below += [] if e.reliable else [e.verdict]
        text = (
            "The paper's bound needs the error of randomly drawn weights and their distance from "
            "the prior (KL). It takes a shortcut to each, eqs. (3) and (4)."
        )
        return Section("Do the paper's shortcuts hold?", text, pd.DataFrame(rows), " ".join(below))

    def _certificates_section(self) -> Section:
        first, held = self.certificates["paper"], self.certificates["holdout"]
        models = {
            "paper": "the MAP fit above" if self._certifies_map else "a MAP fit at that lam",
            "tight": "tuned for the bound",
            "occam": "integer scorecard",
            "holdout": f"trained on only {held.n_rows - len(held.rows)} rows",
        }
        rows = [
            {
                "method": name,
                "classifier": models[name],
                "features": len(c.features),
                "error at most": percent_up(c.bound),
                "if randomised": "" if c.gibbs_bound is None else percent_up(c.gibbs_bound),
                "beats guessing": "yes" if c.beats_majority else "NO",
            }
            for name, c in self.certificates.items()
        ]
        text = (
            f"Guarantees for new rows from the same population, with {confidence(first.delta)} "
            "confidence, if rows are independent (i.i.d.). Always guessing the larger class is "
            f"wrong on {first.majority_error:.1%}."
        )
        # The notes on splits differ by method, and the table covers them.
        common = [note for note in first.notes if note in held.notes]
        below = "\n".join([EACH_ALONE, *common])
        return Section("How wrong can it be?", text, pd.DataFrame(rows), below)

    def __repr__(self) -> str:
        blocks = [wrap(self._headline())]
        for title, text, table, below in self.sections():
            parts = (wrap(f"{title.upper()} {text}"), table_text(table), wrap(below))
            blocks.append("\n".join(filter(None, parts)))
        return plain("\n\n".join(blocks))

    def _repr_html_(self) -> str:
        parts = [
            f"<h4>{title}</h4>{text_html(text)}{table_html(table)}{text_html(below)}"
            for title, text, table, below in self.sections()
        ]
        return f"<div>{text_html(self._headline())}{''.join(parts)}</div>"
