"""The models to compare: the built-in ones, and the interface that users' own share with them."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import numpy as np
import numpyro.distributions as dist

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import preview
from ggdbayes._comparison.folds import MaskedRows
from ggdbayes._comparison.user_model import UserModel
from ggdbayes._data.inputs import Array
from ggdbayes._distribution.formulas import log_sd
from ggdbayes._evidence.api import estimate_evidence
from ggdbayes._evidence.bridge import LogEvidence
from ggdbayes._model.prior import Hyperparameter, Prior, check_prior
from ggdbayes._posterior.chains import Draws, Settings
from ggdbayes._posterior.target import Target, check_magnitude

DEFAULT_MODELS = {"bridge": {"q": 0.5}, "lasso": {"q": 1.0}, "ridge": {"q": 2.0}}
KEYS = ("q", "lam", "fit_intercept", "intercept_prior")
# Without a lam, the prior sd of a row's score is log-normal with this median and sd of its
# logarithm. Its 95% range, 0.2 to 57, runs from no signal to separable classes.
SCORE_SD, SCORE_SD_SPREAD = 3.0, 1.5


class Candidate(Protocol):
    """What a comparison asks of a model."""

    @property
    def prior_text(self) -> str:
        """The prior in a few words, for the table."""

    def sample(self, rows: MaskedRows, settings: Settings) -> Draws:
        """Draws from the posterior given the training rows."""

    def margins(self, rows: MaskedRows, draws: Draws, at: Array) -> Array:
        """The log odds of the true label of the rows `at`, as (chain, draw, row)."""

    def evidence(self, rows: MaskedRows, draws: Draws, settings: Settings) -> LogEvidence:
        """The log evidence, given draws from the posterior on every row."""


@dataclass(frozen=True, eq=False)
class BuiltIn:
    """`logistic_model`. If `matched`, the lam of `prior` gives way to `matched_lam_prior`."""

    prior: Prior
    matched: bool

    @property
    def prior_text(self) -> str:
        q, lam = _describe("q", self.prior.q), _describe("lam", self.prior.lam)
        return f"{q}, {'lam ~ matched prior' if self.matched else lam}"

    def sample(self, rows: MaskedRows, settings: Settings) -> Draws:
        return self._target(rows).sample(settings)

    def margins(self, rows: MaskedRows, draws: Draws, at: Array) -> Array:
        return Target(rows.X, rows.signs, self.prior, rows.training).margins(draws.sites, at)

    def evidence(self, rows: MaskedRows, draws: Draws, settings: Settings) -> LogEvidence:
        return estimate_evidence(self._target(rows), draws, settings)

    def _target(self, rows: MaskedRows) -> Target:
        prior = self.prior
        if self.matched:
            square = (rows.X[np.flatnonzero(rows.training)] ** 2).sum() / rows.training.sum()
            lam = matched_lam_prior(cast(float, prior.q), np.sqrt(square) or 1.0)
            prior = replace(prior, lam=lam)
        return Target(rows.X, rows.signs, prior, rows.training)


def matched_lam_prior(q: float, row_length: float) -> dist.LogNormal:
    """The prior on lam under which a row's score has the same prior on its sd, whatever q is.

    That sd is ‖x‖·sd(w) = ‖x‖·lam^(−1/q)·√(Γ(3/q)/Γ(1/q)), so ln lam is normal if its log is.
    """
    centre = q * float(log_sd(q, np.log(row_length / SCORE_SD)))
    return dist.LogNormal(centre, q * SCORE_SD_SPREAD)


def check_models(models: Any, rows: MaskedRows, fit_intercept: bool) -> dict[str, Candidate]:
    """Each model, checked against the data, by name."""
    models = DEFAULT_MODELS if models is None else models
    if not isinstance(models, Mapping) or not models or not all(isinstance(k, str) for k in models):
        raise InputError(
            'models must map names to models, as in {"bridge": {"q": 0.5}, "lasso": {"q": 1}}'
        )
    checked: dict[str, Candidate] = {}
    for name, model in models.items():
        try:
            if callable(model):
                checked[name] = UserModel.checked(model, rows)
            else:
                checked[name] = _built_in(model, rows, fit_intercept)
        except InputError as error:
            raise InputError(f"model {name!r}: {error}") from error.__cause__
    return checked


def notes_on_priors(models: Mapping[str, Candidate]) -> list[str]:
    """Sentences on how lam was set, which decides whether a comparison of q is fair."""
    built_in = {name: model for name, model in models.items() if isinstance(model, BuiltIn)}
    notes = []
    if matched := [name for name, model in built_in.items() if model.matched]:
        notes.append(
            f"No lam was given for {preview(matched)}, so lam has a prior, matched across q: the "
            f"prior sd of a row's score is LogNormal(ln {SCORE_SD:g}, {SCORE_SD_SPREAD:g})."
        )
    pairs = [(model.prior.q, model.prior.lam) for model in built_in.values() if not model.matched]
    fixed = {pair for pair in pairs if all(isinstance(x, numbers.Real) for x in pair)}
    if len({lam for _, lam in fixed}) < len(fixed):
        notes.append(
            "Equal lam is not equal prior width across q, so this compares widths as well as "
            "shapes; leave lam out to compare shapes alone."
        )
    return notes


def _built_in(spec: Any, rows: MaskedRows, fit_intercept: bool) -> BuiltIn:
    if not isinstance(spec, Mapping) or "q" not in spec:
        raise InputError('give a dict with "q", such as {"q": 0.5}, or a function model(X, y=None)')
    if unknown := [key for key in spec if key not in KEYS]:
        raise InputError(f"{preview(unknown)} is not a setting; use {preview(KEYS)}")
    matched = spec.get("lam") is None
    if matched and isinstance(spec["q"], dist.Distribution):
        raise InputError(
            "q has a prior, so lam cannot be matched to it; give lam a value or a prior"
        )
    options: dict[str, Any] = {"fit_intercept": fit_intercept, **spec}
    if matched:
        options["lam"] = 1.0
    prior = check_prior(**options)
    check_magnitude(rows.X)
    return BuiltIn(prior, matched)


def _describe(name: str, value: Hyperparameter) -> str:
    if isinstance(value, dist.Distribution):
        return f"{name} ~ {type(value).__name__}"
    return f"{name} = {value:g}"
