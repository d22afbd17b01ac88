"""Plots of a model's performance on rows that it never saw."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from ggdbayes._base.errors import InputError
from ggdbayes.plots import _style as style

if TYPE_CHECKING:
    from ggdbayes._study.evaluation.result import Evaluation

LIMITS = (-0.02, 1.02)
LEAST_BENEFIT = 0.01  # The axis reaches this even if nothing gains.


def _axes(result: "Evaluation", ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """The labels may name the classes, as {negative} and {positive}."""
    order = (result.classes == result.positive).argsort()
    negative, positive = style.class_names(result.classes[order])
    labels = (text.format(negative=negative, positive=positive) for text in (xlabel, ylabel))
    return style.axes(ax, *labels, height=5)


def _square(ax: Axes, diagonal: str) -> Axes:
    ax.plot([0, 1], [0, 1], ":", color=style.GREY, label=diagonal)
    ax.set(xlim=LIMITS, ylim=LIMITS, aspect="equal")
    return ax


def _check(result: "Evaluation", *, probabilities: bool) -> None:
    from ggdbayes._study.evaluation.result import Evaluation

    style.expect("result", result, Evaluation)
    if probabilities and result.calibration.empty:
        raise InputError(
            f"{result.model} gives no probabilities to plot; evaluate a model with predict_proba"
        )


def _described(result: "Evaluation", measure: str, name: str) -> str:
    value, lower, upper = result.table.loc[measure]
    return f"{name} {value:.2f} ({lower:.2f} to {upper:.2f})" if value == value else "held out"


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
    >>> gb.plots.roc(gb.evaluate(X, y, model="map", cv=2)).get_ylabel()
    'sensitivity (found in class True)'
    """
    _check(result, probabilities=False)
    xlabel = "1 − specificity (missed in class {negative})"
    ylabel = "sensitivity (found in class {positive})"
    ax = _square(_axes(result, ax, xlabel, ylabel), "chance")
    curve, label = result.roc, _described(result, "auc", "AUC")
    ax.plot(curve["false_positive_rate"], curve["sensitivity"], color=style.BLUE, label=label)
    x, right, left = 1 - result.table.loc["specificity"]
    y, low, high = result.table.loc["sensitivity"]
    ax.hlines(y, left, right, color=style.VERMILION, linewidth=1)
    ax.vlines(x, low, high, color=style.VERMILION, linewidth=1)
    label = f"its predictions, with {100 * result.level:g}% intervals"
    ax.plot(x, y, "o", color=style.VERMILION, label=label)
    style.legend(ax, loc="lower right")
    return ax


def calibration(result: "Evaluation", *, ax: Axes | None = None) -> Axes:
    """The share of positive rows against their held-out probability, with intervals.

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
    >>> gb.plots.calibration(gb.evaluate(X, y, model="map", cv=2)).get_xlabel()
    'predicted probability of class True'
    """
    xlabel, ylabel = (
        "predicted probability of class {positive}",
        "share that were in class {positive}",
    )
    _check(result, probabilities=True)
    ax = _square(_axes(result, ax, xlabel, ylabel), "perfect calibration")
    bins = result.calibration
    label = _described(result, "calibration_slope", "slope")
    ax.vlines(bins["predicted"], bins["lower"], bins["upper"], color=style.BLUE, linewidth=1)
    ax.plot(bins["predicted"], bins["observed"], "o-", color=style.BLUE, label=label)
    ax.plot(result.probabilities, [0] * result.n_rows, "|", color="black", alpha=0.3)
    style.legend(ax, loc="upper left")
    return ax


def net_benefit(result: "Evaluation", *, ax: Axes | None = None) -> Axes:
    """The decision curve: what acting on the model gains, beside treating everyone or no one.

    A row is treated if its probability reaches the threshold t. The net benefit is the share of
    true positives minus t/(1 − t) times the share of false ones, at these rows' mix of classes.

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
    >>> gb.plots.net_benefit(gb.evaluate(X, y, model="map", cv=2)).get_ylabel()
    'net benefit'
    """
    _check(result, probabilities=True)
    ax = _axes(result, ax, "threshold on the probability of class {positive}", "net benefit")
    curve = result.net_benefit.set_index("threshold")
    ax.plot(curve["model"], color=style.BLUE, label="the model")
    ax.plot(curve["treat_all"], "--", color=style.VERMILION, label="treat all")
    ax.plot(curve["treat_none"], ":", color=style.GREY, label="treat none")
    top = max(curve.to_numpy().max(), LEAST_BENEFIT)
    ax.set(xlim=(0, 1), ylim=(-top / 5, 1.1 * top))  # Treating all falls without limit.
    style.legend(ax, loc="upper right")
    return ax
