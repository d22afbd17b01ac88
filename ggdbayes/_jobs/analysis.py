"""The main job: fit, sample, check and certify."""

from dataclasses import replace
from typing import Any

import numpy as np

from ggdbayes._certificates.certificate import Certificate
from ggdbayes._certificates.certifier import Certifier
from ggdbayes._certificates.methods import method_named
from ggdbayes._data.design import Design, check_design
from ggdbayes._data.inputs import check_choice, check_count, check_delta, check_number, check_seed
from ggdbayes._jobs.analysis_result import CERTIFIED, Analysis
from ggdbayes._jobs.checks.api import run_checks
from ggdbayes._model.certified import Settings, Steering
from ggdbayes._model.prior import check_prior
from ggdbayes._posterior import chains as sampler
from ggdbayes._posterior.sampling import KERNELS, draw_posterior
from ggdbayes._solver.fitting import fit_at
from ggdbayes._solver.results import MapFit
from ggdbayes._solver.tuning import tune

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
    positive: Any = None,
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

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
        A pandas, polars or Arrow frame may hold text, dates and missing values.
    y : labels of shape (rows,)
        Any two labels.
    q, lam : float
        The prior on each weight is ∝ exp(−lam·|w|^q), with q from 0.01 to 1. By default lam is
        chosen by five-fold cross-validation.
    delta : float
        The probability that each bound fails, and that each Monte Carlo interval misses.
    positive : label, optional
        The class that a positive weight favours. By default the greater in sort order.
    standardize : bool
        Whether to centre and scale dense columns, other than 0/1 ones. The fit and the posterior
        use all rows for this; each certificate uses a few that it sets aside.
    fit_intercept : bool
        Whether the models have an intercept.
    chains, draws, kernel
        As in `sample_posterior`.
    evidence : bool
        Whether to add `log_evidence`, and with it the posterior's KL from the prior.
    seed : int
        Fixes every random choice.
    progress : bool
        Whether to show progress on standard error when the work is long.

    Returns
    -------
    Analysis
        Its `predict` and `predict_proba` take raw rows.
    """
    design = check_design(X, y, standardize=standardize, positive=positive)
    q, delta, seed = check_analysis_q(q), check_delta(delta), check_seed(seed)
    lam = None if lam is None else check_number("lam", lam, 0)
    chains, draws = check_count("chains", chains), check_count("draws", draws)
    if evidence:
        check_count("chains, with evidence,", chains, 2)
        check_count("draws, with evidence,", draws, 50)
    check_choice("kernel", kernel, KERNELS)
    fit_intercept = bool(fit_intercept)
    shared: dict[str, Any] = {"fit_intercept": fit_intercept, "seed": seed, "progress": progress}

    encoded, cross_validated = design.encoded(), lam is None
    if lam is None:
        lam = tune(encoded, [q], **shared).lam
    fit = fit_at(encoded, q, lam, fit_intercept=fit_intercept)
    prior = check_prior(q=q, lam=lam, fit_intercept=fit_intercept)
    run = sampler.Settings(chains=chains, draws=draws, seed=seed, progress=progress)
    posterior = draw_posterior(encoded, prior, run, kernel)
    checks = run_checks(design, q=q, lam=lam, fit=fit, posterior=posterior, delta=delta, **shared)
    found = None
    if evidence:
        from ggdbayes._evidence.api import evidence_of

        found = evidence_of(
            encoded, prior, sampler.Settings(seed=seed, progress=progress), posterior=posterior
        )
    settings = Settings("", delta, seed, design.standardize, fit_intercept, (), None)
    return Analysis(
        map=fit,
        posterior=posterior,
        checks=checks,
        certificates=_certificates(design, fit, settings, progress),
        evidence=found,
        classes=design.classes,
        seed=seed,
        _predictor=replace(fit.predictor, encoder=design.encoder),
        _cross_validated=cross_validated,
        _certifies_map=_encodes_alike(design),
        _training_error=float(np.mean(design.signs * (design.X @ fit.coef + fit.intercept) <= 0)),
        _positives=int((design.signs > 0).sum()),
    )


def _certificates(
    design: Design, fit: MapFit, shared: Settings, progress: bool
) -> dict[str, Certificate]:
    certifier, certificates = Certifier(design, progress), {}
    for name in CERTIFIED:
        method, given = method_named(name), None
        # lam has seen every label, so it must never reach the hold-out model.
        steering = Steering(method.fit_q) if name == "holdout" else Steering(fit.q)
        settings = replace(shared, method=name, prior_q=method.prior_q, steering=steering)
        if name == "paper":
            settings = replace(settings, steering=Steering(fit.q, fit.lam))
        if name == "paper" and _encodes_alike(design):
            centre, scale = design.encoder.offsets_and_scales()
            given = fit.coef / scale, float(fit.intercept - fit.coef @ (centre / scale))
            # Centring on other rows moves part of the model into an intercept.
            settings = replace(settings, fit_intercept=shared.fit_intercept or shared.standardize)
        certificates[name] = certifier.certify(settings, given)
    return certificates


def _encodes_alike(design: Design) -> bool:
    """Whether a certificate's columns differ from the fit's by scaling alone."""
    return not (design.table.has_missing_numbers or design.table.schema.open_ended)
