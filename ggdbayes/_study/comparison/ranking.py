"""From each row's elpd under each model to differences, stacking weights and a verdict."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import optimize, special

from ggdbayes._base.arrays import Array
from ggdbayes._base.text import preview
from ggdbayes._sampler.evidence.bridge import LogEvidence

INTERVAL_ERRORS = 2.0  # Standard errors on each side of a difference: about 95%.
# Below this difference the standard error is itself unreliable (Sivula et al. 2020), and the two
# models predict much alike.
LEAST_DIFFERENCE = 4.0
RULE = (
    f"A lead counts only if it is at least {LEAST_DIFFERENCE:g} nats and more than "
    f"{INTERVAL_ERRORS:g} standard errors."
)
STACKING_TOLERANCE = 1e-12  # On the mean log score, which is flat near its optimum.


def standard_error(pointwise: Array, groups: Array) -> float:
    """Of a sum over rows, with groups as the independent units: √(G/(G − 1)·Σ_g residual_g²)."""
    _, codes = np.unique(groups, return_inverse=True)
    residuals = np.bincount(codes, pointwise - pointwise.mean())
    units = len(residuals)
    return float(np.sqrt(units / (units - 1) * np.square(residuals).sum())) if units > 1 else np.nan


def stacking_weights(pointwise: Array) -> Array:
    """The weights w on the simplex that maximise Σ_i ln Σ_k w_k·exp(elpd_ik) (Yao et al. 2018)."""
    density, models = special.softmax(pointwise, axis=1), pointwise.shape[1]

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = np.maximum(density @ weights, np.finfo(float).eps)
        return -np.log(mixed).mean(), -(density / mixed[:, None]).mean(axis=0)

    found = optimize.minimize(
        loss,
        np.full(models, 1 / models),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * models,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        tol=STACKING_TOLERANCE,
    )
    weights = np.where(found.x > np.sqrt(STACKING_TOLERANCE), found.x, 0)
    return np.asarray(weights / weights.sum())


def rank(pointwise: pd.DataFrame, reliable: list[str], groups: Array) -> pd.DataFrame:
    """The table's scores, best first. The other models follow as given, with nothing to rank by."""
    table = pd.DataFrame({"elpd": pointwise.sum(skipna=False)})
    table["se"] = [standard_error(pointwise[name].to_numpy(), groups) for name in table.index]
    table[["elpd_diff", "diff_se", "diff_lower", "diff_upper", "weight"]] = np.nan
    order = sorted(reliable, key=lambda name: -table.elpd[name])
    for name in order:
        gaps = (pointwise[name] - pointwise[order[0]]).to_numpy()
        table.loc[name, ["elpd_diff", "diff_se"]] = gaps.sum(), standard_error(gaps, groups)
    table["diff_lower"] = table.elpd_diff - INTERVAL_ERRORS * table.diff_se
    table["diff_upper"] = table.elpd_diff + INTERVAL_ERRORS * table.diff_se
    if order:
        table.loc[order, "weight"] = stacking_weights(pointwise[order].to_numpy())
    return table.loc[order + [name for name in table.index if name not in order]]


def bayes_factors(estimates: Mapping[str, LogEvidence], apart: Sequence[str] = ()) -> pd.DataFrame:
    """Each model's log evidence, and its excess over the greatest, among the reliable ones.

    The models in `apart` get no Bayes factor.
    """
    rows = {name: (e.value, e.error, not e.fault) for name, e in estimates.items()}
    columns = ["log_evidence", "evidence_se", "evidence_reliable"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    trusted = table.log_evidence.where(table.evidence_reliable & ~table.index.isin(apart))
    table.insert(2, "log_bayes_factor", trusted - trusted.max())
    return table


def verdict(table: pd.DataFrame, faults: Mapping[str, str]) -> str:
    """One sentence on a table from `rank`, and the rule that it rests on."""
    ranked = table.drop(index=list(faults))
    if ranked.empty:
        return "No model can be ranked, because no elpd is reliable; raise draws."
    best, others = ranked.index[0], ranked.iloc[1:]
    clear = (others.diff_upper < 0) & (others.elpd_diff <= -LEAST_DIFFERENCE)
    close, worse = list(others.index[~clear]), list(others.index[clear])

    def gap(name: str) -> str:
        return f"{abs(table.elpd_diff[name]):.1f} ± {table.diff_se[name]:.1f}"

    if others.empty:
        text = f"{best!r} has an elpd of {table.elpd[best]:.1f} ± {table.se[best]:.1f}"
        text += ", and there is no other model to rank it against"
    elif not close:
        text = f"{best!r} predicts best, ahead of {worse[0]!r} by an elpd of {gap(worse[0])}"
    else:
        text = (
            f"The data cannot tell these apart: {preview([best, *close], len(table))} "
            f"({best!r} leads {close[0]!r} by an elpd of {gap(close[0])})"
        )
        if worse:
            text += f"; {best!r} does predict better than {preview(worse, len(table))}"
    if faults:
        text += f"; {preview(list(faults), len(table))} could not be ranked reliably"
    return f"{text}." if others.empty else f"{text}. {RULE}"
