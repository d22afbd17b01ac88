"""Tables, figures and the methods text of an analysis, as files for a paper."""

import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from ggdbayes._app.report import figures, methods, tables
from ggdbayes._app.report.contents import Contents
from ggdbayes._base.arguments import check_choice
from ggdbayes._base.errors import InputError, warn
from ggdbayes._base.latex import latex_table
from ggdbayes._base.spreadsheets import write_csv
from ggdbayes._base.text import plain

TABLE_FORMATS = ("csv", "tex")
# Every table and figure that some analysis has, so that those of an earlier one can be named.
TABLES = (
    *("odds-ratios", "evaluation", "confusion", "certificates", "class-bounds", "checks"),
    "paper-weights",
)
FIGURES = (
    *("features", "signature", "sparsity", "roc", "calibration", "certificates", "paper-weights"),
    *("checks-error", "checks-kl", "checks-widths", "checks-rows"),
)
EVERY_FILE = (
    "methods.tex",
    *(f"{name}.{kind}" for name in TABLES for kind in TABLE_FORMATS),
    *(f"{name}.{kind}" for name in FIGURES for kind in figures.METADATA),
)


def export(
    result: Contents, folder: str | os.PathLike[str], table_formats: Any, figure_formats: Any
) -> list[Path]:
    """Write everything to a scratch folder, and move it into place only once all is written."""
    table_kinds = _formats("tables", table_formats, TABLE_FORMATS)
    figure_kinds = _formats("figures", figure_formats, figures.METADATA)
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"export needs a folder, but {str(folder)!r} is a file; name another")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".ggdbayes-", dir=folder) as scratch:
        _write(result, Path(scratch), table_kinds, figure_kinds)
        written = sorted(Path(scratch).iterdir())
        if blocked := [file.name for file in written if (folder / file.name).is_dir()]:
            raise InputError(f"{str(folder / blocked[0])!r} is a folder; move it, or name another")
        paths = [file.replace(folder / file.name) for file in written]
    if stale := [n for n in EVERY_FILE if (folder / n).exists() and folder / n not in paths]:
        warn(
            f"these files in {str(folder)!r} are not from this export: {', '.join(stale)}; remove "
            "them, or export to a new folder"
        )
    return paths


def write_text(text: str, path: Path) -> None:
    """Lines of text in UTF-8, with control characters spelt out."""
    path.write_text(plain(text), encoding="utf-8")


def _formats(name: str, given: Any, known: Collection[str]) -> list[str]:
    listed = given if np.iterable(given) and not isinstance(given, str) else [given]
    return [check_choice(f"each of {name}", kind, known) for kind in listed]


def _write(result: Contents, folder: Path, table_kinds: list[str], figure_kinds: list[str]) -> None:
    captions = []
    for table in tables.every_table(result) if table_kinds else ():
        captions.append(f"Table {table.name}: {table.caption}")
        if "csv" in table_kinds:
            write_csv(table.values, folder / f"{table.name}.csv")
        if "tex" in table_kinds:
            text = latex_table(table.shown, table.caption, table.name, table.words)
            write_text(text, folder / f"{table.name}.tex")
    for pictures in figures.by_section(result).values() if figure_kinds else ():
        for picture in pictures:
            captions.append(f"Figure {picture.name}: {picture.caption}")
            sheet = figures.figure([picture])
            for kind in figure_kinds:
                figures.save(sheet, folder / f"{picture.name}.{kind}", kind, figures.PRINT_DPI)
    write_text("".join(f"{caption}\n" for caption in captions), folder / "captions.txt")
    write_text(methods.as_text(result), folder / "methods.txt")
    if "tex" in table_kinds:
        write_text(methods.as_latex(result), folder / "methods.tex")
