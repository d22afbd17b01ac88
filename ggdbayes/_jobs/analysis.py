"""The main job: select, fit, sample, check, evaluate and certify."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._certificates.api import check_max_class_error
from ggdbayes._certificates.certificate import Certificate
from ggdbayes._certificates.certifier import Certifier
from ggdbayes._certificates.methods import method_named
from ggdbayes._certificates.split import majority_error
from ggdbayes._checks.api import run_checks
from ggdbayes._data.design import Design, check_design
from ggdbayes._data.inputs import check_choice, check_count, check_delta, check_number, check_seed
from ggdbayes._evaluation.api import check_folds, cross_validate, too_few, warn_of_study
from ggdbayes._evaluation.models import Map
from ggdbayes._jobs.analysis_result import CERTIFIED, Analysis
from ggdbayes._jobs.stages import STAGES
from ggdbayes._model.certified import Settings, Steering
from ggdbayes._model.prior import check_prior
from ggdbayes._posterior import chains as sampler
from ggdbayes._posterior.sampling import KERNELS, draw_posterior
from ggdbayes._report.contents import Context
from ggdbayes._selection.api import select_features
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
    covariates: Any = None,
    groups: Any = None,
    positive: Any = None,
    per_class: bool = False,
    max_class_error: Mapping[Any, float] | None = None,
    correlated: bool = False,
    stages: Collection[str] | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    chains: int = 4,
    draws: int = 1000,
    kernel: str = "auto",
    evidence: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> Analysis:
    """Find the features that matter, fit an Lq classifier, and estimate and bound its error.

    It also samples the paper's posterior, and checks the paper's shortcuts.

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
    covariates : list of column names or positions, optional
        Columns that stay in every model, free of the sparse penalty.
    groups : a value for each row, or the name of a column, optional
        Marks the rows of one subject. Folds and splits keep a group whole, and it counts once in
        every fit, estimate and bound.
    positive : label, optional
        The class that a positive weight favours. By default the greater in sort order.
    per_class, max_class_error, correlated
        As in `certify`. The first two apply to "occam" and "holdout", and the last to "tight".
    stages : list of str, optional
        What to run, among "selection", "map", "posterior", "checks", "evaluation" and
        "certificates"; by default all. Each fills the result's member of that name, and gives the
        same whatever else runs, except that the checks cover the posterior and the "tight"
        certificate only if those ran. The MAP fit is always made.
    standardize : bool
        Whether to centre and scale dense columns, other than 0/1 ones. The fit and the posterior
        use all rows for this; each certificate uses a few that it sets aside.
    fit_intercept : bool
        Whether the models have an intercept.
    chains, draws, kernel
        As in `sample_posterior`. The selection takes half the draws, and at least 2 chains.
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

    Warns
    -----
    InputWarning
        If a column looks like a repeated subject's identifier and `groups` is not given, or if the
        covariates nearly separate the classes.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 20))
    >>> y = 4 * X[:, 7] > rng.logistic(size=100)
    >>> result = gb.analyze(X, y, stages=["certificates"], progress=False)
    >>> result.certificates["occam"].features, result.posterior
    (('x7',), None)
    """
    design = check_design(
        X, y, standardize=standardize, covariates=covariates, groups=groups, positive=positive
    )
    q, delta, seed = check_analysis_q(q), check_delta(delta), check_seed(seed)
    lam = None if lam is None else check_number("lam", lam, 0)
    chains, draws = check_count("chains", chains), check_count("draws", draws)
    if evidence:
        check_count("chains, with evidence,", chains, 2)
        check_count("draws, with evidence,", draws, 50)
    check_choice("kernel", kernel, KERNELS)
    fit_intercept, target = bool(fit_intercept), check_max_class_error(max_class_error)
    settings = replace(
        Settings("", delta, seed, design.standardize, fit_intercept, (), None),
        per_class=bool(per_class) or target is not None,
        max_class_error=target,
        correlated=bool(correlated),
    )
    wanted = check_stages(stages, evidence, settings.per_class or settings.correlated)
    left_out = {stage: "as asked" for stage in STAGES if stage not in wanted}
    if "evaluation" in wanted and (reason := too_few(design)):
        left_out["evaluation"] = f"because {reason}"
    warnings = warn_of_study(design)
    shared: dict[str, Any] = {"fit_intercept": fit_intercept, "seed": seed, "progress": progress}

    encoded = design.encoded()
    chosen = tune(encoded, [q], **shared).lam if lam is None else lam
    fit = fit_at(encoded, q, chosen, fit_intercept=fit_intercept)
    prior = check_prior(
        q=q,
        lam=chosen,
        fit_intercept=fit_intercept,
        columns=len(fit.coef),
        covariates=design.covariate_columns,
    )
    certificates = selection = evaluation = posterior = found = checks = None
    if "certificates" not in left_out:
        certificates = _certificates(design, fit, settings, progress)
    if "evaluation" not in left_out:
        evaluation = cross_validate(
            design,
            Map(q, lam, fit_intercept),
            check_folds(None, design, seed),
            seed=seed,
            progress=progress,
            warnings=warnings,
        )
    if "selection" not in left_out:
        selection = select_features(design, chains=max(chains, 2), draws=-(-draws // 2), **shared)
    if "posterior" not in left_out:
        run = sampler.Settings(chains=chains, draws=draws, seed=seed, progress=progress)
        posterior = draw_posterior(encoded, prior, run, kernel)
    if evidence:
        from ggdbayes._evidence.api import evidence_of

        found = evidence_of(
            encoded, prior, sampler.Settings(seed=seed, progress=progress), posterior=posterior
        )
    if "checks" not in left_out:
        checks = run_checks(
            design,
            q=q,
            lam=chosen,
            fit=fit,
            posterior=posterior,
            sharp=None if certificates is None else certificates["tight"],
            evidence=found,
            correlated=True,
            delta=delta,
            **shared,
        )
    context = Context(
        encoder=design.encoder,
        rows=len(design),
        positives=int((design.signs > 0).sum()),
        groups=None if design.groups is None else int(design.groups.max()) + 1,
        covariates=design.covariates,
        fingerprint=design.fingerprint,
        majority_error=majority_error(design),
        training_error=float(np.mean(design.signs * (design.X @ fit.coef + fit.intercept) <= 0)),
        delta=delta,
        fit_intercept=fit_intercept,
        cross_validated=lam is None,
        certifies_map=_encodes_alike(design),
        warnings=warnings,
        left_out=left_out,
        has_missing=design.table.has_missing_numbers,
    )
    return Analysis(
        selection=selection,
        map=fit,
        posterior=posterior,
        checks=checks,
        evaluation=evaluation,
        certificates=certificates,
        evidence=found,
        classes=design.classes,
        seed=seed,
        context=context,
    )


def check_stages(stages: Any, evidence: bool, shapes_certificates: bool) -> set[str]:
    """The stages to run. An option that only a missing stage would use is refused."""
    if stages is None:
        return set(STAGES)
    listed = stages if np.iterable(stages) and not isinstance(stages, str) else [stages]
    wanted = {"map", *(check_choice("each of stages", stage, STAGES) for stage in listed)}
    if evidence and "posterior" not in wanted:
        raise InputError("evidence is that of the paper's posterior; add posterior to stages")
    if shapes_certificates and "certificates" not in wanted:
        raise InputError(
            "per_class, max_class_error and correlated apply to the certificates; add certificates "
            "to stages"
        )
    return wanted


def _certificates(
    design: Design, fit: MapFit, shared: Settings, progress: bool
) -> dict[str, Certificate]:
    certifier, certificates = Certifier(design, progress), {}
    for name in CERTIFIED:
        method, given = method_named(name), None
        # lam has seen every label, so it must never reach the hold-out model.
        ridge = shared.max_class_error is not None
        steering = Steering(method.fit_q, ridge=ridge) if name == "holdout" else Steering(fit.q)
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
