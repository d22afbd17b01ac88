"""What each command does. Each returns whether it succeeded."""

import shlex
from argparse import Namespace
from typing import Any

import numpy as np
from scipy.special import expit

import ggdbayes as gb
from ggdbayes._app.cli import comparing, saving
from ggdbayes._app.cli.output import Folder, json_text
from ggdbayes._app.cli.streams import note
from ggdbayes._base.arguments import check_count, check_delta, check_number, check_seed
from ggdbayes._base.errors import ConvergenceWarning, InputError, warn
from ggdbayes._base.results import percent_up, wrap
from ggdbayes._base.spreadsheets import csv_text, write_csv
from ggdbayes._base.text import plain, preview
from ggdbayes._data.reading import Reading
from ggdbayes._data.table import conform
from ggdbayes._readers import options
from ggdbayes._readers.api import read_labelled
from ggdbayes._readers.new_rows import read_features
from ggdbayes._readers.results import Dataset
from ggdbayes._study.certificates.certificate import EACH_ALONE, Certificate, percent_right

GUARANTEES = ("delta", "per_class", "max_class_error", "correlated")
INTERVAL = 0.9  # Of a predicted probability, as in a selection's table of weights.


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
    folder = None if args.out is None else Folder(args.out, files)
    data = _read(args.data, options.from_arguments(args), Reading())
    note(data.summary())
    return data, folder


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    """These flags as keywords, without those that leave the matter to a default."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _study(args: Namespace, data: Dataset) -> dict[str, Any]:
    """The arguments that every job takes."""
    y, positive = data.own_labels()
    roles = {"positive": positive, "covariates": data.covariates, "groups": data.groups}
    settings = _given(args, "standardize", "fit_intercept", "seed", "progress")
    return {"X": data.X, "y": y, **roles, **settings}


def _show(args: Namespace, content: dict[str, Any], text: object) -> None:
    print(json_text(content) if args.json else f"{text}\n", end="", flush=True)


def analyze(args: Namespace) -> bool:
    from ggdbayes._app.analysis.api import check_analysis_q, check_stages
    from ggdbayes._study.certificates.api import check_max_class_error

    check_analysis_q(args.q)
    check_count("chains", args.chains)
    check_count("draws", args.draws)
    check_delta(args.delta)
    if args.lam is not None:
        check_number("lam", args.lam, 0)
    target = check_max_class_error(args.max_class_error)
    check_stages(args.stages, args.evidence, bool(args.per_class or target or args.correlated))
    data, folder = _begin(args, saving.ANALYSIS_FILES)
    settings = _given(args, "q", "lam", "chains", "draws", "kernel", "evidence", "stages")

    def save(result: Any, folder: Folder) -> None:
        with folder.staging() as stage:
            command = shlex.join(["ggdbayes", *args.words])
            saving.save_analysis(result, stage, command=command, notes=data.summary())

    try:
        result = gb.analyze(**_study(args, data), **settings, **_given(args, *GUARANTEES))
    except (Exception, KeyboardInterrupt) as error:
        if folder and (partial := getattr(error, "partial_result", None)) is not None:
            note("Keeping the stages that finished, marked as partial.")
            save(partial, folder.for_partial("analysis.json"))
        raise
    _show(args, result.to_dict(), result)
    if folder:
        save(result, folder)
    return True


def select(args: Namespace) -> bool:
    if args.threshold is not None:
        check_number("threshold", args.threshold, 0, 1)
    data, folder = _begin(args, saving.SELECTION_FILES)
    settings = _given(args, "threshold", "expected_features", "chains", "draws", "thin")
    result = gb.select(**_study(args, data), **settings)
    _show(args, result.to_dict(), result)
    if folder:
        with folder.staging() as stage:
            saving.save_selection(result, stage)
    return True


def evaluate(args: Namespace) -> bool:
    data, folder = _begin(args, saving.EVALUATION_FILES)
    result = gb.evaluate(**_study(args, data), **_given(args, "model", "q", "cv"), n_jobs=args.jobs)
    _show(args, result.to_dict(), result)
    if folder:
        with folder.staging() as stage:
            saving.save_evaluation(result, stage)
    return True


def certify(args: Namespace) -> bool:
    from ggdbayes._study.certificates.api import check_settings

    names = ("method", "q", "lam", "prior_q", "max_features", *GUARANTEES)
    settings = {name: getattr(args, name) for name in names}
    check_settings(**settings, seed=args.seed)
    data, folder = _begin(args, ("certificate.json",))
    certificate = gb.certify(**_study(args, data), **settings)
    content, text = certificate.to_dict() | {"holdout": None}, str(certificate)
    if args.holdout and args.method != "holdout":
        content["holdout"], beside = _holdout_beside(args, data)
        text += "\n" + plain(wrap(beside))
    _show(args, content, text)
    if folder:
        with folder.staging() as stage:
            certificate.save(stage / "certificate.json")
    return True


def _holdout_beside(args: Namespace, data: Dataset) -> tuple[dict[str, Any] | None, str]:
    """What a hold-out certificate of the same claims gives, as JSON values and in words."""
    settings = _given(args, "delta", "max_features", "per_class", "max_class_error")
    try:
        other = gb.certify(**_study(args, data), method="holdout", **settings)
    except InputError as error:  # It tests half the rows, which may be too few for the claims.
        return None, f"There is no --method holdout to compare with: {error}."
    unit, units = ("rows", other.n_rows) if other.n_groups is None else ("groups", other.n_groups)
    trained, claims = units - len(other.rows), percent_up(other.bound)
    if other.class_bounds:
        specificity, sensitivity = (
            percent_right(other.class_bounds[label]) for label in other.predictor.classes.tolist()
        )
        claims += f", with sensitivity {sensitivity} and specificity {specificity},"
    content = {
        "bound": other.bound,
        "class_bounds": other.to_dict()["class_bounds"],
        "training_rows": trained,
    }
    return content, (
        f"For comparison, --method holdout certifies {claims} for a model of "
        f"{len(other.features)} features, trained on only {trained} of the {unit}. {EACH_ALONE}"
    )


def compare(args: Namespace) -> bool:
    data, folder = _begin(args, ("comparison.json", "comparison.csv"))
    result = comparing.run(args, _study(args, data))
    _show(args, result.to_dict(), result)
    if folder:
        with folder.staging() as stage:
            (stage / "comparison.json").write_text(json_text(result.to_dict()))
            write_csv(result.table.rename_axis("model").reset_index(), stage / "comparison.csv")
    return True


def predict(args: Namespace) -> bool:
    model = gb.load(args.certificate)
    predictor = model.predictor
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
    header = ["id" if rows.ids else "row", "prediction", "score"]
    columns = {"ids": ids, "predictions": labels.tolist(), "scores": scores.tolist()}
    about = {"positive": predictor.classes.tolist()[1]}
    if not isinstance(model, Certificate):
        lower, upper = predictor.predict_interval(table, INTERVAL).T.tolist()
        header += ["probability", "lower", "upper"]
        columns |= {"probabilities": expit(scores).tolist(), "lower": lower, "upper": upper}
        about |= {"level": INTERVAL, "reliable": model.reliable}
        note(f"Probabilities are of {about['positive']!r}, with {INTERVAL:.0%} credible intervals.")
        if not model.reliable:
            warn(f"this selection is not reliable. {model.diagnostics.verdict}", ConvergenceWarning)
    if args.json:
        print(json_text(columns | about), end="")
    else:
        print(csv_text(header, zip(*columns.values(), strict=True)), end="")
    return True


def verify(args: Namespace) -> bool:
    certificate = gb.load(args.certificate)
    if not isinstance(certificate, Certificate):
        raise InputError(
            f"{args.certificate!r} is a selection, which holds estimates and no bound to verify; "
            "give a certificate"
        )
    given, schema = options.from_arguments(args), certificate.encoder.schema
    if args.data is not None and schema.named:
        # One made from a data frame has no reading options, and these may look like identifiers.
        roles = {"groups": certificate.groups, "covariates": list(certificate.covariates)}
        given = {k: v for k, v in roles.items() if v and k not in schema.reading.options} | given
    data = _read(args.data, given, schema.reading)
    # A certificate made in Python has the labels as `read_data` coded them.
    coded = set(certificate.classes.tolist()) == set(data.classes.tolist())
    y = data.y if coded else data.own_labels()[0]
    result = gb.verify(certificate, data.X, y, groups=data.groups)
    note(data.summary())
    keys = ("ok", "bound", "terms", "limits", "checks", "reason")
    content = {name: getattr(result, name) for name in keys}
    content["class_bounds"] = {str(label): bound for label, bound in result.class_bounds.items()}
    _show(args, content, result)
    return result.ok
