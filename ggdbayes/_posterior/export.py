"""A posterior's draws as ArviZ groups."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from numpyro.infer import Predictive
from scipy import special

from ggdbayes._base.memory import blocks, check_fits
from ggdbayes._data.inputs import Array, Matrix
from ggdbayes._posterior.chains import TRACING
from ggdbayes._posterior.model import bare_model
from ggdbayes._posterior.problem import SITES, Problem


def scores(sites: Mapping[str, Array], X: Matrix) -> Array:
    """X·coef + intercept, as (chain, draw, row)."""
    coef = sites["coef"]
    result = (X @ coef.reshape(-1, coef.shape[-1]).T).T.reshape(*coef.shape[:2], -1)
    return result + sites["intercept"][..., None] if "intercept" in sites else result


def log_likelihood(sites: Mapping[str, Array], X: Matrix, signs: Array) -> Array:
    """ln P(y_i | draw) as (chain, draw, row), with no prior term."""
    result = _by_row(sites, X, "log-likelihood")
    for rows in blocks(X.shape[0], result[..., 0].size):
        result[..., rows] = special.log_expit(signs[rows] * scores(sites, X[rows]))
    return result


def predictive_labels(sites: Mapping[str, Array], X: Matrix, rng: np.random.Generator) -> Array:
    """A 0/1 label for each draw and row, as (chain, draw, row)."""
    result = _by_row(sites, X, "predictive draws", np.int64)
    for rows in blocks(X.shape[0], result[..., 0].size):
        score = scores(sites, X[rows])
        result[..., rows] = score > rng.logistic(size=score.shape)
    return result


def prior_draws(problem: Problem, count: int, seed: int) -> dict[str, Array]:
    """Draws of the model's latent sites from the prior, as one chain."""
    _, _, *priors, _ = problem.model_arguments()
    one_row = np.zeros((1, problem.X.shape[1]))
    with TRACING, jax.enable_x64(True):
        draws = Predictive(bare_model, num_samples=count)(
            jax.random.key(seed), one_row, None, *priors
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


def _by_row(sites: Mapping[str, Array], X: Matrix, what: str, dtype: Any = float) -> Array:
    chains, draws, _ = sites["coef"].shape
    check_fits(
        f"the {what} of {X.shape[0]} rows under {chains * draws} draws",
        chains * draws * X.shape[0],
        "leave that group out, or keep fewer draws",
    )
    return np.empty((chains, draws, X.shape[0]), dtype)
