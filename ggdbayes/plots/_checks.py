"""Plots of the paper's shortcuts against sampled and exact values."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from ggdbayes._base.arguments import check_choice
from ggdbayes._base.errors import InputError
from ggdbayes._study.checks.result import FAILED, LEAST_TOLD, RANDOM_WEIGHTS, Checks
from ggdbayes.plots import _style as style

_TERMS = {
    "error": ("Gibbs training error", "eq. (3)"),
    "KL": ("KL from the prior, nats", "eq. (4)"),
}
LOG_TICKS_FROM = 10  # An axis that spans a smaller ratio would have too few logarithmic ticks.
LEAST_SHOWN = 1e-6  # The accuracy that the exact error promises.


def checks(
    result: Checks, *, term: str = "error", by_width: bool = False, ax: Axes | None = None
) -> Axes:
    """One of the paper's shortcuts beside the sampled and exact values.

    Parameters
    ----------
    result : Checks
        From `check_approximations`.
    term : "error" or "KL"
        Eq. (3) is the shortcut to the error, and eq. (4) that to the KL.
    by_width : bool
        Whether to draw the shortcut over the exact value, as each Q goes from useless to sharp.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> result = gb.check_approximations(X, X[:, 0] > 0, q=0.5, lam=1)
    >>> gb.plots.checks(result, term="KL").get_xlabel()
    'KL from the prior, nats'
    """
    style.expect("result", result, Checks)
    xlabel, equation = _TERMS[check_choice("term", term, _TERMS)]
    if by_width:
        return _by_width(result, term, ax)
    table = result.table[result.table["term"] == term]
    rows = np.arange(len(table))
    ax = style.axes(ax, xlabel, "random weights", height=1.6 + 0.5 * len(table))
    ax.plot(table["analytic"], rows - 0.2, "v", color=style.VERMILION, label=equation)
    ax.hlines(rows, table["lower"], table["upper"], color=style.BLUE)
    level = f"sampled, {100 * (1 - result.delta):g}% interval"
    ax.plot(table["sampled"], rows, "o", color=style.BLUE, mfc="white", label=level)
    ax.plot(table["exact"], rows + 0.2, "s", color="black", label="exact")
    values = table[["analytic", "upper", "exact"]].to_numpy(float)
    ax.set_xlim(0, 1.08 * values[np.isfinite(values)].max(initial=0) or 1)
    marks = ["\n(sampler FAILED)" if v.endswith(FAILED) else "" for v in table["verdict"]]
    style.name_rows(ax, (RANDOM_WEIGHTS.get(name, name) for name in table["Q"]), marks=marks)
    style.legend(ax, above=True)
    return ax


def _by_width(result: Checks, term: str, ax: Axes | None) -> Axes:
    if result.widths.empty:
        raise InputError("these checks have no widths; give a GGD whose q is from 0.05 to 2")
    xlabel = "exact Gibbs error as Q narrows,\nfrom useless to sharp (○ Q's own width)"
    ax = style.axes(ax, xlabel, f"{_TERMS[term][1]} over the exact {term}")
    for index, (name, rows) in enumerate(result.widths.groupby("Q", sort=False)):
        errors = rows["exact"][rows["term"] == "error"].to_numpy()
        rows = rows[rows["term"] == term]
        shown = (errors >= LEAST_TOLD) & (rows["analytic"] > 0) & (rows["exact"] > 0)
        ratios, look = (rows["analytic"] / rows["exact"])[shown], style.line_style(index)
        if shown.any():
            ax.plot(errors[shown], ratios, marker=".", label=RANDOM_WEIGHTS[name], **look)
        own = (rows["width"] == 1)[shown]
        ax.plot(errors[shown][own], ratios[own], "o", ms=10, mfc="none", color=look["color"])
    ax.axhline(1, color=style.GREY, linewidth=0.8, label="equal")
    low, high = ax.dataLim.intervaly
    ax.set(xscale="log", yscale="log", ylim=(min(low, 1) / 1.25, max(high, 1) * 1.25))
    for axis in (ax.xaxis, ax.yaxis):
        start, end = sorted(axis.get_view_interval())
        wide = end > LOG_TICKS_FROM * start
        axis.set_major_locator(
            LogLocator(subs=(1, 2, 5)) if wide else MaxNLocator(5, steps=[1, 2, 5, 10])
        )
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    ax.invert_xaxis()
    style.legend(ax)
    return ax


def row_errors(result: Checks, *, ax: Axes | None = None) -> Axes:
    """Each row's error by eq. (3) against the exact one. Below the line, it is optimistic.

    Parameters
    ----------
    result : Checks
        From `check_approximations`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> result = gb.check_approximations(X, X[:, 0] > 0, q=0.5, lam=1)
    >>> len(gb.plots.row_errors(result).lines[0].get_xdata())
    50
    """
    style.expect("result", result, Checks)
    ax = style.axes(ax, "a row's exact error", f"its error by eq. (3), cut at {LEAST_SHOWN:g}")
    failed = set(result.table["Q"][result.table["verdict"].str.endswith(FAILED)])
    for (name, rows), marker, colour in zip(
        result.per_row.groupby("Q", sort=False),
        "o+^",
        (style.BLUE, style.VERMILION, style.GREEN),
        strict=False,
    ):
        exact = rows["exact"].fillna(rows["sampled"])
        points = np.maximum([exact, rows["analytic"]], LEAST_SHOWN)
        text = RANDOM_WEIGHTS.get(name, name) + (f" ({style.FAILED})" if name in failed else "")
        ax.loglog(*points, marker, color=colour, mfc="none", ms=4, alpha=0.7, label=text)
    ends = min(ax.get_xlim()[0], 0.1), 1
    ax.plot(ends, ends, color="black", linewidth=0.8, label="equal")
    style.legend(ax)
    return ax
