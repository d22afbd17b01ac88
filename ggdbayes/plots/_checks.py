"""Plots of the paper's shortcuts against sampled and exact values."""

import numpy as np
from matplotlib.axes import Axes

from ggdbayes._data.inputs import check_choice
from ggdbayes._jobs.analysis_result import RANDOM_WEIGHTS
from ggdbayes._jobs.checks.result import FAILED, Checks
from ggdbayes.plots import _style as style

_TERMS = {
    "error": ("Gibbs training error", "eq. (3)"),
    "KL": ("KL from the prior, nats", "eq. (4)"),
}
LEAST_SHOWN = 1e-6  # The accuracy that the exact error promises.


def checks(result: Checks, *, term: str = "error", ax: Axes | None = None) -> Axes:
    """Eq. (3) for `term` "error", or eq. (4) for "KL", beside the sampled and exact values."""
    style.expect("result", result, Checks)
    xlabel, equation = _TERMS[check_choice("term", term, _TERMS)]
    table = result.table[result.table["term"] == term]
    rows = np.arange(len(table))
    ax = style.axes(ax, xlabel, "random weights", height=1.6 + 0.5 * len(table))
    ax.plot(table["analytic"], rows - 0.2, "v", color=style.VERMILION, label=equation)
    ax.hlines(rows, table["lower"], table["upper"], color=style.BLUE)
    level = f"sampled, {100 * (1 - result.delta):g}% interval"
    ax.plot(table["sampled"], rows, "o", color=style.BLUE, mfc="white", label=level)
    ax.plot(table["exact"], rows + 0.2, "s", color="black", label="exact")
    ax.set_xlim(0, 1.08 * np.nanmax(table[["analytic", "upper", "exact"]].to_numpy(float)) or 1)
    style.name_rows(
        ax,
        (
            RANDOM_WEIGHTS.get(row.Q, row.Q)
            + ("\n(sampler FAILED)" if row.verdict.endswith(FAILED) else "")
            for row in table.itertuples()
        ),
    )
    style.legend(ax, above=True)
    return ax


def row_errors(result: Checks, *, ax: Axes | None = None) -> Axes:
    """Each row's error by eq. (3) against the exact one. Below the line, it is optimistic."""
    style.expect("result", result, Checks)
    ax = style.axes(ax, "a row's exact error", f"its error by eq. (3), cut at {LEAST_SHOWN:g}")
    failed = set(result.table["Q"][result.table["verdict"].str.endswith(FAILED)])
    for (name, rows), marker, colour in zip(
        result.per_row.groupby("Q", sort=False), "o+", (style.BLUE, style.VERMILION), strict=False
    ):
        exact = rows["exact"].fillna(rows["sampled"])
        points = np.maximum([exact, rows["analytic"]], LEAST_SHOWN)
        text = RANDOM_WEIGHTS.get(name, name) + (f" ({style.FAILED})" if name in failed else "")
        ax.loglog(*points, marker, color=colour, mfc="none", ms=4, alpha=0.7, label=text)
    ends = min(ax.get_xlim()[0], 0.1), 1
    ax.plot(ends, ends, color="black", linewidth=0.8, label="equal")
    style.legend(ax)
    return ax
