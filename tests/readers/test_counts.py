"""Log counts per million: taken once, over the same columns, however new rows arrive."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import ggdbayes as gb
from ggdbayes._app.cli.main import main
from ggdbayes._base.errors import InputWarning
from ggdbayes._data.new_rows import conform
from ggdbayes._data.table import check_table
from ggdbayes._readers.new_rows import read_features

GENES = ["g0", "g1", "g2", "g3"]
rng = np.random.default_rng(0)
Y = np.arange(40) % 2
COUNTS = rng.poisson(
    np.where(Y[:, None], [90, 10, 40, 1], [10, 90, 40, 1]) * rng.uniform(1, 9, (40, 1))
)
LOGS = np.log2(1 + 1e6 * COUNTS / COUNTS.sum(axis=1, keepdims=True))
RAW = pd.DataFrame(COUNTS, columns=GENES).assign(age=rng.integers(30, 80, 40))
FILE = RAW.assign(id=range(500, 540), donor=np.arange(40) // 2, spike=7, __no_feature=9, y=Y)
OPTIONS = {"target": "y", "covariates": "age", "groups": "donor", "drop": "spike", "log_cpm": True}


@pytest.fixture
def data(read):
    return read(FILE.to_csv(index=False), **OPTIONS)


def test_only_genes_make_up_the_total(data):
    np.testing.assert_allclose(data.X[GENES], LOGS, atol=1e-6)
    assert data.X["age"].tolist() == RAW["age"].tolist()


@pytest.mark.parametrize("genes", [GENES, GENES[:2]], ids=["all genes", "some genes"])
def test_new_rows_get_their_logs_exactly_once(data, read, save, genes):
    X = data.X[[*genes, "age"]]
    schema, unmarked = check_table(X).schema, pd.DataFrame(data.X.to_dict("list"))
    wider = FILE.assign(g4=COUNTS[::-1, 0]).to_csv(index=False)
    routes = {
        "as in training": X,
        "raw frame": RAW.iloc[:, ::-1].assign(other=1000),
        "raw frame from the reader": read(wider, target="y").X,
        "logs of another total": read(wider, **OPTIONS).X,
        "logs that lost their record": unmarked,
        "raw rows and logs together": pd.concat([RAW[:20], unmarked[20:]]),
        "raw file": read_features(save(wider), schema).X,
        "file of logs": read_features(save(unmarked.to_csv(index=False)), schema).X,
    }
    if genes == GENES:
        routes |= {"raw array": RAW.to_numpy(), "array of logs": X.to_numpy()}
    for route, rows in routes.items():
        np.testing.assert_allclose(conform(rows, schema).numbers, X, atol=1e-5, err_msg=route)
    np.testing.assert_array_equal(conform(RAW[3:4], schema).numbers, X[3:4])


def test_rows_that_cannot_give_the_total_are_refused(data):
    schema = check_table(data.X[GENES[:2]]).schema
    with pytest.raises(gb.InputError, match="total over 4 columns, and X lacks 'g2', 'g3'"):
        conform(RAW[GENES[:2]], schema)
    with pytest.raises(gb.InputError, match="row 1, column 'g0' is negative"):
        conform(-RAW, schema)
    with pytest.warns(InputWarning, match="look like logs"):
        conform(np.log1p(RAW), schema)


def test_logs_are_refused_where_the_model_took_raw_counts(data, read):
    schema = check_table(read(FILE.to_csv(index=False), target="y").X[GENES]).schema
    with pytest.raises(gb.InputError, match="log_cpm"):
        conform(data.X, schema)


def test_sparse_counts_stay_sparse(tmp_path):
    dump_svmlight_file(COUNTS, Y, str(tmp_path / "counts"))
    X = gb.read_data(tmp_path / "counts", log_cpm=True).X
    schema = check_table(X).schema
    for rows in (X, X[:], sparse.csr_array(COUNTS), read_features(tmp_path / "counts", schema).X):
        np.testing.assert_allclose(conform(rows, schema).numbers.toarray(), LOGS, atol=1e-6)


def test_a_saved_model_verifies_and_predicts_with_covariates_from_the_labels(
    save, tmp_path, capsys
):
    names = [f"s{i}" for i in range(40)]
    counts = save(RAW[GENES].set_axis(names).T.to_csv(index_label="gene"))
    labels = save(RAW[["age"]].assign(sample=names, y=Y)[::-1].to_csv(index=False), "labels.csv")
    data = gb.read_data(counts, transpose=True, labels=labels, covariates="age", log_cpm=True)
    certificate = gb.certify(data.X, data.y, method="holdout", q=2, lam=1, covariates="age")
    certificate.save(path := tmp_path / "c.json")
    scores = certificate.decision_function(data.X)
    np.testing.assert_allclose(gb.Certificate.load(path).decision_function(RAW), scores)
    assert main(["verify", str(path), str(counts), "--labels", str(labels)]) == 0
    capsys.readouterr()
    flags = ["--transpose", "--labels", str(labels), "--json"]
    assert main(["predict", str(path), str(counts), *flags]) == 0
    np.testing.assert_allclose(json.loads(capsys.readouterr().out)["scores"], scores)
