"""Sparse Lq logistic regression, with an honest statement of how wrong it can be.

The names in ``__all__`` and the module ``ggdbayes.plots`` are the public interface. They load
on first use, because NumPyro takes seconds to import and the solver does not need it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from ggdbayes import plots as plots
    from ggdbayes._app.analysis.api import Analysis, analyze
    from ggdbayes._base.errors import ConvergenceWarning, InputError, InputWarning
    from ggdbayes._bounds.terms.bounds import binomial_bound, kl_inverse, pac_bayes_bound
    from ggdbayes._bounds.terms.divergence import kl, kl_shift_bound
    from ggdbayes._bounds.terms.risk import gibbs_error
    from ggdbayes._bounds.terms.tuning import tune_pac_posterior
    from ggdbayes._ggd.fitting import fit_ggd
    from ggdbayes._ggd.ggd import GGD
    from ggdbayes._ggd.reparam import GGDReparam
    from ggdbayes._readers.api import Dataset, read_data
    from ggdbayes._sampler.evidence.api import Evidence, log_evidence
    from ggdbayes._sampler.model import logistic_model
    from ggdbayes._sampler.result import Posterior
    from ggdbayes._sampler.sampling import sample_posterior
    from ggdbayes._solver.api import fit_map, fit_path
    from ggdbayes._solver.results import MapFit, MapPath
    from ggdbayes._study.certificates.api import certify
    from ggdbayes._study.certificates.certificate import Certificate
    from ggdbayes._study.certificates.verification import Verification, verify
    from ggdbayes._study.checks.api import Checks, check_approximations
    from ggdbayes._study.comparison.api import Comparison, compare
    from ggdbayes._study.estimators import LqLogisticRegression, LqLogisticRegressionCV
    from ggdbayes._study.evaluation.api import evaluate
    from ggdbayes._study.evaluation.result import Evaluation
    from ggdbayes._study.loading import load
    from ggdbayes._study.selection.api import select
    from ggdbayes._study.selection.result import Selection

_HOMES = {
    "_app.analysis.api": ["Analysis", "analyze"],
    "_base.errors": ["ConvergenceWarning", "InputError", "InputWarning"],
    "_bounds.terms.bounds": ["binomial_bound", "kl_inverse", "pac_bayes_bound"],
    "_bounds.terms.divergence": ["kl", "kl_shift_bound"],
    "_bounds.terms.risk": ["gibbs_error"],
    "_bounds.terms.tuning": ["tune_pac_posterior"],
    "_ggd.fitting": ["fit_ggd"],
    "_ggd.ggd": ["GGD"],
    "_ggd.reparam": ["GGDReparam"],
    "_readers.api": ["Dataset", "read_data"],
    "_sampler.evidence.api": ["Evidence", "log_evidence"],
    "_sampler.model": ["logistic_model"],
    "_sampler.result": ["Posterior"],
    "_sampler.sampling": ["sample_posterior"],
    "_solver.api": ["fit_map", "fit_path"],
    "_solver.results": ["MapFit", "MapPath"],
    "_study.certificates.api": ["certify"],
    "_study.certificates.certificate": ["Certificate"],
    "_study.certificates.verification": ["Verification", "verify"],
    "_study.checks.api": ["Checks", "check_approximations"],
    "_study.comparison.api": ["Comparison", "compare"],
    "_study.estimators": ["LqLogisticRegression", "LqLogisticRegressionCV"],
    "_study.evaluation.api": ["evaluate"],
    "_study.evaluation.result": ["Evaluation"],
    "_study.loading": ["load"],
    "_study.selection.api": ["select"],
    "_study.selection.result": ["Selection"],
}

__all__ = [
    "GGD",
    "Analysis",
    "Certificate",
    "Checks",
    "Comparison",
    "ConvergenceWarning",
    "Dataset",
    "Evaluation",
    "Evidence",
    "GGDReparam",
    "InputError",
    "InputWarning",
    "LqLogisticRegression",
    "LqLogisticRegressionCV",
    "MapFit",
    "MapPath",
    "Posterior",
    "Selection",
    "Verification",
    "analyze",
    "binomial_bound",
    "certify",
    "check_approximations",
    "compare",
    "evaluate",
    "fit_ggd",
    "fit_map",
    "fit_path",
    "gibbs_error",
    "kl",
    "kl_inverse",
    "kl_shift_bound",
    "load",
    "log_evidence",
    "logistic_model",
    "pac_bayes_bound",
    "read_data",
    "sample_posterior",
    "select",
    "tune_pac_posterior",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(f"{__name__}.plots")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__", "plots"])
