"""The files that ``--out`` writes for an analysis, a selection and an evaluation."""

from pathlib import Path
from typing import TYPE_CHECKING

from ggdbayes._app.cli.output import json_text
from ggdbayes._base.spreadsheets import write_csv
from ggdbayes._study.certificates.methods import NAMES

if TYPE_CHECKING:
    from ggdbayes._app.analysis.result import Analysis
    from ggdbayes._study.evaluation.result import Evaluation
    from ggdbayes._study.selection.result import Selection

SELECTION_FILES = (
    "selection.nc",
    "selection.json",
    "selection.csv",
    "selection.png",
    "odds-ratios.csv",
)
EVALUATION_FILES = (
    "evaluation.json",
    "evaluation.csv",
    "out-of-fold.csv",
    "evaluation.png",
    "confusion.csv",
)
ANALYSIS_FILES = (
    "report.html",
    "analysis.json",
    "weights.csv",
    "methods.txt",
    "certificates.csv",
    "class-bounds.csv",
    "checks.csv",
    "checks.png",
    "posterior.nc",
    *(f"certificate-{method}.json" for method in NAMES),
    *SELECTION_FILES,
    *EVALUATION_FILES,
)


def save_selection(result: "Selection", folder: Path) -> None:
    """The model that `predict` opens, and its findings."""
    from ggdbayes._app.report import figures

    result.save(folder / "selection.nc")
    (folder / "selection.json").write_text(json_text(result.to_dict()))
    positive = result.predictor.classes.tolist()[1]
    table = result.to_frame().reset_index().assign(positive_favours=positive)
    table["set"] = table["set"].astype("string").fillna("")
    write_csv(table, folder / "selection.csv")
    odds = result.odds_ratios().reset_index().assign(odds_of=positive)
    write_csv(odds, folder / "odds-ratios.csv")
    figures.save_sheet(figures.selection(result), folder / "selection.png")


def save_evaluation(result: "Evaluation", folder: Path) -> None:
    """The estimates, and each row's prediction. Rows and folds count from 1, as in `predict`."""
    from ggdbayes._app.report import figures

    (folder / "evaluation.json").write_text(json_text(result.to_dict()))
    write_csv(result.to_frame(), folder / "evaluation.csv")
    predictions = result.predictions.assign(probability_of=result.confusion.index[0])
    predictions[["row", "fold"]] += 1
    write_csv(predictions, folder / "out-of-fold.csv")
    write_csv(result.confusion_rows(), folder / "confusion.csv")
    figures.save_sheet(figures.evaluation(result), folder / "evaluation.png")


def save_analysis(result: "Analysis", folder: Path, *, command: str, notes: str) -> None:
    """The report, and the files of each stage that ran."""
    from ggdbayes._app.report import figures, tables
    from ggdbayes._app.report.export import write_text
    from ggdbayes._app.report.page import write_report

    (folder / "analysis.json").write_text(json_text(result.to_dict()))
    write_csv(result.to_frame(), folder / "weights.csv")
    write_text(result.methods, folder / "methods.txt")
    if result.selection is None:
        write_csv(tables.odds_ratios(result).values, folder / "odds-ratios.csv")
    else:
        save_selection(result.selection, folder)
    if result.posterior is not None:
        result.posterior.to_netcdf(folder / "posterior.nc")
    if result.checks is not None:
        write_csv(result.checks.table, folder / "checks.csv")
        figures.save_sheet(figures.checks(result.checks), folder / "checks.png")
    if result.evaluation is not None:
        save_evaluation(result.evaluation, folder)
    if result.certificates is not None:
        for table in tables.guarantees(result):
            write_csv(table.values, folder / f"{table.name}.csv")
        for name, certificate in result.certificates.items():
            certificate.save(folder / f"certificate-{name}.json")
    write_report(result, folder / "report.html", command=command, notes=notes)
