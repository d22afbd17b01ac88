"""What all plots share. Series differ in line or marker as well as colour, for greyscale."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import plain, shortened
from ggdbayes._data.inputs import Array

# Okabe and Ito's palette, which survives the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#8C8C8C"
_COLOURS = (BLUE, VERMILION, GREEN, "black", PURPLE, ORANGE)
_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (8, 3)), (0, (1, 3)))
FAILED = "sampler FAILED its checks"


def line_style(index: int) -> dict[str, Any]:
    """The colour and dashes of a series."""
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def axes(ax: Axes | None, xlabel: str, ylabel: str, *, height: float = 4.0) -> Axes:
    """`ax` or new axes, labelled."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(7, height), layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(text: Any) -> str:
    """Users' text, short enough for an axis. Draw it with ``parse_math=False``."""
    return plain(shortened(str(text)))


def class_names(classes: Array) -> list[str]:
    """The two labels, quoted for an axis and kept from being read as mathematics."""
    return [label(repr(name)).replace("$", r"\$") for name in classes.tolist()]


def favouring(text: str, classes: Array) -> str:
    """The label of an axis of weights, with the class that a positive one favours."""
    return f"{text} (positive favours {class_names(classes)[1]})"


def name_rows(ax: Axes, names: Iterable[Any]) -> None:
    """Name the rows 0, 1, … from the top down."""
    labels = [label(name) for name in names]
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def legend(ax: Axes, *args: Any, above: bool = False, **options: Any) -> None:
    """A legend whose entries are plain text."""
    if above:
        options = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3} | options
    for text in ax.legend(*args, frameon=False, fontsize="small", **options).get_texts():
        text.set_parse_math(False)


def expect(name: str, value: Any, kind: type) -> None:
    """Refuse an argument that is not the result which a plot draws."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
