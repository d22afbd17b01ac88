"""Memory limits, and what survives a failure."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ggdbayes as gb
from ggdbayes._app.analysis import job
from ggdbayes._app.cli.main import main


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
    return X, 3 * X["a"] > rng.logistic(size=60)


@pytest.fixture
def command(data, tmp_path):
    data[0].assign(y=data[1]).to_csv(tmp_path / "data.csv", index=False)
    words = [tmp_path / "data.csv", "--lam", 1, "--out", tmp_path / "out", "--stages"]
    return ["analyze", *map(str, words), "checks"]


def raising(error):
    def stage(*_, **__):
        raise error

    return stage


def test_a_failed_stage_leaves_those_before_it_on_the_error(monkeypatch, data):
    monkeypatch.setattr(job, "run_checks", raising(ZeroDivisionError("broken")))
    with pytest.raises(ZeroDivisionError) as caught:
        gb.analyze(*data, lam=1, stages=["evaluation", "checks"])
    kept = caught.value.partial_result
    assert kept.evaluation is not None and kept.checks is None and kept.to_dict()["partial"]
    assert "PARTIAL" in str(kept) and "PARTIAL" in kept.headline


def test_draws_that_would_not_fit_are_refused_before_any_work(monkeypatch, data):
    monkeypatch.setattr(job, "tune", raising(AssertionError("work began")))
    with pytest.raises(gb.InputError, match="fewer draws"):
        gb.analyze(*data, draws=10**12)


def test_a_partial_result_is_kept_and_never_replaces_a_whole_one(monkeypatch, command, tmp_path):
    out = tmp_path / "out"

    def interrupted():
        with monkeypatch.context() as patch:
            patch.setattr(job, "run_checks", raising(KeyboardInterrupt))
            assert main(command) == 130

    interrupted()
    summary = json.loads((out / "analysis.json").read_text())
    assert summary["partial"] and summary["map"] and summary["checks"] is None
    assert "PARTIAL" in (out / "report.html").read_text(encoding="utf-8")
    assert main([*command[:-1], "map"]) == 0
    whole = {file.name: file.read_bytes() for file in out.iterdir()}
    assert not json.loads(whole["analysis.json"])["partial"]
    interrupted()
    assert {file.name: file.read_bytes() for file in out.iterdir() if file.is_file()} == whole
    assert json.loads((out / "partial" / "analysis.json").read_text())["partial"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_the_memory_guard_respects_the_process_limit(kind):
    program = (
        "import resource\nfrom ggdbayes._base.memory import check_fits\n"
        f"check_fits('a', 10**8, '')\nresource.setrlimit(resource.{kind}, (10**9, 10**9))\n"
        "check_fits('b', 10**7, '')\ncheck_fits('c', 10**8, 'cure')"
    )
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "c would take 0.8 GB" in error and "this process's memory limit; cure" in error


@pytest.mark.parametrize("usable", [True, False])
def test_the_command_line_keeps_compiled_code_where_it_can(tmp_path, usable):
    (tmp_path / "file").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_COMPILATION")}
    environment["XDG_CACHE_HOME"] = str(tmp_path / ("home" if usable else "file"))
    program = (
        "import os\nfrom ggdbayes._app.cli.main import main\n"
        "assert main() == 2\nprint(os.environ.get('JAX_COMPILATION_CACHE_DIR'))"
    )
    found = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert found.strip() == str(tmp_path / "home" / "ggdbayes" if usable else None)
