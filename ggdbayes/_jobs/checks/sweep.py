"""The checks repeated over a grid of q̃, λ̃ and the number of features."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._data.inputs import Array, check_choice, check_count, check_number
from ggdbayes._distribution.formulas import log_sd
from ggdbayes._distribution.ggd import GGD
from ggdbayes._jobs.checks.rows import Record, Sampling, Subject, compare
from ggdbayes._show.progress import track

AXES = ("q", "lam", "features")
Grid = list[tuple[Any, ...]]


def check_sweep(sweep: Any, features: int) -> Grid:
    """Every combination (q̃, λ̃, features), with None for an axis that is not swept."""
    if sweep is None:
        return []
    if not isinstance(sweep, Mapping) or not sweep:
        raise InputError('sweep must be a dict with values to try, such as {"q": [0.5, 1, 2]}')
    axes: dict[str, list[Any]] = {axis: [None] for axis in AXES}
    for axis, values in sweep.items():
        name = f"sweep[{check_choice('a key of sweep', axis, AXES)!r}]"
        values = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
        if not values:
            raise InputError(f"{name} is empty; give one or more values")
        if axis == "features":
            counts = [check_count(name, value) for value in values]
            check_number(name, max(counts), 1, features, ends="[]")
            axes[axis] = counts
        else:
            axes[axis] = [check_number(name, value, 0) for value in values]
    return list(itertools.product(*axes.values()))


def _variant(subject: Subject, q: float | None, lam: float | None, count: int | None) -> Subject:
    """The subject with another shape, width or number of features."""
    X, Q = subject.X, subject.coordinates()
    if count is not None:
        features = X.shape[1] - subject.has_intercept
        effects = (np.abs(Q.loc) * abs(X).sum(axis=0))[:features]
        kept = np.sort(np.argsort(-effects, kind="stable")[:count])
        kept = np.append(kept, np.arange(features, X.shape[1]))
        X, Q = X[:, kept], Q.take(kept)
    shape: Any = Q.q if q is None else q
    if lam is None:
        log_scale = Q.log_scale + (log_sd(Q.q, 0) - log_sd(shape, 0))
        return subject._replace(X=X, Q=GGD(Q.loc, q=shape, log_scale=log_scale))
    return subject._replace(X=X, Q=GGD(Q.loc, q=shape, lam=lam))


def _common(values: Array) -> float:
    """The value that every coordinate has, or NaN if they differ."""
    return float(values[0]) if (values == values[0]).all() else np.nan


def sweep_records(
    subject: Subject, signs: Array, prior: GGD, grid: Grid, sampling: Sampling
) -> Iterator[Record]:
    """Two rows of the table, the error and the KL, for each point of the grid."""
    with track("Sweep", len(grid), show=sampling.progress) as advance:
        for q, lam, count in grid:
            variant = _variant(subject, q, lam, count)
            Q = variant.coordinates()
            point = {
                "q": _common(Q.q),
                "lam": _common(np.exp(-Q.q * Q.log_scale)) if lam is None else lam,
                "features": variant.X.shape[1] - variant.has_intercept,
            }
            comparison = compare(variant, signs, prior, replace(sampling, progress=False))
            yield point | comparison.error
            yield point | comparison.kl
            advance(1)
