"""The main job: select, fit, sample, check, evaluate and certify."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ggdbayes._app.analysis.pipeline import Request, encodes_alike, plan, run_stages
from ggdbayes._app.analysis.result import Analysis
from ggdbayes._app.analysis.stages import STAGES
from ggdbayes._app.report.contents import Context
from ggdbayes._base.arguments import (
    check_choice,
    check_count,
    check_delta,
    check_number,
    check_seed,
)
from ggdbayes._base.errors import InputError
from ggdbayes._data.design import check_design
from ggdbayes._model.certified import Settings
from ggdbayes._sampler import chains as sampler
from ggdbayes._sampler.sampling import KERNELS
from ggdbayes._study.certificates.api import check_max_class_error
from ggdbayes._study.certificates.split import majority_error
from ggdbayes._study.evaluation.api import too_few, warn_of_study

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
        As in `sample_posterior`. The selection takes half the draws, and at least 2 chains. With
        4000 draws or more in all, each Gibbs run starts short and goes on while its checks fail.
    evidence : bool
        Whether to add `log_evidence`, and with it the posterior's KL from the prior.
    seed : int
        Fixes every random choice.
    progress : bool
        Whether long work shows, on standard error, its stages and the time left. A job of over
        five minutes says so first, and names the faster options.

    Returns
    -------
    Analysis
        Its `predict` and `predict_proba` take raw rows.

    Raises
    ------
    InputError
        For bad input, and if the draws would not fit in memory. Any other error, and a
        `KeyboardInterrupt`, has the stages that finished in its attribute `partial_result`, once
        the MAP fit is among them.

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
    run = sampler.Settings(chains=chains, draws=draws, seed=seed, progress=progress)
    stages = [stage for stage in STAGES if stage not in left_out] + ["evidence"] * bool(evidence)
    request = Request(design, q, lam, settings, run, kernel, tuple(stages), warn_of_study(design))
    schedule = plan(request)
    try:
        with schedule.running(bool(progress) and sys.stderr is not None):
            run_stages(schedule, request)
    except (Exception, KeyboardInterrupt) as error:
        if "map" in schedule.results and not isinstance(error, InputError):
            cause = (
                "it was interrupted" if isinstance(error, KeyboardInterrupt) else "a stage failed"
            )
            unfinished = {
                name: f"because {cause}" for name in stages if name not in schedule.results
            }
            finished = _analysis(request, schedule.results, left_out | unfinished, bool(unfinished))
            error.partial_result = finished  # type: ignore[union-attr]
        raise
    return _analysis(request, schedule.results, left_out, False)


def _analysis(
    request: Request, results: Mapping[str, Any], left_out: dict[str, str], partial: bool
) -> Analysis:
    design, fit = request.design, results["map"]
    context = Context(
        encoder=design.encoder,
        rows=len(design),
        positives=int(design.y.sum()),
        groups=None if design.groups is None else int(design.groups.max()) + 1,
        covariates=design.covariates,
        fingerprint=design.fingerprint,
        majority_error=majority_error(design),
        training_error=float(np.mean((design.X @ fit.coef + fit.intercept > 0) != design.y)),
        delta=request.settings.delta,
        fit_intercept=request.settings.fit_intercept,
        cross_validated=request.lam is None,
        certifies_map=encodes_alike(design),
        warnings=request.warnings,
        left_out=left_out,
        partial=partial,
        has_missing=design.table.has_missing_numbers,
    )
    members: dict[str, Any] = {name: results.get(name) for name in (*STAGES, "evidence")}
    return Analysis(**members, classes=design.classes, seed=request.run.seed, context=context)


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
