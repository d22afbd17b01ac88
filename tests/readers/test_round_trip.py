"""Random tables, written by the csv module in random dialects, come back as they were."""

import csv
import gzip
import io

import numpy as np
import pytest

WORDS = ["red", "dark blue", "café", "a,b", "x;y", 'say "hi"', "O'Neil", "#tag"]
NAMES = ["age", "dose (mg)", "größe", "a,b", "p;q", "=1+1", "HbA1c", "BMI"]
CLASSES = [("benign", "malignant"), (0, 1), (-1, 1), ("n", "y"), ("case", "control")]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_table(rng):
    rows = int(rng.integers(8, 30))
    columns = {}
    for name in rng.permutation(NAMES)[: rng.integers(1, 7)].tolist():
        kind = pick(rng, ["real", "real", "whole", "word"]) if columns else "real"
        if kind == "word":
            values = rng.choice(rng.permutation(WORDS)[:3], rows).tolist()
        elif kind == "whole":
            values = rng.integers(-50, 5000, rows).tolist()
        else:
            values = (rng.normal(size=rows) * 10.0 ** rng.integers(-6, 6)).tolist()
        columns[name] = [None if columns and rng.random() < 0.1 else value for value in values]
    classes = pick(rng, CLASSES)
    return columns, [classes[i % 2] for i in rng.permutation(rows)]


def write(rng, columns, labels):
    """The file's bytes, the reader's options and whether there is a header."""
    delimiter = pick(rng, ",;\t| ")
    mark = pick(rng, ".,")
    missing = pick(rng, ["NA", "?"] if delimiter == " " else ["", "NA", "?"])
    header, first, transpose = rng.random(3) < (0.8, 0.5, 0.15)

    def cell(value):
        return str(value).replace(".", mark) if isinstance(value, float) else value

    table = [
        [name, *(missing if v is None else cell(v) for v in vs)] for name, vs in columns.items()
    ]
    table.insert(0 if first else len(table), ["status", *labels])
    target = 1 if first else -1
    transpose = transpose and header and not any(set(vs) & set(WORDS) for vs in columns.values())
    if header and (transpose or rng.random() < 0.3):
        table.insert(0, [pick(rng, ["id", ""]), *(f"s{i}" for i in range(len(labels)))])
        target = "STATUS"
    rows = table if transpose else [list(row) for row in zip(*table, strict=True)][not header :]
    if delimiter == " " and rows[0][0] == "":
        rows[0] = rows[0][1:]
    if delimiter != " " and rng.random() < 0.2:
        rows = [[*row, ""] for row in rows]
        target = -2 if target == -1 else target
    if rng.random() < 0.3:
        rows.insert(rng.integers(len(rows)), [])
    text = io.StringIO(newline="")
    text.write(pick(rng, ["", "# exported\n", "Results\n\n" * bool(header)]))
    quoting = pick(rng, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    ending = pick(rng, ["\n", "\r\n"])
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(rows)
    content = text.getvalue().encode(pick(rng, ["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    content = gzip.compress(content) if rng.random() < 0.2 else content
    return content, {"target": target, "transpose": bool(transpose)}, header


@pytest.mark.parametrize("seed", range(150))
def test_table_survives_any_dialect(read, seed):
    rng = np.random.default_rng(seed)
    columns, labels = random_table(rng)
    content, options, header = write(rng, columns, labels)
    data = read(content, **options)
    values = data.X.astype(object).where(data.X.notna(), None).to_dict("list")
    assert list(values.values()) == list(columns.values())
    assert data.y.tolist() == labels
    assert (data.feature_names == tuple(columns)) == header
