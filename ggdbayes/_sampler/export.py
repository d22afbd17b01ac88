"""A posterior's draws as ArviZ groups."""

from collections.abc import Sequence

import jax
import numpy as np
from numpyro.infer import Predictive

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.memory import blocks, check_fits
from ggdbayes._sampler.chains import TRACING, Draws
from ggdbayes._sampler.model import prior_model
from ggdbayes._sampler.target import SITES, Target


def log_likelihood(target: Target, draws: Draws) -> Array:
    """ln P(y_i | draw) as (chain, draw, row), with no prior term."""
    result = _by_row(draws, target.X, "log-likelihood")
    for rows in blocks(target.X.shape[0], result[..., 0].size):
        by_row = target.family.take(rows).by_row
        assert by_row is not None
        result[..., rows] = by_row(target.scores(draws, rows))
    return result


def predictive_labels(target: Target, draws: Draws, rng: np.random.Generator) -> Array:
    """A class, as its code, for each draw and row, as (chain, draw, row)."""
    result = _by_row(draws, target.X, "predictive draws", np.int64)
    for rows in blocks(target.X.shape[0], result[..., 0].size):
        below = target.family.predict(target.scores(draws, rows)).cumsum(axis=-1)[..., :-1]
        result[..., rows] = (rng.random((*below.shape[:-1], 1)) > below).sum(axis=-1)
    return result


def prior_draws(target: Target, count: int, seed: int) -> dict[str, Array]:
    """Draws of the model's latent sites from the prior, as one chain."""
    with TRACING, jax.enable_x64(True):
        draws = Predictive(prior_model, num_samples=count)(
            jax.random.key(seed), target.X.shape[1], target.prior.in_float64()
        )
        return {name: np.array(draws[name])[None] for name in SITES if name in draws}


def coordinate_labels(names: Sequence[str]) -> list[str]:
    """Names that xarray can index and netCDF can hold: distinct, valid UTF-8, and without NUL."""
    labels: dict[str, None] = {}
    copies: dict[str, int] = {}
    for name in names:
        label = base = name.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
        while label in labels:
            copies[base] = copies.get(base, 1) + 1
            label = f"{base} ({copies[base]})"
        labels[label] = None
    return list(labels)


def _by_row(sample: Draws, X: Matrix, what: str, dtype: type = float) -> Array:
    chains, draws = sample.diverging.shape
    check_fits(
        f"the {what} of {X.shape[0]} rows under {chains * draws} draws",
        chains * draws * X.shape[0],
        "leave that group out, or keep fewer draws",
    )
    return np.empty((chains, draws, X.shape[0]), dtype)
