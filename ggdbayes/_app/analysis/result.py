"""The result of `analyze`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ggdbayes._app.report import methods, summary, tables
from ggdbayes._app.report.contents import Contents
from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.results import Result, json_values
from ggdbayes._model.predictor import Predictor
from ggdbayes._sampler.result import Posterior
from ggdbayes._study.certificates.certificate import Certificate
from ggdbayes._study.certificates.choosing import choose
from ggdbayes._study.checks.result import Checks

if TYPE_CHECKING:
    from ggdbayes._sampler.evidence.api import Evidence

CERTIFIED = ("paper", "tight", "occam", "holdout")


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Contents, Result):
    """Everything that `analyze` found. A member whose stage did not run is None.

    Attributes
    ----------
    selection : Selection
        Which features matter, from the posterior that learns q and lam. It takes raw rows.
    map : MapFit
        The MAP estimate, over the columns of `transform`. It is always there.
    posterior : Posterior
        Draws from the paper's posterior at the MAP's q and lam, over the same columns.
    checks : Checks
        Eqs. (3) and (4) beside sampled and exact values.
    evaluation : Evaluation
        Cross-validated estimates for the MAP fit, with any choice of lam redone in each fold.
    certificates : dict of Certificate
        One for each method, by name. Each holds on its own.
    evidence : Evidence
        The log evidence and the posterior's KL from the prior, if asked for.
    classes : array
        The negative label, then the positive one.
    context
        For the package's own use.
    """

    def predict(self, X: Any) -> Array:
        """The likelier label for each raw row. No certificate covers these.

        They come from `selection`, or from `map` if that stage was left out.
        """
        return self._predictor.predict(X)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities for raw rows, as (row, class), with the classes in sort order."""
        return self._predictor.predict_proba(X)

    def transform(self, X: Any) -> Matrix:
        """New rows, encoded and scaled for `map` and `posterior`. The rest take them raw."""
        return self.context.encoder.transform(X).copy()

    @property
    def _predictor(self) -> Predictor:
        if self.selection is not None:
            return self.selection.predictor
        return replace(self.map.predictor, encoder=self.context.encoder)

    @property
    def methods(self) -> str:
        """A methods paragraph with the settings of the stages that ran, and then its references.

        Examples
        --------
        >>> import numpy as np, ggdbayes as gb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 2 * X[:, 1] > rng.logistic(size=100)
        >>> result = gb.analyze(X, y, lam=3, stages=["map"], progress=False)
        >>> "with q = 0.5 and λ = 3;" in result.methods
        True
        """
        return methods.as_text(self)

    def odds_ratios(self) -> pd.DataFrame:
        """Odds ratios for ``classes[1]`` in the data's own units, with other columns held fixed.

        Returns
        -------
        data frame of shape (features + covariates, 11), indexed by name
            That of `Selection.odds_ratios`. If the selection was left out, the rows are the
            features that `map` keeps, and their probabilities and intervals are NaN.

        Examples
        --------
        >>> import numpy as np, ggdbayes as gb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 2 * X[:, 1] > rng.logistic(size=100)
        >>> result = gb.analyze(100 * X, y, lam=3, stages=["map"], progress=False)
        >>> result.odds_ratios().loc["x1", "comparison"]
        'per 100'
        """
        return tables.odds_frame(self)

    def to_html(self, path: str | PathLike[str], *, title: str = "ggdbayes analysis") -> None:
        """Write the report: one page that holds its own pictures, and needs no network.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced, and is left whole if writing fails.
        title : str
            The page's heading.

        Examples
        --------
        >>> import numpy as np, ggdbayes as gb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 2 * X[:, 1] > rng.logistic(size=100)
        >>> result = gb.analyze(X, y, lam=3, stages=["map"], progress=False)
        >>> result.to_html("report.html", title="Pilot study")
        """
        from ggdbayes._app.report.page import write_report

        write_report(self, path, title=str(title))

    def export(
        self,
        folder: str | PathLike[str],
        *,
        tables: str | Collection[str] = ("csv", "tex"),
        figures: str | Collection[str] = ("pdf",),
    ) -> list[Path]:
        """Write the tables, the figures and the methods paragraph as files for a paper.

        Only the stages that ran have files. The tables are odds-ratios, evaluation, confusion,
        certificates, class-bounds, checks and paper-weights. Each of the report's figures has its
        own file. methods.txt and captions.txt are always written.

        Parameters
        ----------
        folder : str or path
            It is made if need be. Files of the same names are replaced, once all are written.
        tables : list of "csv" and "tex"
            CSV has every digit. LaTeX is rounded as in the report, needs the package booktabs,
            and brings methods.tex. Give an empty list for no tables.
        figures : list of "pdf", "svg" and "png"
            PNG has 300 dots an inch. Give an empty list for no figures.

        Returns
        -------
        list of pathlib.Path
            The files that were written, in order of name.

        Warns
        -----
        InputWarning
            If the folder holds tables or figures that this export did not replace.

        Examples
        --------
        >>> import numpy as np, ggdbayes as gb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 2 * X[:, 1] > rng.logistic(size=100)
        >>> result = gb.analyze(X, y, lam=3, stages=["evaluation"], progress=False)
        >>> [path.name for path in result.export("paper", tables="tex", figures=[])][1:4]
        ['confusion.tex', 'evaluation.tex', 'methods.tex']
        """
        from ggdbayes._app.report.export import export

        return export(self, folder, tables, figures)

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
        frame["positive_favours"] = self.classes.tolist()[1]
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
            "covariates": context.covariates,
            "q": fit.q,
            "lam": fit.lam,
            "lam_cross_validated": context.cross_validated,
            "delta": context.delta,
            "seed": self.seed,
            "units": context.encoder.units,
            "majority_error": context.majority_error,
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
            "guarantee": self.certificates and _guarantee_values(self, self.certificates),
            "methods": self.methods,
        }
        return dict(json_values(content))

    def _headline(self) -> str:
        return summary.headline(self)

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)


def _posterior_values(posterior: Posterior) -> dict[str, Any]:
    figures = ("ok", "verdict", "max_rhat", "min_ess_bulk", "min_ess_tail", "max_mcse")
    return {
        "kernel": posterior.kernel,
        "chains": posterior.coef.shape[0],
        "draws": posterior.coef.shape[1],
        **{name: getattr(posterior.diagnostics, name) for name in (*figures, "divergences")},
        "caveat": posterior.caveat,
    }


def _guarantee_values(result: Analysis, certificates: dict[str, Certificate]) -> dict[str, Any]:
    choice = choose(certificates)
    return {
        "statement": summary.guarantee(result)[0],
        "method": choice.certificate.method,
        "among": choice.among,
        "delta": choice.delta,
        "bound": choice.bound,
        "useful": choice.useful,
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
