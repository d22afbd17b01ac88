"""The pictures of the report and of ``--out``. They are drawn without pyplot's global state."""

from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from ggdbayes import plots

if TYPE_CHECKING:
    from ggdbayes._certificates.certificate import Certificate
    from ggdbayes._checks.result import Checks
    from ggdbayes._evaluation.result import Evaluation
    from ggdbayes._posterior.result import Posterior
    from ggdbayes._selection.result import Selection
    from ggdbayes._solver.results import MapFit

DPI, WIDTH = 130, 8
FEATURES = 12  # The most that one plot names.
MARGIN, LINE = 1.4, 0.28  # Inches for a plot's labels, and for each of its rows.


def _figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def save(figure: Figure, path: Path) -> None:
    """Write a PNG file."""
    figure.savefig(path, dpi=DPI)


def selection(result: "Selection") -> Figure:
    """The probabilities, the posterior of q, and the signature's path."""
    heights = MARGIN + LINE * min(FEATURES, len(result.table)), 2.4, 3.6
    figure = _figure(sum(heights))
    probabilities, sparsity, signature = figure.subplots(3, height_ratios=heights)
    plots.selection(result, top=FEATURES, ax=probabilities)
    plots.sparsity_posterior(result, ax=sparsity)
    plots.signature(result, ax=signature)
    return figure


def weights(fit: "MapFit", posterior: "Posterior") -> Figure:
    """The MAP estimate against the posterior's intervals."""
    figure = _figure(MARGIN + LINE * min(FEATURES, len(fit.coef)))
    plots.weights(fit, posterior, top=FEATURES, ax=figure.subplots())
    return figure


def checks(result: "Checks") -> Figure:
    """Eqs. (3) and (4) against sampled and exact values."""
    figure = _figure(12)
    error, kl, widths, rows = figure.subplots(4, height_ratios=(3, 3, 3, 4))
    plots.checks(result, term="error", ax=error)
    plots.checks(result, term="KL", ax=kl)
    plots.checks(result, by_width=True, ax=widths)
    plots.row_errors(result, ax=rows)
    return figure


def evaluation(result: "Evaluation") -> Figure:
    """The ROC curve, and the calibration."""
    figure = _figure(4.2)
    roc, calibration = figure.subplots(1, 2)
    plots.roc(result, ax=roc)
    plots.calibration(result, ax=calibration)
    return figure


def certificates(results: "dict[str, Certificate]") -> Figure:
    """What each bound is made of."""
    figure = _figure(3.4)
    plots.certificates(results, ax=figure.subplots())
    return figure
