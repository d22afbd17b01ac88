"""What each command does. Each returns whether it succeeded."""

import shlex
from argparse import Namespace
from typing import Any

import numpy as np

import ggdbayes as gb
from ggdbayes._base.errors import InputError
from ggdbayes._base.text import preview
from ggdbayes._certificates.certificate import EACH_ALONE, Certificate
from ggdbayes._cli import comparing
from ggdbayes._cli.output import Folder, csv_text, json_text, write_csv
from ggdbayes._cli.streams import note
from ggdbayes._data.inputs import check_count, check_delta, check_number, check_seed
from ggdbayes._data.reading import Reading
from ggdbayes._data.table import conform
from ggdbayes._readers import options
from ggdbayes._readers.api import read_labelled
from ggdbayes._readers.new_rows import read_features
from ggdbayes._readers.results import Dataset
from ggdbayes._show.results import percent_up, wrap

ANALYSIS_FILES = (
    "report.html",
    "analysis.json",
    "weights.csv",
    "checks.csv",
    "checks.png",
    "posterior.nc",
)


def _read(path: str | None, given: dict[str, Any], earlier: Reading) -> Dataset:
    """A labelled file, read with the `given` options and otherwise as an `earlier` one was."""
    if path is not None:
        known = gb.read_data.__kwdefaults__ or {}
        stored = {k: v for k, v in earlier.options.items() if k in known and k != "labels"}
        if earlier.first_index is not None:
            stored["first_index"] = earlier.first_index
        return read_labelled(path, earlier.first_year, **stored | given)
    if unused := [name for name in given if (name, given[name]) != ("target", "diagnosis")]:
        raise InputError(f"--{unused[0].replace('_', '-')} needs a DATA file; name one")
    from sklearn.datasets import load_breast_cancer

    cancer = load_breast_cancer(as_frame=True)
    y, names = cancer.target_names[cancer.target], tuple(cancer.data.columns)
    remark = "No DATA was named, so these are the Wisconsin breast-cancer data from scikit-learn."
    return Dataset(cancer.data, y, names, "diagnosis", ("benign", "malignant"), True, (remark,))


def _begin(args: Namespace, files: tuple[str, ...]) -> tuple[Dataset, Folder | None]:
    """Check what can be checked before any work, then read the data and say what was read."""
    check_seed(args.seed)
    if args.command != "compare":
        check_delta(args.delta)
        if args.lam is not None:
            check_number("lam", args.lam, 0)
    folder = None if args.out is None else Folder(args.out, files)
    data = _read(args.data, options.from_arguments(args), Reading())
    note(data.summary())
    return data, folder


def _shared(args: Namespace) -> dict[str, Any]:
    names = ("delta", "standardize", "fit_intercept", "seed", "progress")
    return {name: getattr(args, name) for name in names}


def _show(args: Namespace, content: dict[str, Any], text: object) -> None:
    print(json_text(content) if args.json else f"{text}\n", end="", flush=True)


def analyze(args: Namespace) -> bool:
    from ggdbayes._jobs.analysis import CERTIFIED, check_analysis_q

    check_analysis_q(args.q)
    check_count("chains", args.chains)
    check_count("draws", args.draws)
    data, folder = _begin(args, (*ANALYSIS_FILES, *(f"certificate-{m}.json" for m in CERTIFIED)))
    settings = {
        name: getattr(args, name) for name in ("q", "lam", "chains", "draws", "kernel", "evidence")
    }
    y, positive = data.own_labels()
    result = gb.analyze(data.X, y, positive=positive, **settings, **_shared(args))
    _show(args, result.to_dict(), result)
    if folder:
        from ggdbayes._report.page import save_checks_figure, write_report

        with folder.staging() as stage:
            (stage / "analysis.json").write_text(json_text(result.to_dict()))
            write_csv(result.to_frame(), stage / "weights.csv")
            write_csv(result.checks.table, stage / "checks.csv")
            result.posterior.to_netcdf(stage / "posterior.nc")
            for name, certificate in result.certificates.items():
                certificate.save(stage / f"certificate-{name}.json")
            save_checks_figure(result, stage / "checks.png")
            command = shlex.join(["ggdbayes", *args.words])
            write_report(result, stage / "report.html", command=command, notes=data.summary())
    return True


def certify(args: Namespace) -> bool:
    from ggdbayes._certificates.api import check_settings

    settings = {name: getattr(args, name) for name in ("method", "q", "lam", "prior_q")}
    check_settings(**settings, delta=args.delta, max_features=args.max_features, seed=args.seed)
    data, folder = _begin(args, ("certificate.json",))
    y, positive = data.own_labels()
    shared = _shared(args) | {"max_features": args.max_features, "positive": positive}
    certificate = gb.certify(data.X, y, **settings, **shared)
    content, text = certificate.to_dict() | {"holdout": None}, str(certificate)
    if args.holdout and args.method != "holdout":
        other = gb.certify(data.X, y, method="holdout", **shared)
        trained = other.n_rows - len(other.rows)
        content["holdout"] = {"bound": other.bound, "training_rows": trained}
        text += "\n" + wrap(
            f"For comparison, --method holdout certifies {percent_up(other.bound)} for a "
            f"model of {len(other.features)} features, trained on only {trained} of the rows. "
            + EACH_ALONE
        )
    _show(args, content, text)
    if folder:
        with folder.staging() as stage:
            certificate.save(stage / "certificate.json")
    return True


def compare(args: Namespace) -> bool:
    data, folder = _begin(args, ("comparison.json", "comparison.csv"))
    result = comparing.run(args, data)
    _show(args, result.to_dict(), result)
    if folder:
        with folder.staging() as stage:
            (stage / "comparison.json").write_text(json_text(result.to_dict()))
            write_csv(result.table.rename_axis("model").reset_index(), stage / "comparison.csv")
    return True


def predict(args: Namespace) -> bool:
    predictor = Certificate.load(args.certificate).predictor
    encoder = predictor.encoder
    rows = read_features(args.data, encoder.schema, **options.from_arguments(args))
    table = conform(rows.X, encoder.schema)
    scores = predictor.decision_function(table)
    labels = predictor.labels(scores)
    for line in (f"Read {len(table):,} rows.", *rows.notes):
        note(line)
    if table.has_missing_numbers:
        note(f"Filled in {np.isnan(table.numbers).sum():,} missing numbers with means.")
    for name in sorted(encoder.schema.open_ended):  # In the other columns they are warned of.
        if unseen := encoder.unseen_levels(name, table.texts[name]):
            note(f"Column {name!r} has unseen levels, which score 0: {preview(unseen)}.")
    ids = list(rows.ids or range(1, len(table) + 1))
    if args.json:
        content = {"ids": ids, "predictions": labels.tolist(), "scores": scores.tolist()}
        print(json_text(content), end="")
    else:
        header = ["id" if rows.ids else "row", "prediction", "score"]
        print(csv_text(header, zip(ids, labels.tolist(), scores.tolist(), strict=True)), end="")
    return True


def verify(args: Namespace) -> bool:
    certificate = Certificate.load(args.certificate)
    data = _read(args.data, options.from_arguments(args), certificate.encoder.schema.reading)
    # A certificate made in Python has the labels as `read_data` coded them.
    coded = certificate.classes.tolist() == data.classes.tolist()
    result = gb.verify(certificate, data.X, data.y if coded else data.own_labels()[0])
    note(data.summary())
    keys = ("ok", "bound", "terms", "limits", "checks", "reason")
    _show(args, {name: getattr(result, name) for name in keys}, result)
    return result.ok
