"""One self-contained page: verdicts, plots, diagnostics, and how to reproduce them."""

import base64
import html
import io
import platform
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from ggdbayes import __version__
from ggdbayes._certificates.certificate import EACH_ALONE
from ggdbayes._posterior.diagnostics import Diagnostics
from ggdbayes._report import figures, summary
from ggdbayes._report.contents import Contents
from ggdbayes._report.summary import beats_guessing
from ggdbayes._show.results import table_html, text_html

PACKAGES = ("numpyro", "jax", "arviz", "numpy", "scipy", "scikit-learn", "pandas")
ORDER = ("selection", "map", "evaluation", "certificates", "checks")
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


def _embedded(figure: Figure, caption: str) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=figures.DPI, metadata={"Software": None})
    source = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    text = html.escape(caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def _verdicts(result: Contents) -> str:
    verdicts = []
    if (selection := result.selection) is not None:
        # It opens with any doubts about the run, and the first line after them is the answer.
        lines = summary.sections(result)["selection"].text.splitlines()
        verdicts.append(("\n".join(lines[: 1 if selection.reliable else 2]), selection.reliable))
    if result.certificates is not None:
        # Always the same method, since leading with the least bound would be a choice made by it.
        occam = result.certificates["occam"]
        verdicts.append((f"{occam.statement} {occam.against_guessing}", beats_guessing(occam)))
    if (evaluation := result.evaluation) is not None:
        verdicts.append((evaluation.headline, evaluation.beats_chance and evaluation.reliable))
    if (posterior := result.posterior) is not None:
        text = f"The paper's posterior: {posterior.diagnostics.verdict}\n{posterior.caveat}"
        verdicts.append((text, posterior.diagnostics.ok and not posterior.caveat))
    if result.checks is not None:
        verdicts.append((result.checks.verdict, not result.checks.optimistic))
    boxes = "".join(
        f'<div class="verdict{"" if good else " bad"}">{text_html(text)}</div>'
        for text, good in verdicts
    )
    return boxes and f"<h2>Verdicts</h2>{boxes}"


def _pictures(result: Contents) -> dict[str, str]:
    """The picture for each section that has one."""
    pictures = {}
    if result.selection is not None:
        pictures["selection"] = _embedded(
            figures.selection(result.selection),
            "The probability that each feature matters, how sparse the signal is, and what each "
            "feature of a small model buys on these rows.",
        )
    if result.posterior is not None:
        pictures["map"] = _embedded(
            figures.weights(result.map, result.posterior),
            "The best single fit against the paper's posterior at the same q and lam.",
        )
    if result.checks is not None:
        pictures["checks"] = _embedded(
            figures.checks(result.checks),
            "The shortcuts against sampled and exact values: overall, by width, and row by row.",
        )
    if result.evaluation is not None:
        pictures["evaluation"] = _embedded(
            figures.evaluation(result.evaluation),
            "Estimates from rows that each fold's model had not seen: ROC curve and calibration.",
        )
    if result.certificates is not None:
        pictures["certificates"] = _embedded(
            figures.certificates(result.certificates),
            "What each bound is made of. A bar past the dashed line promises nothing useful.",
        )
    return pictures


def _findings(result: Contents) -> str:
    sections, pictures, parts = summary.sections(result), _pictures(result), []
    for stage in sorted(sections, key=ORDER.index):
        title, text, table, below = sections[stage]
        parts += [f"<h2>{title}</h2>", text_html(text), table_html(table), text_html(below)]
        parts.append(pictures.get(stage, ""))
    return "".join(parts)


def _worst_mixing(health: Diagnostics) -> str:
    worst = health.table.sort_values("ess_bulk", na_position="first").head(WORST_MIXING)
    return table_html(worst.reset_index())


def _diagnostics(result: Contents) -> str:
    parts = []
    favoured = f"A positive weight favours {result.classes.tolist()[1]!r}."
    if result.selection is not None:
        health = result.selection.diagnostics
        text = f"The selection: {health.verdict}\nThe quantities that mixed worst:"
        parts += [text_html(text), _worst_mixing(health)]
    if result.posterior is not None:
        text = f"{result.posterior.headline}\n{favoured} The parameters that mixed worst:"
        parts += [text_html(text), _worst_mixing(result.posterior.diagnostics)]
    if result.checks is not None:
        worst = result.checks.worst_rows.rename(columns=lambda name: name.replace("_", " "))
        text = "The rows, counted from 0, where eq. (3) is furthest off:"
        parts += [text_html(text), table_html(worst)]
    return f"<h2>Diagnostics</h2>{''.join(parts)}" if parts else ""


def _certificates(result: Contents) -> str:
    if result.certificates is None:
        return ""
    certificates = "".join(
        f"<details{' open' if name == 'occam' else ''}><summary>{name}</summary>"
        f"{c._repr_html_()}</details>"
        for name, c in result.certificates.items()
    )
    return f"<h2>The certificates in full</h2>{text_html(EACH_ALONE)}{certificates}"


def _provenance(result: Contents, command: str, notes: str) -> str:
    versions = {"ggdbayes": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in PACKAGES}
    fingerprint = result.context.fingerprint
    return (
        f"<h2>To reproduce this</h2><pre>{html.escape(command)}</pre>{text_html(notes)}"
        f"<p>Seed {result.seed}. SHA-256 of the data as read: <code>{fingerprint}</code></p>"
        + table_html(pd.DataFrame([versions]))
    )


def write_report(result: Contents, path: Path, *, command: str, notes: str) -> None:
    """Write the page. It has no script, and loads nothing from anywhere."""
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>ggdbayes analysis</title><style>{STYLE}</style></head><body>"
        f"<h1>ggdbayes analysis</h1>{text_html(summary.headline(result))}"
        f"{_verdicts(result)}{_findings(result)}{_diagnostics(result)}{_certificates(result)}"
        f"{_provenance(result, command, notes)}</body></html>\n"
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
