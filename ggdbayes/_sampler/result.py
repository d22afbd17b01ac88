"""Draws from the Bayesian posterior, and what can be read from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._base.arguments import check_number
from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.memory import blocks
from ggdbayes._base.results import Result
from ggdbayes._data.design import Design
from ggdbayes._model.padded_draws import PaddedDraws, PriorFill, by_column, held_part
from ggdbayes._model.predictor import Predictor
from ggdbayes._model.prior import Prior
from ggdbayes._model.typical_norm import carrying_features
from ggdbayes._sampler import arviz_adapter, export
from ggdbayes._sampler.diagnostics import Diagnostics, diagnose
from ggdbayes._sampler.reported import diagnose_reported, is_learnt
from ggdbayes._sampler.signs import Signs
from ggdbayes._sampler.target import SITES, Target

if TYPE_CHECKING:
    import pandas as pd

SUMMARY_QUANTILES = (0.05, 0.5, 0.95)
UNCHECKED = "The chains are UNCHECKED, because ArviZ is not installed."
DENSE_FEATURES = 10  # A prior is dense if more weights than this carry its typical draw.
DENSE_LEVEL = 0.1  # Where q is inferred, that must hold down to this quantile of its draws.
# The data account for this share of the weights' squared norm when the mean is half of the sd.
BARELY_MOVED = 0.2


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result):
    """Draws from the Bayesian posterior of `logistic_model`, as `sample_posterior` returns them.

    Attributes
    ----------
    coef : array of shape (chain, draw, feature)
        The weights, in the units of X as it was given. Where empty columns would make it exceed
        256 MB, it is a stand-in that makes their draws on request: ``coef[..., columns]`` is then
        cheap, and ``np.asarray(coef)`` gives the whole.
    intercept : array of shape (chain, draw), or None
    q, lam : float, or array of shape (chain, draw) where the parameter had a prior
    feature_names : tuple of str
    classes : array of the two labels
        ``classes[1]`` is the positive class.
    kernel : "nuts" or "gibbs"
    thin : int
        Moves of the kernel for each draw kept.
    seed : int
    sample_stats : dict of arrays of shape (chain, draw)
        The kernel's statistics, under ArviZ's names.
    design, prior
        The data and the prior that were sampled, for the package's own use. A posterior that
        was loaded from a file has a design with no rows.
    saved_diagnostics
        Those that were computed while such a posterior had its rows.
    """

    coef: Array
    intercept: Array | None
    q: float | Array
    lam: float | Array
    feature_names: tuple[str, ...]
    classes: Array
    kernel: str
    thin: int
    seed: int
    sample_stats: dict[str, Array]
    design: Design
    prior: Prior
    saved_diagnostics: Diagnostics | None = None

    @property
    def sites(self) -> dict[str, Array]:
        """Everything that was sampled, by site name. For the package's own use."""
        return {name: x for name in SITES if np.ndim(x := getattr(self, name))}

    @property
    def predictor(self) -> Predictor:
        """The draws as a classifier. For the package's own use."""
        intercept = 0.0 if self.intercept is None else self.intercept
        return Predictor(self.design.encoder, self.coef, intercept, self.classes)

    @cached_property
    def signs(self) -> Signs:
        """How sure each weight's sign is. For the package's own use."""
        return Signs(self.design, self.sites)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """R-hat, ESS, MCSE and divergences, with a verdict. Computed by ArviZ on first use.

        They judge every parameter. Under the default prior on q or lam, where most weights may be
        too small to matter, they judge the rows' scores, the log-likelihood, q, the scale and the
        features' probabilities instead.
        """
        if self.saved_diagnostics is not None:
            return self.saved_diagnostics
        diverging = self.sample_stats.get("diverging", np.zeros(1))
        if self._is_learnt:
            return diagnose_reported(self.design, self.prior, self.sites, self.signs, diverging)
        return diagnose(self.sites, self._names(), diverging)

    @cached_property
    def caveat(self) -> str:
        """A warning if the posterior has barely moved from a dense prior, and otherwise "".

        That is, the prior spreads its weight over more than 10 features, and the posterior mean
        holds under a fifth of a draw's squared norm. The prior's mean holds none of it.
        """
        features = np.flatnonzero(~np.isin(held_part(self.coef)[0], self.prior.covariates))
        least, carrying = carrying_features(np.quantile(self.q, [DENSE_LEVEL, 0.5]), len(features))
        if least <= DENSE_FEATURES or (share := self._share_in_mean(features)) >= BARELY_MOVED:
            return ""
        cure = "" if self._is_learnt else "; select learns how sparse the signal is"
        return (
            f"The posterior has barely moved from a dense prior, which spreads the signal over "
            f"about {carrying:,.0f} features: the data account for {share:.1%} of the weights' "
            f"variance. So its intervals say little about which features matter{cure}."
        )

    def predict_proba(self, X: Any) -> Array:
        """Posterior predictive probabilities, as (row, 2), with the classes in sort order.

        Each is the mean over the draws of sigmoid(±(x·coef + intercept)).
        """
        return self.predictor.predict_proba(X)

    def predict_interval(self, X: Any, prob: float = 0.9) -> Array:
        """An equal-tailed credible interval for each row's probability of the positive class.

        Returns (row, 2): the lower and upper ends. This is the model's own uncertainty, and not a
        guarantee; for one, use `certify`.
        """
        return self.predictor.predict_interval(X, check_number("prob", prob, 0, 1))

    def predict(self, X: Any) -> Array:
        """The more probable label for each row."""
        return self.predictor.predict(X)

    def prob_exceeds(self, size: float) -> Array:
        """For each feature, the posterior probability that |weight| > size.

        No draw is exactly zero, so this stands in for an inclusion probability. Choose the least
        size that would matter, in the units of X.
        """
        size = check_number("size", size, 0, ends="[)")
        return by_column(
            self.coef,
            lambda draws: np.mean([(np.abs(chain) > size).mean(axis=0) for chain in draws], axis=0),
            lambda fill: fill.chance_above(size),
        )

    def to_frame(self) -> "pd.DataFrame":
        """Each parameter's mean, sd, quantiles and diagnostics.

        The column "run_ok" is ``diagnostics.ok``: where it is false, no row can be relied on.
        Without ArviZ there are no diagnostics, and it is false. Under the default prior on q or
        lam, single weights are not diagnosed; see `diagnostics`.
        """
        summary = self._summary()
        if not arviz_adapter.is_installed():
            return summary.assign(run_ok=False)
        if self._is_learnt:
            return summary.assign(run_ok=self.diagnostics.ok)
        table = self.diagnostics.table
        return summary.assign(**{c: table[c].to_numpy() for c in table}, run_ok=self.diagnostics.ok)

    def to_arviz(
        self,
        *,
        log_likelihood: bool = True,
        posterior_predictive: bool = False,
        prior_predictive: bool = False,
    ) -> Any:
        """The draws in ArviZ's container: `InferenceData` under 0.23, `DataTree` under 1.x.

        It has the groups posterior, sample_stats and observed_data, and those asked for here;
        `prior_predictive` brings the group prior too. The variable "y" is 1 for ``classes[1]`` and
        0 otherwise. The attribute "verdict" is that of `diagnostics`. A repeated feature name
        gets a number, as in "age (2)". A posterior that was loaded from a file has no rows, and so
        has only the first two groups. Where `coef` is a stand-in, the empty columns are left out.
        """
        if isinstance(self.coef, PaddedDraws):
            return self._without_empty_columns(self.coef).to_arviz(
                log_likelihood=log_likelihood,
                posterior_predictive=posterior_predictive,
                prior_predictive=prior_predictive,
            )
        groups = {"posterior": self.sites, "sample_stats": self.sample_stats}
        if len(self.design):
            groups |= self._groups_by_row(log_likelihood, posterior_predictive, prior_predictive)
        elif posterior_predictive or prior_predictive:
            raise InputError(
                "predictive draws need the rows, which a saved selection does not hold; use the "
                "result of select itself, or predict_proba(X)"
            )
        coords = {"feature": export.coordinate_labels(self.feature_names)}
        attrs = {"inference_library": "ggdbayes", "kernel": self.kernel}
        attrs["verdict"] = self.diagnostics.verdict
        return arviz_adapter.container(groups, coords, {"coef": ["feature"], "y": ["row"]}, attrs)

    def to_netcdf(self, path: str | PathLike[str], **groups: bool) -> None:
        """Save ``to_arviz(**groups)`` as a file that ``arviz.from_netcdf`` reads."""
        arviz_adapter.save(self.to_arviz(**groups), path)

    @cached_property
    def _is_learnt(self) -> bool:
        return is_learnt(self.prior, self.coef.shape[-1])

    def _without_empty_columns(self, coef: PaddedDraws) -> "Posterior":
        design = self.design.with_columns(coef.columns)
        return replace(
            self,
            coef=coef.held,
            feature_names=design.encoder.feature_names,
            design=design,
            prior=self.prior.on_columns(coef.columns),
            saved_diagnostics=self.diagnostics,
        )

    def _share_in_mean(self, features: Array) -> float:
        """The squared norm of the mean direction of these held weights, from 0 to 1."""
        held, total = held_part(self.coef)[1], np.zeros(len(features))
        draws = held.reshape(-1, held.shape[-1])
        for block in blocks(len(draws), len(features)):
            weights = draws[block, features]
            weights /= np.maximum(np.abs(weights).max(axis=1, keepdims=True), np.finfo(float).tiny)
            total += (1 / np.maximum(np.linalg.norm(weights, axis=1), 1)) @ weights
        return float(total @ total) / len(draws) ** 2

    def _groups_by_row(
        self, log_likelihood: bool, posterior_predictive: bool, prior_predictive: bool
    ) -> dict[str, dict[str, Array]]:
        target, sites = Target.of(self.design, self.prior), self.sites
        streams = np.random.default_rng([self.seed, 2]).spawn(2)
        groups = {"observed_data": {"y": (target.signs > 0).astype(np.int64)}}
        if log_likelihood:
            groups["log_likelihood"] = {"y": export.log_likelihood(target, sites)}
        if posterior_predictive:
            labels = export.predictive_labels(sites, target.X, streams[0])
            groups["posterior_predictive"] = {"y": labels}
        if prior_predictive:
            groups["prior"] = export.prior_draws(target, self.coef.shape[1], self.seed)
            labels = export.predictive_labels(groups["prior"], target.X, streams[1])
            groups["prior_predictive"] = {"y": labels}
        return groups

    def _names(self) -> tuple[str, ...]:
        return (*self.feature_names, *(name for name in self.sites if name != "coef"))

    def _summary(self) -> "pd.DataFrame":
        import pandas as pd

        def of_prior(fill: PriorFill) -> list[float]:
            return [0.0, fill.sd, *fill.quantiles(np.array(SUMMARY_QUANTILES))]

        parts = [
            by_column(draws, _moments_and_quantiles, of_prior) for draws in self.sites.values()
        ]
        columns = ["mean", "sd", *(f"{level:.0%}" for level in SUMMARY_QUANTILES)]
        index = pd.Index(self._names(), name="parameter")
        return pd.DataFrame(np.hstack(parts).T, index=index, columns=columns)

    def _headline(self) -> str:
        chains, draws, features = self.coef.shape
        prior = ", ".join(
            f"{name} inferred" if np.ndim(value) else f"{name} = {value:g}"
            for name, value in (("q", self.q), ("lam", self.lam))
        )
        verdict = self.diagnostics.verdict if arviz_adapter.is_installed() else UNCHECKED
        return (
            f"Bayesian posterior of {features} weights ({prior}): {chains} chains of {draws} "
            f"draws by {'NUTS' if self.kernel == 'nuts' else 'Gibbs sampling'}.\n"
            f"{verdict}\n{self.caveat}"
        ).rstrip()


def _moments_and_quantiles(draws: Array) -> Array:
    """The mean, sd and `SUMMARY_QUANTILES` as (statistic, parameter), from (chain, draw, …)."""
    flat, parts = draws.reshape(draws.shape[0] * draws.shape[1], -1), []
    for block in blocks(flat.shape[1], len(flat)):
        x = np.sort(np.ascontiguousarray(flat[:, block].T))  # Faster than partitioning six times.
        ranks = np.array(SUMMARY_QUANTILES) * (len(flat) - 1)
        below, above = x[:, np.floor(ranks).astype(int)], x[:, np.ceil(ranks).astype(int)]
        parts.append([x.mean(axis=1), x.std(axis=1), *(below + ranks % 1 * (above - below)).T])
    return np.hstack(parts)
