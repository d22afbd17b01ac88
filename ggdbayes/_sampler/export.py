"""A posterior's draws as ArviZ groups."""

from collections.abc import Sequence

import jax
import numpy as np
from numpyro.infer import Predictive

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.memory import blocks, check_fits
from ggdbayes._model.families.gaussian import Gaussian, log_density
from ggdbayes._sampler.chains import TRACING, Draws
from ggdbayes._sampler.model import prior_model
from ggdbayes._sampler.target import SITES, Target


def log_likelihood(target: Target, draws: Draws, sigma: Array | None = None) -> Array:
    """ln P(y_i | draw) as (chain, draw, row). A continuous outcome needs the draws of `sigma`."""
    result = _by_row(draws, target.X, "log-likelihood")
    for rows in blocks(target.X.shape[0], target.family.width * result[..., 0].size):
        family, scores = target.family.take(rows), target.scores(draws, rows)
        if isinstance(family, Gaussian) and sigma is not None:
            result[..., rows] = log_density(family.y, scores, sigma)
        else:
            result[..., rows] = family.by_row(scores)
    return result


def predictive(
    target: Target, draws: Draws, rng: np.random.Generator, sigma: Array | None = None
) -> Array:
    """A class's code, or with `sigma` an amount, for each draw and row, as (chain, draw, row)."""
    result = _by_row(draws, target.X, "predictive draws", np.int64 if sigma is None else float)
    for rows in blocks(target.X.shape[0], target.family.width * result[..., 0].size):
        expected = target.family.predict(target.scores(draws, rows))
        if sigma is None:
            below = expected.cumsum(axis=-1)[..., :-1]
            result[..., rows] = (rng.random((*below.shape[:-1], 1)) > below).sum(axis=-1)
        else:
            result[..., rows] = rng.normal(expected, sigma[..., None])
    return result


def prior_draws(target: Target, count: int, seed: int) -> dict[str, Array]:
    """Draws of the model's latent sites from the prior, as one chain."""
    with TRACING, jax.enable_x64(True):
        draws = Predictive(prior_model, num_samples=count)(
            jax.random.key(seed), target.X.shape[1], target.prior.in_float64(), target.family.width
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
