"""The data behind the saved files, and a way to run the command line."""

import contextlib
import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import ggdbayes as gb
from ggdbayes._app.cli.main import main

HERE = Path(__file__).parent
DATA, SAVED, EXPECTED = HERE / "data", HERE / "saved", HERE / "expected"
METHODS = ("occam", "tight", "paper", "holdout")
TABLE, TABLE_FLAGS = DATA / "table.csv", ("--target", "outcome", "--categorical", "ward")

# Each saved certificate: the file that it certifies, and a file of new rows.
FILES = {
    **{f"table-{method}": (TABLE, DATA / "table-new.csv") for method in METHODS},
    "frame": (DATA / "frame.csv", DATA / "frame-new.csv"),
    "array": (DATA / "array.csv", DATA / "array-new.csv"),
    "sparse": (DATA / "sparse.libsvm", DATA / "sparse-new.libsvm"),
}


class Run(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def run(*words):
    """Run the command line as the console script does."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
    return Run(status or 0, out.getvalue(), err.getvalue())


def expected(name):
    return json.loads((EXPECTED / f"{name}.json").read_text(encoding="utf-8"))


def read_frame(path):
    """A user's own frame: categoricals of text and of integers, and a column of plain text."""
    return pd.read_csv(path).astype(dict.fromkeys(["genotype", "site", "grade"], "category"))


def labelled(name):
    """X and y of a saved certificate, as a user would have them in Python."""
    path = FILES[name][0]
    if name == "frame":
        frame = read_frame(path)
        return frame.drop(columns="label"), frame["label"]
    if name == "array":
        values = np.loadtxt(path, delimiter=",")
        return values[:, :-1], values[:, -1].astype(int)
    options = {} if name == "sparse" else {"target": "outcome", "categorical": ["ward"]}
    data = gb.read_data(path, **options)
    return data.X, data.y


def new_rows(name):
    """New rows for a certificate that was made in Python."""
    path = FILES[name][1]
    return read_frame(path) if name == "frame" else np.loadtxt(path, delimiter=",")
