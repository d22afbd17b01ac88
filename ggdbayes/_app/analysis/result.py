"""The result of `analyze`."""

from collections.abc import Collection
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from ggdbayes._app.report import export, methods, page, summary
from ggdbayes._app.report.contents import Contents
from ggdbayes._app.report.sections import features, guarantee, sections
from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.results import Result, json_values
from ggdbayes._model.predictor import Predictor
from ggdbayes._sampler.result import Posterior
from ggdbayes._study.certificates.certificate import Certificate
from ggdbayes._study.checks.result import Checks

if TYPE_CHECKING:
    from ggdbayes._sampler.evidence.api import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Contents, Result):
    """Everything that `analyze` found. A member whose stage did not run is None.

    Attributes
    ----------
    selection : Selection
        The model: the posterior that learns q and lam, and says which features matter.
    evaluation : Evaluation
        Cross-validated estimates for the model behind `predict`.
    guarantee : Certificate
        The small model that carries the report's guarantee. It is that of ``certify`` with
        ``method="holdout", max_features=6``, whatever the data.
    map : MapFit
        The paper's MAP estimate. It is always there.
    posterior : Posterior
        Draws from the paper's posterior, at the MAP's q and lam.
    checks : Checks
        Eqs. (3) and (4) beside sampled and exact values.
    certificates : dict of Certificate
        The paper's bound and those of the other methods, by name. Each holds on its own.
    evidence : Evidence
        The log evidence and the posterior's KL from the prior, if asked for.
    classes : array
        The labels in sort order, which is that of the columns of `predict_proba`.
    positive : label
        The class that a positive weight favours.
    context
        For the package's own use.
    """

    @property
    def predictor(self) -> Predictor:
        """The model: `selection`, or `map` if that was left out. For the package's own use."""
        return (self.map if self.selection is None else self.selection).predictor

    def predict(self, X: Any) -> Array:
        """The likelier label for each raw row, by `selection`, or by `map` if that was left out.

        `evaluation` estimates how often these are wrong. No certificate covers them.
        """
        return self.predictor.predict(X)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities for raw rows, as (row, class), in the order of `classes`."""
        return self.predictor.predict_proba(X)

    def design_matrix(self, X: Any) -> Matrix:
        """The encoded and scaled rows that the `coef` of `map` and `posterior` multiply.

        Do not predict from these: every `predict` takes raw rows.
        """
        return self.map.predictor.encoder.transform(X).copy()

    @property
    def transform(self) -> NoReturn:
        """An error, so that no program scales its rows twice. For the package's own use."""
        raise AttributeError(
            "an analysis has no transform, since each of its parts takes raw rows; call "
            "result.map.predict(X), or multiply result.design_matrix(X) by the weights"
        )

    @property
    def methods(self) -> str:
        """A methods paragraph with the settings of the stages that ran, and then its references."""
        return methods.as_text(sections(self))

    def odds_ratios(self) -> pd.DataFrame:
        """Odds ratios for `positive` in the data's own units, with other columns held fixed.

        Returns
        -------
        data frame, indexed by name
            That of `Selection.odds_ratios`. If the selection was left out, the rows are the
            features that `map` keeps, and their probabilities and intervals are NaN.
        """
        return features.odds_frame(self)

    def to_html(self, path: str | PathLike[str], *, title: str = page.TITLE) -> None:
        """Write the report: one page that holds its own pictures, and needs no network.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced, and is left whole if writing fails.
        title : str
            The page's heading.
        """
        page.write_report(self, path, title=str(title))

    def export(
        self,
        folder: str | PathLike[str],
        *,
        tables: str | Collection[str] = ("csv", "tex"),
        figures: str | Collection[str] = ("pdf",),
    ) -> list[Path]:
        """Write the tables, the figures and the methods paragraph as files for a paper.

        Each table and figure of the report has its own file. methods.txt and captions.txt are
        always written.

        Parameters
        ----------
        folder : str or path
            It is made if need be. Nothing in it changes until all the files are written.
        tables : list of "csv" and "tex"
            CSV has every digit. LaTeX is rounded as in the report, needs the package booktabs,
            and brings methods.tex. Give an empty list for no tables.
        figures : list of "pdf", "svg" and "png"
            PNG has 300 dots an inch. Give an empty list for no figures.

        Returns
        -------
        list of pathlib.Path
            The files that were written, in order of name.

        Raises
        ------
        InputError
            If that would replace a file that ggdbayes did not write or that has been edited, or if
            the folder holds results of other data.

        Warns
        -----
        InputWarning
            If the folder holds earlier results that this export did not replace.
        """
        return export.export(self, folder, tables, figures)

    def to_frame(self) -> pd.DataFrame:
        """Each parameter's MAP estimate, with the summary and diagnostics of `posterior`.

        "positive_favours" names the class to which a positive weight points, and "caveat" holds
        the posterior's. For the probability that a feature matters, see ``selection.table``.
        """
        fit, posterior = self.map, self.posterior
        if posterior is None:
            intercept = ["intercept"] if self.context.fit_intercept else []
            frame = pd.DataFrame({"parameter": [*fit.feature_names, *intercept]})
        else:
            frame = posterior.to_frame().reset_index()
        frame.insert(1, "map", np.append(fit.coef, fit.intercept)[: len(frame)])
        frame["positive_favours"] = self.positive
        if posterior is not None:
            frame["caveat"] = "barely moved from a dense prior" if posterior.caveat else ""
        return frame

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain JSON values. None is an undefined number, or a stage left out."""
        fit, context, used = self.map, self.context, np.flatnonzero(self.map.coef)
        certificates = {name: c.to_dict() for name, c in (self.certificates or {}).items()}
        content = {
            "n_rows": context.rows,
            "n_groups": context.groups,
            "n_features": len(fit.coef),
            "classes": self.classes,
            "positive": self.positive,
            "covariates": context.covariates,
            "q": fit.q,
            "lam": fit.lam,
            "lam_cross_validated": context.cross_validated,
            "delta": context.delta,
            "seed": self.seed,
            "units": fit.predictor.encoder.units,
            "majority_error": context.majority_error,
            "notes": context.notes,
            "warnings": context.warnings,
            "left_out": context.left_out,
            "partial": context.partial,
            "map": {
                "features": [fit.feature_names[j] for j in used],
                "weights": fit.coef[used],
                "intercept": fit.intercept,
                "objective": fit.objective,
                "converged": fit.converged,
                "training_error": context.training_error,
            },
            "selection": self.selection and self.selection.to_dict(),
            "posterior": self.posterior and _posterior_values(self.posterior),
            "checks": self.checks and _checks_values(self.checks),
            "evidence": self.evidence and _evidence_values(self.evidence),
            "evaluation": self.evaluation and self.evaluation.to_dict(),
            "certificates": certificates or None,
            "guarantee": self.guarantee and _guarantee_values(self, self.guarantee),
            "methods": self.methods,
        }
        return dict(json_values(content))

    def _headline(self) -> str:
        return summary.headline(sections(self))

    def __repr__(self) -> str:
        return summary.as_text(sections(self), self.map.feature_names)

    def _repr_html_(self) -> str:
        return summary.as_html(sections(self))


def _posterior_values(posterior: Posterior) -> dict[str, Any]:
    figures = ("ok", "verdict", "max_rhat", "min_ess_bulk", "min_ess_tail", "max_mcse")
    return {
        "kernel": posterior.kernel,
        "chains": posterior.weights.shape[0],
        "draws": posterior.weights.shape[1],
        **{name: getattr(posterior.diagnostics, name) for name in (*figures, "divergences")},
        "caveat": posterior.caveat,
    }


def _guarantee_values(result: Analysis, small: Certificate) -> dict[str, Any]:
    return small.to_dict() | {
        "statement": guarantee.statement(result, small),
        "equation": small.equation,
        "agreement": result.context.agreement,
        "useful": small.beats_guessing,
    }


def _checks_values(checks: Checks) -> dict[str, Any]:
    return {
        "verdict": checks.verdict,
        "table": checks.table.to_dict("records"),
        "worst_rows": checks.worst_rows.to_dict("records"),
        "widths": checks.widths.to_dict("records"),
        "bound_estimates": checks.bound_estimates.to_dict("records"),
        "notes": checks.notes,
    }


def _evidence_values(evidence: "Evidence") -> dict[str, Any]:
    names = ("value", "lower", "upper", "kl", "kl_error", "reliable", "verdict")
    return {name: getattr(evidence, name) for name in names}
