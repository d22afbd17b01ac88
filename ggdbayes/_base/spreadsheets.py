"""Tables as CSV, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ggdbayes._base.text import plain

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"[+-]\d*\.?\d+([eE][+-]?\d+)?")


def csv_text(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return "" if value is None or value != value else value
        is_formula = _FORMULA.match(value) and not _NUMBER.fullmatch(value)
        return plain(f"'{value}" if is_formula else value)

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in (header, *rows))
    return text.getvalue()


def write_csv(frame: "pd.DataFrame", path: Path) -> None:
    """A frame's columns, without its index."""
    text = csv_text(list(frame.columns), frame.itertuples(index=False, name=None))
    path.write_text(text, encoding="utf-8")
