"""Plots of a model's cross-validated performance."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from ggdbayes._base.errors import InputError
from ggdbayes.plots import _style as style

if TYPE_CHECKING:
    from ggdbayes._study.evaluation.result import Evaluation

LIMITS = (-0.02, 1.02)


def _square(result: "Evaluation", ax: Axes | None, xlabel: str, ylabel: str, diagonal: str) -> Axes:
    """Axes from 0 to 1. The labels may name the classes, as {negative} and {positive}."""
    from ggdbayes._study.evaluation.result import Evaluation

    style.expect("result", result, Evaluation)
    negative, positive = style.class_names(result.classes)
    labels = (text.format(negative=negative, positive=positive) for text in (xlabel, ylabel))
    ax = style.axes(ax, *labels, height=5)
    ax.plot([0, 1], [0, 1], ":", color=style.GREY, label=diagonal)
    ax.set(xlim=LIMITS, ylim=LIMITS, aspect="equal")
    return ax


def _described(result: "Evaluation", measure: str, name: str) -> str:
    value, lower, upper = result.table.loc[measure]
    return f"{name} {value:.2f} ({lower:.2f} to {upper:.2f})" if value == value else "out of fold"


def roc(result: "Evaluation", *, ax: Axes | None = None) -> Axes:
    """The mean of the folds' ROC curves, and the sensitivity and specificity of the predictions.

    Parameters
    ----------
    result : Evaluation
        From `evaluate`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(60, 3))
    >>> y = 2 * X[:, 0] > rng.logistic(size=60)
    >>> gb.plots.roc(gb.evaluate(X, y, q=1, cv=2)).get_ylabel()
    'sensitivity (found in class True)'
    """
    xlabel = "1 − specificity (missed in class {negative})"
    ylabel = "sensitivity (found in class {positive})"
    ax = _square(result, ax, xlabel, ylabel, "chance")
    curve, label = result.roc, _described(result, "auc", "AUC")
    ax.plot(curve["false_positive_rate"], curve["sensitivity"], color=style.BLUE, label=label)
    x, right, left = 1 - result.table.loc["specificity"]
    y, low, high = result.table.loc["sensitivity"]
    ax.hlines(y, left, right, color=style.VERMILION, linewidth=1)
    ax.vlines(x, low, high, color=style.VERMILION, linewidth=1)
    ax.plot(x, y, "o", color=style.VERMILION, label="its predictions, with 95% intervals")
    style.legend(ax, loc="lower right")
    return ax


def calibration(result: "Evaluation", *, ax: Axes | None = None) -> Axes:
    """The share of positive rows against their out-of-fold probability, with 95% intervals.

    Parameters
    ----------
    result : Evaluation
        From `evaluate`, for a model that gives probabilities.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(60, 3))
    >>> y = 2 * X[:, 0] > rng.logistic(size=60)
    >>> gb.plots.calibration(gb.evaluate(X, y, q=1, cv=2)).get_xlabel()
    'predicted probability of class True'
    """
    xlabel, ylabel = (
        "predicted probability of class {positive}",
        "share that were in class {positive}",
    )
    ax = _square(result, ax, xlabel, ylabel, "perfect calibration")
    if (bins := result.calibration).empty:
        raise InputError(
            f"{result.model} gives no probabilities to plot; wrap it in CalibratedClassifierCV"
        )
    label = _described(result, "calibration_slope", "slope")
    ax.vlines(bins["predicted"], bins["lower"], bins["upper"], color=style.BLUE, linewidth=1)
    ax.plot(bins["predicted"], bins["observed"], "o-", color=style.BLUE, label=label)
    ax.plot(result.probabilities, [0] * result.n_rows, "|", color="black", alpha=0.3)
    style.legend(ax, loc="upper left")
    return ax
