"""The main job: fit, sample, check and certify."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._certificates.api import certify
from ggdbayes._data.encoder import Preprocessor, open_ended_columns
from ggdbayes._data.inputs import (
    check_choice,
    check_count,
    check_delta,
    check_labels,
    check_number,
    check_seed,
)
from ggdbayes._data.table import Table, check_table
from ggdbayes._jobs.analysis_result import Analysis
from ggdbayes._jobs.checks.api import check_approximations
from ggdbayes._jobs.estimators import LqLogisticRegressionCV
from ggdbayes._posterior.sampling import KERNELS, sample_posterior
from ggdbayes._solver.api import fit_map
from ggdbayes._solver.results import MapFit

if TYPE_CHECKING:
    from ggdbayes._certificates.certificate import Certificate

__all__ = ["Analysis", "analyze"]

LEAST_Q = 0.01  # Below this, weights drawn from the prior overflow.


def check_analysis_q(q: Any) -> float:
    """An exponent that the paper's analysis covers."""
    return check_number("q", check_number("q", q, 0, 1, ends="(]"), LEAST_Q, 1, ends="[]")


def analyze(
    X: Any,
    y: Any,
    *,
    q: float = 0.5,
    lam: float | None = None,
    delta: float = 0.05,
    standardize: bool = True,
    fit_intercept: bool = True,
    chains: int = 4,
    draws: int = 1000,
    kernel: str = "auto",
    evidence: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> Analysis:
    """Fit an Lq classifier, sample its posterior, check the paper's shortcuts and bound the risk.

    Args:
        X: An array, a sparse matrix or a data frame. A frame may hold text and missing values.
        y: Any two labels. The greater in sort order is the positive class.
        q, lam: The prior on each weight is ∝ exp(−lam·|w|^q), with q from 0.01 to 1. By default
            lam is chosen by five-fold cross-validation.
        delta: The probability that each bound fails, and that each Monte Carlo interval misses.
        standardize: Whether to centre and scale dense columns, other than 0/1 ones. The fit and
            the posterior use all rows for this; each certificate uses a few that it sets aside.
        fit_intercept: Whether the models have an intercept.
        chains, draws, kernel: As in `sample_posterior`.
        evidence: Whether to add `log_evidence`, and with it the posterior's KL from the prior.
        seed: Fixes every random choice.
        progress: Whether to show progress on standard error when the work is long.
    """
    table = check_table(X)
    signs, classes = check_labels(y, len(table))
    labels = classes[(signs > 0).astype(int)]
    q, delta, seed = check_analysis_q(q), check_delta(delta), check_seed(seed)
    lam = None if lam is None else check_number("lam", lam, 0)
    chains, draws = check_count("chains", chains), check_count("draws", draws)
    if evidence:
        check_count("chains, with evidence,", chains, 2)
        check_count("draws, with evidence,", draws, 50)
    check_choice("kernel", kernel, KERNELS)
    shared: dict[str, Any] = {"fit_intercept": fit_intercept, "seed": seed, "progress": progress}

    preprocessor = Preprocessor.learn(table, standardize=standardize)
    matrix, names = preprocessor.transform(table), preprocessor.feature_names
    if cross_validated := lam is None:
        lam = LqLogisticRegressionCV(qs=q, **shared).fit(matrix, signs).lam_
    assert lam is not None
    fit = fit_map(matrix, labels, q=q, lam=lam, fit_intercept=fit_intercept)
    fit = replace(fit, _names=names)
    shared_prior = {"q": q, "lam": lam, **shared}
    posterior = sample_posterior(
        matrix,
        labels,
        chains=chains,
        draws=draws,
        kernel=kernel,
        feature_names=names,
        **shared_prior,
    )
    checks = check_approximations(
        matrix, signs, posterior=posterior, fit=fit, standardize=False, delta=delta, **shared_prior
    )
    found = None
    if evidence:
        from ggdbayes._evidence.api import log_evidence

        found = log_evidence(matrix, labels, posterior=posterior, **shared_prior)

    # lam has seen every label, so it must never reach the hold-out model.
    same_model = _encodes_alike(table)
    steering: dict[str, dict[str, Any]] = {
        "paper": {"model": _unscaled(fit, preprocessor)} if same_model else {"q": q, "lam": lam},
        "tight": {"q": q},
        "occam": {"q": q},
        "holdout": {},
    }
    certificates: dict[str, Certificate] = {
        method: certify(X, y, method=method, delta=delta, standardize=standardize, **shared, **own)
        for method, own in steering.items()
    }
    return Analysis(
        map=fit,
        posterior=posterior,
        checks=replace(checks, units=preprocessor.units),
        certificates=certificates,
        evidence=found,
        classes=classes,
        seed=seed,
        _preprocessor=preprocessor,
        _cross_validated=cross_validated,
        _certifies_map=same_model,
        _training_error=float(np.mean(signs * fit.decision_function(matrix) <= 0)),
        _positives=int((signs > 0).sum()),
    )


def _encodes_alike(table: Table) -> bool:
    """Whether a certificate's columns differ from the fit's by scaling alone."""
    return not (table.has_missing_numbers or open_ended_columns(table))


def _unscaled(fit: MapFit, preprocessor: Preprocessor) -> tuple[Any, float]:
    """The fit's weights and intercept in the units of the data as given."""
    centre, scale = preprocessor.offsets_and_scales()
    return fit.coef / scale, float(fit.intercept - fit.coef @ (centre / scale))
