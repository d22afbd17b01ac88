"""The parts from which the summary, the page and the exported files are all put together."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import image
from matplotlib.figure import Figure

# At this width in inches, the text is legible on a phone, and two pictures fit across a page.
WIDTH = 4.8
SCREEN_DPI, PRINT_DPI = 150, 300
NAMED_ROWS = 12  # The most features that one plot names.
# Without dates and random identifiers, the same result gives the same file. Journals ask for
# TrueType fonts in a PDF.
METADATA: Any = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
SETTINGS: Any = {"svg.hashsalt": "ggdbayes", "pdf.fonttype": 42}


class Table(NamedTuple):
    """A table, and all that is needed to read it on its own.

    Attributes
    ----------
    name
        The stem of its files.
    shown, words
        The rounded cells as strings, and the columns among them that hold words and not numbers.
    values
        The same rows without rounding.
    """

    name: str
    caption: str
    shown: pd.DataFrame
    words: tuple[str, ...]
    values: pd.DataFrame


class Picture(NamedTuple):
    """One plot, not yet drawn. `name` is the stem of its files, and `draw` takes ``ax``."""

    name: str
    caption: str
    height: float
    draw: Callable[..., object]


class Folded(NamedTuple):
    """Detail that the page hides until its title is clicked."""

    title: str
    text: str
    frame: pd.DataFrame | None = None


Block: TypeAlias = str | Table | Picture | Folded


class Section(NamedTuple):
    """One question of a study, with all that any form of the report says about it.

    Attributes
    ----------
    answer
        A few sentences in everyday words, which can be quoted without the rest.
    good
        Whether the answer is a finding that can be relied on; None if its stage did not run.
    brief
        What follows the answer in a terminal or a notebook.
    details
        What the page gives instead. The tables and pictures among these are exported.
    methods
        Its sentences in the methods paragraph.
    """

    key: str
    title: str
    answer: str
    good: bool | None
    brief: Sequence[str | Table] = ()
    details: Sequence[Block] = ()
    methods: str = ""


def height_for(rows: int) -> float:
    """The height in inches of a plot with this many named rows, its labels included."""
    return 1.4 + 0.3 * rows


def save_picture(picture: Picture, target: Path | IO[bytes], kind: str, dpi: int) -> None:
    """Draw a picture without pyplot's global state, and write it."""
    figure = Figure(figsize=(WIDTH, picture.height), layout="constrained")
    picture.draw(ax=figure.subplots())
    with matplotlib.rc_context(SETTINGS):
        figure.savefig(target, format=kind, dpi=dpi, metadata=METADATA[kind])


class Gallery:
    """The pictures of one result as PNG. Drawing is slow, so the page and the files share them."""

    def __init__(self) -> None:
        self._drawn: dict[str, bytes] = {}

    def png(self, picture: Picture) -> bytes:
        """A picture at the resolution of a screen."""
        if picture.name not in self._drawn:
            save_picture(picture, file := io.BytesIO(), "png", SCREEN_DPI)
            self._drawn[picture.name] = file.getvalue()
        return self._drawn[picture.name]

    def save_sheet(self, pictures: Sequence[Picture], path: Path) -> None:
        """Write any pictures one above another, as one PNG."""
        if pixels := [image.imread(io.BytesIO(self.png(picture))) for picture in pictures]:
            image.imsave(path, np.vstack(pixels), dpi=SCREEN_DPI, metadata=METADATA["png"])
