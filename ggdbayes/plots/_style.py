"""What all plots share. Series differ in line or marker as well as colour, for greyscale."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from matplotlib.axes import Axes

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.text import LONGEST_NAME, distinct, printable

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
LONGEST_LINE = 24  # A row's name that is longer takes two lines.
LONGEST_CLASS = 20  # A class is named inside a longer label.


def line_style(index: int) -> dict[str, Any]:
    """The colour and dashes of a series."""
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def axes(ax: Axes | None, xlabel: str, ylabel: str, *, height: float = 4.0) -> Axes:
    """`ax` or new axes, labelled."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(7, height), layout="constrained")[1]
    ax.set_xlabel(xlabel, wrap=True)
    ax.set_ylabel(ylabel, wrap=True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def labels(
    names: Iterable[object], among: Iterable[str] = (), most: int = LONGEST_NAME
) -> list[str]:
    """Users' names, short but distinct, also from those in `among`. Draw them without mathtext."""
    return [printable(name) for name in distinct([str(name) for name in names], among, most)]


def class_names(classes: Array) -> list[str]:
    """The two labels, quoted for an axis and kept from being read as mathematics."""
    names = labels(map(repr, classes.tolist()), most=LONGEST_CLASS)
    return [name.replace("$", r"\$") for name in names]


def favouring(text: str, classes: Array) -> str:
    """The label of an axis of weights, with the class that a positive one favours."""
    return f"{text} (positive favours {class_names(classes)[1]})"


def name_rows(
    ax: Axes, names: Iterable[object], among: Iterable[str] = (), marks: Sequence[str] = ()
) -> None:
    """Name the rows 0, 1, … from the top down. `marks` follow the names, and are never cut."""
    texts = labels(names, among)
    marked = [_folded(text + mark) for text, mark in zip_longest(texts, marks, fillvalue="")]
    size = "small" if any("\n" in text for text in marked) else None
    ax.set_yticks(range(len(marked)), marked, parse_math=False, fontsize=size, linespacing=1)
    ax.set_ylim(len(marked) - 0.5, -0.5)


def _folded(text: str) -> str:
    """A long label on two lines, broken at a space near its middle if it has one."""
    if len(text) <= LONGEST_LINE or "\n" in text:
        return text
    middle = len(text) // 2
    spaces = [i for i, c in enumerate(text) if c == " " and abs(i - middle) <= middle // 3]
    at = min(spaces, key=lambda i: abs(i - middle), default=middle)
    return f"{text[:at]}\n{text[at:].removeprefix(' ')}"


def legend(ax: Axes, *args: Any, above: bool = False, **options: Any) -> None:
    """A legend whose entries are plain text."""
    if above:
        options = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2} | options
    for text in ax.legend(*args, frameon=False, fontsize="small", **options).get_texts():
        text.set_parse_math(False)


def expect(name: str, value: object, kind: type) -> None:
    """Refuse an argument that is not the result which a plot draws."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
