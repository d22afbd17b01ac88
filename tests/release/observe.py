"""Observations of the installed ggdbayes: `record.py` stores them and the tests repeat them."""

import argparse
import csv
import inspect
import io
import json
import numbers
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

import ggdbayes as gb

from .common import FILES, METHODS, SAVED, TABLE, TABLE_FLAGS, labelled, run

# The library builds the other classes, so their constructors are free to change.
BUILT_BY_USERS = ("Dataset", "GGD", "GGDReparam", "LqLogisticRegression", "LqLogisticRegressionCV")
SHORT = {"chains": 2, "draws": 100, "progress": False}
SHORT_FLAGS = ("--chains", 2, "--draws", 100)


@cache
def data(name):
    if name == "cancer":
        return load_breast_cancer(return_X_y=True, as_frame=True)
    return labelled("table-occam" if name == "table" else name)


@cache
def numeric():
    """A small standardised frame with text labels, for the building blocks."""
    X, y = data("array")
    X = pd.DataFrame((X - X.mean(axis=0)) / X.std(axis=0), columns=list("abcd"))
    return X, np.array(["no", "yes"])[y]


@cache
def certificate(name, method, seed):
    return gb.certify(*data(name), method=method, seed=seed, progress=False)


@cache
def analysis():
    return gb.analyze(*data("table"), **SHORT)


@cache
def results():
    """One object of each kind that users receive or build. Nothing may modify them."""
    X, y = numeric()
    fit = gb.fit_map(X, y, q=0.5, lam=1)
    Q, P = gb.GGD(fit.coef, q=1, lam=4), gb.GGD(q=0.5, lam=1)
    posterior = gb.sample_posterior(X, y, q=0.5, lam=1, **SHORT)
    models = {"bridge": {"q": 0.5, "lam": 1}, "lasso": {"q": 1, "lam": 1}}
    return {
        "Analysis": analysis(),
        "Certificate": certificate("table", "tight", 0),
        "Checks": gb.check_approximations(
            X, y, q=0.5, lam=1, sweep={"q": [1]}, draws=200, progress=False
        ),
        "Comparison": gb.compare(*data("array"), models, evidence=True, **SHORT),
        "Dataset": gb.read_data(TABLE, target="outcome", categorical=["ward"]),
        "Evidence": gb.log_evidence(X, y, q=0.5, lam=1, posterior=posterior, progress=False),
        "GGD": Q,
        "LqLogisticRegression": gb.LqLogisticRegression().fit(X, y),
        "LqLogisticRegressionCV": gb.LqLogisticRegressionCV(n_lams=4, progress=False).fit(X, y),
        "MapFit": fit,
        "MapPath": gb.fit_path(X, y, q=0.5, n_lams=5, progress=False),
        "Posterior": posterior,
        "Verification": gb.verify(SAVED / "array.json", *data("array")),
        # These classes have no public name.
        "Posterior.diagnostics": posterior.diagnostics,
        "gibbs_error()": gb.gibbs_error(
            X, y == "yes", Q, method="sampled", draws=200, progress=False
        ),
        "kl()": gb.kl(Q, P, method="sampled", draws=200, progress=False),
    }


def parameters(function):
    """[name, kind] for each parameter in order, with the repr of its default if it has one."""
    return [
        [p.name, p.kind.name.lower(), *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
    ]


def member(value):
    """A method's parameters, a table's columns, or the rough type of anything else."""
    if inspect.isroutine(value):
        return {"parameters": parameters(value)}
    if isinstance(value, pd.DataFrame):
        return {"columns": list(map(str, value.columns))}
    kinds = {
        "bool": bool | np.bool_,
        "integer": numbers.Integral,
        "number": numbers.Real,
        "str": str,
        "tuple": tuple,
        "dict": dict,
        "ndarray": np.ndarray,
    }
    return {"type": next((name for name, kind in kinds.items() if isinstance(value, kind)), "any")}


def keys(value, path=""):
    """The paths to every key in nested JSON, with "[]" for the items of a list."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, f"{path}[]")}
    if isinstance(value, dict):
        return {k for key in value for k in (f"{path}/{key}", *keys(value[key], f"{path}/{key}"))}
    return set()


def flags():
    """Each command's arguments, from the parser that `main` hands its words to."""
    original = argparse.ArgumentParser.parse_known_args
    with mock.patch.object(
        argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=original
    ) as spy:
        run("--version")
    parser = spy.call_args_list[0].args[0]
    (commands,) = [action.choices for action in parser._actions if action.nargs == argparse.PARSER]
    found = {}
    for command, options in commands.items():
        found[command] = {}
        for place, action in enumerate(a for a in options._actions if not a.option_strings):
            found[command][f"argument {place + 1}"] = {"required": action.nargs != "?"}
        for action in options._actions:
            about = {"required": action.required, "takes_value": action.nargs != 0}
            if action.nargs != 0:
                about["default"] = action.default
                about["repeats"] = isinstance(action, argparse._AppendAction)
            if action.choices:
                about["choices"] = list(action.choices)
            found[command] |= dict.fromkeys(action.option_strings, about)
    return found


ARRAY = (FILES["array"][0], "--target", "-1")
COMMANDS = {
    "analyze": ("analyze", *ARRAY, "--lam", 1, *SHORT_FLAGS, "--evidence"),
    "compare": ("compare", *ARRAY, "--q", "0.5,1", "--lam", 1, *SHORT_FLAGS, "--evidence"),
    "certify": ("certify", TABLE, *TABLE_FLAGS),
    "certify paper": ("certify", TABLE, *TABLE_FLAGS, "--method", "paper", "--no-holdout"),
    "verify": ("verify", SAVED / "table-paper.json", TABLE),
    "predict": ("predict", SAVED / "table-occam.json", FILES["table-occam"][1]),
    "predict without identifiers": ("predict", SAVED / "sparse.json", FILES["sparse"][1]),
}


def output(name, folder):
    """What one of `COMMANDS` prints, and the shape of that and of the files that it writes."""
    words = COMMANDS[name]
    out = [] if words[0] in ("verify", "predict") else ["--out", folder]
    printed = run(*words, "--json", *out).json()
    files = sorted(folder.iterdir())
    objects, tables = {"stdout": printed}, {}
    for file in files:
        # A new certificate may have a later format, so it is checked by loading it.
        if file.suffix == ".json" and not file.name.startswith("certificate"):
            objects[file.name] = json.loads(file.read_text(encoding="utf-8"))
        elif file.suffix == ".csv":
            tables[file.name] = file.read_text(encoding="utf-8")
    if words[0] == "predict":
        tables["stdout"] = run(*words).out
    return printed, {
        "files": [file.name for file in files],
        "keys": {place: sorted(keys(content)) for place, content in objects.items()},
        "columns": {place: next(csv.reader(io.StringIO(text))) for place, text in tables.items()},
    }


BOUND_CASES = [(n, method, s) for n in ("cancer", "table") for method in METHODS for s in (0, 1)]


def claim(c):
    return {"bound": c.bound, "gibbs_bound": c.gibbs_bound, "bound_rows": len(c.rows)}


def building_blocks():
    """Numbers that involve no sampling."""
    found, (X, y) = results(), numeric()
    fit, path, cv = found["MapFit"], found["MapPath"], found["LqLogisticRegressionCV"]
    Q, P = found["GGD"], gb.GGD(q=0.5, lam=1)
    fitted = gb.fit_ggd(X["a"].to_numpy())
    values = {
        "fit_map": [*fit.coef, fit.intercept, fit.objective],
        "fit_path": [*path.lams, *path.objective],
        "LqLogisticRegression": found["LqLogisticRegression"].predict_proba(X[:4])[:, 1],
        "LqLogisticRegressionCV": [cv.q_, cv.lam_, cv.best_score_],
        "GGD": [P.log_prob(0.3), P.variance, P.entropy(), P.scale],
        "fit_ggd": [fitted.loc, fitted.q, fitted.scale],
        "gibbs_error": [gb.gibbs_error(X, y == "yes", Q, method=m).value for m in ("exact", "clt")],
        "kl": [gb.kl(Q, P, method=m).value for m in ("exact", "bound")],
        "kl_shift_bound": [gb.kl_shift_bound(fit.coef, q=0.5, lam=1)],
        "kl_inverse": [gb.kl_inverse(0.1, 0.05)],
        "pac_bayes_bound": [gb.pac_bayes_bound(0.1, 5.0, 200)],
        "binomial_bound": [gb.binomial_bound(7, 200)],
    }
    return {name: [float(value) for value in row] for name, row in values.items()}
