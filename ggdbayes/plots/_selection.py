"""Plots of a selection: its probabilities, the posterior of q, and the signature's path."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from ggdbayes._data.inputs import check_count
from ggdbayes.plots import _style as style

if TYPE_CHECKING:
    from ggdbayes._selection.result import Selection

MOST_MEMBERS = 4  # Of a set, drawn beneath its own bar.
Q_BINS, Q_TICKS = 30, (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2)
LEAST_STEPS, STEPS_BEYOND = 8, 3  # The path is drawn this far, and this far past the signature.


def selection(result: "Selection", *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The probability that each leading feature matters, with the sets and the threshold.

    It draws `top` bars: the listed features, then each set above its likeliest members, then the
    likeliest of the rest. Colour and hatching tell which class a high value favours.
    """
    _expect(result)
    table, top = result.table, check_count("top", top)
    bars = _bars(table[table["probability"] >= result.threshold])
    for number, one in result.set_table.iterrows():
        bars.append((f"set {number}, of {len(one['features'])}", one["probability"], None))
        bars += _bars(table[table["set"].isin([number])][:MOST_MEMBERS], f" (set {number})")
    bars += _bars(table[(table["probability"] < result.threshold) & table["set"].isna()][:top])
    names, lengths, favours = zip(*bars[:top], strict=True)
    xlabel = _flagged("probability that it matters", result)
    ax = style.axes(ax, xlabel, "feature", height=1.6 + 0.26 * len(names))
    negative, positive = result.classes.tolist()
    for kind, label, colour, hatch in (
        (positive, f"favours {style.label(positive)}", style.BLUE, ""),
        (negative, f"favours {style.label(negative)}", style.ORANGE, "///"),
        (None, "a set together", style.GREY, ".."),
    ):
        if rows := [row for row, favoured in enumerate(favours) if favoured == kind]:
            widths = [lengths[row] for row in rows]
            ax.barh(rows, widths, color=colour, hatch=hatch, edgecolor="white", label=label)
    ax.axvline(result.threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    ax.set_xlim(0, 1)
    style.name_rows(ax, names)
    style.legend(ax, above=True, ncols=2)
    return ax


def sparsity_posterior(result: "Selection", *, ax: Axes | None = None) -> Axes:
    """The posterior of q against its prior. A small q means that few features carry the signal."""
    _expect(result)
    prior: Any = result.posterior.prior.q
    low, high, draws = float(prior.low), float(prior.high), np.ravel(result.posterior.q)
    xlabel = _flagged("q (sparse to the left, spread out to the right)", result)
    ax = style.axes(ax, xlabel, "density of ln q")
    edges = np.geomspace(low, high, Q_BINS + 1)
    density = np.histogram(np.log(np.clip(draws, low, high)), np.log(edges), density=True)[0]
    ax.stairs(density, edges, fill=True, color=style.BLUE, label="posterior")
    ax.hlines(1 / np.log(high / low), low, high, color="black", linestyle="--", label="prior")
    ax.set_xscale("log")
    ax.set_xticks(Q_TICKS, [f"{tick:g}" for tick in Q_TICKS])
    ax.xaxis.set_minor_locator(NullLocator())
    style.legend(ax, above=True)
    return ax


def signature(result: "Selection", *, size: int | None = None, ax: Axes | None = None) -> Axes:
    """What each feature of ``result.signature(size)`` buys, and what the next few would.

    This is the fit to the posterior on the training rows, and no estimate of the error on new ones.
    """
    _expect(result)
    small = result.signature(size)
    path = small.path[: max(LEAST_STEPS, small.size + STEPS_BEYOND) + 1]
    xlabel = _flagged("share of the posterior's predictions explained, on the fitted rows", result)
    ax = style.axes(ax, xlabel, "feature added", height=1.6 + 0.26 * len(path))
    shares = path["explained"].to_numpy()
    ax.plot(shares, path.index, "o-", color=style.GREY, mfc="white", label="further features")
    kept = slice(small.size + 1)
    ax.plot(shares[kept], path.index[kept], "o-", color=style.BLUE, label="the signature")
    ax.set_xlim(-0.02, 1.02)
    style.name_rows(ax, ["(none)", *path["feature"][1:]])
    style.legend(ax, above=True)
    return ax


def _expect(result: Any) -> None:
    from ggdbayes._selection.result import Selection

    style.expect("result", result, Selection)


def _flagged(text: str, result: "Selection") -> str:
    return text if result.reliable else f"{text}\n({style.FAILED})"


def _bars(table: Any, suffix: str = "") -> list[tuple[str, float, Any]]:
    """Each feature's label, probability and favoured class."""
    labels = [f"{name}{suffix}" for name in table.index]
    return list(zip(labels, table["probability"], table["favours"], strict=True))
