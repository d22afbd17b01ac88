"""Sparse Lq logistic regression, with an honest statement of how wrong it can be.

The names in ``__all__`` and the module ``ggdbayes.plots`` are the public interface. They load
on first use, because NumPyro takes seconds to import and the solver does not need it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from ggdbayes import plots as plots
    from ggdbayes._base.errors import ConvergenceWarning, InputError, InputWarning
    from ggdbayes._certificates.api import certify
    from ggdbayes._certificates.certificate import Certificate
    from ggdbayes._certificates.verification import Verification, verify
    from ggdbayes._checks.api import Checks, check_approximations
    from ggdbayes._comparison.api import Comparison, compare
    from ggdbayes._distribution.fitting import fit_ggd
    from ggdbayes._distribution.ggd import GGD
    from ggdbayes._evaluation.api import evaluate
    from ggdbayes._evaluation.result import Evaluation
    from ggdbayes._evidence.api import Evidence, log_evidence
    from ggdbayes._jobs.analysis import Analysis, analyze
    from ggdbayes._jobs.estimators import LqLogisticRegression, LqLogisticRegressionCV
    from ggdbayes._jobs.loading import load
    from ggdbayes._posterior.model import logistic_model
    from ggdbayes._posterior.reparam import GGDReparam
    from ggdbayes._posterior.result import Posterior
    from ggdbayes._posterior.sampling import sample_posterior
    from ggdbayes._readers.api import Dataset, read_data
    from ggdbayes._selection.api import select
    from ggdbayes._selection.result import Selection
    from ggdbayes._solver.api import fit_map, fit_path
    from ggdbayes._solver.results import MapFit, MapPath
    from ggdbayes._terms.bounds import binomial_bound, kl_inverse, pac_bayes_bound
    from ggdbayes._terms.divergence import kl, kl_shift_bound
    from ggdbayes._terms.risk import gibbs_error
    from ggdbayes._terms.tuning import tune_pac_posterior

_HOMES = {
    "_base.errors": ["ConvergenceWarning", "InputError", "InputWarning"],
    "_certificates.api": ["certify"],
    "_certificates.certificate": ["Certificate"],
    "_certificates.verification": ["Verification", "verify"],
    "_comparison.api": ["Comparison", "compare"],
    "_distribution.fitting": ["fit_ggd"],
    "_distribution.ggd": ["GGD"],
    "_jobs.analysis": ["Analysis", "analyze"],
    "_checks.api": ["Checks", "check_approximations"],
    "_jobs.estimators": ["LqLogisticRegression", "LqLogisticRegressionCV"],
    "_evidence.api": ["Evidence", "log_evidence"],
    "_evaluation.api": ["evaluate"],
    "_evaluation.result": ["Evaluation"],
    "_jobs.loading": ["load"],
    "_selection.api": ["select"],
    "_selection.result": ["Selection"],
    "_posterior.model": ["logistic_model"],
    "_posterior.reparam": ["GGDReparam"],
    "_posterior.result": ["Posterior"],
    "_posterior.sampling": ["sample_posterior"],
    "_readers.api": ["Dataset", "read_data"],
    "_solver.api": ["fit_map", "fit_path"],
    "_solver.results": ["MapFit", "MapPath"],
    "_terms.bounds": ["binomial_bound", "kl_inverse", "pac_bayes_bound"],
    "_terms.divergence": ["kl", "kl_shift_bound"],
    "_terms.risk": ["gibbs_error"],
    "_terms.tuning": ["tune_pac_posterior"],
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
