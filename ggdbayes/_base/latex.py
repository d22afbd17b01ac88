"""Text and tables as LaTeX, in which users' text stays text."""

import re
import unicodedata
from collections.abc import Collection
from typing import TYPE_CHECKING

from ggdbayes._base.text import printable

if TYPE_CHECKING:
    import pandas as pd

LONGEST_CELL = 28  # A column with a longer cell is wrapped, so that the table fits a page.
WRAPPED_SHARE = 0.36  # Of the line's width, for all such columns together.
_ESCAPES = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    # After the \\ that ends a row, a bare [ or * would be read as its argument.
    **{c: f"{{{c}}}" for c in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "−": "$-$",
    "·": r"$\cdot$",
    "∝": r"$\propto$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
_SMALL_GREEK, _CAPITAL_GREEK = "αβγδεζηθικλμνξπρστυφχψω", "ΓΔΘΛΞΠΣΥΦΨΩ"  # TeX has these.


def _character(c: str) -> str:
    if c in _SMALL_GREEK or c in _CAPITAL_GREEK:
        name = unicodedata.name(c).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name if c in _SMALL_GREEK else name.title()}$"
    return _ESCAPES.get(c, c)


def latex_text(text: str) -> str:
    """One line of text. Scripts other than Latin and Greek need XeLaTeX or LuaLaTeX."""
    escaped = re.sub("-(?=-)", "-{}", "".join(map(_character, printable(text))))
    return re.sub(r"(?<=\w)\\textquotesingle\{\}(?=\w)", "'", escaped)  # An apostrophe.


def latex_table(frame: "pd.DataFrame", caption: str, label: str, words: Collection[str]) -> str:
    """A float for the booktabs package, from a table of strings. `words` are set flush left."""
    long = [c for c in words if any(len(cell) > LONGEST_CELL for cell in frame[c])]
    share = WRAPPED_SHARE / max(len(long), 1)
    kinds = dict.fromkeys(words, "l") | dict.fromkeys(long, f"p{{{share:.2f}\\linewidth}}")
    header, *rows = (
        " & ".join(latex_text(str(cell)) for cell in row) + r" \\"
        for row in (frame.columns, *frame.itertuples(index=False, name=None))
    )
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}[htbp]",
        r"\centering\footnotesize",
        f"\\caption{{{latex_text(caption)}}}",
        f"\\label{{tab:{label}}}\\smallskip",
        f"\\begin{{tabular}}{{{''.join(kinds.get(c, 'r') for c in frame.columns)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
