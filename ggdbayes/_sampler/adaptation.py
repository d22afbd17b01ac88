"""Warm-up for Hamiltonian moves, pooled over the chains: one step size and one metric for all."""

import math

import jax
import numpy as np
from numpyro.infer.hmc_util import dual_averaging

from ggdbayes._base.arrays import Array

# Shares of warm-up after which the metric is learnt afresh. Early windows are short, because
# gradients show a badly scaled coordinate at once. The last quarter tunes the step size alone.
WINDOW_ENDS = (0.03, 0.06, 0.11, 0.2, 0.38, 0.75)
EARLY_SHARE = 0.11  # Until here the metric is rough, and long paths would be wasted.
LEAST_STEP = 1e-12  # A floor for a model on which every move fails.
LEAST_WINDOW = 8  # Fewer draws than this, over all chains, leave the metric as it is.
LEAST_RIDGE = 1e-4  # Keeps the covariances invertible where a window barely moved.
# Dual averaging (Hoffman and Gelman 2014). Their γ is 0.05; a mean over chains is less noisy,
# but a larger γ keeps the iterates near their average, so that the target is met.
_start_averaging, _update_averaging = dual_averaging(gamma=0.1)


class StepSize:
    """Dual averaging of the log step size toward a mean acceptance probability."""

    def __init__(self, start: float, target: float, most: float = math.inf) -> None:
        self.average, self._target, self._most = start, target, most
        self.restart()

    def restart(self) -> None:
        """Begin again from the average so far, after the metric has changed."""
        self.current = self.average
        # On Python floats an update is plain arithmetic, with nothing for JAX to compile.
        self._state = jax.tree.map(float, _start_averaging(math.log(self.average)))

    def update(self, acceptance: float) -> None:
        """Move `current` and `average`, given the mean acceptance probability of the last move."""
        self._state = _update_averaging(self._target - acceptance, self._state)
        self.current, self.average = (
            min(max(math.exp(log_step), LEAST_STEP), self._most) for log_step in self._state[:2]
        )


def window_ends(warmup: int) -> set[int]:
    """The iterations after which to call `learn_root`."""
    return {round(share * warmup) for share in WINDOW_ENDS}


def learn_root(positions: Array, gradients: Array, dense: bool) -> Array:
    """A square root of the inverse mass matrix: a matrix, or a vector for a diagonal one.

    With C and G the covariances of draws and of gradients, the inverse mass matrix M solves
    M·G·M = C. That minimises the Fisher divergence from a normal, as the sampler nutpie does,
    and is exact for a normal target from far fewer draws than C alone needs.
    """
    position_sd, gradient_sd = positions.std(axis=0), gradients.std(axis=0)
    moved = (position_sd > 0) & (gradient_sd > 0)
    scale = np.sqrt(np.where(moved, position_sd, 1) / np.where(moved, gradient_sd, 1))
    if not dense:
        return scale
    count, size = positions.shape
    ridge = max((size / count) ** 2, LEAST_RIDGE) * np.eye(size)
    draws = np.cov(positions / scale, rowvar=False) + ridge
    half, inverse_half = _powers(np.cov(gradients * scale, rowvar=False) + ridge, 0.5, -0.5)
    return scale[:, None] * (inverse_half @ _powers(half @ draws @ half, 0.25)[0])


def _powers(matrix: Array, *exponents: float) -> list[Array]:
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, values[-1] * np.finfo(float).eps)
    return [(vectors * values**exponent) @ vectors.T for exponent in exponents]
