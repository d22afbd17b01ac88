"""The only module that imports ArviZ, and only when asked. It serves both 0.23 and 1.x."""

import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import PathLike, fspath
from typing import Any

import joblib
import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._base.memory import blocks
from ggdbayes._sampler import batched_diagnostics

LEAST_DRAWS = 4  # ArviZ defines nothing on shorter chains, and logs a complaint.
TAILS = (0.05, 0.95)  # The quantiles behind the tail ESS; the two ArviZ versions' defaults differ.
WORK_ARRAYS = 32  # Blocks are this much smaller than usual, so that their copies stay in cache.
MOST_LOOPED = 200  # ArviZ takes over a millisecond for each parameter.
MOST_K = 0.7  # Above this, the error of PSIS shrinks too slowly to be of use (Vehtari et al. 2024).


@cache
def load_arviz() -> Any:
    """The installed ArviZ, imported without the notice that 0.23 prints."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
            import arviz
    except ImportError as error:
        raise ImportError(
            f"diagnostics, to_arviz and to_netcdf need ArviZ ({error}); run: pip install arviz"
        ) from error
    return arviz


def is_installed() -> bool:
    """Whether ArviZ can be imported."""
    try:
        load_arviz()
    except ImportError:
        return False
    return True


def is_legacy() -> bool:
    """Whether ArviZ is 0.x, with `InferenceData`, rather than 1.x, with `DataTree`."""
    return bool(load_arviz().__version__.startswith("0."))


def mcse_mean(values: Array) -> float:
    """The Monte Carlo standard error of the mean of a (chain, draw) array; NaN if undefined."""
    values = np.asarray(values, dtype=float)
    if values.shape[1] < LEAST_DRAWS or not np.isfinite(values).all():
        return np.nan
    return float(_mcse(values[None])[0])


def error_of_mean(values: Array) -> float:
    """`mcse_mean` of a quantity that may rightly be constant, when its mean has no error."""
    return mcse_mean(values) if np.ptp(values) else 0.0


def convergence_table(values: Array) -> dict[str, Array]:
    """mcse_mean, ess_bulk, ess_tail and r_hat for each parameter of (chain, draw, parameter).

    Undefined values are NaN. These equal ArviZ's defaults (Vehtari et al. 2021). ArviZ would rank
    each parameter three times over, so chains are split and ranked here, and its estimators are
    run on the result. For many parameters, `batched_diagnostics` gives the same numbers faster.
    """
    load_arviz()  # So that its absence is reported alike at every size.
    chains, draws, size = values.shape
    table = {name: np.full(size, np.nan) for name in ("mcse_mean", "ess_bulk", "ess_tail", "r_hat")}
    if draws < LEAST_DRAWS:
        return table
    estimate = _estimate if size <= MOST_LOOPED else _estimate_together

    def fill(block: slice) -> None:
        part = np.ascontiguousarray(np.moveaxis(values[:, :, block], -1, 0))
        usable = np.isfinite(part).all(axis=(1, 2)) & (part != part[:, :1, :1]).any(axis=(1, 2))
        if not usable.any():
            return
        part, at = part[usable], block.start + np.flatnonzero(usable)
        halves = _split(part)
        bulk = _normal_ranks(halves)
        table["mcse_mean"][at] = _mcse(part, estimate)
        table["ess_bulk"][at] = estimate("ess", bulk)
        below = [halves <= cut for cut in np.quantile(part, TAILS, axis=(1, 2), keepdims=True)]
        table["ess_tail"][at] = np.minimum(*(estimate("ess", tail) for tail in below))
        if chains > 1:
            folded = _normal_ranks(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
            table["r_hat"][at] = np.maximum(estimate("rhat", bulk), estimate("rhat", folded))

    with ThreadPoolExecutor(1 if size <= MOST_LOOPED else joblib.cpu_count()) as pool:
        list(pool.map(fill, blocks(size, WORK_ARRAYS * chains * draws)))
    return table


def mean_convergence(values: Array) -> tuple[float, float]:
    """Split R-hat and the ESS for the mean of a (chain, draw) array; NaN if undefined.

    They are not rank-normalised. Ranks would tell a probability of 1 − 1e-9 from one of 1 − 1e-20,
    and the mean does not.
    """
    if not np.isfinite(values).all() or not np.ptp(values):
        return np.nan, np.nan
    arviz, scaled = load_arviz(), (values - values.mean()) / np.ptp(values)
    with np.errstate(divide="ignore", invalid="ignore"):  # Chains that never moved.
        return float(arviz.rhat(scaled, method="split")), float(arviz.ess(scaled, method="mean"))


def pareto_limit(draws: int) -> float:
    """The largest Pareto k at which PSIS can be trusted with this many draws."""
    return float(min(1 - 1 / np.log10(draws), MOST_K))


def loo_weights(log_likelihood: Array, efficiency: float) -> tuple[Array, float]:
    """Normalised log weights that leave one row out, and their Pareto k, from its flat draws.

    `efficiency` is the ESS over the number of draws. Where no tail can be fitted, as for a row
    that every draw predicts with certainty, the weights are the raw ones and k is infinite.
    """
    arviz = load_arviz()
    with np.errstate(all="ignore"):
        if is_legacy():
            weights, k = arviz.psislw(-log_likelihood, efficiency)
        else:
            from arviz_stats.base import array_stats

            try:
                weights, k = array_stats.psislw(log_likelihood, efficiency)  # It negates them.
            except ValueError:  # All of the tail is equal.
                weights, k = log_likelihood, np.inf
    if np.isfinite(k) and not np.isnan(weights).any():
        return np.asarray(weights), float(k)
    return special.log_softmax(-log_likelihood), np.inf


def container(
    groups: Mapping[str, Mapping[str, Array]],
    coords: Mapping[str, Any],
    dims: Mapping[str, list[str]],
    attrs: Mapping[str, Any],
) -> Any:
    """ArviZ's own container of these groups, with `attrs` on the whole and on the posterior."""
    arviz = load_arviz()
    with warnings.catch_warnings():
        # A guess that the axes are swapped. Many short chains are normal on a GPU.
        warnings.filterwarnings("ignore", "More chains|Found chain dimension", UserWarning)
        if is_legacy():
            data = arviz.from_dict(**groups, coords=coords, dims=dims)
        else:
            data = arviz.from_dict(groups, coords=coords, dims=dims, sample_dims=["chain", "draw"])
    data.attrs.update(attrs)
    data["posterior"].attrs.update(attrs)
    return data


def save(data: Any, path: str | PathLike[str]) -> None:
    """Write a container as netCDF, uncompressed: random digits do not shrink."""
    if is_legacy():
        data.to_netcdf(fspath(path), compress=False, engine="h5netcdf")
    else:
        data.to_netcdf(fspath(path), engine="h5netcdf")


def _estimate(name: str, values: Array) -> Array:
    """ArviZ's "ess" or "rhat" of each (chain, draw) array along the first axis, untransformed."""
    estimator = getattr(load_arviz(), name)
    with np.errstate(divide="ignore", invalid="ignore"):  # Chains that never moved.
        if is_legacy():
            return np.array([estimator(one, method="identity") for one in values], dtype=float)
        return np.asarray(estimator(values, method="identity", chain_axis=1, draw_axis=2))


def _estimate_together(name: str, values: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(getattr(batched_diagnostics, name)(values))


def _mcse(values: Array, estimate: Callable[[str, Array], Array] = _estimate) -> Array:
    """sd/√ESS. The ESS is taken in units of sd, since ArviZ takes tiny values for constant."""
    sd = values.std(axis=(1, 2), ddof=1, keepdims=True)
    return sd.ravel() / np.sqrt(estimate("ess", _split(values / np.where(sd > 0, sd, 1))))


def _split(values: Array) -> Array:
    half = values.shape[2] // 2
    return np.concatenate([values[:, :, :half], values[:, :, -half:]], axis=1)


def _normal_ranks(values: Array) -> Array:
    """Φ⁻¹((rank − 3/8)/(count + 1/4)) within each parameter, ties taking their mean rank."""
    flat = values.reshape(len(values), -1)
    count = flat.shape[1]
    scores = special.ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4))
    result = np.empty_like(flat)
    for row, out in zip(flat, result, strict=True):
        order = np.argsort(row)
        ordered = row[order]
        ends = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1], [True])))
        out[order] = np.repeat(scores[ends[:-1] + ends[1:] - 1], np.diff(ends))
    return result.reshape(values.shape)
