"""The stages of `analyze`: what each does, what it needs, and which run side by side."""

from dataclasses import dataclass, replace
from typing import Any

import joblib

from ggdbayes._app.analysis import costs
from ggdbayes._app.analysis.result import CERTIFIED
from ggdbayes._app.analysis.schedule import Schedule
from ggdbayes._base.board import Board
from ggdbayes._data.design import Design
from ggdbayes._model.certified import Settings, Steering
from ggdbayes._model.prior import check_prior
from ggdbayes._sampler import chains as sampler
from ggdbayes._sampler.result import Posterior
from ggdbayes._sampler.sampling import draw_posterior
from ggdbayes._solver.fitting import fit_at
from ggdbayes._solver.results import MapFit
from ggdbayes._solver.tuning import tune
from ggdbayes._study.certificates.certificate import Certificate
from ggdbayes._study.certificates.certifier import Certifier
from ggdbayes._study.certificates.methods import method_named
from ggdbayes._study.checks.api import run_checks
from ggdbayes._study.evaluation.api import check_folds, cross_validate
from ggdbayes._study.evaluation.models import Map
from ggdbayes._study.selection.api import select_features

# The paper's posterior goes on while it fails its checks, to at most 2^this times its first length.
# That needs enough draws for a longer run to pass.
DOUBLINGS, JUDGED_DRAWS = 2, 4000


@dataclass(frozen=True, eq=False)
class Request:
    """The checked arguments of `analyze`. `settings` are those that the certificates share."""

    design: Design
    q: float
    lam: float | None
    settings: Settings
    run: sampler.Settings
    kernel: str
    stages: tuple[str, ...]
    warnings: tuple[str, ...]


def plan(request: Request) -> Schedule:
    """The schedule of the stages asked for. Draws that memory cannot hold are refused first."""
    design, run = request.design, request.run
    features = len(design.informative_columns)
    held = features * ("posterior" in request.stages) + features // 2 * (
        "selection" in request.stages
    )
    sampler.check_draws_fit(run, held, "ask for fewer draws or chains, or leave out stages")
    expected = costs.stage_costs(design.X, features, request.q, run.chains * run.draws)
    expected = {name: expected[name] for name in request.stages}
    return Schedule(Board(expected, min(joblib.cpu_count(), run.chains), costs.advice(expected)))


def run_stages(schedule: Schedule, request: Request) -> None:
    """Leave the samplers to threads of their own, and do the rest, which is mostly Python, here."""
    design, settings, run, found = request.design, request.settings, request.run, schedule.results
    shared: dict[str, Any] = {
        "fit_intercept": settings.fit_intercept,
        "seed": run.seed,
        "progress": run.progress,
    }
    encoded, q = design.encoded(), request.q

    def fit() -> MapFit:
        lam = tune(encoded, [q], **shared).lam if request.lam is None else request.lam
        return fit_at(encoded, q, lam, fit_intercept=settings.fit_intercept)

    lengths: dict[str, Any] = {"chains": max(run.chains, 2), "draws": -(-run.draws // 2)}
    schedule.start("selection", lambda: select_features(design, **lengths, **shared))
    schedule.run("map", fit)
    if not schedule.finished("map"):
        schedule.stop()
        return
    prior = check_prior(
        q=q,
        lam=found["map"].lam,
        fit_intercept=settings.fit_intercept,
        columns=encoded.X.shape[1],
        covariates=design.covariate_columns,
    )

    def sample() -> Posterior:
        judged = run.chains > 1 and run.chains * run.draws >= JUDGED_DRAWS
        return draw_posterior(encoded, prior, run, request.kernel, DOUBLINGS if judged else 0)

    def evaluate() -> Any:
        model = Map(q, request.lam, settings.fit_intercept)
        folds, told = check_folds(None, design, run.seed), request.warnings
        return cross_validate(design, model, folds, seed=run.seed, progress=False, warnings=told)

    def evidence() -> Any:
        from ggdbayes._sampler.evidence.api import evidence_of

        own = sampler.Settings(seed=run.seed)
        return evidence_of(encoded, prior, own, posterior=found["posterior"])

    def check() -> Any:
        return run_checks(
            design,
            q=q,
            lam=found["map"].lam,
            fit=found["map"],
            posterior=found.get("posterior"),
            sharp=found.get("certificates", {}).get("tight"),
            evidence=found.get("evidence"),
            delta=settings.delta,
            **shared,
        )

    schedule.start("posterior", sample)
    schedule.run("certificates", lambda: _certificates(design, found["map"], settings))
    schedule.run("evaluation", evaluate)
    if schedule.finished("posterior"):
        schedule.run("evidence", evidence)
    if schedule.finished("posterior", "evidence", "certificates"):
        schedule.run("checks", check)


def _certificates(design: Design, fit: MapFit, shared: Settings) -> dict[str, Certificate]:
    certifier, certificates = Certifier(design, progress=False), {}
    for name in CERTIFIED:
        method, given = method_named(name), None
        # lam has seen every label, so it must never reach the hold-out model.
        ridge = shared.max_class_error is not None
        steering = Steering(method.fit_q, ridge=ridge) if name == "holdout" else Steering(fit.q)
        settings = replace(shared, method=name, prior_q=method.prior_q, steering=steering)
        if name == "paper":
            settings = replace(settings, steering=Steering(fit.q, fit.lam))
        if name == "paper" and encodes_alike(design):
            centre, scale = design.encoder.offsets_and_scales()
            given = fit.coef / scale, float(fit.intercept - fit.coef @ (centre / scale))
            # Centring on other rows moves part of the model into an intercept.
            settings = replace(settings, fit_intercept=shared.fit_intercept or shared.standardize)
        certificates[name] = certifier.certify(settings, given)
    return certificates


def encodes_alike(design: Design) -> bool:
    """Whether a certificate's columns differ from the fit's by scaling alone."""
    return not (design.table.has_missing_numbers or design.table.schema.open_ended)
