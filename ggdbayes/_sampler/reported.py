"""Diagnostics of what is reported from a learnt posterior.

The largest R-hat among thousands of near-zero weights says little. So these judge the rows'
scores, the log-likelihood, q and the scale by R-hat and ESS, and each feature's probability by how
well the chains agree on it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._data.design import Design
from ggdbayes._data.encoder import Encoder
from ggdbayes._model.predictor import linear_scores
from ggdbayes._model.prior import Prior, learnt_lam, learnt_q
from ggdbayes._model.typical_norm import LOG_QS, TypicalNorm
from ggdbayes._sampler.diagnostics import Diagnostics, diagnose
from ggdbayes._sampler.runs import DIVERGENT_SHARE, LEAST_ESS, RHAT_LIMIT
from ggdbayes._sampler.signs import Signs

if TYPE_CHECKING:
    import pandas as pd

SCORED_ROWS = 20  # Evenly spaced. All scores move with the same weights, so more add little.
LEADING = 10  # Features kept for each of three reasons: probability, error and disagreement.
MOST_ERROR = 0.035  # At this standard error, two runs differ by under 0.1 in 95% of cases.
MOST_GAP = 0.5  # Two chains this far apart on a feature have stayed with different features.
LONGER = "sample for longer (raise thin or draws)"


@dataclass(frozen=True, eq=False, repr=False)
class ReportedDiagnostics(Diagnostics):
    """`Diagnostics` of the scores, the log-likelihood, q and the scale, with the leading features.

    Attributes
    ----------
    features : tuple of str
        The likeliest features, and those on which the chains agree least among all.
    half_chains : array of shape (chain, 2, feature)
        P(w > 0) − P(w < 0) for those, from each half of each chain.
    draws : int
        The number of draws in all chains.
    """

    features: tuple[str, ...]
    half_chains: Array
    draws: int

    @property
    def max_probability_error(self) -> float:
        """The largest Monte Carlo standard error of any feature's probability."""
        return float(_errors(self.half_chains).max())

    @property
    def probabilities(self) -> "pd.DataFrame":
        """The leading features' probabilities in each chain, and their standard errors."""
        import pandas as pd

        columns = {f"chain {k}": chain for k, chain in enumerate(self._by_chain)}
        index = pd.Index(self.features, name="feature")
        return pd.DataFrame({**columns, "mcse": _errors(self.half_chains)}, index=index)

    @property
    def ok(self) -> bool:
        """Whether R-hat is below 1.05, ESS at least 100, and the chains agree on each feature."""
        return not self._faults()

    @property
    def verdict(self) -> str:
        """One sentence: whether the run passed, and if not, why not and what to do."""
        if not self.ok:
            return super().verdict
        return (
            f"The sampler passed its checks: R-hat is at most {self.max_rhat:.3f}, the effective "
            f"sample size is at least {self._least_ess():.0f}, and no probability has a Monte "
            f"Carlo error above {self.max_probability_error:.3f}."
        )

    @property
    def _by_chain(self) -> Array:
        """Negative where a chain favours the other direction."""
        signed = self.half_chains.mean(axis=1)
        return np.asarray(signed * np.where(signed.mean(axis=0) < 0, -1, 1))

    def _faults(self) -> list[tuple[str, str]]:
        if np.isnan([self.max_rhat, self._least_ess()]).any():
            return [("some diagnostics are undefined", "run two or more longer chains")]
        faults = [(found, LONGER) for found in self._disagreement()]
        if self.max_rhat >= RHAT_LIMIT:
            name = self.names[self.r_hat.argmax()]
            faults.append((f"R-hat is {self.max_rhat:.3f} for {name} (limit {RHAT_LIMIT})", LONGER))
        if (least := self._least_ess()) < LEAST_ESS:
            name = self.names[np.minimum(self.ess_bulk, self.ess_tail).argmin()]
            found = f"the effective sample size is {int(least)} for {name} ({LEAST_ESS} needed)"
            faults.append((found, LONGER))
        if self.divergences > DIVERGENT_SHARE * self.draws:
            faults.append((f"{self.divergences} of the draws diverged", "try the other kernel"))
        return faults

    def _disagreement(self) -> list[str]:
        gaps, errors = np.ptp(self._by_chain, axis=0), _errors(self.half_chains)
        if gaps.max() >= MOST_GAP:
            found = self._by_chain[:, gaps.argmax()]
            return [
                f"the chains stay with different features ({self.features[gaps.argmax()]!r} has "
                f"probability {found.max():.2f} in one and {max(found.min(), 0):.2f} in another)"
            ]
        if errors.max() > MOST_ERROR:
            return [
                f"the probability of {self.features[errors.argmax()]!r} has a Monte Carlo error "
                f"of {errors.max():.3f} (limit {MOST_ERROR})"
            ]
        return []


def is_learnt(prior: Prior, columns: int) -> bool:
    """Whether q or lam has its default prior."""
    features = columns - len(prior.covariates)
    if isinstance(prior.q, float):
        return prior.difference(replace(prior, lam=learnt_lam(prior.q, features))) is None
    default_q = prior.difference(replace(prior, q=learnt_q(features))) is None
    return default_q or isinstance(prior.lam, TypicalNorm)


def text_columns(encoder: Encoder, columns: Array) -> Array:
    """Whether each of these encoded columns is a level of a text column."""
    schema = encoder.schema
    return np.array([schema.names[j] in schema.levels for j in encoder.sources[columns]], bool)


def diagnose_reported(
    design: Design, prior: Prior, sites: Mapping[str, Array], signs: Signs, diverging: Array
) -> ReportedDiagnostics:
    """Judge the draws `sites`, which have leading axes (chain, draw)."""
    coef = sites["coef"]
    quantities = {"the log-likelihood": signs.log_likelihood}
    if "q" in sites:
        quantities["q"] = sites["q"]
    if "lam" in sites:
        features = coef.shape[-1] - len(prior.covariates)
        quantities["the scale"] = _log_norm(sites.get("q", prior.q), sites["lam"], features)
    rows = np.unique(np.linspace(0, len(design) - 1, SCORED_ROWS).astype(int))
    scores = linear_scores(design.X[rows], coef, sites.get("intercept", 0.0))
    for row, values in zip(rows, np.moveaxis(scores, -1, 0), strict=True):
        if values.any():  # An empty row has nothing to mix where there is no intercept.
            quantities[f"the score of row {row}"] = values
    halves = signs.by_half_chain
    reasons = np.abs(signs.means), _errors(halves), np.ptp(halves.mean(axis=1), axis=0)
    # The levels of a text covariate are reported only as differences, which the scores cover.
    kept = design.covariate_columns
    judged = np.setdiff1d(np.arange(coef.shape[-1]), kept[text_columns(design.encoder, kept)])
    ranked = (judged[np.argsort(-reason[judged])[:LEADING]] for reason in reasons)
    leading = list(dict.fromkeys(np.concatenate(list(ranked))))
    return ReportedDiagnostics(
        **vars(diagnose(quantities, list(quantities), diverging)),
        features=tuple(design.encoder.feature_names[j] for j in leading),
        half_chains=halves[..., leading],
        draws=coef[..., 0].size,
    )


def _errors(half_chains: Array) -> Array:
    """The standard error of the mean over half-chains, which counts any disagreement among them."""
    halves = half_chains.reshape(-1, half_chains.shape[-1])
    return np.asarray(halves.std(axis=0, ddof=1) / np.sqrt(len(halves)))


def _log_norm(q: Array | float, lam: Array, features: int) -> Array:
    """ln of the typical norm. Unlike lam, it means the same at every q."""
    table = TypicalNorm.of(features).table
    return np.asarray((np.interp(np.log(q), LOG_QS, table) - np.log(lam)) / q)
