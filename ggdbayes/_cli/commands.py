"""What each command does. Each returns whether it succeeded."""

import shlex
import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

import ggdbayes as gb
from ggdbayes._base.errors import InputError
from ggdbayes._base.text import plain
from ggdbayes._certificates.accounting import METHODS
from ggdbayes._certificates.certificate import EACH_ALONE, Certificate
from ggdbayes._cli import comparing
from ggdbayes._cli.output import Folder, csv_text, json_text, write_csv
from ggdbayes._data.inputs import Array, check_count, check_delta, check_number, check_seed
from ggdbayes._readers import options
from ggdbayes._readers.api import read_data, read_features
from ggdbayes._readers.results import Dataset
from ggdbayes._show.results import percent_up, wrap

ANALYSIS_FILES = (
    "report.html",
    "analysis.json",
    "weights.csv",
    "checks.csv",
    "checks.png",
    "posterior.nc",
    *(f"certificate-{method}.json" for method in METHODS),
)


def _note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def _read(path: str | None, reading: dict[str, Any]) -> Dataset:
    if path is not None:
        return read_data(path, **reading)
    if unused := [name for name in reading if (name, reading[name]) != ("target", "diagnosis")]:
        raise InputError(f"--{unused[0].replace('_', '-')} needs a DATA file; name one")
    from sklearn.datasets import load_breast_cancer

    cancer = load_breast_cancer(as_frame=True)
    y, names = cancer.target_names[cancer.target], tuple(cancer.data.columns)
    note = "No DATA was named, so these are the Wisconsin breast-cancer data from scikit-learn."
    return Dataset(cancer.data, y, names, "diagnosis", ("benign", "malignant"), True, (note,))


def _begin(args: Namespace, files: tuple[str, ...]) -> tuple[Dataset, Folder | None]:
    """Check what can be checked before any work, then read the data and say what was read."""
    check_seed(args.seed)
    if args.command != "compare":
        check_delta(args.delta)
        if args.lam is not None:
            check_number("lam", args.lam, 0)
    folder = None if args.out is None else Folder(args.out, files)
    data = _read(args.data, options.from_arguments(args))
    _note(data.summary())
    return data, folder


def _shared(args: Namespace) -> dict[str, Any]:
    names = ("delta", "standardize", "fit_intercept", "seed", "progress")
    return {name: getattr(args, name) for name in names}


def _own_words(data: Dataset) -> Array:
    """The two classes as the file has them, even where --positive recoded them."""
    recoded = data.classes.tolist() == [0, 1] and data.class_names != ("0", "1")
    return np.array(data.class_names) if recoded else data.classes


def _from_file(certificate: Certificate, data: Dataset, args: Namespace) -> Certificate:
    """The certificate, with what `verify` and `predict` need to read such a file again."""
    # A certificate never names another file to open, so --labels must be given again.
    given = {k: v for k, v in options.from_arguments(args).items() if k != "labels"}
    if data.first_index is not None:  # Guessed afresh on new rows, it could shift every column.
        given["first_index"] = data.first_index
    reading = {"named": data.named, "options": given}
    return replace(certificate, classes=_own_words(data), _reading=reading)


def _stored_options(certificate: Certificate, names: tuple[str, ...]) -> dict[str, Any]:
    stored = certificate._reading.get("options")
    return {k: v for k, v in stored.items() if k in names} if isinstance(stored, dict) else {}


def _saved(folder: Folder) -> None:
    _note(f"Saved in {folder.path}")


def analyze(args: Namespace) -> bool:
    from ggdbayes._jobs.analysis import check_analysis_q

    check_analysis_q(args.q)
    check_count("chains", args.chains)
    check_count("draws", args.draws)
    data, folder = _begin(args, ANALYSIS_FILES)
    settings = {
        name: getattr(args, name) for name in ("q", "lam", "chains", "draws", "kernel", "evidence")
    }
    result = gb.analyze(data.X, data.y, **settings, **_shared(args))
    certificates = {name: _from_file(c, data, args) for name, c in result.certificates.items()}
    result = replace(result, classes=_own_words(data), certificates=certificates)
    print(json_text(result.to_dict()) if args.json else f"{result}\n", end="", flush=True)
    if folder:
        from ggdbayes._report.page import save_checks_figure, write_report

        with folder.staging() as stage:
            (stage / "analysis.json").write_text(json_text(result.to_dict()))
            write_csv(result.to_frame(), stage / "weights.csv")
            write_csv(result.checks.table, stage / "checks.csv")
            result.posterior.to_netcdf(stage / "posterior.nc")
            for name, certificate in certificates.items():
                certificate.save(stage / f"certificate-{name}.json")
            save_checks_figure(result, stage / "checks.png")
            command = shlex.join(["ggdbayes", *args.words])
            write_report(result, stage / "report.html", command=command, notes=data.summary())
        _saved(folder)
    return True


def certify(args: Namespace) -> bool:
    from ggdbayes._certificates.api import check_prior_q
    from ggdbayes._solver.api import check_q

    check_prior_q(args.prior_q, args.method)
    if args.q is not None:
        check_q(args.q)
    if args.max_features is not None:
        check_count("max_features", args.max_features, 0)
    data, folder = _begin(args, ("certificate.json",))
    settings = {name: getattr(args, name) for name in ("method", "q", "lam", "prior_q")}
    shared = _shared(args) | {"max_features": args.max_features}
    certificate = _from_file(gb.certify(data.X, data.y, **settings, **shared), data, args)
    content, text = certificate.to_dict() | {"holdout": None}, str(certificate)
    if args.holdout and args.method != "holdout":
        other = gb.certify(data.X, data.y, method="holdout", **shared)
        trained = other.n_rows - len(other.rows)
        content["holdout"] = {"bound": other.bound, "training_rows": trained}
        text += "\n" + wrap(
            f"For comparison, --method holdout certifies {percent_up(other.bound)} for a "
            f"model of {len(other.features)} features, trained on only {trained} of the rows. "
            + EACH_ALONE
        )
    print(json_text(content) if args.json else f"{text}\n", end="", flush=True)
    if folder:
        with folder.staging() as stage:
            certificate.save(stage / "certificate.json")
        _saved(folder)
    return True


def compare(args: Namespace) -> bool:
    data, folder = _begin(args, ("comparison.json", "comparison.csv"))
    result = comparing.run(args, data)
    print(json_text(result.to_dict()) if args.json else f"{result}\n", end="", flush=True)
    if folder:
        with folder.staging() as stage:
            (stage / "comparison.json").write_text(json_text(result.to_dict()))
            write_csv(result.table.rename_axis("model").reset_index(), stage / "comparison.csv")
        _saved(folder)
    return True


def predict(args: Namespace) -> bool:
    certificate = Certificate.load(args.certificate)
    steps = certificate._preprocessor
    rows = read_features(
        args.data,
        columns=steps.columns,
        categorical=steps.levels,
        named=bool(certificate._reading.get("named", steps.named)),
        **_stored_options(certificate, ("missing", "first_index")) | options.from_arguments(args),
    )
    table = steps.conform(rows.X)
    scores, labels = certificate.decision_function(table), certificate.predict(table)
    for note in (f"Read {len(table):,} rows.", *rows.notes, *steps.surprises(table)):
        _note(note)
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
    stored = _stored_options(certificate, tuple(set(read_data.__kwdefaults__ or ()) - {"labels"}))
    stored = stored if args.data else {}
    data = _read(args.data, stored | options.from_arguments(args))
    result = gb.verify(certificate, data.X, _own_words(data)[np.searchsorted(data.classes, data.y)])
    _note(data.summary())
    content = {name: getattr(result, name) for name in ("ok", "bound", "terms", "limits", "checks")}
    print(json_text(content) if args.json else f"{result}\n", end="")
    return result.ok
