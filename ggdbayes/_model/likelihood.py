"""The logistic likelihood on NumPy arrays. A margin is a row's score times its label, ±1."""

import numpy as np
from scipy.special import expit

from ggdbayes._data.inputs import Array


def _odds(margins: Array) -> Array:
    """exp(−|z|), the odds of the less likely label, which cannot overflow."""
    odds = np.abs(margins)
    return np.exp(np.negative(odds, out=odds), out=odds)


def log_loss(margins: Array) -> Array:
    """ln(1 + exp(−z)), several times faster than ``numpy.logaddexp``."""
    losses = _odds(margins)
    np.log1p(losses, out=losses)
    losses -= np.minimum(margins, 0)
    return losses


def log_loss_derivatives(margins: Array) -> tuple[Array, Array]:
    """Minus the first derivative of `log_loss`, and the second."""
    odds = _odds(margins)
    likelier = 1 / (1 + odds)
    return np.maximum(odds, margins <= 0) * likelier, odds * likelier * likelier


def class_probabilities(scores: Array) -> Array:
    """Log odds as probabilities along a new last axis, the negative class first.

    Each is computed on its own, so that both are accurate near zero.
    """
    return np.stack([expit(-scores), expit(scores)], axis=-1)
