"""Released commands, flags, exit statuses and output formats keep working. More may be added."""

import errno
import io
import json
from functools import cache

import pytest

import ggdbayes as gb
from ggdbayes._cli.main import main

from . import observe
from .common import FILES, METHODS, SAVED, TABLE, TABLE_FLAGS, expected, labelled, run

FLAGS, OUTPUTS = expected("flags"), expected("outputs")


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """One run of each command: what it printed, the shape of its output, and its folder."""

    @cache
    def once(name):
        folder = tmp_path_factory.mktemp("out")
        return *observe.output(name, folder), folder

    return once


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags_defaults_and_choices(command):
    current, usage = observe.flags()[command], run(command, "--help")
    assert usage.status == 0
    for flag, released in FLAGS[command].items():
        assert flag in current
        assert flag in usage.out or flag.startswith("argument")
        now = current[flag]
        assert now.get("takes_value") == released.get("takes_value"), flag
        assert now.get("default") == released.get("default"), flag
        assert now.get("repeats") or not released.get("repeats"), flag
        if "choices" in now:
            assert set(released["choices"]) <= set(now["choices"]), flag
    for flag, now in current.items():
        assert not now["required"] or FLAGS[command].get(flag, {}).get("required"), flag


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_command_keeps_its_json_keys_files_and_csv_columns(name, output):
    released, current = OUTPUTS[name], output(name)[1]
    assert set(released["files"]) <= set(current["files"])
    for place, keys in released["keys"].items():
        assert set(keys) - set(current["keys"][place]) == set(), place
    for place, columns in released["columns"].items():
        assert current["columns"][place][: len(columns)] == columns, place


@pytest.mark.arviz
def test_analyze_writes_certificates_that_verify_and_a_posterior_that_arviz_reads(output):
    import arviz

    printed, _, folder = output("analyze")
    for method in METHODS:
        result = run("verify", folder / f"certificate-{method}.json", FILES["array"][0], "--json")
        assert result.json()["bound"] == pytest.approx(
            printed["certificates"][method]["bound"], abs=1e-5
        )
    coef = arviz.from_netcdf(str(folder / "posterior.nc")).posterior["coef"]
    assert dict(coef.sizes) == {"chain": 2, "draw": 100, "feature": 4}


def test_certify_writes_a_certificate_that_verifies_and_predicts(output):
    printed, _, folder = output("certify")
    path = folder / "certificate.json"
    assert (printed["method"], printed["delta"]) == ("occam", 0.05)
    assert printed["bound"] == gb.Certificate.load(path).bound
    assert printed["bound"] == pytest.approx(observe.certificate("table", "occam", 0).bound)
    assert run("verify", path, TABLE).status == 0
    assert gb.verify(path, *labelled("table-occam"))
    assert len(run("predict", path, FILES["table-occam"][1], "--json").json()["scores"]) == 20


def test_certify_passes_on_its_settings_and_defaults_to_the_breast_cancer_data(tmp_path):
    settings = ["--method", "paper", "--prior-q", "0.5,1", "--q", 1, "--lam", 20, "--delta", 0.1]
    switches = ["--no-standardize", "--no-intercept", "--no-progress", "--no-holdout", "--json"]
    result = run("certify", *settings, "--seed", 3, *switches, "--out", tmp_path).json()
    assert (result["n_rows"], result["n_features"], result["holdout"]) == (569, 30, None)
    c = gb.Certificate.load(tmp_path / "certificate.json")
    assert (c.method, c.prior_q, c.delta, c.seed) == ("paper", (0.5, 1), 0.1, 3)
    assert (c.standardize, c.fit_intercept) == (False, False)
    assert c.classes.tolist() == ["benign", "malignant"]
    assert run("verify", tmp_path / "certificate.json").status == 0


def test_out_replaces_its_own_files_but_not_edited_ones(tmp_path):
    words = ("certify", FILES["sparse"][0], "--method", "holdout", "--out", tmp_path)
    assert (run(*words).status, run(*words).status) == (0, 0)
    (tmp_path / "certificate.json").write_text("mine")
    assert run(*words).status == 2
    assert (tmp_path / "certificate.json").read_text() == "mine"


def test_version_exits_with_0():
    assert run("--version")[:2] == (0, f"ggdbayes {gb.__version__}\n")


def test_a_rejected_certificate_exits_with_1(tmp_path):
    fewer = tmp_path / "fewer.csv"
    fewer.write_bytes(b"".join(TABLE.read_bytes().splitlines(keepends=True)[:-1]))
    status, out, _ = run("verify", SAVED / "table-occam.json", fewer, "--json")
    assert (status, json.loads(out)["ok"]) == (1, False)


@pytest.mark.parametrize(
    "words",
    [
        (),
        ("no-such-command",),
        ("certify", "--no-such-flag"),
        ("certify", "--delta", 2),
        ("certify", TABLE.with_name("absent.csv")),
        ("certify", TABLE, "--target", "absent"),
        ("analyze", TABLE, *TABLE_FLAGS, "--q", -1),
        ("compare", TABLE, *TABLE_FLAGS, "--q", "half"),
        ("verify", TABLE),
        ("predict", SAVED / "table-occam.json", FILES["frame"][0]),
    ],
)
def test_bad_input_exits_with_2_and_one_line(words):
    status, out, err = run(*words)
    assert (status, out, len(err.splitlines())) == (2, "", 1)


@pytest.mark.parametrize(
    ("trouble", "status"),
    [(OSError(errno.ENOSPC, "No space left"), 1), (MemoryError(), 1), (KeyboardInterrupt(), 130)],
)
def test_a_full_disk_or_memory_exits_with_1_and_an_interrupt_with_130(trouble, status, monkeypatch):
    class Failing(io.StringIO):
        def write(self, text):
            raise trouble

    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", Failing())
        assert main(["predict", str(SAVED / "sparse.json"), str(FILES["sparse"][1])]) == status
