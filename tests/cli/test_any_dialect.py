"""However a row is written, it gets its score in training, or the input is flagged."""

import csv
import io
import json
import warnings
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import ggdbayes as gb
from ggdbayes._app.cli.main import main
from ggdbayes._base.errors import InputWarning
from ggdbayes._data.design import check_design

pa = pytest.importorskip("pyarrow")
pytest.importorskip("openpyxl")

TABLES, SUBSETS, ROWS = 10, 4, 60
ISO, DAY_FIRST = "%Y-%m-%d", "%d/%m/%Y"
# Month-first dates are left out: nothing tells 04/03/2021 from the day-first date in training.
DATE_FORMATS = (ISO, DAY_FIRST, "%d.%m.%Y", "%d/%m/%y", "%d %b %Y", "%Y%m%d", "%Y-%m-%d %H:%M:%S")
KINDS = ("income", "ratio", "dose", "smoker", "seen", "born", "site", "town", "ward")


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    mark: str = "."
    thousands: bool = False
    cents: bool = False
    dates: str = ISO
    quoting: int = csv.QUOTE_MINIMAL
    gap: str = ""
    truths: tuple[str, str] = ("false", "true")
    zeros: bool = True

    def cell(self, kind, value):
        if pd.isna(value):
            return self.gap
        if kind in ("seen", "born"):
            return value.strftime(ISO if kind == "seen" else self.dates)
        if kind == "smoker":
            return self.truths[int(value)]
        if isinstance(value, str):
            return value if self.zeros else value.lstrip("0")
        digits = {"income": 2 * self.cents, "ratio": 3, "dose": 1}[kind]
        text = f"{value:{',' if self.thousands else ''}.{digits}f}"
        return text if self.mark == "." else text.translate(str.maketrans(".,", ",."))

    def texts(self, frame):
        return pd.DataFrame({k: [self.cell(k, value) for value in frame[k]] for k in frame})

    def write(self, frame, path, labels=None):
        texts = self.texts(frame) if labels is None else self.texts(frame).assign(y=labels)
        texts.to_csv(path, sep=self.delimiter, quoting=self.quoting, index=False)
        return path


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_dialect(rng, date_formats):
    return Dialect(
        delimiter=pick(rng, ",;\t|"),
        mark=pick(rng, "..,"),
        thousands=pick(rng, [False, True]),
        dates=pick(rng, date_formats),
        quoting=pick(rng, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        gap=pick(rng, ["", "NA", "?"]),
        truths=pick(rng, [("false", "true"), ("FALSE", "TRUE"), ("0", "1")]),
    )


def random_table(rng, kinds):
    def days():
        return pd.Timestamp("1985-01-01") + pd.to_timedelta(rng.integers(0, 14_000, ROWS), "D")

    columns = {
        "income": (10 ** rng.uniform(2, 6.3, ROWS)).round(),
        "ratio": rng.integers(-3_000, 40_000, ROWS) / 1000,
        "dose": rng.integers(0, 400, ROWS) / 10,
        "smoker": rng.random(ROWS) < 0.5,
        "seen": days(),
        "born": days(),
        "site": rng.choice(["arm", "left leg", "head, neck", "average", "Hüfte"], ROWS),
        "town": [f"town {k}" for k in rng.zipf(1.4, ROWS) % 40],
        "ward": rng.choice(["01", "02", "10", "007"], ROWS),
    }
    frame = pd.DataFrame({kind: columns[kind] for kind in kinds})
    for kind in kinds[1:]:  # A row with nothing in it is a blank line, which is no row.
        if kind != "smoker" and rng.random() < 0.5:
            frame[kind] = frame[kind].mask(rng.random(ROWS) < 0.15)
    return frame


def train(rng, frame, dialect, folder):
    """A loaded certificate that weighs every column, and each row's score in training."""
    X, y, codes = frame, np.arange(ROWS) % 2, [name for name in frame if name == "ward"]
    if dialect is None:
        X = frame.astype(dict.fromkeys(codes, "category"))
    else:
        path = dialect.write(frame, folder / "train.csv", y)
        options = {"target": "y", "categorical": codes, "keep": list(frame)}
        try:
            X = gb.read_data(path, **options).X
        except gb.InputError:
            X = gb.read_data(path, **options, decimal=dialect.mark).X
        for kind in {"income", "ratio", "dose"} & set(frame):
            if not np.allclose(X[kind], frame[kind], equal_nan=True):  # 8.654, and nothing else.
                X = gb.read_data(path, **options, decimal=dialect.mark).X
    made = gb.certify(X, y, method="holdout", q=2, lam=1, seed=int(rng.integers(100)))
    made.save(folder / "c.json")
    design = check_design(X, y, standardize=True)
    matrix = made.encoder.encode(design.table)
    assert made.weights[:-1][matrix[np.delete(np.arange(ROWS), made.rows)].any(axis=0)].all()
    assert set(made.encoder.inputs(np.flatnonzero(made.weights[:-1]))) == set(frame)
    return gb.Certificate.load(folder / "c.json"), matrix @ made.weights[:-1] + made.weights[-1]


def from_command_line(folder, path):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(["predict", str(folder / "c.json"), str(path), "--json"])
    assert status in (0, 2)
    flags = [line for line in err.getvalue().splitlines() if line.startswith("ggdbayes: ")]
    return None if status else json.loads(out.getvalue())["scores"], flags


def from_python(certificate, make_rows):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        try:
            scores = certificate.decision_function(make_rows())
        except gb.InputError as error:
            return None, [str(error)]
    return scores, [str(warning.message) for warning in caught]


def every_route(rng, certificate, rows, dialect, folder):
    """The name of each way to hand rows over, with the scores and the flags that it gives."""
    texts = dialect.texts(rows)
    arrow = pa.Table.from_pandas(rows, preserve_index=False)
    yield "text file", *from_command_line(folder, dialect.write(rows, folder / "new.txt"))
    if rng.random() < 0.5:
        rows.to_excel(folder / "new.xlsx", index=False)
        yield "typed xlsx", *from_command_line(folder, folder / "new.xlsx")
    else:
        rows.to_parquet(folder / "new.parquet", index=False)
        yield "typed Parquet", *from_command_line(folder, folder / "new.parquet")
    frames = {
        "typed pandas": lambda: rows,
        "typed polars": lambda: pl.from_arrow(arrow),
        "typed Arrow": lambda: arrow,
        "text pandas": lambda: texts,
        "text polars": lambda: pl.DataFrame(texts.to_dict("list")),
        "text Arrow": lambda: pa.table(texts.to_dict("list")),
    }
    if len(rows) > 1:  # read_data needs two classes.
        path = dialect.write(rows, folder / "labelled.txt", np.arange(len(rows)) % 2)
        frames["read_data"] = lambda: gb.read_data(path, target="y", keep=list(rows)).X
    for name, make_rows in frames.items():
        yield name, *from_python(certificate, make_rows)


def test_each_row_gets_its_training_score_or_is_flagged(tmp_path):
    flagged = Counter()

    @settings(max_examples=TABLES, phases=[Phase.generate])
    @given(st.integers(0, 2**32), st.lists(st.sampled_from(KINDS), min_size=2, unique=True))
    def check(seed, kinds):
        rng = np.random.default_rng(seed)
        frame = random_table(rng, kinds)
        trained = random_dialect(rng, DATE_FORMATS[:5]) if rng.random() < 0.7 else None
        certificate, expected = train(rng, frame, trained, tmp_path)
        for attempt in range(SUBSETS):
            dialect = usual = trained or Dialect()
            if attempt > 1:
                dialect = replace(random_dialect(rng, DATE_FORMATS), zeros=rng.random() < 0.5)
                # Nothing in 8.654 shows that its point is not the mark that training showed.
                shown = certificate.encoder.schema.reading.decimal_of("income")
                dialect = replace(dialect, cents=dialect.thousands and dialect.mark != shown)
            chosen = rng.permutation(ROWS)[: pick(rng, [1, 1, 2, 5, ROWS])]
            rows = frame.iloc[chosen, rng.permutation(len(kinds))]
            for route, scores, flags in every_route(rng, certificate, rows, dialect, tmp_path):
                case = f"{route}, {dialect} after {trained}:\n{dialect.texts(rows).head()}\n{flags}"
                # Rows whose towns are all new are warned of, and rightly scored all the same.
                flags = [flag for flag in flags if "'town' has unseen levels" not in flag]
                flagged[bool(flags)] += 1
                if not flags:
                    assert scores == pytest.approx(expected[chosen], abs=1e-9), case
                elif route != "read_data":  # Which reads a file without the model's help.
                    assert route.startswith("text") and dialect != usual, case

    check()
    assert 0 < flagged[True] < flagged[False] / 4
