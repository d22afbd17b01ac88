"""One self-contained page: verdicts, plots, diagnostics, and how to reproduce them."""

import base64
import html
import io
import platform
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ggdbayes import __version__, plots
from ggdbayes._certificates.certificate import EACH_ALONE
from ggdbayes._jobs.analysis_result import Analysis
from ggdbayes._show.results import table_html, text_html

PACKAGES = ("numpyro", "jax", "arviz", "numpy", "scipy", "scikit-learn", "pandas")
DPI = 130
WORST_MIXING = 8  # Parameters listed under the sampler's verdict.
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white;
       max-width: 52rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
p { margin: .5rem 0 }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: .8rem 0;
        font-size: .9rem; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e2e2e2 }
th:first-child, td:first-child { text-align: left }
figure { margin: 1.2rem 0 } img { max-width: 100% }
figcaption { font-size: .9rem; color: #555 }
summary { cursor: pointer; font-weight: 600; margin: .4rem 0 }
pre { background: #f4f4f4; padding: .7rem; white-space: pre-wrap }
.verdict { border-left: 5px solid #0072B2; background: #f1f7fb; padding: .3rem .9rem;
  margin: .6rem 0 }
.verdict.bad { border-color: #D55E00; background: #fdf3ec }
"""


def _checks_figure(result: Analysis) -> Figure:
    figure = Figure(figsize=(8, 8), layout="constrained")
    error, kl, rows = figure.subplots(3, height_ratios=(3, 2, 5))
    plots.checks(result.checks, term="error", ax=error)
    plots.checks(result.checks, term="KL", ax=kl)
    plots.row_errors(result.checks, ax=rows)
    return figure


def save_checks_figure(result: Analysis, path: Path) -> None:
    """Eqs. (3) and (4) against sampled and exact values, as a picture."""
    _checks_figure(result).savefig(path, dpi=DPI)


def _drawn(plot: Callable[..., Any], *results: Any, height: float) -> Figure:
    figure = Figure(figsize=(8, height), layout="constrained")
    plot(*results, ax=figure.subplots())
    return figure


def _embedded(figure: Figure, caption: str) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=DPI, metadata={"Software": None})
    source = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    text = html.escape(caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def _verdicts(result: Analysis) -> str:
    # Always the same method, since leading with the least bound would be a choice made by it.
    occam, health, checks = (
        result.certificates["occam"],
        result.posterior.diagnostics,
        result.checks,
    )
    verdicts = (
        (f"{occam.statement} {occam.against_guessing}", occam.beats_majority),
        (health.verdict, health.ok),
        (checks.verdict, not checks.optimistic),
    )
    return "".join(
        f'<div class="verdict{"" if good else " bad"}">{text_html(text)}</div>'
        for text, good in verdicts
    )


def _findings(result: Analysis) -> str:
    weights, checks, bounds = result.sections()
    features = min(12, len(result.map.coef))
    figures = (
        _embedded(
            _drawn(plots.certificates, result.certificates, height=3.4),
            "What each bound is made of. A bar past the dashed line promises nothing useful.",
        ),
        _embedded(
            _drawn(plots.weights, result.map, result.posterior, height=1.4 + 0.28 * features),
            "The best single fit against the range of weights that the data allow.",
        ),
        _embedded(
            _checks_figure(result),
            "The paper's shortcuts against sampled and exact values: overall, then row by row.",
        ),
    )
    return "".join(
        f"<h2>{title}</h2>{text_html(text)}{table_html(table)}{text_html(below)}{figure}"
        for (title, text, table, below), figure in zip(
            (bounds, weights, checks), figures, strict=True
        )
    )


def _details(result: Analysis) -> str:
    health = result.posterior.diagnostics
    worst = health.table.sort_values("ess_bulk", na_position="first").head(WORST_MIXING)
    certificates = "".join(
        f"<details{' open' if name == 'occam' else ''}><summary>{name}</summary>"
        f"{c._repr_html_()}</details>"
        for name, c in result.certificates.items()
    )
    return (
        f"<h2>Diagnostics</h2>{text_html(result.posterior.headline)}"
        f"<p>The parameters that mixed worst:</p>{table_html(worst.reset_index())}"
        "<p>The rows, counted from 0, where eq. (3) is furthest off:</p>"
        f"{table_html(result.checks.worst_rows.rename(columns=lambda c: c.replace('_', ' ')))}"
        f"<h2>The certificates in full</h2>{text_html(EACH_ALONE)}{certificates}"
    )


def _provenance(result: Analysis, command: str, notes: str) -> str:
    versions = {"ggdbayes": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in PACKAGES}
    fingerprint = result.certificates["occam"].data_hash
    return (
        f"<h2>To reproduce this</h2><pre>{html.escape(command)}</pre>{text_html(notes)}"
        f"<p>Seed {result.seed}. SHA-256 of the data as read: <code>{fingerprint}</code></p>"
        + table_html(pd.DataFrame([versions]))
    )


def write_report(result: Analysis, path: Path, *, command: str, notes: str) -> None:
    """Write the page. It has no script, and loads nothing from anywhere."""
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>ggdbayes analysis</title><style>{STYLE}</style></head><body>"
        f"<h1>ggdbayes analysis</h1>{text_html(result.headline)}"
        f"<h2>Verdicts</h2>{_verdicts(result)}{_findings(result)}{_details(result)}"
        f"{_provenance(result, command, notes)}</body></html>\n"
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
