"""The pictures of the report, of `export` and of ``--out``. None uses pyplot's global state."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ggdbayes import plots
from ggdbayes._app.report.contents import Contents
from ggdbayes._study.checks.result import Checks
from ggdbayes._study.evaluation.result import Evaluation
from ggdbayes._study.selection.result import Selection

# At this width in inches, the text is legible on a phone, and two pictures fit across a page.
WIDTH, SHEET_WIDTH = 4.8, 7.0
SCREEN_DPI, PRINT_DPI = 150, 300
FEATURES = 12  # The most that one plot names.
MARGIN, LINE = 1.4, 0.3  # Inches for a plot's labels, and for each of its rows.
# Without dates and random identifiers, the same result gives the same file. Journals ask for
# TrueType fonts in a PDF.
METADATA = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
SETTINGS: Any = {"svg.hashsalt": "ggdbayes", "pdf.fonttype": 42}


class Picture(NamedTuple):
    """One plot, not yet drawn. `name` is the stem of its files, and `draw` takes ``ax``."""

    name: str
    caption: str
    height: float
    draw: Callable[..., object]


def figure(pictures: Sequence[Picture], width: float = WIDTH) -> Figure:
    """The pictures, one above another."""
    heights = [picture.height for picture in pictures]
    sheet = Figure(figsize=(width, sum(heights)), layout="constrained")
    axes = sheet.subplots(len(pictures), height_ratios=heights, squeeze=False)
    for picture, ax in zip(pictures, axes.flat, strict=True):
        picture.draw(ax=ax)
    return sheet


def save(sheet: Figure, target: Path | IO[bytes], kind: str = "png", dpi: int = SCREEN_DPI) -> None:
    """Write a figure in one of the formats of `METADATA`."""
    with matplotlib.rc_context(SETTINGS):
        sheet.savefig(target, format=kind, dpi=dpi, metadata=METADATA[kind])


def save_sheet(pictures: Sequence[Picture], path: Path) -> None:
    """Write one PNG file that holds all the pictures."""
    save(figure(pictures, SHEET_WIDTH), path)


def by_section(result: Contents) -> dict[str, list[Picture]]:
    """The pictures of the stages that ran, under the keys of the summary's sections."""
    found = {
        "selection": [] if result.selection is None else selection(result.selection),
        "evaluation": [] if result.evaluation is None else evaluation(result.evaluation),
        "certificates": [],
        "checks": [] if result.checks is None else checks(result.checks),
    }
    if result.certificates is not None:
        caption = "What each bound is made of. A bar past the dashed line promises nothing useful."
        draw = partial(plots.certificates, result.certificates)
        found["certificates"].append(Picture("certificates", caption, 3.4, draw))
    count = min(FEATURES, int(np.count_nonzero(result.map.coef)))
    if result.posterior is not None and count:
        caption = "The MAP fit's weights against the paper's posterior at the same q and lam."
        draw = partial(plots.weights, result.map, result.posterior, top=count)
        height = MARGIN + LINE * (count + 2)
        found["checks"].append(Picture("paper-weights", caption, height, draw))
    return found


def selection(result: Selection) -> list[Picture]:
    """The probabilities, the signature's path, and the posterior of q."""
    height = MARGIN + LINE * int(np.clip(len(result.findings.mean_signs), 4, FEATURES))
    return [
        Picture(
            "features",
            "The probability that each of the likeliest features matters.",
            height,
            partial(plots.selection, result, top=FEATURES),
        ),
        Picture(
            "signature",
            "What each feature of a small model buys on these rows. This is no estimate of its "
            "error on new ones.",
            height,
            partial(plots.signature, result),
        ),
        Picture(
            "sparsity",
            "How sparse the signal is: the posterior of the exponent q, against its prior.",
            2.6,
            partial(plots.sparsity_posterior, result),
        ),
    ]


def evaluation(result: Evaluation) -> list[Picture]:
    """The ROC curve, and the calibration if the model gives probabilities."""
    caption = "The ROC curve on rows that each fold's model had not seen, averaged over the folds."
    pictures = [Picture("roc", caption, WIDTH, partial(plots.roc, result))]
    if not result.calibration.empty:
        caption = (
            "Calibration on those rows, in bins of about equal size. Points near the diagonal mean "
            "that the probabilities can be taken at face value. Each tick at the foot is a row."
        )
        pictures.append(Picture("calibration", caption, WIDTH, partial(plots.calibration, result)))
    return pictures


def checks(result: Checks) -> list[Picture]:
    """Eqs. (3) and (4) against sampled and exact values."""
    draw = partial(plots.checks, result)
    pictures = [
        Picture("checks-error", "Eq. (3), the shortcut to the error.", 3.6, draw),
        Picture("checks-kl", "Eq. (4), the shortcut to the KL.", 3.6, partial(draw, term="KL")),
    ]
    if not result.widths.empty:
        caption = "Eq. (3) as the noise on the weights narrows. Below the line it is optimistic."
        pictures.append(Picture("checks-widths", caption, 3.6, partial(draw, by_width=True)))
    caption = "Eq. (3) row by row. Below the line it is optimistic."
    return [*pictures, Picture("checks-rows", caption, 3.6, partial(plots.row_errors, result))]
