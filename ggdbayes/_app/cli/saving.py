"""The files that ``--out`` writes."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import ggdbayes as gb
from ggdbayes._base.spreadsheets import write_csv
from ggdbayes._bounds.methods import METHODS

if TYPE_CHECKING:
    from ggdbayes._app.report.parts import Gallery, Picture

MOST_WEIGHTS = 2_000_000  # Of the draws in posterior.nc, which is 8 MB in single precision.
SELECTION_FILES = (
    *(f"selection.{x}" for x in ("nc", "json", "csv", "png")),
    *("odds-ratios.csv", "effects.csv"),
)
EVALUATION_FILES = (
    *(f"evaluation.{x}" for x in ("json", "csv", "png")),
    *("out-of-fold.csv", "confusion.csv", "baselines.csv", "conformal.json"),
)
ANALYSIS_FILES = (
    *("report.html", "analysis.json", "methods.txt", *SELECTION_FILES, *EVALUATION_FILES),
    *("guarantee.json", "scorecard.csv", "class-bounds.csv"),
    *("weights.csv", "posterior.nc", "checks.csv", "checks.png", "certificates.csv"),
    *(f"certificate-{method}.json" for method in METHODS),
)


def json_text(content: dict[str, Any]) -> str:
    """Strict JSON."""
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def save_selection(result: "gb.Selection", folder: Path, gallery: "Gallery | None" = None) -> None:
    """The model that `predict` opens, and its findings."""
    from ggdbayes._app.report.sections import features

    result.save(folder / "selection.nc")
    (folder / "selection.json").write_text(json_text(result.to_dict()))
    table = result.to_frame().reset_index()
    if result.positive is not None:
        table["positive_favours"] = result.positive
    table["set"] = table["set"].astype("string").fillna("")
    write_csv(table, folder / "selection.csv")
    stem, effects = features.effects_file(result.effects(), result.positive)
    write_csv(effects, folder / f"{stem}.csv")
    _save_sheet(features.pictures(result), folder / "selection.png", gallery)


def save_evaluation(
    result: "gb.Evaluation", folder: Path, gallery: "Gallery | None" = None
) -> None:
    """The estimates, and each row's prediction. Rows and folds count from 1, as in `predict`."""
    from ggdbayes._app.report.sections import prediction

    (folder / "evaluation.json").write_text(json_text(result.to_dict()))
    for table in prediction.tables(result):
        write_csv(table.values, folder / f"{table.name}.csv")
    if result.conformal is not None:
        result.conformal.save(folder / "conformal.json")
    predictions = result.predictions
    if result.positive is not None:
        predictions["probability_of"] = result.positive
    predictions[["row", "fold"]] += 1
    write_csv(predictions, folder / "out-of-fold.csv")
    _save_sheet(prediction.pictures(result), folder / "evaluation.png", gallery)


def save_analysis(result: "gb.Analysis", folder: Path, *, command: str, notes: str) -> None:
    """The report, and the files of each stage that ran."""
    from ggdbayes._app.report import export, page
    from ggdbayes._app.report.parts import Gallery
    from ggdbayes._app.report.sections import features, guarantee, paper

    (folder / "analysis.json").write_text(json_text(result.to_dict()))
    if result.map is not None:
        write_csv(result.to_frame(), folder / "weights.csv")
    export.write_text(result.methods, folder / "methods.txt")
    tables, gallery = [], Gallery()
    if result.selection is None:
        tables.append(features.effects_table(result))
    else:
        save_selection(result.selection, folder, gallery)
    if result.evaluation is not None:
        save_evaluation(result.evaluation, folder, gallery)
    if isinstance(result.guarantee, gb.Certificate):
        result.guarantee.save(folder / "guarantee.json")
        tables += guarantee.tables(result.guarantee)
    if result.posterior is not None:
        save_draws(result.posterior, folder / "posterior.nc")
    if result.checks is not None:
        write_csv(result.checks.table, folder / "checks.csv")
        _save_sheet(paper.pictures(result.checks), folder / "checks.png", gallery)
    if result.certificates is not None:
        tables.append(paper.bounds(result.certificates))
        for name, certificate in result.certificates.items():
            certificate.save(folder / f"certificate-{name}.json")
    for table in tables:
        write_csv(table.values, folder / f"{table.name}.csv")
    page.write_report(result, folder / "report.html", command=command, notes=notes, gallery=gallery)


def _save_sheet(pictures: "list[Picture]", path: Path, gallery: "Gallery | None") -> None:
    from ggdbayes._app.report.parts import Gallery

    (gallery or Gallery()).save_sheet(pictures, path)


def save_draws(posterior: "gb.Posterior", path: Path) -> None:
    """The draws for ArviZ. Too many are thinned, and kept in single precision.

    The rows' log-likelihoods are left out: beside the draws, they would give the rows away.
    """
    from ggdbayes._sampler import arviz_adapter

    data = posterior.to_arviz(log_likelihood=False)
    if (size := data["posterior"]["coef"].size) > MOST_WEIGHTS / 2:
        data = data.isel(draw=slice(None, None, math.ceil(size / MOST_WEIGHTS)))
        coef = data["posterior"]["coef"]
        if np.abs(coef).max() < np.finfo(np.float32).max:  # At a tiny q, weights can be larger.
            data["posterior"]["coef"] = coef.astype(np.float32)
    arviz_adapter.save(data, path)
