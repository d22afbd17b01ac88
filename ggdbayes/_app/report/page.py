"""One self-contained page: the answers in brief, each in full, and how to reproduce them."""

import base64
import html
import io
import os
import platform
from importlib.metadata import version

from ggdbayes import __version__
from ggdbayes._app.report import figures, methods, summary
from ggdbayes._app.report.contents import Contents
from ggdbayes._base.files import replacing
from ggdbayes._base.results import table_html, text_html
from ggdbayes._base.text import plain
from ggdbayes._sampler import diagnostics, reported, runs
from ggdbayes._study.certificates.certificate import EACH_ALONE

TITLE = "ggdbayes analysis"
PACKAGES = ("numpyro", "jax", "arviz", "numpy", "scipy", "scikit-learn", "pandas")
WORST_MIXING = 8  # Parameters listed under the sampler's verdict.
LOOKS = {True: "answer", False: "answer doubtful", None: "answer absent"}
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white;
       max-width: 58rem; margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; line-height: 1.2 }
h2 { font-size: 1.35rem; margin-top: 2.4rem; border-bottom: 1px solid #ccc; break-after: avoid }
h3 { font-size: 1rem; margin: .3rem 0 0 } a { color: #005a8c }
p { margin: .5rem 0 }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: .5rem 0 1.2rem;
        font-size: .9rem; font-variant-numeric: tabular-nums; overflow-wrap: normal;
        width: fit-content; max-width: 100%;
        background: linear-gradient(to left, white 40%, #fff0) right / 3rem 100% no-repeat local,
                    linear-gradient(to left, #0004, #0000) right / .7rem 100% no-repeat }
th, td { padding: .2rem .6rem; text-align: right; border-bottom: 1px solid #e2e2e2 }
th { vertical-align: bottom; border-color: #999 }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
td { vertical-align: top }
td.words:first-child { max-width: 22rem; overflow-wrap: break-word }
.pictures { display: grid; gap: 1.2rem 2rem; margin: 1.2rem 0;
            grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)) }
figure { margin: 0; break-inside: avoid } img { width: 100%; max-width: 32rem }
figcaption, .caption, .references { font-size: .9rem; color: #505050 }
.caption { margin-top: 1rem }
summary { cursor: pointer; font-weight: 600; margin: .4rem 0 }
pre { background: #f4f4f4; padding: .7rem; white-space: pre-wrap }
.answer { border-left: 5px solid #0072B2; background: #f1f7fb; padding: .3rem .9rem;
          margin: .6rem 0; break-inside: avoid }
.doubtful { border-color: #D55E00; background: #fdf3ec }
.absent { border-color: #8c8c8c; background: #f4f4f4 }
@media (max-width: 38rem) {
  body { font-size: 15px; padding: 0 .7rem } table { font-size: .8rem }
  th, td { padding: .2rem .3rem } td.words:first-child { max-width: 9rem }
  table.wide { width: auto; font-size: .85rem } .wide thead, .wide td:empty { display: none }
  .wide tbody { display: block }
  .wide tr { display: flex; flex-wrap: wrap; gap: 0 1rem; padding: .35rem 0;
             border-top: 1px solid #e2e2e2 }
  .wide td { padding: 0; border: 0; text-align: left; overflow-wrap: anywhere }
  .wide td.words:first-child { width: 100%; max-width: none; font-weight: 600 }
  .wide td:not(:first-child)::before { content: attr(data-label) ": "; color: #666 }
}
"""


def write_report(
    result: Contents,
    path: str | os.PathLike[str],
    *,
    title: str = TITLE,
    command: str = "",
    notes: str = "",
) -> None:
    """Write the page, whole or not at all. It has no script, and loads nothing from anywhere.

    `command` is what reproduces the result, and `notes` are the file reader's.
    """
    parts, heading = summary.sections(result), html.escape(plain(title))
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{heading}</title><style>{STYLE}</style></head><body><h1>{heading}</h1>"
        f"{_in_brief(parts, notes)}{_in_full(result, parts)}{_methods(result)}"
        f"{_diagnostics(result)}{_certificates(result)}{_provenance(result, command)}"
        "</body></html>\n"
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def _in_brief(parts: list[summary.Section], notes: str) -> str:
    boxes = []
    for part in parts:
        title, text = html.escape(part.title), text_html(part.answer)
        if part.details:
            title = f'<a href="#{part.key}">{title}</a>'
        if part.key == "data" and notes:
            text += f'<div class="caption">{text_html(notes)}</div>'
        boxes.append(f'<div class="{LOOKS[part.good]}"><h3>{title}</h3>{text}</div>')
    return "".join(boxes)


def _in_full(result: Contents, parts: list[summary.Section]) -> str:
    pictures, pieces = figures.by_section(result), []
    for part in parts:
        if part.details:
            drawn = "".join(map(_embedded, pictures[part.key]))
            pieces += [
                f'<h2 id="{part.key}">{html.escape(part.title)}</h2>',
                f'<div class="{LOOKS[part.good]}">{text_html(part.answer)}</div>',
                summary.details_html(part),
                f'<div class="pictures">{drawn}</div>' if drawn else "",
            ]
    return "".join(pieces)


def _embedded(picture: figures.Picture) -> str:
    file = io.BytesIO()
    figures.save(figures.figure([picture]), file)
    source = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    text = html.escape(picture.caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def _methods(result: Contents) -> str:
    text, references = methods.paragraph(result)
    listed = text_html("\n".join(references))
    return f'<h2 id="methods">Methods</h2>{text_html(text)}<div class="references">{listed}</div>'


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{html.escape(title)}</summary>{body}</details>"


def _mixing(health: diagnostics.Diagnostics, rule: str) -> str:
    worst = health.table.sort_values("ess_bulk", na_position="first").head(WORST_MIXING)
    text = f"{health.verdict}\nTo pass, {rule}. These mixed worst:"
    return text_html(text) + table_html(worst.reset_index())


def _diagnostics(result: Contents) -> str:
    parts = []
    if result.selection is not None:
        rule = (
            f"R-hat must be below {runs.RHAT_LIMIT}, the effective sample size at least "
            f"{runs.LEAST_ESS}, each probability's Monte Carlo error at most "
            f"{reported.MOST_ERROR} and its gap between chains under {reported.MOST_GAP}, and "
            f"at most {runs.DIVERGENT_SHARE:.0%} of the draws may diverge"
        )
        parts.append(
            _folded("The selection's sampler", _mixing(result.selection.diagnostics, rule))
        )
    if result.posterior is not None:
        rule = (
            f"R-hat must be below {diagnostics.RHAT_LIMIT} (up to "
            f"{diagnostics.MOST_ABOVE:.0%} of the parameters may exceed that, by as much as chance "
            f"allows among so many), the effective sample size at least {diagnostics.LEAST_ESS}, "
            "and no draw may diverge"
        )
        parts.append(_folded("The paper's posterior", _mixing(result.posterior.diagnostics, rule)))
    if result.checks is not None:
        worst = result.checks.worst_rows.rename(columns=lambda name: name.replace("_", " "))
        text = result.checks.verdict
        if len(worst):
            text += "\nThe rows, counted from 0, where eq. (3) is furthest off:"
        parts.append(_folded("The shortcuts, case by case", text_html(text) + table_html(worst)))
    return f"<h2>Diagnostics</h2>{''.join(parts)}" if parts else ""


def _certificates(result: Contents) -> str:
    if result.certificates is None:
        return ""
    folded = "".join(_folded(name, c._repr_html_()) for name, c in result.certificates.items())
    return f"<h2>The certificates in full</h2>{text_html(EACH_ALONE)}{folded}"


def _provenance(result: Contents, command: str) -> str:
    versions = {"ggdbayes": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in PACKAGES}
    return (
        "<h2>To reproduce this</h2>"
        + (f"<pre>{html.escape(command)}</pre>" if command else "")
        + f"<p>Seed {result.seed}. SHA-256 of the data as read: "
        + f"<code>{result.context.fingerprint}</code></p>"
        + text_html(", ".join(f"{name} {number}" for name, number in versions.items()) + ".")
    )
