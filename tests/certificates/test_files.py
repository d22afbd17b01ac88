import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ggdbayes as gb
from ggdbayes._app.cli.main import main
from ggdbayes._model.storage.certificates import FORMAT_VERSION
from ggdbayes._study.certificates.search import holdout

SAVED = Path(__file__).with_name("saved")


def edited(certificate, path, **changes):
    """Save, then set each dotted key (written with __) to a value or a function of the old one."""
    certificate.save(path)
    content = json.loads(path.read_text())
    for keys, change in changes.items():
        *outer, last = keys.split("__")
        part = content
        for key in outer:
            part = part[key]
        part[last] = change(part[last]) if callable(change) else change
    path.write_text(json.dumps(content))
    return path


def doubled(values):
    return [2 * value for value in values]


def test_a_saved_certificate_comes_back_whole(certificate, data, tmp_path):
    certificate.save(tmp_path / "a.json")
    loaded = gb.Certificate.load(tmp_path / "a.json")
    loaded.save(tmp_path / "b.json")
    assert (tmp_path / "a.json").read_text() == (tmp_path / "b.json").read_text()
    assert loaded.to_dict() == certificate.to_dict()
    assert np.array_equal(loaded.decision_function(data[0]), certificate.decision_function(data[0]))
    assert gb.verify(tmp_path / "a.json", *data).bound == certificate.bound
    assert pickle.loads(pickle.dumps(certificate)).to_dict() == certificate.to_dict()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("method", ["tight", "occam", "holdout"])
def test_a_file_of_every_format_version_loads_predicts_and_verifies(clinic, version, method):
    path = SAVED / f"version-{version}-{method}.json"
    c, (X, y) = gb.Certificate.load(path), clinic
    assert c.bound == json.loads(path.read_text())["bound"]
    assert (c.predict(X) != y).mean() < 0.2
    result = gb.verify(c, X[X.columns[::-1]], y)
    assert result and ("only in part" in str(result)) == ((version, method) == (1, "holdout"))


@pytest.mark.parametrize("name", ["occam-threshold", "holdout-threshold", "tight-correlated"])
def test_a_file_with_groups_and_covariates_keeps_verifying(clinic, name):
    c, (X, y) = gb.Certificate.load(SAVED / f"version-2-{name}.json"), clinic
    assert (c.groups, c.covariates) == ("town", ("age",)) and (c.correlated or c.class_bounds)
    assert gb.verify(c, X, y).bound == pytest.approx(c.bound, abs=1e-5) and gb.verify(c, X, y)


@pytest.mark.parametrize("refuses", [False, True])
def test_another_solver_never_rejects_a_sound_old_file(clinic, monkeypatch, refuses):
    def other_fits(design, settings, *_):
        if refuses:
            raise gb.InputError("these rows cannot be fitted")
        return map_fits(design, settings, 0.5, np.ones(1), None)

    map_fits = holdout.map_fits
    monkeypatch.setattr(holdout, "map_fits", other_fits)
    path = SAVED / "version-2-holdout.json"
    result = gb.verify(path, *clinic)
    assert result and result.in_part and "never saw the held-out rows" in result.terms
    assert result.bound == pytest.approx(gb.load(path).bound)


def test_a_version_1_file_keeps_its_own_century_for_years_of_two_digits(capsys):
    """The release wrote the certificate and the scores, and read 35 as 2035."""
    path, rows = SAVED / "version-1-short-years.json", SAVED / "short-years.csv"
    expected = pytest.approx(pd.read_csv(SAVED / "short-years-scores.csv")["score"].tolist())
    c, data = gb.Certificate.load(path), gb.read_data(rows)
    assert "born" in c.features and gb.verify(c, data.X, data.y)
    assert c.decision_function(data.X) == expected
    assert c.decision_function(pd.read_csv(rows)) == expected
    assert main(["predict", str(path), str(rows), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["scores"] == expected
    assert main(["verify", str(path), str(rows)]) == 0


@pytest.mark.parametrize("labels", [[0, 1], [-1.5, 2.5], [False, True]])
def test_labels_keep_their_type(toy, labels, tmp_path):
    gb.certify(toy[0], np.repeat(labels, 2)).save(tmp_path / "c.json")
    classes = gb.Certificate.load(tmp_path / "c.json").classes.tolist()
    assert [(type(v), v) for v in classes] == [(type(v), v) for v in labels]


def test_verify_fails_on_other_data_but_not_on_other_storage(certificate, data):
    X, y = data
    nudged = X.copy()
    nudged[-1, -1] += 1e-9
    for other in [(nudged, y), (X, np.roll(y, 1)), (X[1:], y[1:]), (X, y == "yes")]:
        assert not gb.verify(certificate, *other)
    assert gb.verify(gb.certify(sparse.csr_array(X), y), X, y)
    assert gb.verify(certificate, sparse.csc_array(X), y)


@pytest.mark.parametrize(
    ("certificate", "changes", "claim"),
    [
        ("occam", {"bound": lambda b: b - 1e-4}, "support the bound"),
        ("occam", {"delta": 0.01}, "shares of delta"),
        ("occam", {"empirical_error": 0.0}, "stated error"),
        ("occam", {"weights__values": lambda v: [x + 0.25 for x in v]}, "integers"),
        ("occam", {"weights__values": lambda v: [5 * x for x in v]}, "stated error"),
        ("occam", {"rows": lambda rows: rows[1:]}, "rows follow"),
        ("occam", {"seed": 1}, "rows follow"),
        ("occam", {"method": "holdout"}, "rows follow"),
        ("occam", {"preprocessing__scale__values": doubled}, "preprocessing"),
        ("holdout", {"weights__values": lambda v: [-x for x in v]}, "stated error"),
        ("tight", {"gibbs_bound": lambda b: b - 1e-4}, "support the bound"),
        ("tight", {"prior__loc__default": 0.1}, "zero-centred"),
        ("tight", {"prior__log_scale__indices": [0], "prior__log_scale__values": [9]}, "one scale"),
        ("tight", {"prior__q__default": 0.3}, "declared grid"),
        ("tight", {"prior_q": []}, "declared grid"),
        ("tight", {"weights__values": doubled}, "Q's centre"),
        ("tight", {"nats__KL": 1.0}, "stated error"),
        ("tight", {"posterior__q": {"default": 3, "indices": [], "values": []}}, "computed"),
        ("paper", {"prior_q": [2], "prior__q__default": 2}, "declared grid"),
    ],
    indirect=["certificate"],
)
def test_verify_names_the_part_that_was_altered(certificate, data, tmp_path, changes, claim):
    result = gb.verify(edited(certificate, tmp_path / "c.json", **changes), *data)
    assert not result.ok and claim in list(result.checks)[-1] and "NOT verified" in str(result)


@pytest.mark.parametrize(
    "changes",
    [
        {"bound": 0.01},
        {"bound": lambda b: b - 1e-4},
        {"bound": lambda b: b + 1e-3},
        {"delta": 0.01},
        {"empirical_error": lambda e: e / 2},
        {"nats__confidence": 1.0},
        {"majority_error": 0.99},
        {"rows": lambda rows: rows[1:]},
        {"rows": lambda rows: rows * 2},
        {"seed": 1},
        {"n_rows": 160},
        {"n_rows": 10**15},
        {"settings__groups": {"column": "patient", "count": 1000, "hash": ""}},
    ],
)
def test_load_refuses_a_claim_that_the_file_s_own_parts_do_not_give(certificate, tmp_path, changes):
    with pytest.raises(gb.InputError, match="edited"):
        gb.load(edited(certificate, tmp_path / "c.json", **changes))


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.json")), ids=lambda path: path.stem)
def test_load_refuses_any_edited_bound_in_an_old_file(path, tmp_path):
    content = json.loads(path.read_text())
    for claim in (content, *content.get("further_claims", ())):
        for key in ("bound", "gibbs_bound") if claim["gibbs_bound"] else ("bound",):
            claim[key] -= 0.001
            (tmp_path / "c.json").write_text(json.dumps(content))
            with pytest.raises(gb.InputError, match="edited"):
                gb.load(tmp_path / "c.json")
            claim[key] += 0.001


@pytest.mark.parametrize(
    "changes",
    [
        {"settings": lambda part: {k: v for k, v in part.items() if k != "groups"}},
        {"settings__groups__count": 90},
        {"settings__max_class_error__error": lambda error: error / 2},
        {"further_claims": lambda claims: [claims[0] | {"rows": claims[1]["rows"]}, claims[1]]},
    ],
)
def test_load_refuses_an_edit_to_the_groups_or_the_classes(changes, tmp_path):
    c = gb.load(SAVED / "version-2-holdout-threshold.json")
    assert gb.load(edited(c, tmp_path / "c.json")).statement == c.statement
    with pytest.raises(gb.InputError, match="edited"):
        gb.load(edited(c, tmp_path / "c.json", **changes))


@pytest.mark.parametrize("certificate", ["occam", "tight"], indirect=True)
def test_load_refuses_weights_that_the_bound_did_not_pay_for(certificate, tmp_path):
    with pytest.raises(gb.InputError, match="edited"):
        gb.load(edited(certificate, tmp_path / "c.json", weights__values=doubled))


@pytest.mark.parametrize("certificate", ["tight"], indirect=True)
def test_damage_to_any_field_is_one_clear_error(certificate, tmp_path):
    path = edited(certificate, tmp_path / "c.json")
    text = path.read_text()
    content = json.loads(text)
    damaged = ["", "[]", "\x00\x01", text[: len(text) // 2]]
    for key in content.keys() - {"written_by"}:
        if key != "observed":  # Older files lack it.
            damaged.append(json.dumps({k: v for k, v in content.items() if k != key}))
        damaged += [json.dumps(content | {key: bad}) for bad in (None, [[]], float("nan"))]
    for damage in damaged:
        path.write_text(damage)
        with pytest.raises(gb.InputError, match=r"\A[^\n]*damaged[^\n]*\Z"):
            gb.Certificate.load(path)


@pytest.mark.parametrize("certificate", ["occam"], indirect=True)
def test_a_newer_format_is_refused(certificate, tmp_path):
    path = edited(certificate, tmp_path / "c.json", format_version=FORMAT_VERSION + 1)
    with pytest.raises(gb.InputError, match=r"newer.*upgrade"):
        gb.Certificate.load(path)


def test_verify_states_the_terms_and_what_it_cannot_prove(clinic):
    X, y = clinic
    c = gb.certify(X[["dose"]], y, method="holdout", delta=0.5, seed=3)
    text = " ".join(str(gb.verify(c, X, y)).split())
    assert "holdout, 50% confidence, seed 3" in text
    assert "never saw the held-out rows" in text and "have 3 columns" in text


def test_verify_notices_a_shift_that_is_tiny_only_in_absolute_terms(data, tmp_path):
    X, y = data[0] * 1e-13, data[1]
    c = gb.certify(X, y, method="paper", standardize=False, fit_intercept=False)
    assert not gb.verify(edited(c, tmp_path / "c", preprocessing__centre__default=9e-13), X, y)
